// Runs each N.wasm in the folder against its N.PROBE.wasm, and fails on any difference: compare.mjs COUNT
// With further arguments, it is run against each shrunk N.ARGUMENT.wasm instead.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

// Without Node's files, the loaders keep their profiles in memory and start no threads.
const shrunk = process.argv.slice(3);
if (shrunk.length === 0) process.getBuiltinModule = undefined;
globalThis.document = {};

const totals = { returns: 0, traps: 0 };
const show = (value) => (Array.isArray(value) ? value.map(show) : Object(value) === value ? typeof value : value);

/** The outcome of `action`, without the positions in the code that an error's message may give. */
function attempt(action) {
  try {
    return { value: show(action()) };
  } catch (error) {
    return { error: error instanceof Error ? `${error.name}: ${error.message.replace(/ @\+\d+/, "")}` : "exception" };
  }
}

function exercise(path) {
  const module = new WebAssembly.Module(readFileSync(path));
  let exports = {};
  const outcomes = [attempt(() => void ({ exports } = new WebAssembly.Instance(module)))];
  const items = Object.entries(exports).filter(([name]) => !name.startsWith("__instrument_"));
  for (const [, item] of items.filter(([, item]) => typeof item === "function")) {
    // Nothing tells the parameters' types, so each argument takes the first value that the engine accepts.
    const args = Array(item.length).fill(3);
    let outcome = attempt(() => item(...args));
    for (let tries = 0; outcome.error?.startsWith("TypeError") && tries < 4 * args.length; tries++) {
      let converted = 0;
      const spy = (value) => (value === null ? null : { valueOf: () => (converted++, value) });
      outcome = attempt(() => item(...args.map(spy)));
      const last = args.filter((value) => value !== null).length && converted - 1;
      if (args[last] === 3) args[last] = 3n;
      else args[converted] = null;
    }
    outcomes.push(outcome);
  }
  for (const [, item] of items) {
    if (item instanceof WebAssembly.Global) outcomes.push(attempt(() => item.value));
    if (item instanceof WebAssembly.Memory) outcomes.push(createHash("md5").update(Buffer.from(item.buffer)).digest());
  }
  return outcomes;
}

for (let number = 0; number < Number(process.argv[2]); number++) {
  const original = exercise(`${number}.wasm`);
  totals.returns += original.filter((outcome) => "value" in outcome).length;
  totals.traps += original.filter((outcome) => outcome.error?.startsWith("RuntimeError")).length;
  for (const name of shrunk) {
    await import(pathToFileURL(`${number}.${name}.wasm.mjs`));
    assert.deepEqual(exercise(`${number}.${name}.wasm`), original, `${number}.${name}.wasm`);
  }
  if (shrunk.length > 0) continue;
  let counted;
  for (const probe of ["count", "lines", "log", "hooks", "trace"]) {
    const path = `${number}.${probe}.wasm`;
    const { snapshot } = await import(pathToFileURL(`${path}.mjs`));
    assert.deepEqual(exercise(path), original, path);
    // Counters cannot be read from a module whose start function traps.
    if (!original[0].error) assert.deepEqual(snapshot().calls, (counted ??= snapshot().calls), path);
  }
}
console.log(JSON.stringify(totals));
