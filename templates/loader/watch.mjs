// Sees when an instance is called, by standing in for the functions that the program gets from it.

import { wrapMethod } from "./host.mjs";

/** @typedef {(change: number) => void} Count Is given 1 as a call starts, -1 as it ends, and infinity if calls escape. */

/** @type {WeakMap<object, Count>} By stand-in, and by exported table. */
const watchers = new WeakMap();
/** @type {WeakMap<Function, Function>} */
const standIns = new WeakMap();
/** @type {WeakMap<Function, Function>} */
const originals = new WeakMap();
let isWatching = false;

/**
 * @param {unknown} value
 * @param {Count | undefined} count
 */
function standInFor(value, count) {
  if (typeof value !== "function" || !count || originals.has(value)) return value;
  if (!standIns.has(value)) {
    const standIn = new Proxy(value, {
      apply(target, self, args) {
        count(1);
        try {
          return Reflect.apply(target, self, args);
        } finally {
          count(-1);
        }
      },
    });
    standIns.set(value, standIn);
    originals.set(standIn, value);
    watchers.set(standIn, count);
  }
  return standIns.get(value);
}

/**
 * @param {WebAssembly.Instance} instance
 * @param {Count} count
 */
export function watchCalls(instance, count) {
  const exports = Object.create(null);
  for (const [name, value] of Object.entries(instance.exports)) {
    exports[name] = standInFor(value, count);
    if (value instanceof WebAssembly.Table) watchers.set(value, count);
  }
  Object.defineProperty(instance, "exports", { value: Object.freeze(exports) });
  if (isWatching) return;
  isWatching = true;

  const { prototype } = WebAssembly.Table;
  wrapMethod(prototype, "get", (get, table) => {
    const value = /** @type {any} */ (get());
    // A table of `externref` holds the program's own functions, and only an instance's are named by an index.
    return typeof value === "function" && /^\d+$/.test(value.name) ? standInFor(value, watchers.get(table)) : value;
  });
  /** @type {Parameters<typeof wrapMethod>[2]} These take only a real wasm function. */
  const giveOriginal = (call, self, args) => {
    args.forEach((value, n) => {
      if (!originals.has(value)) return;
      if (watchers.get(value) !== watchers.get(self)) watchers.get(value)?.(Infinity);
      args[n] = originals.get(value);
    });
    return call();
  };
  for (const method of ["set", "grow"]) wrapMethod(prototype, method, giveOriginal);
  wrapMethod(WebAssembly, "promising", giveOriginal);
}

/**
 * A module that imports an instance's table can call that instance unseen.
 * @param {WebAssembly.Module} module
 * @param {import("./intercept.mjs").Imports | undefined} imports
 */
export function noticeTables(module, imports) {
  for (const { module: namespace, name, kind } of isWatching ? WebAssembly.Module.imports(module) : []) {
    if (kind === "table") watchers.get(imports?.[namespace]?.[name])?.(Infinity);
  }
}
