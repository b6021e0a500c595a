// Runs a WASI command with two preopened folders, and prints all that can be seen of it afterwards: ending.mjs MODULE

import { createHash } from "node:crypto";
import fs from "node:fs";
import process from "node:process";
import { WASI } from "node:wasi";

// The environment is larger than the least that a saver borrows.
const env = { PADDING: "x".repeat(20_000), INSTRUMENT_PROFILE_DIR: "/here" };
const wasi = new WASI({ version: "preview1", env, preopens: { "/closed": "..", "/here": "." } });
const module = new WebAssembly.Module(fs.readFileSync(process.argv[2]));
const instance = new WebAssembly.Instance(module, { wasi_snapshot_preview1: wasi.wasiImport });
const status = wasi.start(instance);

const { buffer } = /** @type {WebAssembly.Memory} */ (instance.exports.memory);
const memory = createHash("sha256").update(new Uint8Array(buffer)).digest("hex");
const open = [3, 4, 5, 6].filter((descriptor) => wasi.wasiImport.fd_fdstat_get(descriptor, 0) === 0);
console.log(JSON.stringify({ status, memory, size: buffer.byteLength, open }));
