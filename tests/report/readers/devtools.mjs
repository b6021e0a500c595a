// Loads a Chrome trace in the engine of Chrome DevTools' performance panel, and prints each thread's call tree.

import { readFileSync } from "node:fs";
import { analyzeEvents } from "@paulirish/trace_engine/analyze-trace.mjs";

const { parsedTrace } = await analyzeEvents(JSON.parse(readFileSync(process.argv[2], "utf8")).traceEvents);
const outline = (node) => [node.entry.name, node.entry.dur, ...node.children.map(outline)];
const threads = [...parsedTrace.data.Renderer.processes.values()].flatMap((process) => [...process.threads.values()]);
console.log(JSON.stringify(Object.fromEntries(threads.map(({ name, tree }) => [name, [...tree.roots].map(outline)]))));
