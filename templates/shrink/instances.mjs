// Links the rest to each instance of the first download, and hides from the application that there is a rest.

import { marker, namespace } from "./build.mjs";
import { isAtHand, loadNow, loadWhenIdle } from "./files.mjs";

/** @typedef {{[name: string]: any}} Exports */

export const { Instance } = WebAssembly;
export const readExports = /** @type {(this: WebAssembly.Instance) => Exports} */ (
  Object.getOwnPropertyDescriptor(Instance.prototype, "exports")?.get
);

/**
 * Instantiates the rest files, which put their functions in the link table of the instance with these exports.
 * @param {Exports} exports
 */
export function link(exports) {
  const table = exports[marker];
  const slots = new Proxy({}, { get: (_, slot) => table.get(Number(slot)) });
  try {
    for (const module of loadNow()) new Instance(module, { e: exports, f: slots });
  } catch (/** @type {any} */ cause) {
    // wasm code could catch an ordinary error, and go on as if the function had thrown it. It cannot catch a trap.
    try {
      table.get(0)();
    } catch (/** @type {any} */ trap) {
      const stack = trap.stack?.replace(trap.message, () => cause.message);
      throw Object.assign(trap, { message: cause.message, stack, cause });
    }
  }
}

/** Refuses to begin what a later call could not finish. */
export function checkHost() {
  if (!isAtHand()) throw new Error(`this host cannot fetch during a call: first await \`load()\` of ${namespace}`);
}

/**
 * Completes an instantiation. Dynamic linkers give every export that they can list a place in their own tables, so
 * the added ones are not listed.
 * @param {WebAssembly.Instance} instance
 * @param {Exports} exports
 */
export function finish(instance, exports) {
  // Another copy of this loader may have been first.
  if (Object.hasOwn(instance, "exports")) return;
  const shown = Object.create(null);
  for (const name in exports) {
    Object.defineProperty(shown, name, { value: exports[name], enumerable: !name.startsWith(marker) });
  }
  Object.defineProperty(instance, "exports", { value: Object.freeze(shown) });
  exports[`${marker}_start`]?.();
  loadWhenIdle();
}
