// One thread's profile, held in the bytes of an `.iprof` record so that saving it is a plain copy.

import { build } from "./build.mjs";

/** The header's 64-bit fields, by position. */
export const Field = Object.freeze({
  magic: 0,
  version: 1,
  catalogOffset: 3,
  catalogLength: 4,
  countersOffset: 5,
  shardCount: 6,
  shardStride: 7,
  chunksOffset: 8,
  chunkSize: 9,
  chunkLimit: 10,
  chunksTaken: 11,
  tracksTaken: 12,
  ticksPerSecond: 13,
  startTicks: 14,
  startUnixNs: 15,
  probeCostPs: 16,
  eventsDropped: 17,
});
const HEADER_FIELDS = 18;
const MAGIC = 0x0a0d464f52504989n;

/** A chunk opens with its track, process, thread and base time. */
export const CHUNK_HEADER_SIZE = 32;
const MIN_CHUNK_SIZE = 64;
const MAX_CHUNK_SIZE = 256 * 1024;

/**
 * @typedef {object} Record
 * @property {Uint8Array} head The header, the catalog and the counters.
 * @property {BigUint64Array} header
 * @property {BigUint64Array} counters
 * @property {Uint8Array} chunk The chunk of trace events that is being filled.
 * @property {Int32Array} used The number of bytes of `chunk` that are complete.
 */

export const COUNTERS = build.counters ?? build.ids.length;

/** Nanoseconds since this thread started. */
export const now = () => performance.now() * 1e6;

/**
 * @param {ArrayBufferConstructor | SharedArrayBufferConstructor} Storage
 * @returns {Record}
 */
export function createRecord(Storage) {
  const catalog = atob(build.catalog);
  const catalogOffset = HEADER_FIELDS * 8;
  const countersOffset = catalogOffset + Math.ceil(catalog.length / 8) * 8;
  const head = new Uint8Array(/** @type {ArrayBufferLike} */ (new Storage(countersOffset + COUNTERS * 8)));
  for (let n = 0; n < catalog.length; n++) head[catalogOffset + n] = catalog.charCodeAt(n);

  const header = new BigUint64Array(head.buffer, 0, HEADER_FIELDS);
  header[Field.magic] = MAGIC;
  header[Field.version] = BigInt(build.version);
  header[Field.catalogOffset] = BigInt(catalogOffset);
  header[Field.catalogLength] = BigInt(catalog.length);
  header[Field.countersOffset] = BigInt(countersOffset);
  header[Field.shardCount] = 1n;
  header[Field.shardStride] = BigInt(COUNTERS * 8);

  let chunkSize = 0;
  if (build.traceLimit !== null) {
    chunkSize = Math.max(MIN_CHUNK_SIZE, Math.min(MAX_CHUNK_SIZE, Math.floor(build.traceLimit / 64) * 8));
    header[Field.chunksOffset] = BigInt(head.length);
    header[Field.chunkSize] = BigInt(chunkSize);
    header[Field.chunkLimit] = BigInt(Math.floor(build.traceLimit / chunkSize));
    header[Field.tracksTaken] = 1n;
    header[Field.ticksPerSecond] = 1_000_000_000n;
    header[Field.startUnixNs] = BigInt(Math.round(performance.timeOrigin * 1e3)) * 1000n;
    // Every thread's ticks then count from the Unix epoch, so that tracks line up.
    header[Field.startTicks] = header[Field.startUnixNs];
  }
  return {
    head,
    header,
    counters: new BigUint64Array(head.buffer, countersOffset, COUNTERS),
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
 */

/**
 * A sink for a page, which has no files.
 * @param {Record} record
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
