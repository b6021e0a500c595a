// Keeps a thread's record in an `.iprof` file, in Node, Deno and Bun.

import { build } from "./build.mjs";
import { tryTo, warn } from "./host.mjs";
import { Field } from "./record.mjs";

/** How often a trace is saved from the side, and so the most that SIGKILL loses. */
const WATCH_INTERVAL_MS = 20;

/** @typedef {import("./record.mjs").Record & {fd: number, lock: Int32Array}} OpenRecord */

/**
 * Writes what can have changed, then runs `then` before anyone else can save. Its source also runs in the watcher
 * thread, so it uses nothing but its arguments.
 * @param {typeof import("node:fs")} fs
 * @param {typeof Field} fields
 * @param {OpenRecord} record
 * @param {() => void} [then]
 */
function save(fs, fields, { fd, lock, head, header, counters, chunk, used }, then) {
  /** @type {(view: Uint8Array | BigUint64Array, length: number, position: number) => void} */
  const write = (view, length, position) => {
    for (let done = 0; done < length; ) done += fs.writeSync(fd, view, done, length - done, position + done);
  };
  while (Atomics.compareExchange(lock, 0, 0, 1) !== 0) Atomics.wait(lock, 0, 1, 1);
  try {
    const [chunks, filled] = [Number(header[fields.chunksTaken]), Atomics.load(used, 0)];
    if (chunks > 0) {
      fs.ftruncateSync(fd, head.length + chunks * chunk.length);
      write(chunk, filled, head.length + (chunks - 1) * chunk.length);
    }
    write(counters, counters.byteLength, counters.byteOffset);
    write(header, header.byteLength, 0);
    then?.();
  } finally {
    // No call here: this may be running at the end of the stack.
    lock[0] = 0;
  }
}

/**
 * If a write fails, the program is warned once and runs on. The file is made at the first save, since one that was
 * left empty would say that nothing ran.
 * @param {import("./record.mjs").Record} record
 * @param {string} folder
 * @returns {import("./record.mjs").Sink & {save: () => void}}
 */
export function keepInFile(record, folder) {
  const fs = process.getBuiltinModule("node:fs");
  const threads = process.getBuiltinModule("node:worker_threads");
  const open = { ...record, fd: -1, lock: new Int32Array(new SharedArrayBuffer(4)) };
  let hasFailed = false;
  let path = "";

  /** @param {() => void} action */
  function attempt(action) {
    if (hasFailed) return false;
    try {
      if (open.fd < 0) create();
      action();
    } catch (error) {
      // A stack overflow is the program's own, and it must see it.
      if (!(error instanceof Error) || (error instanceof RangeError && !("code" in error))) throw error;
      hasFailed = true;
      warn(`cannot write the profile of ${build.file} into ${folder}: ${error.message}`);
    }
    return !hasFailed;
  }

  function create() {
    fs.mkdirSync(folder, { recursive: true });
    [open.fd, path] = createFile(fs, `${folder}/${build.file}.${process.pid}`);
    fs.writeFileSync(open.fd, record.head);
  }

  if (build.traceLimit !== null && attempt(() => {})) {
    tryTo("save the trace while the program is busy", () => watch(threads, open, path));
  }
  return {
    process: process.pid,
    thread: threads.threadId,
    save: () => void attempt(() => save(fs, Field, open)),
    turnChunk(next) {
      if (!attempt(() => save(fs, Field, open, next))) next();
    },
    discard(clear) {
      const truncate = () => (clear(), fs.ftruncateSync(open.fd, record.head.length));
      if (!attempt(() => save(fs, Field, open, truncate))) clear();
    },
    chunks() {
      const full = Math.max(0, Number(record.header[Field.chunksTaken]) - 1);
      return Array.from({ length: hasFailed ? 0 : full }, (_, n) => {
        const chunk = new Uint8Array(record.chunk.length);
        fs.readSync(open.fd, chunk, 0, chunk.length, record.head.length + n * chunk.length);
        return chunk;
      });
    },
  };
}

/**
 * Opens the first free name of `STEM.iprof`, `STEM.1.iprof` and so on.
 * @param {typeof import("node:fs")} fs
 * @param {string} stem
 * @returns {[number, string]} The descriptor and the path.
 */
function createFile(fs, stem) {
  for (let n = 0; ; n++) {
    const path = n === 0 ? `${stem}.iprof` : `${stem}.${n}.iprof`;
    try {
      return [fs.openSync(path, "wx+"), path];
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EEXIST") throw error;
    }
  }
}

/**
 * Saves a trace from a thread of its own, which goes on while the program is busy or stuck.
 * @param {typeof import("node:worker_threads")} threads
 * @param {OpenRecord} record
 * @param {string} path The thread opens the file itself, since Deno's threads do not share descriptors.
 */
function watch(threads, record, path) {
  const source = `
    const [fs, record] = [require("node:fs"), require("node:worker_threads").workerData];
    const [save, fields] = [${save}, ${JSON.stringify(Field)}];
    record.fd = fs.openSync(${JSON.stringify(path)}, "r+");
    let saved;
    setInterval(() => {
      const progress = [record.header[fields.chunksTaken], record.used[0]].join();
      if (progress !== saved || record.header[fields.eventsDropped]) save(fs, fields, record);
      saved = progress;
    }, ${WATCH_INTERVAL_MS});`;
  const watcher = new threads.Worker(source, { eval: true, workerData: record, execArgv: [], env: {} });
  // The program's thread meets the same error at its next save, and reports it.
  watcher.on("error", () => {});
  watcher.unref();
}
