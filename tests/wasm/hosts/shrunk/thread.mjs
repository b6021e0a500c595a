// Stands for emscripten's glue in a thread, which knows nothing of the loader.

import { answer } from "./host.mjs";
import { exercise } from "./split.mjs";

answer(({ module, memory }) => exercise(module, memory));
