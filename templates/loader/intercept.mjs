// Sees every way in which glue code instantiates a module, and leaves all but this build's modules alone.

import { build } from "./build.mjs";
import { host, isDeno, warn } from "./host.mjs";

/** @typedef {{[module: string]: any}} Imports */

/**
 * @typedef {object} Observer
 * @property {(module: WebAssembly.Module, imports: Imports | undefined) => Imports | undefined} link
 * @property {(instance: WebAssembly.Instance) => void} attach It may be given an instance again.
 * @property {(module: WebAssembly.Module, imports: Imports | undefined) => void} notice Sees every module's imports.
 */

/** What the marker of every build starts with. */
const MARKER_PREFIX = "__instrument_build_";
/** @type {Set<string>} The markers that have had a warning. */
const otherBuilds = new Set();

/**
 * Whether a module with these exports is this build. Warns of another build that has no loader, since the likely cause
 * is that this loader is an old copy.
 * @param {string[]} exports
 */
function recognise(exports) {
  const marker = exports.find((name) => name.startsWith(MARKER_PREFIX));
  if (marker && marker !== build.marker && !host[Symbol.for(marker)] && !otherBuilds.has(marker)) {
    otherBuilds.add(marker);
    warn(
      `the loader of ${build.file} is not of the same build as an instrumented module that the program loads, ` +
        "so that module's calls are not recorded; load the `.mjs` file that was written with it",
    );
  }
  return exports.includes(build.marker);
}

/** @param {Observer} observer */
export function intercept(observer) {
  /** @type {{[name: string]: any}} The declared types lack the compile options that newer engines take. */
  const api = WebAssembly;
  const { Instance, compile, compileStreaming, instantiate } = api;
  /** @type {WeakMap<WebAssembly.Module, boolean>} */
  const verdicts = new WeakMap();

  /**
   * @param {unknown} module
   * @param {Imports} [imports]
   */
  function isOurs(module, imports) {
    if (!(module instanceof WebAssembly.Module)) return false;
    observer.notice(module, imports);
    if (!verdicts.has(module)) {
      verdicts.set(module, recognise(WebAssembly.Module.exports(module).map(({ name }) => name)));
    }
    return verdicts.get(module);
  }

  /** @type {(module: WebAssembly.Module, imports?: Imports) => Promise<WebAssembly.Instance>} */
  async function instantiateModule(module, imports) {
    if (!isOurs(module, imports)) return instantiate(module, imports);
    const instance = await instantiate(module, observer.link(module, imports));
    observer.attach(instance);
    return instance;
  }

  /** @type {(compiling: Promise<WebAssembly.Module>, imports?: Imports) => Promise<object>} */
  async function instantiateSource(compiling, imports) {
    const module = await compiling;
    return { module, instance: await instantiateModule(module, imports) };
  }

  api.instantiate = new Proxy(instantiate, {
    apply: (_target, _this, [source, imports, ...options]) =>
      source instanceof WebAssembly.Module
        ? instantiateModule(source, imports)
        : instantiateSource(compile(source, ...options), imports),
  });
  api.instantiateStreaming &&= new Proxy(api.instantiateStreaming, {
    apply: (_target, _this, [source, imports, ...options]) =>
      instantiateSource(compileStreaming(source, ...options), imports),
  });
  api.Instance = Instance.prototype.constructor = new Proxy(Instance, {
    construct(target, args, newTarget) {
      const [module, imports] = args;
      if (!isOurs(module, imports)) return Reflect.construct(target, args, newTarget);
      const instance = Reflect.construct(target, [module, observer.link(module, imports)], newTarget);
      observer.attach(instance);
      return instance;
    },
  });
  if (isDeno) watchExports(observer);
}

/**
 * Deno instantiates an imported module with a constructor of its own, and then reads the instance's `exports`.
 * @param {Observer} observer
 */
function watchExports(observer) {
  const { prototype } = WebAssembly.Instance;
  const read = /** @type {() => WebAssembly.Exports} */ (Object.getOwnPropertyDescriptor(prototype, "exports")?.get);
  const seen = new WeakSet();
  Object.defineProperty(prototype, "exports", {
    get() {
      const exports = read.call(this);
      if (!seen.has(this) && seen.add(this) && recognise(Object.keys(exports))) observer.attach(this);
      return exports;
    },
  });
}
