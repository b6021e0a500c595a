import "./none.wasm.mjs";
import { answer } from "./host.mjs";
import { exercise } from "./split.mjs";

answer(({ module, memory }) => exercise(module, memory));
