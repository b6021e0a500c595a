// A worker has a `WebAssembly` of its own, so it loads the loader too, before the application.
import "./pkg/wasm_page_bg.wasm.mjs";
import init, { count_primes } from "./pkg/wasm_page.js";

await init();
self.onmessage = ({ data }) => postMessage(count_primes(data));
postMessage("ready");
