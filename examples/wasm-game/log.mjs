// A host with a logger of its own, for the `log` probe: node log.mjs MODULE

import { readFileSync } from "node:fs";

const path = process.argv[2];
const symbols = JSON.parse(readFileSync(`${path}.symbols.json`, "utf8"));
const names = new Map(symbols.functions.map(({ id, name }) => [id, name]));
const labels = JSON.parse(readFileSync(`${path}.labels.json`, "utf8"));

const seen = new Set();
function log_execution(id, label) {
  if (!seen.has(id)) console.log(`first call of ${names.get(id)} (${labels[label]})`);
  seen.add(id);
}

const { instance } = await WebAssembly.instantiate(readFileSync(path), { env: { log_execution } });
instance.exports.main(0, 0);
