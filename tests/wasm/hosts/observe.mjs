// Calls a module's `run`, and prints its result with what the logger and the hooks saw: observe.mjs MODULE

import { existsSync, readFileSync } from "node:fs";
import { watch } from "./watch.mjs";

const path = process.argv[2];
const module = new WebAssembly.Module(readFileSync(path));
const { env, seen } = watch(path);

// A side module gets what a dynamic loader gives: the memory that it asks for, and a heap straight after that.
const [dylink] = WebAssembly.Module.customSections(module, "dylink.0");
if (dylink) {
  const [, , low, high] = new Uint8Array(dylink);
  const size = low < 128 ? low : low - 128 + high * 128;
  env.memory = new WebAssembly.Memory({ initial: 2 });
  env.__memory_base = 4096;
  env.__indirect_function_table = new WebAssembly.Table({ element: "anyfunc", initial: 1 });
  env.__table_base = 0;
  env.__stack_pointer = new WebAssembly.Global({ value: "i32", mutable: true }, 4096);
  env.fill_heap = () => void new Uint8Array(env.memory.buffer).fill(0xaa, env.__memory_base + size);
}
env.fail = () => {
  throw new Error("from the host");
};

const { exports } = new WebAssembly.Instance(module, { env });
exports._initialize?.();
let result;
try {
  result = String(exports.run());
} catch (error) {
  result = `${error.constructor.name}: ${error.message}`;
}

function readText(address) {
  const bytes = new Uint8Array((exports.memory ?? env.memory).buffer, Number(address));
  return Buffer.from(bytes.subarray(0, bytes.indexOf(0))).toString();
}
console.log(JSON.stringify({ result, ...seen(existsSync(`${path}.labels.json`) ? Number : readText) }));
