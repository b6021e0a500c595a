// Like observe.mjs, for a module whose import `sleep` suspends it through Asyncify.

import { readFileSync } from "node:fs";
import { watch } from "./watch.mjs";

const [UNWINDING, REWINDING, DATA] = [1, 2, 16];
const path = process.argv[2];
const { env, seen } = watch(path);
env.sleep = () => {
  if (exports.asyncify_get_state() === REWINDING) exports.asyncify_stop_rewind();
  else exports.asyncify_start_unwind(DATA);
};
const { exports } = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(path)), { env });
new Int32Array(exports.memory.buffer, DATA).set([DATA + 8, 1024]);

let result = exports.run();
while (exports.asyncify_get_state() === UNWINDING) {
  // Asyncify leaves `aside` alone, so the host may call it in any state.
  exports.aside();
  exports.asyncify_stop_unwind();
  exports.asyncify_start_rewind(DATA);
  exports.aside();
  result = exports.run();
}
console.log(JSON.stringify({ result, ...seen() }));
