import "./lines.wasm.mjs";

// Its only instance is made while it answers, and the page ends it at once.
const module = await WebAssembly.compileStreaming(fetch("lines.wasm"));
onmessage = ({ ports: [port] }) => (port ?? self).postMessage(new WebAssembly.Instance(module).exports.lines());
postMessage("ready");
