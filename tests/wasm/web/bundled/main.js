// An application that knows nothing of the instrumentation, and gets wasm files in each way that Vite has.

import init, { greet } from "./pkg/wasm_page.js";
import { imported } from "./imported.wasm";
import initialise from "./initialised.wasm?init";
import handed from "./handed.wasm?url";

const ask = (worker, question) =>
  new Promise((done) => ((worker.onmessage = ({ data }) => done(data)), worker.postMessage(question)));

await init();
imported();
(await initialise()).exports.initialised();
(await WebAssembly.instantiateStreaming(fetch("/published.wasm"))).instance.exports.published();
await ask(new Worker(new URL("./classic.js", import.meta.url)), await WebAssembly.compileStreaming(fetch(handed)));
const primes = await ask(new Worker(new URL("./worker.js", import.meta.url), { type: "module" }), 1000);
globalThis.greet = greet;
document.title = `${greet("world", false)} ${primes}`;
