import "./instrumented/wasm_page_bg.wasm.mjs";
import init, { count_primes } from "./instrumented/wasm_page.js";

await init();
postMessage(count_primes(1000));
