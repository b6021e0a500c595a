// The recipe of docs/bundlers.md.

import "./instrumented/wasm_page_bg.wasm.mjs";
import init, { greet } from "./instrumented/wasm_page.js";

await init();
const worker = new Worker(new URL("./webpack-worker.js", import.meta.url));
worker.onmessage = ({ data }) => (document.title = `${greet("world", false)} ${data}`);
