// Sees every way in which glue code instantiates a module, and leaves all but this build's modules alone.

import { marker, namespace } from "./build.mjs";
import { host, load, policy } from "./files.mjs";
import { Instance, checkHost, finish, link, readExports } from "./instances.mjs";

/** @typedef {{[module: string]: any}} Imports */

/** @type {{[name: string]: any}} The declared types lack the compile options that newer engines take. */
const api = WebAssembly;
const { instantiate } = api;
host[Symbol.for(marker)] = true;

/** @param {unknown} module */
function isOurs(module) {
  if (!(module instanceof WebAssembly.Module)) return false;
  const name = WebAssembly.Module.imports(module).find((item) => item.module === namespace)?.name;
  if (name && !host[Symbol.for(name)]) throw new api.LinkError(`the loader ${import.meta.url} is of another build`);
  return name === marker;
}

/**
 * Gives the host's imports with the loader's added, and the function that completes the instance. Only the instance
 * refers to its exports through them, so it is collected like any other.
 * @param {Imports | undefined} given
 * @returns {[Imports, (instance: WebAssembly.Instance) => WebAssembly.Instance]}
 */
function prepare(given) {
  checkHost();
  /** @type {import("./instances.mjs").Exports} */
  let exports;
  const own = { [marker]: () => link(exports) };
  const imports = new Proxy({}, { get: (_, name) => (name === namespace ? own : given?.[String(name)]) });
  return [imports, (instance) => (finish(instance, (exports = readExports.call(instance))), instance)];
}

/** @type {(module: WebAssembly.Module, given?: Imports) => Promise<WebAssembly.Instance>} */
async function instantiateModule(module, given) {
  if (!isOurs(module)) return instantiate(module, given);
  if (policy.loadsFirst) await load();
  const [imports, complete] = prepare(given);
  return complete(await instantiate(module, imports));
}

/** @type {(compiler: Function) => (source: unknown, given?: Imports, ...options: unknown[]) => Promise<object>} */
const instantiateWith =
  (compiler) =>
  async (source, given, ...options) => {
    if (source instanceof WebAssembly.Module) return instantiateModule(source, given);
    const module = await compiler(source, ...options);
    return { module, instance: await instantiateModule(module, given) };
  };

api.instantiate = instantiateWith(api.compile);
api.instantiateStreaming &&= instantiateWith(api.compileStreaming);
api.Instance = Instance.prototype.constructor = new Proxy(Instance, {
  construct(target, [module, given], newTarget) {
    if (!isOurs(module)) return Reflect.construct(target, [module, given], newTarget);
    const [imports, complete] = prepare(given);
    return complete(Reflect.construct(target, [module, imports], newTarget));
  },
});

/** @type {import("./instances.mjs").Exports} Those of the instance that Deno made for an `import` of the module. */
let imported;
/** The module imports this, under the name `marker`, when it is itself imported as an ES module. */
export const linkImported = () => link(imported);

// Deno instantiates an imported module with a constructor of its own, and then reads the instance's `exports`.
if (host.Deno) {
  Object.defineProperty(Instance.prototype, "exports", {
    get() {
      const exports = readExports.call(this);
      if (!exports[marker]) return exports;
      checkHost();
      finish(this, (imported = exports));
      return this.exports;
    },
  });
}

export { load };
