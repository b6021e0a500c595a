// Supplies the functions that the probes import.

import { build } from "./build.mjs";

/**
 * The host's imports, with the probes' added. The host's objects may be frozen or in use elsewhere, so what the
 * module asks of them is copied to new ones.
 * @param {WebAssembly.Module} module
 * @param {import("./intercept.mjs").Imports | undefined} given
 * @param {import("./timing.mjs").TimedProbe | undefined} tracer
 */
export function completeImports(module, given, tracer) {
  const imports = Object.create(null);
  /** @type {(namespace: string, name: string, value: unknown) => void} */
  const supply = (namespace, name, value) => {
    (imports[namespace] ??= Object.create(null))[name] = value;
  };

  for (const { module: namespace, name, kind } of WebAssembly.Module.imports(module)) {
    const host = given?.[namespace];
    // The engine reports a missing namespace.
    if (Object(host) !== host) continue;
    const value = host[name];
    const isScript = kind === "function" && typeof value === "function" && !isWasmFunction(value);
    supply(namespace, name, tracer && isScript ? tracer.frames.watch(value) : value);
  }
  for (const { module: namespace, name } of build.imports) {
    const host = given?.[namespace] ?? {};
    // A dynamic loader's proxy answers any name, with a stub that fails when it is called.
    const isGiven = host[name] !== undefined && (!build.relocatable || name in host);
    if (tracer || !isGiven) supply(namespace, name, tracer?.probes[name] ?? (() => {}));
  }
  return imports;
}

/**
 * Such a function is named by its index. Its arguments may be of types that cannot pass through JavaScript.
 * @param {Function} callee
 */
function isWasmFunction(callee) {
  return /^\d+$/.test(callee.name) && Function.prototype.toString.call(callee).includes("[native code]");
}
