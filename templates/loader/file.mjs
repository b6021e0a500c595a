// A thread's `.iprof` file, in Node, Deno and Bun.

import { build } from "./build.mjs";
import { tryTo, warn } from "./host.mjs";

/**
 * @typedef {object} ProfileFile
 * @property {number} fd
 * @property {string} path
 * @property {(action: () => void) => boolean} attempt Makes the file if need be, and runs what writes to it.
 */

/** The folder is fixed at the start, since the program may change its own folder and its environment. */
export function profileFolder() {
  const { resolve } = process.getBuiltinModule("node:path");
  const named = tryTo("read INSTRUMENT_PROFILE_DIR", () => process.env.INSTRUMENT_PROFILE_DIR) || ".";
  return tryTo("find the current folder", () => resolve(named)) ?? named;
}

/**
 * Writes the first `length` bytes of `view`. Its source also runs in another thread, so it uses only its arguments.
 * @param {typeof import("node:fs")} fs
 * @param {number} fd
 * @param {Uint8Array | BigUint64Array} view
 * @param {number} length
 * @param {number} position
 */
export function writeAt(fs, fd, view, length, position) {
  for (let done = 0; done < length; ) done += fs.writeSync(fd, view, done, length - done, position + done);
}

/**
 * If a write fails, the program is warned once and runs on. The file is made at the first save, since one that was
 * left empty would say that nothing ran.
 * @param {Uint8Array} head
 * @param {string} folder
 * @returns {ProfileFile}
 */
export function profileFile(head, folder) {
  const fs = process.getBuiltinModule("node:fs");
  let hasFailed = false;

  /** Opens the first free name of `STEM.iprof`, `STEM.1.iprof` and so on. */
  function create() {
    fs.mkdirSync(folder, { recursive: true });
    for (let n = 0; file.fd < 0; n++) {
      file.path = `${folder}/${build.file}.${n === 0 ? process.pid : [process.pid, n].join(".")}.iprof`;
      try {
        file.fd = fs.openSync(file.path, "wx+");
      } catch (error) {
        if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EEXIST") throw error;
      }
    }
    fs.writeFileSync(file.fd, head);
  }

  /** @type {ProfileFile} */
  const file = {
    fd: -1,
    path: "",
    attempt(action) {
      if (hasFailed) return false;
      try {
        if (file.fd < 0) create();
        action();
      } catch (error) {
        // A stack overflow is the program's own, and it must see it.
        if (!(error instanceof Error) || (error instanceof RangeError && !("code" in error))) throw error;
        hasFailed = true;
        warn(`cannot write the profile of ${build.file} into ${folder}: ${error.message}`);
      }
      return !hasFailed;
    },
  };
  return file;
}
