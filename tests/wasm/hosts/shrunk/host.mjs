// What the scripts of this folder need, alike in Node, Deno, Bun, a page and a worker. Paths are relative to the script.

const builtin = (name) => globalThis.process?.getBuiltinModule(name);
const fs = builtin("node:fs");
export const isBrowser = !fs;
export const at = (path) => new URL(path, import.meta.url);

export const read = async (path) => fs?.readFileSync(at(path)) ?? (await fetch(at(path))).arrayBuffer();

export async function rename(from, to) {
  if (fs) fs.renameSync(at(from), at(to));
  else await fetch(`/rename?${new URLSearchParams({ from, to })}`, { method: "POST" });
}

/** Ends the run, whose result a test reads as JSON. */
export async function report(result) {
  const text = JSON.stringify(result, (_, value) => (typeof value === "bigint" ? `${value}n` : value));
  if (!fs) return fetch("/result", { method: "POST", body: text });
  fs.writeSync(1, `${text}\n`);
  process.exit();
}

/** Has a new worker answer one message. */
export function ask(script, message, options = { type: "module" }) {
  const worker = new (builtin("node:worker_threads")?.Worker ?? Worker)(at(script), options);
  worker.postMessage(message);
  return new Promise((resolve, reject) => {
    if (fs) worker.on("message", resolve).on("error", reject);
    else Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject });
  });
}

/** The worker's side of `ask`. */
export function answer(respond) {
  const port = builtin("node:worker_threads")?.parentPort;
  if (port) port.on("message", async (data) => port.postMessage(await respond(data)));
  else self.onmessage = async ({ data }) => postMessage(await respond(data));
}
