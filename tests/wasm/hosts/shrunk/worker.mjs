import "./none.wasm.mjs";
import "./thread.mjs";
