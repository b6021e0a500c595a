// Lets Node resolve the probes' namespace where it is imported as JavaScript: by the module itself, when a program
// imports that as an ES module, and by the glue that wasm-bindgen made from it.

import { build } from "./build.mjs";
import { wrapMethod } from "./host.mjs";

/** @typedef {{url: string, shortCircuit?: boolean}} Resolution */

/**
 * Makes a `resolve` hook. In Node 20 its source runs in another thread, so it uses nothing but its arguments.
 * @param {typeof import("node:fs")} fs
 * @param {{marker: string, imports: typeof build.imports, beforeBindgen: boolean}} settings
 */
function resolveHook(fs, { marker, imports, beforeBindgen }) {
  const namespace = imports[0].module;
  /** @type {(source: string) => Resolution} */
  const inline = (source) => ({ url: `data:text/javascript,${encodeURIComponent(source)}`, shortCircuit: true });

  /**
   * A module with all that the program's own module of that name exports, if there is one, and each of the probes'
   * imports. They are hoisted functions, so that they work in a cycle of imports.
   * @param {Resolution | undefined} own
   */
  function complete(own) {
    const url = JSON.stringify((own ?? inline("")).url);
    const probes = imports.map(({ name }, n) => {
      const quoted = JSON.stringify(name);
      return `function probe${n}(id, label) { own[${quoted}]?.(id, label); } export { probe${n} as ${quoted} };`;
    });
    return inline(`import * as own from ${url}; export * from ${url}; ${probes.join(" ")}`);
  }

  /** @type {(name: string, context: {parentURL?: string}, next: Function) => Resolution | Promise<Resolution>} */
  return (name, context, next) => {
    if (name !== namespace) return next(name, context);
    const parent = new URL(context.parentURL ?? "about:blank");
    const isModule =
      parent.protocol === "file:" && parent.pathname.endsWith(".wasm") && fs.readFileSync(parent).includes(marker);
    if (!isModule && !beforeBindgen) return next(name, context);
    const found = (/** @type {Resolution} */ own) => (isModule ? complete(own) : own);
    try {
      const own = next(name, context);
      return own instanceof Promise ? own.then(found, () => complete(undefined)) : found(own);
    } catch {
      return complete(undefined);
    }
  };
}

export function resolveProbeNamespace() {
  const Module = /** @type {any} */ (process.getBuiltinModule("node:module"));
  const { marker, imports, beforeBindgen } = build;
  if (beforeBindgen) supplyToRequire(Module, imports[0].module);
  if (Module.registerHooks) {
    Module.registerHooks({ resolve: resolveHook(process.getBuiltinModule("node:fs"), build) });
    return;
  }
  // Before Node 22.15 a hook costs a thread, and only this flag lets a program import a wasm module.
  const importsWasm = [...process.execArgv, process.env.NODE_OPTIONS].join().includes("--experimental-wasm-modules");
  if (!importsWasm && (!beforeBindgen || imports[0].module.startsWith("data:"))) return;
  const settings = JSON.stringify({ marker, imports, beforeBindgen });
  const source = `import fs from "node:fs"; export const resolve = (${resolveHook})(fs, ${settings});`;
  Module.register(`data:text/javascript,${encodeURIComponent(source)}`);
}

/**
 * Where `require` finds no module for the namespace, gives it an empty one.
 * @param {any} Module
 * @param {string} namespace
 */
function supplyToRequire(Module, namespace) {
  wrapMethod(Module, "_load", (load, _, [name]) => {
    try {
      return load();
    } catch (error) {
      // With a hook, the search ends in a `data:` URL, which `require` cannot open.
      const isMissing = ["MODULE_NOT_FOUND", "ENOENT"].includes(/** @type {any} */ (error).code);
      if (name === namespace && isMissing) return {};
      throw error;
    }
  });
}
