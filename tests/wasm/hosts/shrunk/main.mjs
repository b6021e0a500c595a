// Runs the shrunk copies of split.wat that tests/wasm/shrink/hosts.rs writes beside this script.

import { ask, at, isBrowser, read, rename, report } from "./host.mjs";
import { exercise, imports, newMemory } from "./split.mjs";

const compile = async (name) => WebAssembly.compile(await read(name));
const shrunk = async (name) => (await import(`./${name}.mjs`), compile(name));
const instantiate = (name) => shrunk(name).then((it) => new WebAssembly.Instance(it, imports(newMemory())).exports);
function failure(action) {
  try {
    return action();
  } catch ({ name, message, stack }) {
    return { name, message, stack };
  }
}

const seen = { original: await exercise(await compile("in.wasm")) };
for (const name of ["none", "warm"]) seen[name] = await exercise(await shrunk(`${name}.wasm`));

const memory = newMemory();
seen.worker = await ask("worker.mjs", { module: await compile("none.wasm"), memory });
seen.counted = new Int32Array(memory.buffer)[0];
const asEmscripten = { type: "module", name: "em-pthread", workerData: "em-pthread" };
seen.thread = await ask("thread.mjs", { module: await compile("none.wasm") }, asEmscripten);
const warm = await instantiate("warm.wasm");
seen.stacks = [failure(() => warm.divide(0))];

// `warm` has a handler for any exception, which must not take the failure for one.
await rename("flaky.wasm.rest.wasm", "right.wasm");
const flaky = await instantiate("flaky.wasm");
seen.missing = failure(() => flaky.warm(7));
await rename("stale.wasm", "flaky.wasm.rest.wasm");
seen.stale = failure(() => flaky.warm(7));
await rename("flaky.wasm.rest.wasm", "stale.wasm");
await rename("right.wasm", "flaky.wasm.rest.wasm");
seen.retried = failure(() => flaky.warm(7));

await import("./large.wasm.mjs");
seen.large = (await WebAssembly.instantiate(await read("large.wasm"))).instance.exports.run(5);

if (isBrowser) {
  seen.classic = await ask("classic.js", await compile("none.wasm"), { type: "classic" });

  await import("./idle.wasm.mjs");
  const { instance } = await WebAssembly.instantiateStreaming(fetch("idle.wasm"), imports(newMemory()));
  const isFetched = () => performance.getEntriesByName(at("idle.wasm.rest.wasm")).length > 0;
  while (!isFetched()) await new Promise((resolve) => setTimeout(resolve, 20));
  await (await import("./idle.wasm.mjs")).load();
  delete globalThis.XMLHttpRequest;
  seen.idle = instance.exports.warm(7);
  seen.stacks.push(failure(() => instance.exports.divide(0)));

  // The page is now like a service worker.
  seen.unready = await instantiate("waiting.wasm").catch((error) => error.message);
  seen.waited = (await WebAssembly.instantiate(await compile("waiting.wasm"), imports(newMemory()))).exports.warm(7);

  const page = await import("./pkg/wasm_page_bg.wasm.mjs").then(() => import("./pkg/wasm_page.js"));
  await page.default();
  seen.page = [page.greet("straße", true), page.count_primes(1000)];
}
await report(seen);
