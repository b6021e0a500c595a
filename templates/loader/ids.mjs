// Without names the loader lists nothing of its module, so that its size does not depend on the module's.

import { build } from "./build.mjs";

/**
 * Asks an instance which of its functions are selected.
 * @param {WebAssembly.Instance} instance
 */
export function learnIds({ exports }) {
  const selected = /** @type {(n: number) => bigint} */ (exports.__instrument_selected);
  for (let id = 0; build.ids.length < build.functions; id++) {
    if ((selected(id >> 6) >> BigInt(id & 63)) & 1n) build.ids.push(id);
  }
}
