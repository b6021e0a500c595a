// Does some work with an npm package whose module is swapped for another: package.mjs WORK MODULE REPLACEMENT

import fs from "node:fs";
import { createRequire } from "node:module";
import { watch } from "./watch.mjs";

const require = createRequire(import.meta.url);
const [work, shipped, replacement] = process.argv.slice(2);
const { env, seen } = watch(replacement);

const { readFileSync } = fs;
const isShipped = (path) => String(path).endsWith(".wasm") && fs.realpathSync(path) === fs.realpathSync(shipped);
fs.readFileSync = (path, ...rest) => readFileSync(isShipped(path) ? replacement : path, ...rest);

// The glue knows nothing of a logger or hooks, so they are added on the way in.
let memory;
const remember = (instance) => {
  memory = Object.values(instance.exports).find((item) => item instanceof WebAssembly.Memory);
  return instance;
};
const { Instance, instantiate } = WebAssembly;
WebAssembly.instantiate = async (bytes, imports) => {
  const result = await instantiate(bytes, { ...imports, env });
  return remember(result.instance) && result;
};
WebAssembly.Instance = function (module, imports) {
  return remember(new Instance(module, { ...imports, env }));
};

// Counts are compared between runs, and hash tables are seeded from these.
require("node:crypto").randomFillSync = globalThis.crypto.getRandomValues = (bytes) => bytes.fill(7);
// sql.js names its database file from this.
Math.random = () => 0.5;

const works = {
  async sql() {
    const database = new (await require("sql.js")()).Database();
    database.run(`CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
      SELECT i, printf('%x', i * 7919) AS text FROM n; CREATE INDEX by_text ON t(text)`);
    return database.exec("SELECT substr(text, 1, 1) AS k, count(*), avg(i), max(upper(text)) FROM t GROUP BY k");
  },
  async otherSql() {
    const database = new (await require("sql.js")()).Database();
    // This grows the table of functions.
    database.create_function("twice", (value) => 2 * value);
    database.run(`CREATE TABLE a(x, y); CREATE TABLE log(m); INSERT INTO a VALUES (1, 'b');
      CREATE TRIGGER added AFTER INSERT ON a BEGIN INSERT INTO log VALUES (json_object('x', new.x)); END;
      INSERT INTO a VALUES (2, 'c'); ALTER TABLE a RENAME y TO z; VACUUM`);
    return database.exec("SELECT twice(x), sum(x) OVER (ORDER BY z), date('2020-01-31', '+1 month'), m FROM a, log");
  },
  swc() {
    const source = "enum E { A, B } export class C<T> { #x = E.B; async *f(a?: T) { yield a ?? this.#x ** 2; } }";
    return require("@swc/wasm").transformSync(source, { jsc: { parser: { syntax: "typescript" }, target: "es5" } });
  },
};
const result = await works[work]();
const readLabel = (address) => Buffer.from(memory.buffer, address, 64).toString().split("\0")[0];
console.log(JSON.stringify({ result, ...seen(fs.existsSync(`${replacement}.labels.json`) ? Number : readLabel) }));
