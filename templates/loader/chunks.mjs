// The record of a probe that takes times, in which chunks follow the counters, and the saving of it. A thread of its
// own saves it, which goes on while the program is busy or stuck.

import { profileFile, writeAt } from "./file.mjs";
import { hasFiles, tryTo } from "./host.mjs";
import { Field, createRecord } from "./record.mjs";

/** The shortest time between two saves from the side. */
const WATCH_INTERVAL_MS = 20;

/**
 * `progress` tells the saving thread whether there is news. Its first number is the clock's latest reading, and its
 * second is not 0 if the record changes even while the first does not.
 * @typedef {import("./record.mjs").Record & {progress: Float64Array}} ChunkedRecord
 */

/**
 * Writes what can have changed in the chunks. It may give the milliseconds by which the next save should be put off.
 * Its source also runs in the saving thread, so it uses nothing but its arguments.
 * @template Store
 * @typedef {(store: Store, taken: number, put: (bytes: Uint8Array, position: number) => void) => number | void} Flush
 */

/**
 * @typedef {object} Sink
 * @property {(then?: () => void) => void} save Saves, and runs `then` before the other thread can save again.
 * @property {(clear: () => void) => void} discard Has `clear` empty the record, and cuts the chunks off the file.
 * @property {(bytes: Uint8Array, position: number) => void} put Writes among the chunks. Only `then` may call it.
 * @property {(bytes: Uint8Array, position: number) => boolean} get Reads among the chunks, if there is a file.
 */

/** @type {ArrayBufferConstructor} The saving thread can read memory of this kind. */
export const Shared = /** @type {any} */ (hasFiles ? SharedArrayBuffer : ArrayBuffer);

/**
 * @param {number} chunkSize
 * @param {number} chunkLimit
 * @returns {ChunkedRecord}
 */
export function createChunkedRecord(chunkSize, chunkLimit) {
  const record = createRecord(Shared);
  const { head, header } = record;
  header[Field.chunksOffset] = BigInt(head.length);
  header[Field.chunkSize] = BigInt(chunkSize);
  header[Field.chunkLimit] = BigInt(chunkLimit);
  header[Field.tracksTaken] = 1n;
  header[Field.ticksPerSecond] = 1_000_000_000n;
  header[Field.startUnixNs] = BigInt(Math.round(performance.timeOrigin * 1e3)) * 1000n;
  // Every thread's ticks then count from the Unix epoch, so that tracks line up.
  header[Field.startTicks] = header[Field.startUnixNs];
  return { ...record, progress: new Float64Array(new Shared(16)) };
}

/**
 * The counters as pairs of 32-bit halves, which need no BigInt.
 * @param {import("./record.mjs").Record} record
 */
export const counterHalves = ({ counters }) => new Uint32Array(counters.buffer, counters.byteOffset, counters.length * 2);

/** @type {Sink} For a page, which has no files. */
export const NO_FILE = { save: (then) => then?.(), discard: (clear) => clear(), put() {}, get: () => false };

/**
 * Its source also runs in the saving thread, so it uses nothing but its arguments.
 * @template Store
 * @param {{fs: typeof import("node:fs"), write: typeof writeAt, fields: typeof Field, flush: Flush<Store>}} means
 * @param {ChunkedRecord & {fd: number, lock: Int32Array, store: Store}} record
 * @param {() => void} [then]
 */
function saveChunked({ fs, write, fields, flush }, { fd, lock, head, header: live, counters, store }, then) {
  while (Atomics.compareExchange(lock, 0, 0, 1) !== 0) Atomics.wait(lock, 0, 1, 1);
  try {
    const header = live.slice();
    const [taken, limit, size] = [fields.chunksTaken, fields.chunkLimit, fields.chunkSize].map((n) => Number(header[n]));
    fs.ftruncateSync(fd, head.length + Math.min(taken, limit) * size);
    const pause = flush(store, taken, (bytes, position) => write(fs, fd, bytes, bytes.length, head.length + position));
    write(fs, fd, counters, counters.byteLength, counters.byteOffset);
    write(fs, fd, header, header.byteLength, 0);
    then?.();
    return pause;
  } finally {
    // No call here: this may be running at the end of the stack.
    lock[0] = 0;
  }
}

/**
 * @template Store
 * @param {ChunkedRecord} record
 * @param {string} folder
 * @param {Store} store What `flush` needs, with all that changes in shared memory.
 * @param {Flush<Store>} flush
 * @returns {Sink}
 */
export function openSink(record, folder, store, flush) {
  if (!hasFiles) return NO_FILE;
  const fs = process.getBuiltinModule("node:fs");
  const file = profileFile(record.head, folder);
  const open = { ...record, fd: -1, lock: new Int32Array(new SharedArrayBuffer(4)), store };
  const start = record.head.length;
  /** @param {() => void} [then] */
  const save = (then) => file.attempt(() => saveChunked({ fs, write: writeAt, fields: Field, flush }, open, then));

  if (file.attempt(() => (open.fd = file.fd))) {
    tryTo("save the times while the program is busy", () => saveFromTheSide(open, flush, file.path));
  }
  return {
    save: (then) => save(then) || then?.(),
    discard(clear) {
      const cut = () => (writeAt(fs, file.fd, record.header, record.header.byteLength, 0), fs.ftruncateSync(file.fd, start));
      if (!save(() => (clear(), cut()))) clear();
    },
    put: (bytes, position) => file.attempt(() => writeAt(fs, file.fd, bytes, bytes.length, start + position)),
    get: (bytes, position) => file.attempt(() => fs.readSync(file.fd, bytes, 0, bytes.length, start + position)),
  };
}

/**
 * @param {ChunkedRecord} record
 * @param {Function} flush
 * @param {string} path The thread opens the file itself, since Deno's threads do not share descriptors.
 */
function saveFromTheSide(record, flush, path) {
  const source = `
    const [fs, record] = [require("node:fs"), require("node:worker_threads").workerData];
    const [save, means] = [${saveChunked}, { fs, write: ${writeAt}, fields: ${JSON.stringify(Field)}, flush: ${flush} }];
    record.fd = fs.openSync(${JSON.stringify(path)}, "r+");
    (function look(saved) {
      const [time, changesUnseen] = record.progress;
      const pause = time !== saved || changesUnseen ? save(means, record) : 0;
      setTimeout(look, ${WATCH_INTERVAL_MS} + (pause ?? 0), time);
    })();`;
  const { Worker } = process.getBuiltinModule("node:worker_threads");
  const watcher = new Worker(source, { eval: true, workerData: record, execArgv: [], env: {} });
  // The program's thread meets the same error at its next save, and reports it.
  watcher.on("error", () => {});
  watcher.unref();
}
