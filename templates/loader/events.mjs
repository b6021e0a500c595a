// A thread's trace events: the chunk that is being filled, and the earlier ones, in the file or in memory.

import { NO_FILE, Shared, createChunkedRecord, openSink } from "./chunks.mjs";
import { hasFiles, host } from "./host.mjs";
import { Field } from "./record.mjs";

export const ENTER = 1;
export const UNWOUND = 3;
export const INHERITED = 4;

/** A chunk opens with its track, process, thread and base time. */
const CHUNK_HEADER_SIZE = 32;
const TRAILER_SIZE = 72;
const TRAILER_TAG = 0x0072656c69617274n;
const NAME_SIZE = 32;
const MIN_CHUNK_SIZE = 256;
const MAX_CHUNK_SIZE = 256 * 1024;
/** An event has 40 bits for the time since its chunk began. */
const MAX_TICKS = 2 ** 40;

/**
 * `used` is the number of the chunk's bytes that are complete.
 * @type {import("./chunks.mjs").Flush<{chunk: Uint8Array, used: Int32Array, limit: number, trailer: number}>}
 */
const flushEvents = ({ chunk, used, limit, trailer }, taken, put) => {
  if (taken === 0) return;
  const [start, filled] = [((taken - 1) % limit) * chunk.length, Atomics.load(used, 0)];
  // The file may hold events that were taken back, or an earlier chunk's. The track comes last, and makes it valid.
  put(new Uint8Array(8), start + filled);
  put(chunk.subarray(trailer), start + trailer);
  put(chunk.subarray(8, filled), start + 8);
  put(chunk.subarray(0, 8), start);
};

function describeThread() {
  if (!hasFiles) return { process: 0, thread: 0, name: "document" in host ? "main" : String(host.name || "worker") };
  const { threadId, isMainThread, threadName } = /** @type {any} */ (process.getBuiltinModule("node:worker_threads"));
  return { process: process.pid, thread: threadId, name: isMainThread ? "main" : threadName || `worker ${threadId}` };
}

export class EventLog {
  #options;
  #limit;
  #sink = NO_FILE;
  #chunk;
  #used = new Int32Array(new Shared(4));
  /** @type {Uint8Array[]} The earlier chunks, in a page. */
  #kept = [];
  #thread = describeThread();
  #resolution = 0;
  /** The chunk as pairs of 32-bit halves, which need no BigInt. */
  #halves;
  /** The half at which the trailer starts. */
  #end;
  /** The next free half. It starts at the end, so that the first event takes a chunk. */
  #cursor;
  #chunkStart = 0;
  /** @type {number[]} The catalog position of each open frame. */
  slots = [];
  /** @type {number[]} When each began. */
  #starts = [];
  /** How many of the chunk's last events open frames. Only those can be taken back. */
  #openings = 0;
  /** Whether events are no longer written. */
  isFull = false;

  /** @param {import("./build.mjs").Timing} options */
  constructor(options) {
    const size = Math.max(MIN_CHUNK_SIZE, Math.min(MAX_CHUNK_SIZE, Math.floor(options.limit / 64) * 8));
    this.#options = options;
    this.#limit = Math.max(Math.floor(options.limit / size), options.keepsLast ? 2 : 0);
    this.record = createChunkedRecord(size, this.#limit);
    this.#chunk = new Uint8Array(new Shared(size));
    this.#halves = new Uint32Array(this.#chunk.buffer);
    this.#cursor = this.#end = (size - TRAILER_SIZE) / 4;
  }

  /**
   * @param {string} folder
   * @param {number} resolution
   */
  start(folder, resolution) {
    this.#resolution = resolution;
    const store = { chunk: this.#chunk, used: this.#used, limit: this.#limit, trailer: this.#end * 4 };
    this.#sink = openSink(this.record, folder, store, flushEvents);
  }

  save() {
    this.#sink.save();
  }

  /**
   * Opens a frame, and gives how many were open before.
   * @param {number} kind
   * @param {number} slot
   * @param {number} time
   */
  open(kind, slot, time) {
    if (!this.isFull && this.#makeRoom(time)) this.#write(kind, slot, time), this.#openings++;
    this.#starts[this.slots.length] = time;
    return this.slots.push(slot) - 1;
  }

  /**
   * Closes the innermost frame.
   * @param {number} kind
   * @param {number} time
   */
  close(kind, time) {
    const top = this.slots.length - 1;
    if (this.#openings > 0 && time - this.#starts[top] < this.#options.minNs) {
      this.#openings--;
      this.#used[0] = (this.#cursor -= 2) * 4;
      this.record.progress[0] = time;
    } else if (!this.isFull && this.#makeRoom(time)) {
      this.#write(kind, this.slots[top], time);
      this.#openings = 0;
    }
    this.slots.pop();
  }

  /**
   * Forgets every event and count. The open frames go on from `time`.
   * @param {number} time
   */
  reset(time) {
    const { header, counters, progress } = this.record;
    this.#sink.discard(() => {
      counters.fill(0n);
      header[Field.chunksTaken] = header[Field.eventsDropped] = 0n;
    });
    this.#kept = [];
    this.#cursor = this.#end;
    this.#openings = progress[1] = 0;
    this.isFull = false;
    for (const slot of this.slots.splice(0)) this.open(INHERITED, slot, time);
  }

  /** Copies of the chunks, the earliest first, and how many came before those. */
  copy() {
    const taken = Number(this.record.header[Field.chunksTaken]);
    const overwritten = Math.max(0, taken - this.#limit);
    const chunks = [...this.#kept];
    for (let n = overwritten; hasFiles && n < taken - 1; n++) {
      const chunk = new Uint8Array(this.#chunk.length);
      if (this.#sink.get(chunk, (n % this.#limit) * chunk.length)) chunks.push(chunk);
    }
    return { chunks: taken > 0 ? [...chunks, this.#copyChunk()] : [], overwritten };
  }

  #copyChunk() {
    return this.#chunk.slice().fill(0, this.#used[0], this.#end * 4);
  }

  /** @param {number} time */
  #makeRoom(time) {
    return (this.#cursor < this.#end && time - this.#chunkStart < MAX_TICKS) || this.#takeChunk(time);
  }

  /**
   * @param {number} kind
   * @param {number} slot
   * @param {number} time
   */
  #write(kind, slot, time) {
    const ticks = time - this.#chunkStart;
    const cursor = this.#cursor;
    this.#halves[cursor] = kind | (slot << 3) | (ticks << 24);
    this.#halves[cursor + 1] = ticks / 256;
    this.#used[0] = (this.#cursor = cursor + 2) * 4;
    this.record.progress[0] = time;
  }

  /** @param {number} time */
  #takeChunk(time) {
    const { header, progress } = this.record;
    const { keepsLast, minNs } = this.#options;
    const taken = Number(header[Field.chunksTaken]);
    if (taken === this.#limit && !keepsLast) {
      header[Field.eventsDropped] = 1n;
      progress[1] = 1;
      this.#openings = 0;
      this.isFull = true;
      return false;
    }
    // The frames that may yet prove short move to the new chunk, where their events can still be taken back.
    const share = Math.floor((this.#end * 4 - CHUNK_HEADER_SIZE) / 8 / 3);
    const isYoung = (/** @type {number} */ frame) => time - this.#starts[frame] < Math.min(minNs, MAX_TICKS / 2);
    let moved = 0;
    while (moved < Math.min(this.#openings, share) && isYoung(this.slots.length - 1 - moved)) moved++;
    const staying = this.slots.length - moved;
    const kinds = Array.from({ length: moved }, (_, n) => this.#halves[this.#cursor - 2 * (moved - n)] & 7);
    const restated = keepsLast ? this.slots.slice(Math.max(0, staying - share), staying) : [];
    const start = Math.floor(moved > 0 ? this.#starts[staying] : time);

    if (taken > 0) this.#used[0] = (this.#cursor - 2 * moved) * 4;
    this.#sink.save(() => {
      if (taken >= this.#limit) this.#sink.put(new Uint8Array(8), (taken % this.#limit) * this.#chunk.length);
      if (!hasFiles && taken > 0 && this.#kept.push(this.#copyChunk()) === this.#limit) this.#kept.shift();
      this.#beginChunk(taken, start, restated.length);
      header[Field.chunksTaken]++;
      restated.forEach((slot) => this.#write(INHERITED, slot, start));
      kinds.forEach((kind, n) => this.#write(kind, this.slots[staying + n], this.#starts[staying + n]));
      this.#openings = moved;
    });
    return true;
  }

  /**
   * @param {number} sequence
   * @param {number} start
   * @param {number} restated
   */
  #beginChunk(sequence, start, restated) {
    const { process, thread, name } = this.#thread;
    const words = new BigUint64Array(this.#chunk.buffer);
    const label = new Uint8Array(NAME_SIZE);
    new TextEncoder().encodeInto(name, label);
    words.set([1n, BigInt(process), BigInt(thread), this.record.header[Field.startTicks] + BigInt(start)]);
    const trailer = [0, sequence, restated, this.#resolution].map(BigInt);
    words.set([...trailer, ...new BigUint64Array(label.buffer), TRAILER_TAG], this.#end / 2);
    this.#chunkStart = start;
    this.#cursor = (this.#used[0] = CHUNK_HEADER_SIZE) / 4;
  }
}
