import { readFileSync } from "node:fs";

const { instance } = await WebAssembly.instantiate(readFileSync("divide.wasm"));
Error.stackTraceLimit = 1;
try {
  instance.exports.per_player(10, 0);
} catch (error) {
  console.log(error.stack);
}
