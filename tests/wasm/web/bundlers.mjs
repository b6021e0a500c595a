// The Vite plugin, and the recipe for other bundlers with webpack and the bundled receiver.

import assert from "node:assert/strict";
import { cpSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { build, createServer, preview } from "vite";
import wasm from "vite-plugin-wasm";
import webpack from "webpack";
import { finished, reported, serve, tool } from "./common.mjs";

const root = resolve("bundled");
const { default: instrument } = await import(`${root}/tools/index.mjs`);
const { receiver } = await import(`${root}/tools/receiver.mjs`);

const RESULT = "Hello, world! 168";
const ofPackage = (visits) => ({ "wasm_page::text::welcome": visits, "wasm_page::primes::is_prime": 1000 * visits });
const ofAll = (visits) => ({
  ...ofPackage(visits),
  imported: visits,
  initialised: visits,
  published: visits,
  handed: visits,
});

function config(options, outDir = "dist") {
  const address = { host: "127.0.0.1", port: 0 };
  const plugins = [wasm(), instrument(options)];
  return {
    root,
    configFile: false,
    logLevel: "error",
    cacheDir: ".cache",
    plugins,
    server: address,
    preview: address,
    build: { outDir },
  };
}

async function visit(browser, url, then = () => {}) {
  const tab = await browser.open(url);
  await finished(tab, RESULT);
  await then(tab);
  await tab.close();
}

export async function checkVite(browsers) {
  const dev = await (await createServer(config({ flags: ["--probe", "time"] }))).listen();
  for (const browser of browsers) await visit(browser, dev.resolvedUrls.local[0]);
  await reported([], ofAll(2), root);
  assert.match(tool(["report", "--by", "label"], root).stdout, /primes/);
  await dev.close();
  rmSync(`${root}/instrument-profiles`, { recursive: true });

  await build(config({ flags: ["--embed-names=false"] }));
  const assets = readdirSync(`${root}/dist/assets`).map((name) => readFileSync(`${root}/dist/assets/${name}`));
  assert(!Buffer.concat(assets).includes("is_prime"));
  const previewing = await preview(config());
  // The table has no `collect-url`, so the build posts only to the preview server.
  await visit(browsers[0], await serve(`${root}/dist`, () => assert.fail("a build without `collect-url` posted")));
  for (const browser of browsers) await visit(browser, previewing.resolvedUrls.local[0]);
  await reported([], ofAll(2), root);
  await previewing.close();

  await build(config({ shrink: true }, "shrunk"));
  const sizeIn = (folder) =>
    readFileSync(`${folder}/${readdirSync(folder).find((name) => /^wasm_page_bg(-[\w-]+)?\.wasm$/.test(name))}`).length;
  assert(sizeIn(`${root}/shrunk/assets`) < sizeIn(`${root}/pkg`));
  const shrunk = await serve(`${root}/shrunk`, () => assert.fail("a shrunk build posted"));
  const callDeferred = async (tab) => assert.equal(await tab.evaluate("greet('you', true)"), "HELLO, YOU!");
  for (const browser of browsers) await visit(browser, shrunk, callDeferred);
}

export async function checkWebpack(browsers) {
  cpSync(`${root}/pkg`, `${root}/instrumented`, { recursive: true });
  const rewrite = [
    "rewrite",
    "pkg/wasm_page_bg.wasm",
    "-o",
    "instrumented/wasm_page_bg.wasm",
    "--collect-url",
    "/profiles",
  ];
  assert.match(tool(rewrite, root).stderr, /bundlers will drop an import of the loader/);

  const rules = [{ test: /\.wasm\.mjs$/, sideEffects: true }];
  const options = {
    mode: "production",
    context: root,
    entry: "./webpack.js",
    output: { path: `${root}/packed` },
    module: { rules },
  };
  const { compilation } = await promisify(webpack)({
    ...options,
    optimization: { minimize: false },
    performance: false,
  });
  assert.deepEqual([...compilation.errors, ...compilation.warnings], []);
  writeFileSync(`${root}/packed/index.html`, '<link rel="icon" href="data:," /><script src="main.js"></script>');
  const url = await serve(`${root}/packed`, receiver({ folder: "received" }));
  for (const browser of browsers) await visit(browser, url);
  await reported(["received"], ofPackage(2));
}

export async function checkReceiver() {
  const post = readFileSync(`received/${readdirSync("received")[0]}`);
  const edited = (offset, number) => (post.writeBigUInt64LE(number, offset), Buffer.from(post));
  const limits = { maxPostBytes: post.length, maxFolderBytes: 2 * Math.max(4096, post.length) };
  const url = await serve(".", receiver({ folder: "bounded", ...limits }));
  const send = async (body) => (await fetch(`${url}..%2Fname.iprof`, { method: "POST", body, duplex: "half" })).status;
  const [visit, sequence] = [152, 160];
  const large = Buffer.concat([post, post]);
  const latest = (edited(visit, 1n), edited(sequence, 9n));
  const bodies = [
    latest,
    edited(sequence, 8n),
    edited(visit, 2n),
    edited(visit, 3n),
    large,
    new Blob([large]).stream(),
    post.subarray(0, 200),
    "text",
  ];
  const statuses = [];
  for (const body of bodies) statuses.push(await send(body));
  assert.deepEqual(statuses, [204, 204, 204, 507, 413, 413, 400, 400]);
  const names = readdirSync("bounded").sort();
  assert.deepEqual(
    names.map((name) => name.slice(0, 16)),
    ["0000000000000001", "0000000000000002"],
  );
  assert.deepEqual(readFileSync(`bounded/${names[0]}`), latest);
}
