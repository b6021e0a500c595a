// The loader's half of the `trace` probe: the clock, the stack of open frames, and the writing of events.

import { CHUNK_HEADER_SIZE, now } from "./chunks.mjs";
import { Field } from "./record.mjs";

const ENTER = 1;
const UNWOUND = 3;
const INHERITED = 4;
/** An event has 40 bits for the time since its chunk began. */
const MAX_TICKS = 2 ** 40;
const REHEARSED_CALLS = 2000;
const REHEARSALS = 12;

export class Tracer {
  #record;
  #sink;
  /** The counters and the events as pairs of 32-bit halves, which need no BigInt. */
  #counts;
  #events;
  #used;
  /** The next free half in `#events`. It starts past the end, so that the first event takes a chunk. */
  #cursor;
  #chunkStart = 0;
  /** When the open frames were last known to be running. */
  #lastTime = 0;
  #isFull = false;
  /** @type {number[]} The catalog slot of each open frame. */
  #frames = [];
  /** How many frames are waiting for an import to return. Only those above them can have been abandoned. */
  #waiting = 0;
  #isSweepQueued = false;
  /**
   * A function of each instance, which lives as long as the instance can be called.
   * @type {Set<WeakRef<() => void>>}
   */
  #abandoners = new Set();
  #collected = new FinalizationRegistry((/** @type {WeakRef<() => void>} */ gone) => this.#abandoners.delete(gone));
  #isMeasured = false;

  /**
   * @param {import("./chunks.mjs").ChunkedRecord} record
   * @param {import("./chunks.mjs").Sink} sink
   */
  constructor(record, sink) {
    this.#record = record;
    this.#sink = sink;
    this.#counts = new Uint32Array(record.counters.buffer, record.counters.byteOffset, record.counters.length * 2);
    this.#events = new Uint32Array(record.chunk.buffer);
    this.#used = record.used;
    this.#cursor = this.#events.length;
  }

  /** @type {{[name: string]: Function}} What the module imports. */
  probes = {
    /** @type {(slot: number, kind: number) => number} */
    enter: (slot, kind) => {
      if (!this.#isSweepQueued) this.#queueSweep();
      if (kind === ENTER && ++this.#counts[2 * slot] === 2 ** 32) this.#counts[2 * slot + 1]++;
      if (!this.#isFull) this.#write(kind, slot, now());
      return this.#frames.push(slot) - 1;
    },
    /** @type {(depth: number, kind: number) => void} */
    exit: (depth, kind) => {
      if (this.#frames.length > depth + 1) this.#unwind(depth + 1, this.#lastTime);
      if (this.#frames.length <= depth) return;
      if (!this.#isFull) this.#write(kind, this.#frames[depth], now());
      this.#frames.pop();
    },
    hostCalled: () => this.#unwind(this.#waiting, this.#lastTime),
    trapping: () => this.#unwind(this.#waiting, now()),
  };

  /**
   * Wraps one of the module's own imports, to learn which frames outlive what happens inside it.
   * @param {Function} callee
   */
  watch(callee) {
    return (/** @type {unknown[]} */ ...args) => {
      const outer = this.#waiting;
      const depth = (this.#waiting = this.#frames.length);
      try {
        return callee(...args);
      } catch (error) {
        this.#abandonCalls();
        throw error;
      } finally {
        this.#waiting = outer;
        this.#unwind(depth, this.#lastTime);
        if (depth > 0 && !this.#isFull) this.#lastTime = now();
      }
    };
  }

  /** @param {WebAssembly.Exports} exports */
  attach(exports) {
    const abandon = /** @type {() => void} */ (exports.__instrument_abandon_call);
    const reference = new WeakRef(abandon);
    this.#abandoners.add(reference);
    this.#collected.register(abandon, reference);
    if (!this.#isMeasured) {
      this.#isMeasured = true;
      const cost = this.#measure(/** @type {(calls: number) => void} */ (exports.__instrument_rehearse));
      this.#record.header[Field.probeCostPs] = BigInt(Math.round(cost * 1000));
    }
  }

  /** Closes the frames that were abandoned. The caller is JavaScript, so no others are above the waiting ones. */
  settle() {
    this.#unwind(this.#waiting, this.#lastTime);
  }

  /** Closes every frame, since the thread is ending. */
  finish() {
    this.settle();
    this.#unwind(0, now());
  }

  reset() {
    this.settle();
    this.#sink.discard(() => {
      this.#counts.fill(0);
      this.#used[0] = 0;
      this.#record.header[Field.chunksTaken] = this.#record.header[Field.eventsDropped] = 0n;
    });
    this.#cursor = this.#events.length;
    this.#isFull = false;
    for (const slot of this.#frames) this.#write(INHERITED, slot, now());
  }

  /** Tells every instance that no call of its is under way. */
  #abandonCalls() {
    for (const reference of this.#abandoners) reference.deref()?.();
  }

  /** No wasm frame outlives the current task, whatever the module failed to notice. */
  #queueSweep() {
    queueMicrotask(() => {
      this.#isSweepQueued = false;
      if (this.#frames.length > 0) this.#abandonCalls();
      this.#unwind(0, this.#lastTime);
    });
    this.#isSweepQueued = true;
  }

  /**
   * @param {number} depth How many frames stay open.
   * @param {number} time
   */
  #unwind(depth, time) {
    while (this.#frames.length > depth) {
      this.#write(UNWOUND, this.#frames[this.#frames.length - 1], time);
      this.#frames.pop();
    }
  }

  /**
   * @param {number} kind
   * @param {number} slot
   * @param {number} time
   */
  #write(kind, slot, time) {
    if ((this.#cursor === this.#events.length || time - this.#chunkStart >= MAX_TICKS) && !this.#takeChunk(time)) return;
    const ticks = time - this.#chunkStart;
    const cursor = this.#cursor;
    this.#events[cursor] = kind | (slot << 3) | (ticks << 24);
    this.#events[cursor + 1] = ticks / 256;
    this.#cursor = cursor + 2;
    this.#used[0] = this.#cursor * 4;
    this.#lastTime = time;
  }

  /** @param {number} time */
  #takeChunk(time) {
    const { header, chunk } = this.#record;
    if (header[Field.chunksTaken] === header[Field.chunkLimit]) {
      header[Field.eventsDropped] = 1n;
      this.#cursor = this.#events.length;
      this.#isFull = true;
      return false;
    }
    const start = Math.floor(time);
    const { process, thread } = this.#sink;
    const opening = [1n, BigInt(process), BigInt(thread), header[Field.startTicks] + BigInt(start)];
    this.#sink.turnChunk(() => {
      new BigUint64Array(chunk.buffer).fill(0n).set(opening);
      header[Field.chunksTaken]++;
      this.#chunkStart = start;
      this.#cursor = CHUNK_HEADER_SIZE / 4;
      this.#used[0] = CHUNK_HEADER_SIZE;
    });
    return true;
  }

  /**
   * The nanoseconds that the probes add to a call, timed on scratch storage.
   * @param {(calls: number) => void} rehearse
   */
  #measure(rehearse) {
    const real = /** @type {const} */ ([this.#counts, this.#events, this.#used, this.#cursor, this.#chunkStart]);
    const [lastTime, isFull] = [this.#lastTime, this.#isFull];
    const Storage = /** @type {ArrayBufferConstructor} */ (this.#events.buffer.constructor);
    this.#counts = new Uint32Array(new Storage(8));
    this.#events = new Uint32Array(new Storage(REHEARSED_CALLS * 16));
    this.#used = new Int32Array(new Storage(4));
    this.#isFull = false;
    const times = [];
    try {
      for (let round = 0; round < REHEARSALS; round++) {
        this.#cursor = 0;
        this.#chunkStart = now();
        rehearse(REHEARSED_CALLS);
        times.push(now() - this.#chunkStart);
      }
    } finally {
      [this.#counts, this.#events, this.#used, this.#cursor, this.#chunkStart] = real;
      [this.#lastTime, this.#isFull] = [lastTime, isFull];
    }
    // The first rounds run before the probes are compiled, and a page's coarse clock can show a round as free.
    return Math.min(...times.filter((time) => time > 0), Math.max(...times)) / REHEARSED_CALLS;
  }
}
