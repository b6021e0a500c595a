// The Vite plugin of cargo-instrument. It rewrites the application's wasm files, puts their loaders in, and has the dev
// and preview servers store the profiles that pages post.

import fs from "node:fs";
import { join, relative, resolve } from "node:path";
import { Copies, ENDPOINT, PREVIEW_URL, slashed } from "./copies.mjs";
import { CLASSIC_PREFIX, PAGE_MODULE, importPlugins } from "./imports.mjs";
import { HEADER_SIZE, MAGIC, receiver } from "./receiver.mjs";

/** @typedef {import("./index.mjs").Options} Options */
/** @typedef {import("vite").Connect.NextHandleFunction} Middleware */

/**
 * @param {Options} options
 * @returns {import("vite").Plugin[]}
 */
export default function instrument(options = {}) {
  /** @type {import("vite").ResolvedConfig} */
  let vite;
  /** @type {Copies} */
  let copies;

  function publicCopies() {
    const { publicDir } = vite;
    const names = fs.existsSync(publicDir) ? fs.readdirSync(publicDir, { recursive: true, encoding: "utf8" }) : [];
    const paths = names.sort().map((name) => slashed(join(publicDir, name)));
    return Promise.all(paths.filter((path) => copies.isWanted(path)).map((path) => copies.of(path)));
  }
  const shared = () => ({ copies, publicCopies });

  /**
   * The file of `folder` that a URL names.
   * @param {string} folder
   * @param {string} url
   */
  function fileAt(folder, url = "/") {
    const path = join("/", decodeURIComponent(url.replace(/[?#].*/s, "")));
    const base = join("/", vite.base.startsWith("/") ? vite.base : "");
    return slashed(join(folder, path.startsWith(base) ? path.slice(base.length) : path));
  }

  /** @type {Middleware} Serves the copies of public files, and loaders for classic workers. */
  function serveCopies(request, response, next) {
    const url = request.url ?? "/";
    /** @type {(type: string, body: string | Buffer) => void} */
    const send = (type, body) =>
      void response.writeHead(200, { ...vite.server.headers, "content-type": type }).end(body);
    if (url.startsWith(CLASSIC_PREFIX)) {
      const { loader } =
        [...copies.made.values()].find((copy) => url === CLASSIC_PREFIX + encodeURIComponent(copy.loader ?? "")) ?? {};
      if (!loader) return next();
      return send(
        "text/javascript",
        `(() => { "use strict";${fs.readFileSync(loader, "utf8").replace(/\bexport (?:\{.*?\};|(?=const\b))/g, "")}})();`,
      );
    }
    const path = vite.publicDir && /^[^?]*\.wasm(?:$|\?(?!.*\bimport\b))/.test(url) && fileAt(vite.publicDir, url);
    if (!path || !copies.isWanted(path)) return next();
    copies.of(path).then((copy) => send("application/wasm", fs.readFileSync(copy.path)), next);
  }

  /** @type {Middleware} Tells the loaders in a build that they are being previewed. */
  function serveLoaders(request, response, next) {
    const path =
      /^[^?]*\.[cm]?js(?:$|\?)/.test(request.url ?? "") && fileAt(resolve(vite.root, vite.build.outDir), request.url);
    const code = path && fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
    if (!code.includes(PREVIEW_URL)) return next();
    const headers = { ...vite.preview.headers, "content-type": "text/javascript", "cache-control": "no-cache" };
    response.writeHead(200, headers).end(code.replaceAll(PREVIEW_URL, JSON.stringify(ENDPOINT)));
  }

  /**
   * Stores each profile that is posted, to whatever path is not another server's.
   * @param {{[path: string]: unknown}} proxy
   * @returns {Middleware}
   */
  function storeProfiles(proxy = {}) {
    const receive = receiver({ ...options, folder: copies.profiles });
    let hasTold = false;
    /** @type {Middleware} */
    const store = (request, response) => {
      copies.createProfiles();
      const command = `cargo instrument report ${relative(".", copies.profiles)}`;
      if (!hasTold) vite.logger.info(`Storing profiles; see them with \`${command}\``);
      hasTold = true;
      receive(request, response);
    };
    return (request, response, next) => {
      const { method, url = "", headers } = request;
      if (method !== "POST" || headers["sec-fetch-site"] === "cross-site") return next();
      if (url === ENDPOINT) return store(request, response, next);
      const isProxied = Object.keys(proxy).some((path) => (path[0] === "^" ? url.match(path) : url.startsWith(path)));
      if (isProxied || !(Number(headers["content-length"]) > HEADER_SIZE)) return next();
      request.once("readable", () => {
        const start = request.read(Math.min(MAGIC.length, request.readableLength));
        if (start) request.unshift(start);
        (start && MAGIC.equals(start) ? store : () => next())(request, response, next);
      });
    };
  }

  /** @type {import("vite").Plugin} */
  const main = {
    name: "cargo-instrument",

    config: ({ server }) => ({
      worker: { plugins: () => importPlugins(shared, true) },
      // Browsers would keep a pre-bundled package for good, with the path of a copy that is out of date.
      server: { headers: { "Cache-Control": "no-cache", ...server?.headers } },
    }),

    configResolved(resolved) {
      vite = resolved;
      copies = new Copies(options, vite);
      vite.server.fs.allow.push(copies.folder);
    },

    transformIndexHtml: {
      order: "pre",
      handler: () => [{ tag: "script", attrs: { type: "module", src: PAGE_MODULE }, injectTo: "head-prepend" }],
    },

    configureServer(server) {
      server.middlewares.use(storeProfiles(vite.server.proxy)).use(serveCopies);
      server.watcher.unwatch(copies.profiles);
      copies.onInput = (path) => server.watcher.add(path);
      server.watcher.on("all", (event, path) => {
        if (event === "unlink" || !copies.inputs.has(slashed(path))) return;
        server.moduleGraph.invalidateAll();
        server.ws.send({ type: "full-reload" });
      });
    },

    configurePreviewServer(server) {
      server.middlewares.use(storeProfiles(vite.preview.proxy)).use(serveLoaders);
    },

    async writeBundle({ dir }) {
      for (const { original, path } of await publicCopies()) {
        const published = join(dir ?? "", relative(vite.publicDir, original));
        if (dir && fs.existsSync(published)) fs.copyFileSync(path, published);
      }
    },
  };

  /** @type {import("vite").Plugin["apply"]} Vite counts the preview server as `serve`, but it serves a build. */
  const apply = (_, { command, isPreview }) => !options.apply || options.apply === (isPreview ? "build" : command);
  return [main, ...importPlugins(shared, false)].map((plugin) => ({ ...plugin, apply }));
}
