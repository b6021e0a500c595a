// Gives every module the import `tally.ran`, and writes how often it was called with each number to tally.json.

import { writeFileSync } from "node:fs";

const counts = new Float64Array(1 << 22);
const tally = { ran: (offset) => void counts[offset]++ };
const { Instance, instantiate } = WebAssembly;
WebAssembly.instantiate = (bytes, imports) => instantiate(bytes, { ...imports, tally });
WebAssembly.Instance = function (module, imports) {
  return new Instance(module, { ...imports, tally });
};
process.on("exit", () => {
  const ran = {};
  counts.forEach((count, offset) => count && (ran[offset] = count));
  writeFileSync("tally.json", JSON.stringify(ran));
});
