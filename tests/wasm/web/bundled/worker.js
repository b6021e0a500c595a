import init, { count_primes } from "./pkg/wasm_page.js";

self.onmessage = ({ data }) => init().then(() => postMessage(count_primes(data)));
