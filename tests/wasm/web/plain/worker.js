import "./lines.wasm.mjs";

(await WebAssembly.instantiateStreaming(fetch("lines.wasm"))).instance.exports.lines();
postMessage("done");
