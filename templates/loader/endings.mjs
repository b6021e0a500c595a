// Decides when Node, Deno and Bun save the profile. Signal handlers would change how the program ends, so there are
// none.

import { beforeMethod, host, isDeno, isNode, wrapMethod } from "./host.mjs";

const MIN_SAVE_INTERVAL_MS = 100;
/** Saving takes at most one part in this many of the program's time. */
const SAVE_SHARE = 100;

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
  beforeMethod(process, "abort", save);
  beforeMethod(process, "kill", save);
  if (isDeno) {
    beforeMethod(host.Deno, "kill", save);
    // Deno has no exit event after an uncaught error. The program may yet handle the error and go on.
    for (const event of ["error", "unhandledrejection"]) listenLast(host, "addEventListener", event, save);
  }
  return checkpoint;
}

/**
 * Runs `action` after the program's own exit listeners, which may still call into the module. It may run earlier too.
 * @param {() => void} action
 */
export function atExit(action) {
  wrapMethod(process, "emit", (emit, _, [event]) => {
    try {
      return emit();
    } finally {
      if (event === "exit") action();
    }
  });
  // A listener that calls `process.exit` never returns.
  beforeMethod(process, "reallyExit", action);
  if (isNode) return;
  // Bun calls listeners without `emit`, and Deno has `emit` called only if there are any.
  for (const method of ["on", "once", "addListener"]) listenLast(process, method, "exit", action);
  if (isDeno) listenLast(host, "addEventListener", "unload", action);
}

/**
 * Listens for an event now, and again after each listener that the program adds with this method.
 * @param {any} target
 * @param {string} method
 * @param {string} event
 * @param {() => void} action
 */
function listenLast(target, method, event, action) {
  const add = target[method];
  /** @type {(() => void) | undefined} */
  let last;
  const listen = () => {
    // Only the latest is kept, since many listeners draw a warning from the host.
    if (last) (target.removeEventListener ?? target.off).call(target, event, last);
    add.call(target, event, (last = () => action()));
  };
  listen();
  wrapMethod(target, method, (call, _, [added]) => {
    const result = call();
    if (added === event) listen();
    return result;
  });
}
