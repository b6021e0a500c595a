// Runs cargo-instrument on the application's wasm files. The copies go in Vite's cache, and the originals stay as they are.

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** Where pages post to Vite's own servers. */
export const ENDPOINT = "/__instrument/profiles";
/** A built loader posts to the URL in this variable, which only the preview server sets. */
export const PREVIEW_URL = "globalThis.__instrumentPreviewUrl";

export const ownFolder = dirname(fileURLToPath(import.meta.url));
const TABLE = /^\s*\[\s*(?:(?:package|workspace)\.metadata\.)?instrument\s*[.\]]/m;

/**
 * @typedef {object} Copy
 * @property {string} original
 * @property {string} path
 * @property {string | undefined} loader
 */

/** Vite spells every path with forward slashes. */
export const slashed = (/** @type {string} */ path) => path.replaceAll(sep, "/");
const digest = (/** @type {(string | Buffer)[]} */ ...parts) =>
  parts
    .reduce((hash, part) => hash.update(part), createHash("sha256"))
    .digest("hex")
    .slice(0, 16);

/**
 * @param {string} folder
 * @returns {string[]} It, and the folders above it.
 */
const ancestors = (folder) => [folder, ...(dirname(folder) === folder ? [] : ancestors(dirname(folder)))];

export class Copies {
  #options;
  #vite;
  /** @type {Map<string, {stamp: string, copy: Promise<Copy>}>} By original. */
  #latest = new Map();
  /** @type {Map<string, Copy>} By path. */
  made = new Map();
  /** @type {Set<string>} The files that the copies depend on. */
  inputs = new Set();
  /** @type {((path: string) => void) | undefined} Is told of each. */
  onInput;

  /**
   * @param {import("./index.mjs").Options} options
   * @param {import("vite").ResolvedConfig} vite
   */
  constructor(options, vite) {
    this.#options = options;
    this.#vite = vite;
    this.isBuild = vite.command === "build";
    this.shrinks = this.isBuild && Boolean(options.shrink);
    this.folder = slashed(join(vite.cacheDir, `instrument-${this.shrinks ? "shrunk" : vite.command}`));
    this.profiles = resolve(
      vite.root,
      options.profiles ?? (process.env.INSTRUMENT_PROFILE_DIR || "instrument-profiles"),
    );
  }

  /** @param {string} path */
  isWanted(path) {
    const { include, exclude } = this.#options;
    if (!path.endsWith(".wasm") || path.startsWith(this.folder) || !fs.existsSync(path)) return false;
    return (!include || path.search(include) >= 0) && !(exclude && path.search(exclude) >= 0);
  }

  /**
   * The copy of a wasm file, which is made again if the file or its table has changed.
   * @param {string} original
   */
  of(original) {
    const table = this.#tableFor(original);
    const inputs = table ? [original, slashed(table)] : [original];
    for (const input of inputs.filter((input) => !this.inputs.has(input))) {
      this.inputs.add(input);
      this.onInput?.(input);
    }
    const stamp = inputs.map((input) => [input, fs.statSync(input).mtimeMs]).join();
    let latest = this.#latest.get(original);
    if (latest?.stamp !== stamp) this.#latest.set(original, (latest = { stamp, copy: this.#make(original, table) }));
    return latest.copy;
  }

  /** The copies of all the files that have come up and are still there. */
  all() {
    return Promise.all(
      [...this.#latest.keys()]
        .filter(fs.existsSync)
        .sort()
        .map((original) => this.of(original)),
    );
  }

  /** Makes the folder of profiles, which version control has no use for. */
  createProfiles() {
    if (fs.mkdirSync(this.profiles, { recursive: true })) fs.writeFileSync(join(this.profiles, ".gitignore"), "*\n");
  }

  /** @param {string} original */
  #tableFor(original) {
    const { root } = this.#vite;
    if (this.#options.config) return resolve(root, this.#options.config);
    const own = [ownFolder, root].map((folder) => join(folder, "instrument.toml")).find(fs.existsSync);
    const manifests = [dirname(original), root].flatMap(ancestors).map((folder) => join(folder, "Cargo.toml"));
    return own ?? manifests.find((path) => fs.existsSync(path) && TABLE.test(fs.readFileSync(path, "utf8")));
  }

  /**
   * @param {string} original
   * @param {string | undefined} table
   * @returns {Promise<Copy>}
   */
  async #make(original, table) {
    const [name, parent] = [basename(original), join(this.folder, digest(original))];
    fs.rmSync(parent, { recursive: true, force: true });
    fs.mkdirSync(parent, { recursive: true });
    // The application's own `sideEffects` must not apply to the loaders.
    fs.writeFileSync(join(parent, "package.json"), '{"type": "module"}');
    const staging = fs.mkdtempSync(join(parent, "new-"));
    const output = join(staging, name);
    const { shrink, flags = [] } = this.#options;
    const command = this.shrinks
      ? ["shrink", ...(Array.isArray(shrink) ? shrink : []), ...this.#profileFlags(table)]
      : ["rewrite", `--default-collect-url=${ENDPOINT}`, ...flags];
    await this.#run([
      command[0],
      original,
      "-o",
      output,
      ...command.slice(1),
      ...(table ? ["--instrument-config", table] : []),
    ]);
    if (!this.shrinks) this.#adapt(output);

    // Each version has a path of its own, so that no cache can pair a module with another's loader.
    const files = [output, `${output}.mjs`].filter(fs.existsSync);
    const folder = join(parent, digest(...files.map((file) => fs.readFileSync(file))));
    fs.renameSync(staging, folder);
    const path = slashed(join(folder, name));
    const copy = { original, path, loader: files.length > 1 ? `${path}.mjs` : undefined };
    this.made.set(path, copy);
    return copy;
  }

  /**
   * What the servers have stored is the default for `shrink`.
   * @param {string | undefined} table
   */
  #profileFlags(table) {
    const { shrink } = this.#options;
    const isInFlags = Array.isArray(shrink) && shrink.some((flag) => /^--profile(=|$)/.test(flag));
    const isInTable = table && /\bshrink\b[^]*?\bprofile\s*=/.test(fs.readFileSync(table, "utf8"));
    return isInFlags || isInTable ? [] : ["--profile", this.profiles];
  }

  /** @param {string[]} args */
  async #run(args) {
    const { logger, root } = this.#vite;
    const isQuiet = ["warn", "error", "silent"].includes(this.#vite.logLevel ?? "");
    const tool = this.#options.tool ?? "cargo-instrument";
    try {
      const { stdout, stderr } = await promisify(execFile)(tool, isQuiet ? ["-q", ...args] : args, {
        cwd: root,
        maxBuffer: Infinity,
      });
      logger[/^warning:/m.test(stderr) ? "warn" : "info"]((stderr + stdout).trimEnd());
    } catch (/** @type {any} */ cause) {
      const missing = `cannot run \`${tool}\`: put cargo-instrument on PATH, or give its path as the option \`tool\``;
      throw new Error(cause.code === "ENOENT" ? missing : cause.stderr || cause.message, { cause });
    }
  }

  /**
   * Has a loader post to Vite's servers when they serve it, and keeps the symbol map if its profiles will need that.
   * @param {string} output
   */
  #adapt(output) {
    const text = fs.readFileSync(`${output}.mjs`, "utf8");
    const redirect = (/** @type {string} */ _, /** @type {string} */ url) => {
      const own = JSON.stringify(ENDPOINT);
      return `"collectUrl":${this.isBuild ? `${PREVIEW_URL}??${url === own ? null : url}` : own}`;
    };
    fs.writeFileSync(`${output}.mjs`, text.replace(/"collectUrl":("(?:\\.|[^"\\])*")/, redirect));
    if (!text.includes('"embedsNames":false')) return;
    const map = fs.readFileSync(`${output}.symbols.json`);
    this.createProfiles();
    fs.mkdirSync(join(this.profiles, "symbols"), { recursive: true });
    fs.writeFileSync(join(this.profiles, "symbols", `${basename(output)}.${digest(map)}.symbols.json`), map);
  }
}
