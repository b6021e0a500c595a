// Runs a rewritten WASI command, or a module's `main`, with its loader: node --eval THIS -- MODULE [ARGS]

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { WASI } from "node:wasi";
import { brotliDecompressSync, gunzipSync } from "node:zlib";

/** What a shell reports for a native program that aborts, as a Rust panic in wasm does. */
const TRAPPED = 134;

/**
 * @param {string} message
 * @returns {never}
 */
function refuse(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

const args = process.argv.slice(1);
const [path] = args;
const loader = `${path}.mjs`;
const advice = `run your own JavaScript instead, with \`node --import ${pathToFileURL(loader)} APP.js\``;
const supplied = await import(pathToFileURL(loader).href);

const file = readFileSync(path);
const expand = file.toString("latin1", 0, 2) === "\x1f\x8b" ? gunzipSync : brotliDecompressSync;
const module = await WebAssembly.compile(file.toString("latin1", 0, 4) === "\0asm" ? file : expand(file)).catch((error) =>
  refuse(`Node ${process.version} cannot load \`${path}\`: ${error.message}`),
);
const folder = process.cwd();
const isExported = (/** @type {string} */ name) => WebAssembly.Module.exports(module).some((item) => item.name === name);
const preopens = { ".": folder, [folder]: folder };
const profiles = process.env.INSTRUMENT_PROFILE_DIR;
if (profiles && isExported("__instrument_save")) preopens[profiles] = profiles;
const wasi = new WASI({ version: "preview1", args, env: process.env, preopens });
const entry = ["_start", "main"].find(isExported);
if (!entry) refuse(`\`${path}\` exports neither \`_start\` nor \`main\`; ${advice}`);

// The program never returns to the event loop, so its system calls are the only chance to save before a Ctrl-C.
const systemCalls = Object.entries(wasi.wasiImport).map(([name, call]) => [
  name,
  (/** @type {unknown[]} */ ...values) => (supplied.checkpoint(), call(...values)),
]);

// The linker makes an import of each C function that it cannot find. A program may never call one: Rust's test harness
// names `pthread_join`, which an older wasi-libc lacks.
const imports = WebAssembly.Module.imports(module);
const usesWasi = imports.some((item) => item.module === "wasi_snapshot_preview1");
const undefinedFunctions = imports
  .filter((item) => usesWasi && item.module === "env" && item.kind === "function")
  .filter(({ name }) => /^[a-z_]\w*$/i.test(name) && !(name in supplied))
  .map(({ name }) => [name, () => refuse(`\`${path}\` called \`env.${name}\`, which WASI lacks; ${advice}`)]);

try {
  const instance = new WebAssembly.Instance(module, {
    wasi_snapshot_preview1: Object.fromEntries(systemCalls),
    env: Object.fromEntries(undefinedFunctions),
  });
  const start = /** @type {(argc: number, argv: number) => number | undefined} */ (instance.exports[entry]);
  const { memory, _initialize, __wasm_call_ctors } = instance.exports;
  const _start = () => {
    const initialize = _initialize ?? __wasm_call_ctors;
    if (entry === "main" && typeof initialize === "function") initialize();
    process.exitCode = start(0, 0);
  };
  // `start` connects WASI to the memory, and returns the status of a program that calls `exit`.
  if (usesWasi) process.exitCode = wasi.start({ exports: { memory, _start } }) || process.exitCode;
  else _start();
} catch (error) {
  if (error instanceof Error && /^WebAssembly\.Instance\(\): Import/.test(error.message)) {
    refuse(`\`${path}\` needs more than WASI from its host (${error.message}); ${advice}`);
  }
  console.error(error instanceof Error ? error.stack : error);
  process.exitCode = TRAPPED;
}
