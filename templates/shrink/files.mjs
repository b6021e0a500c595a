// Gets the rest files and compiles them, once for each thread: with promises if there is time, and else at once.

import { marker, urls } from "./build.mjs";

/** @type {{[name: string | symbol]: any}} The global object, with what only some hosts have. */
export const host = globalThis;

const { Module, compile, compileStreaming } = WebAssembly;
/** @type {typeof import("node:fs") | undefined} Node, Deno and Bun all have it. */
const disk = urls[0].protocol === "file:" ? host.process?.getBuiltinModule?.("node:fs") : undefined;

/** Whether a file can be had without a promise. In a service worker, for one, it cannot. */
const canBlock = Boolean(disk ?? host.XMLHttpRequest);

/** `loadsFirst` says whether an instantiation that returns a promise waits for the rest. */
export const policy = { loadsFirst: !canBlock };

/** @type {(WebAssembly.Module | undefined)[]} */
const modules = urls.map(() => undefined);
/** @type {Promise<void> | undefined} */
let loading;
/** @type {AbortController | undefined} */
let download;
/** Whether a file was of another build, so that a cache may hold an old one. */
let distrustsCache = false;

/** Whether a call could get the rest now. */
export const isAtHand = () => canBlock || modules.every(Boolean);

/** @type {(position: number, module: WebAssembly.Module) => WebAssembly.Module} */
function accept(position, module) {
  if (Module.customSections(module, `${marker}_${position + 1}`).length) return (modules[position] = module);
  distrustsCache = true;
  throw new Error("it is of another build; serve the files that `shrink` wrote together");
}

/** @type {(url: URL, cause: any) => Error} */
const failure = (url, cause) => new Error(`cannot load the deferred code in ${url}: ${cause.message}`, { cause });

/** @param {URL} url */
async function compileLater(url) {
  if (disk) return compile(await disk.promises.readFile(url));
  const cache = distrustsCache ? "reload" : "default";
  const response = await fetch(url, { cache, priority: "low", signal: download?.signal });
  if (!response.ok) throw new Error(`HTTP status ${response.status}`);
  const streams = response.headers.get("content-type") === "application/wasm";
  return streams ? compileStreaming(response) : compile(await response.arrayBuffer());
}

/**
 * Gets the deferred code, so that no later call has to wait for it.
 * @param {(BufferSource | WebAssembly.Module)[]} [files] The rest files, for a host that cannot fetch them.
 * @returns {Promise<void>}
 */
export async function load(files) {
  if (files) return files.forEach((file, at) => accept(at, file instanceof Module ? file : new Module(/** @type {BufferSource} */ (file))));
  /** @type {(url: URL, position: number) => Promise<void>} */
  const get = async (url, position) => {
    try {
      if (!modules[position]) accept(position, await compileLater(url));
    } catch (error) {
      // A call that could not wait may have taken over.
      if (!modules[position]) throw failure(url, error);
    }
  };
  if (!loading) {
    download = new AbortController();
    loading = Promise.all(urls.map(get)).then(() => {});
    loading.catch(() => (loading = undefined));
  }
  return loading;
}

/** Has the rest fetched once the page is idle. A file on disk is quick to read, so it is left until it is needed. */
export function loadWhenIdle() {
  const start = () => load().catch((error) => console.warn(error.message));
  if (disk || loading || modules.every(Boolean)) return;
  if (host.requestIdleCallback) requestIdleCallback(start, { timeout: 3000 });
  else setTimeout(start, 200);
}

/**
 * A page's main thread may make a synchronous request only for text. This charset keeps each byte as the low half of
 * a character.
 * @param {URL} url
 */
function request(url) {
  // This thread is about to stop reading that response, and the browser's cache would have this request wait for it.
  download?.abort();
  const xhr = new XMLHttpRequest();
  xhr.open("GET", url, false);
  xhr.overrideMimeType("text/plain; charset=x-user-defined");
  if (distrustsCache) xhr.setRequestHeader("Cache-Control", "no-cache");
  xhr.send();
  if (xhr.status >= 300) throw new Error(`HTTP status ${xhr.status}`);
  const text = xhr.responseText;
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** The compiled rest files, without a promise: a call from wasm cannot wait for one. */
export function loadNow() {
  return urls.map((url, position) => {
    try {
      return modules[position] ?? accept(position, new Module(disk ? disk.readFileSync(url) : request(url)));
    } catch (error) {
      throw failure(url, error);
    }
  });
}
