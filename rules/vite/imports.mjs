// Points the application's code at the copies of its wasm files, and has it import their loaders first.

import fs from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { ownFolder, slashed } from "./copies.mjs";

/** @typedef {import("./copies.mjs").Copies} Copies */
/** @typedef {import("./copies.mjs").Copy} Copy */
/** @typedef {{copies: Copies, publicCopies: () => Promise<Copy[]>}} Shared */

/** Each page imports this. It has the loaders of public files, and posts for the page's workers. */
export const PAGE_MODULE = "/@instrument/page.js";
/** Followed by a loader's path: that loader as a classic script. */
export const CLASSIC_PREFIX = "/@instrument/classic/";

/** A string that names a wasm file: what precedes it if it is a URL, the path, and what follows it then. */
const MENTION = /(\bnew\s+URL\(\s*)?["'`]([^"'`?$\s][^"'`?$\n]*\.wasm)(\?[\w&=-]*)?["'`](\s*,\s*import\.meta\.url)?/g;
const INSTANTIATES = /\bWebAssembly\s*\.\s*(?:instantiate|Instance)/;
const ES_MODULE = /(?:^|[\n;}])\s*(?:import|export)\b\s*[\w{*"']|\bimport\.meta\b/;
const NOT_SCRIPT = /\.(?:html|css|json)$|[?&](?:raw|url)\b/;

const withoutQuery = (/** @type {string} */ id) => id.replace(/[?#].*/s, "");
const loadersOf = (/** @type {Copy[]} */ copies) => [...new Set(copies.flatMap(({ loader }) => loader ?? []))];
const importing = (/** @type {string[]} */ paths) => paths.map((path) => `import ${JSON.stringify(path)};`).join("");

/**
 * The plugins that a page's build and each worker's need alike.
 * @param {() => Shared} shared
 * @param {boolean} isWorker
 * @returns {import("vite").Plugin[]}
 */
export function importPlugins(shared, isWorker) {
  /** @type {Map<string, Copy[]>} The files that each module names. */
  const mentioned = new Map();

  /** @type {import("vite").Plugin} */
  const redirect = {
    name: "cargo-instrument:redirect",
    enforce: "pre",

    async resolveId(source, importer, options) {
      const { copies } = shared();
      if (source === PAGE_MODULE) return `\0${source}`;
      if (options.ssr || ("scan" in options && options.scan)) return;
      const from = copies.made.get(withoutQuery(importer ?? ""));
      if (from && !isAbsolute(source)) {
        // What a module imports is beside its original, but for what the tool added to it.
        const own =
          source === `./${from.loader?.replace(/.*\//, "")}` ? undefined : this.resolve(source, from.original);
        return (await own) ?? from.loader;
      }
      if (!withoutQuery(source).endsWith(".wasm")) return;
      const found = await this.resolve(source, importer, { ...options, skipSelf: true });
      const path = withoutQuery(found?.id ?? "");
      if (!found || found.external || !copies.isWanted(path)) return found;
      return (await copies.of(path)).path + found.id.slice(path.length);
    },

    async load(id) {
      if (id !== `\0${PAGE_MODULE}`) return;
      const { copies, publicCopies } = shared();
      const loaders = importing(loadersOf(await publicCopies()));
      const courier = JSON.stringify(slashed(join(ownFolder, "courier.mjs")));
      return {
        code: copies.shrinks ? loaders : `${loaders}import { courier } from ${courier};courier();`,
        moduleSideEffects: true,
      };
    },

    async transform(code, id, options) {
      const { copies } = shared();
      const file = withoutQuery(id);
      mentioned.delete(id);
      if (options?.ssr || !code.includes(".wasm") || file.startsWith(copies.folder) || NOT_SCRIPT.test(id)) return;
      /** @type {Map<string, Copy>} */
      const named = new Map();
      for (const [, opening, path] of code.matchAll(MENTION)) {
        const beside = slashed(resolve(dirname(file), path));
        const isBeside = opening && fs.existsSync(beside);
        const found = isBeside ? beside : withoutQuery((await this.resolve(path, id).catch(() => null))?.id ?? "");
        if (copies.isWanted(found)) named.set(path, await copies.of(found));
      }
      mentioned.set(id, [...named.values()]);
      named.forEach(({ original }) => copies.isBuild && this.addWatchFile(original));
      const replaced = code.replace(MENTION, (whole, opening, path, query = "", closing) => {
        const copy = opening && closing && named.get(path);
        return copy
          ? opening + JSON.stringify(`./${slashed(relative(dirname(file), copy.path))}${query}`) + closing
          : whole;
      });
      // Every line stays where it is.
      return replaced === code ? undefined : { code: replaced, map: null };
    },
  };

  /** @type {import("vite").Plugin} It comes last, when components and wasm files have all become JavaScript. */
  const addLoaders = {
    name: "cargo-instrument:loaders",
    enforce: "post",

    async transform(code, id, options) {
      const { copies, publicCopies } = shared();
      const file = withoutQuery(id);
      const own = copies.made.get(file);
      if (!own && file.startsWith(copies.folder)) return { code, map: null, moduleSideEffects: true };
      // A plugin's helper instantiates files for modules that have their loaders already.
      if (options?.ssr || (!own && (id.startsWith("\0") || NOT_SCRIPT.test(id) || !fs.existsSync(file)))) return;
      const needed = own ? [own] : [...(mentioned.get(id) ?? [])];
      const isWorkerEntry = copies.isBuild ? isWorker && this.getModuleInfo(id)?.isEntry : /[?&]worker_file\b/.test(id);
      if (!own && (isWorkerEntry || INSTANTIATES.test(code))) {
        // Code that names no file is handed one, or its URL.
        const isHanded = needed.length === 0 && INSTANTIATES.test(code);
        needed.push(...(await publicCopies()), ...(isHanded ? await copies.all() : []));
      }
      const loaders = loadersOf(needed);
      // An import would turn a package's CommonJS into a broken ES module.
      const isCommonJs =
        !own && !ES_MODULE.test(code) && /\bmodule\.exports\b|\/node_modules\/|\.cjs$/.test(code + file);
      if (loaders.length === 0 || isCommonJs) return;
      const scripts = loaders.map(
        (loader) => `importScripts(${JSON.stringify(CLASSIC_PREFIX + encodeURIComponent(loader))});`,
      );
      const opening = /[?&]type=classic\b/.test(id) ? scripts.join("") : importing(loaders);
      return { code: code.replace(/^(#!.*\n)?/, (shebang) => shebang + opening), map: null, moduleSideEffects: true };
    },
  };
  return [redirect, addLoaders];
}
