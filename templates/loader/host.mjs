// What kind of host this is, and the means of adding to its functions without disturbing the program.

import { build } from "./build.mjs";

/** @type {{[name: string | symbol]: any}} The global object, with what only some hosts have. */
export const host = globalThis;

/** Node, Deno and Bun all have Node's built-in modules. */
export const hasFiles = typeof host.process?.getBuiltinModule === "function";
export const isDeno = hasFiles && "Deno" in host;
export const isNode = hasFiles && !isDeno && !("Bun" in host);

/**
 * Writes straight to the descriptor if there is one, since a worker's `process.stderr` is not flushed at exit.
 * @param {string} message
 */
export function warn(message) {
  try {
    if (hasFiles) process.getBuiltinModule("node:fs").writeSync(2, `warning: ${message}\n`);
    else console.warn(`warning: ${message}`);
  } catch {
    // A program whose stderr is closed runs on too.
  }
}

/**
 * Does something that the host may forbid or lack. The program then runs on, with a warning.
 * @template T
 * @param {string} purpose
 * @param {() => T} action
 * @returns {T | undefined}
 */
export function tryTo(purpose, action) {
  try {
    return action();
  } catch (/** @type {any} */ error) {
    warn(`the loader of ${build.file} cannot ${purpose}: ${error.message}`);
    return undefined;
  }
}

/**
 * Has each call of a method go through `wrapper`, if the object has that method.
 * @param {any} object
 * @param {string} name
 * @param {(call: () => unknown, self: any, args: any[]) => unknown} wrapper
 */
export function wrapMethod(object, name, wrapper) {
  if (typeof object?.[name] !== "function") return;
  const value = new Proxy(object[name], {
    apply: (target, self, args) => wrapper(() => Reflect.apply(target, self, args), self, args),
  });
  // Some of Deno's are getters.
  if (!Reflect.set(object, name, value)) Reflect.defineProperty(object, name, { value, writable: true });
}

/**
 * Runs `action` before each call of a method.
 * @param {any} object
 * @param {string} name
 * @param {(self: any) => void} action
 */
export function beforeMethod(object, name, action) {
  wrapMethod(object, name, (call, self) => (action(self), call()));
}
