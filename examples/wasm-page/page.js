// The application, which knows nothing of the instrumentation.

import init, { greet } from "./pkg/wasm_page.js";

const element = (id) => document.getElementById(id);
await init();
element("greet").onclick = () => (element("greeting").value = greet("world", false));
element("greet").disabled = false;

const worker = new Worker("worker.js", { type: "module" });
element("count").onclick = () => worker.postMessage(1000);
worker.onmessage = ({ data }) => {
  if (data === "ready") element("count").disabled = false;
  else element("primes").value = data;
};
