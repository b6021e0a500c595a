// The chunks that follow the counters in a timed profile, and where they are kept: in memory, or in the file.

import { profileFile, writeAt } from "./file.mjs";
import { hasFiles, tryTo } from "./host.mjs";
import { Field, createRecord } from "./record.mjs";

/** A chunk opens with its track, process, thread and base time. */
export const CHUNK_HEADER_SIZE = 32;
const MIN_CHUNK_SIZE = 64;
const MAX_CHUNK_SIZE = 256 * 1024;
/** How often a trace is saved from the side, and so the most that SIGKILL loses. */
const WATCH_INTERVAL_MS = 20;

/**
 * `chunk` is the chunk of events that is being filled, and `used` the number of its bytes that are complete.
 * @typedef {import("./record.mjs").Record & {chunk: Uint8Array, used: Int32Array}} ChunkedRecord
 */

/** @typedef {ChunkedRecord & {fd: number, lock: Int32Array}} OpenRecord */

/** Nanoseconds since this thread started. */
export const now = () => performance.now() * 1e6;

/**
 * @param {number} limit The most bytes of chunks.
 * @returns {ChunkedRecord}
 */
export function createChunkedRecord(limit) {
  const Storage = hasFiles ? SharedArrayBuffer : ArrayBuffer;
  const record = createRecord(Storage);
  const { head, header } = record;
  const chunkSize = Math.max(MIN_CHUNK_SIZE, Math.min(MAX_CHUNK_SIZE, Math.floor(limit / 64) * 8));
  header[Field.chunksOffset] = BigInt(head.length);
  header[Field.chunkSize] = BigInt(chunkSize);
  header[Field.chunkLimit] = BigInt(Math.floor(limit / chunkSize));
  header[Field.tracksTaken] = 1n;
  header[Field.ticksPerSecond] = 1_000_000_000n;
  header[Field.startUnixNs] = BigInt(Math.round(performance.timeOrigin * 1e3)) * 1000n;
  // Every thread's ticks then count from the Unix epoch, so that tracks line up.
  header[Field.startTicks] = header[Field.startUnixNs];
  return {
    ...record,
    chunk: new Uint8Array(/** @type {ArrayBufferLike} */ (new Storage(chunkSize))),
    used: new Int32Array(/** @type {ArrayBufferLike} */ (new Storage(4))),
  };
}

/**
 * Where a thread's record goes.
 * @typedef {object} Sink
 * @property {number} process
 * @property {number} thread
 * @property {(next: () => void) => void} turnChunk Keeps the current chunk, then has `next` start another.
 * @property {(clear: () => void) => void} discard Forgets the kept chunks, and has `clear` empty the record.
 * @property {() => Uint8Array[]} chunks The kept chunks.
 * @property {() => void} [save]
 */

/**
 * A sink for a page, which has no files.
 * @param {ChunkedRecord} record
 * @returns {Sink}
 */
export function keepInMemory(record) {
  /** @type {Uint8Array[]} */
  let kept = [];
  return {
    process: 0,
    thread: 0,
    turnChunk(next) {
      if (record.used[0] > 0) kept.push(record.chunk.slice());
      next();
    },
    discard(clear) {
      kept = [];
      clear();
    },
    chunks: () => kept,
  };
}

/**
 * Writes what can have changed, then runs `then` before anyone else can save. Its source also runs in the watcher
 * thread, so it uses nothing but its arguments.
 * @param {typeof import("node:fs")} fs
 * @param {typeof writeAt} write
 * @param {typeof Field} fields
 * @param {OpenRecord} record
 * @param {() => void} [then]
 */
function saveChunked(fs, write, fields, { fd, lock, head, header, counters, chunk, used }, then) {
  while (Atomics.compareExchange(lock, 0, 0, 1) !== 0) Atomics.wait(lock, 0, 1, 1);
  try {
    const [chunks, filled] = [Number(header[fields.chunksTaken]), Atomics.load(used, 0)];
    if (chunks > 0) {
      fs.ftruncateSync(fd, head.length + chunks * chunk.length);
      write(fs, fd, chunk, filled, head.length + (chunks - 1) * chunk.length);
    }
    write(fs, fd, counters, counters.byteLength, counters.byteOffset);
    write(fs, fd, header, header.byteLength, 0);
    then?.();
  } finally {
    // No call here: this may be running at the end of the stack.
    lock[0] = 0;
  }
}

/**
 * @param {ChunkedRecord} record
 * @param {string} folder
 * @returns {Sink}
 */
export function keepInFile(record, folder) {
  const fs = process.getBuiltinModule("node:fs");
  const threads = process.getBuiltinModule("node:worker_threads");
  const file = profileFile(record.head, folder);
  const open = { ...record, fd: -1, lock: new Int32Array(new SharedArrayBuffer(4)) };
  const save = (/** @type {(() => void) | undefined} */ then = undefined) =>
    file.attempt(() => saveChunked(fs, writeAt, Field, open, then));

  if (file.attempt(() => (open.fd = file.fd))) {
    tryTo("save the trace while the program is busy", () => watch(threads, open, file.path));
  }
  return {
    process: process.pid,
    thread: threads.threadId,
    save: () => void save(),
    turnChunk(next) {
      if (!save(next)) next();
    },
    discard(clear) {
      if (!save(() => (clear(), fs.ftruncateSync(open.fd, record.head.length)))) clear();
    },
    chunks() {
      const full = Math.max(0, Number(record.header[Field.chunksTaken]) - 1);
      return Array.from({ length: file.attempt(() => {}) ? full : 0 }, (_, n) => {
        const chunk = new Uint8Array(record.chunk.length);
        fs.readSync(open.fd, chunk, 0, chunk.length, record.head.length + n * chunk.length);
        return chunk;
      });
    },
  };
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
    const [save, write, fields] = [${saveChunked}, ${writeAt}, ${JSON.stringify(Field)}];
    record.fd = fs.openSync(${JSON.stringify(path)}, "r+");
    let saved;
    setInterval(() => {
      const progress = [record.header[fields.chunksTaken], record.used[0]].join();
      if (progress !== saved || record.header[fields.eventsDropped]) save(fs, write, fields, record);
      saved = progress;
    }, ${WATCH_INTERVAL_MS});`;
  const watcher = new threads.Worker(source, { eval: true, workerData: record, execArgv: [], env: {} });
  // The program's thread meets the same error at its next save, and reports it.
  watcher.on("error", () => {});
  watcher.unref();
}
