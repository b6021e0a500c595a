// Decides when Node saves the profile. Signal handlers would change how the program ends, so there are none.

import { build } from "./build.mjs";
import { warn } from "./file.mjs";

const MIN_SAVE_INTERVAL_MS = 100;
/** Saving takes at most one part in this many of the program's time. */
const SAVE_SHARE = 100;
const WORKER_PATIENCE_MS = 500;

/**
 * Saves at exit, before the process signals itself, and now and then between tasks, for when it is killed.
 * @param {() => void} save
 * @param {() => void} finish
 * @returns {() => void} Saves if that is due, for a program that does not return to the event loop.
 */
export function saveRegularly(save, finish) {
  let due = 0;
  const checkpoint = () => {
    const start = performance.now();
    if (start < due) return;
    save();
    due = start + Math.max(MIN_SAVE_INTERVAL_MS, SAVE_SHARE * (performance.now() - start));
  };
  const tick = () => {
    checkpoint();
    setTimeout(tick, Math.max(1, due - performance.now())).unref();
  };
  setTimeout(tick).unref();
  atExit(() => (finish(), save()));
  process.abort = before(process.abort, save);
  process.kill = before(process.kill, save);
  return checkpoint;
}

/**
 * Runs `action` after the program's own exit listeners, which may still call into the module.
 * @param {() => void} action
 */
function atExit(action) {
  process.emit = new Proxy(process.emit, {
    apply(emit, self, args) {
      try {
        return Reflect.apply(emit, self, args);
      } finally {
        if (args[0] === "exit") action();
      }
    },
  });
  // A listener that calls `process.exit` never returns.
  const internals = /** @type {{reallyExit?: Function}} */ (process);
  internals.reallyExit &&= before(internals.reallyExit, action);
}

/**
 * @template {Function} F
 * @param {F} original
 * @param {(self: any) => void} action
 * @returns {F}
 */
function before(original, action) {
  return new Proxy(original, { apply: (target, self, args) => (action(self), Reflect.apply(target, self, args)) });
}

/**
 * A worker that is terminated, or outlived by the main thread, gets no exit event, and only it can read its counters.
 * So whoever ends it asks it to save first. Gives the function by which a worker says that it has a profile.
 * @returns {(save: () => void) => void}
 */
export function coordinateWorkers() {
  const threads = process.getBuiltinModule("node:worker_threads");
  const channel = new threads.BroadcastChannel(build.marker).unref();
  /** @type {Set<number>} */
  const recording = new Set();
  /** @type {(() => void) | undefined} */
  let saveOwn;

  /** @param {{thread: number, isRecording?: boolean, saved?: Int32Array}} message */
  function receive({ thread, isRecording, saved }) {
    if (isRecording !== undefined) recording[isRecording ? "add" : "delete"](thread);
    if (saved && thread === threads.threadId) {
      saveOwn?.();
      Atomics.store(saved, 0, 1);
    }
  }

  function receivePending() {
    const port = /** @type {any} */ (channel);
    for (let next; (next = threads.receiveMessageOnPort(port)); ) receive(next.message);
  }

  /** @param {(thread: number) => boolean} isEnding */
  function askToSave(isEnding) {
    receivePending();
    const deadline = performance.now() + WORKER_PATIENCE_MS;
    const requests = [...recording].filter(isEnding).map((thread) => {
      const request = { thread, saved: new Int32Array(new SharedArrayBuffer(4)) };
      channel.postMessage(request);
      return request;
    });
    for (const { thread, saved } of requests) {
      // A worker that ends by itself meanwhile saves and says so, but does not answer.
      const isUnsaved = () => recording.has(thread) && Atomics.wait(saved, 0, 0, 1) === "timed-out";
      while (isUnsaved() && performance.now() < deadline) receivePending();
      // A trace is saved from the side, however busy its thread is.
      if (isUnsaved() && build.traceLimit === null) {
        warn(`worker ${thread} was busy when it was ended, so the profile of ${build.file} may lack its last calls`);
      }
      recording.delete(thread);
    }
  }

  channel.onmessage = (event) => receive(/** @type {{data: any}} */ (event).data);
  channel.unref();
  const { prototype } = threads.Worker;
  prototype.terminate = before(prototype.terminate, (worker) => askToSave((thread) => thread === worker.threadId));
  if (threads.isMainThread) atExit(() => askToSave(() => true));
  return (save) => {
    if (threads.isMainThread) return;
    saveOwn = save;
    channel.postMessage({ thread: threads.threadId, isRecording: true });
    atExit(() => channel.postMessage({ thread: threads.threadId, isRecording: false }));
  };
}

/**
 * wasm-bindgen's glue imports each of a module's namespaces as JavaScript. Where Node finds no such module for the
 * probes' namespace, it gets an empty one.
 */
export function resolveProbeNamespace() {
  const namespace = build.imports[0].module;
  const Module = /** @type {any} */ (process.getBuiltinModule("node:module"));
  Module._load = new Proxy(Module._load, {
    apply(load, self, args) {
      try {
        return Reflect.apply(load, self, args);
      } catch (error) {
        if (args[0] === namespace && /** @type {NodeJS.ErrnoException} */ (error).code === "MODULE_NOT_FOUND") return {};
        throw error;
      }
    },
  });
  const hook = `export const resolve = (name, context, next) => name !== ${JSON.stringify(namespace)}
    ? next(name, context)
    : next(name, context).catch(() => ({ url: "data:text/javascript,", shortCircuit: true }));`;
  if (!namespace.startsWith("data:")) Module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
}
