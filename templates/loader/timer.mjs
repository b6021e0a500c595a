// The loader's half of the `time` probe. The module counts every call itself, and calls out for those that are timed.

import { NO_FILE, Shared, counterHalves, createChunkedRecord, openSink } from "./chunks.mjs";
import { measureResolution, now } from "./clock.mjs";
import { Counting } from "./counting.mjs";
import { Frames } from "./frames.mjs";
import { COUNTERS, Field } from "./record.mjs";
import { Stopwatch } from "./stopwatch.mjs";
import { TREE_CHUNK_SIZE, Tree, flushTree } from "./tree.mjs";

/** @typedef {import("./timing.mjs").TimedProbe} TimedProbe */

/** What `enter` gives is the depth of the new frame, and in this many low bits the number of calls to skip. */
const GAP_BITS = 11;

/** The probes' cost changes as the engine compiles them, and with the machine's load. So it is measured again and again. */
const CALLS_PER_REHEARSAL = 1024;
const REHEARSED_CALLS = 32;
const FIRST_REHEARSALS = 100;
const MOST_FIRST_REHEARSAL_NS = 20e6;
/** One measure spans this many steps of a coarse clock. */
const STEPS_PER_MEASURE = 50;

/** @implements {TimedProbe} */
export class Timer {
  #tree = new Tree(COUNTERS);
  record = createChunkedRecord(TREE_CHUNK_SIZE, this.#tree.chunkLimit);
  #store = this.#tree.store(this.record.progress);
  #sink = NO_FILE;
  #watch = new Stopwatch(this.#tree, counterHalves(this.record), this.record.progress);
  /** It takes the place of the other during a rehearsal. */
  #scratch = new Stopwatch(new Tree(1, 0), new Uint32Array(new Shared(8)), new Float64Array(new Shared(16)));
  /** Reads the counters of the instances, into totals of its own. */
  #counting = new Counting({ ...this.record, counters: new BigUint64Array(COUNTERS) });
  notice = this.#counting.notice;
  frames = new Frames(this);
  /** Whether the clock was last read as an import threw, which is then when the frames that it left ended. */
  #hasThrown = false;
  /** How many imports have returned since the last timed call began or ended. */
  #returns = 0;
  /** @type {WeakRef<(calls: number) => void> | undefined} */
  #rehearse;
  #untilRehearsal = CALLS_PER_REHEARSAL;
  /** The rehearsals since the last measure: their calls, their time, and that part of it which is between probes. */
  #rehearsed = { calls: 0, ns: 0, between: 0 };
  #isMeasured = false;

  /** What the module imports. */
  probes = {
    ...this.frames.probes,
    /** @type {(slot: number, weight: number, hiddenHigh: number, hiddenLow: number) => number} */
    enter: (slot, weight, hiddenHigh, hiddenLow) => {
      const watch = this.#watch;
      if (weight === 0) {
        watch.push(slot, weight, hiddenHigh, hiddenLow);
        return watch.depth << GAP_BITS;
      }
      const stopped = watch.stop();
      this.#hasThrown = false;
      this.#returns = 0;
      this.frames.opening(watch.depth === 0 && hiddenLow !== 0);
      const gap = watch.begin(watch.push(slot, weight, hiddenHigh, hiddenLow));
      watch.go(stopped);
      return (watch.depth << GAP_BITS) | gap;
    },
    /** @type {(frame: number) => void} */
    exit: (frame) => {
      const watch = this.#watch;
      const depth = frame >>> GAP_BITS;
      if (watch.depth > depth) this.unwind(depth, false);
      if (watch.depth < depth) return;
      if (!watch.isTiming) return watch.pop(true);
      const stopped = watch.stop();
      this.#hasThrown = false;
      this.#returns = 0;
      watch.pop(true);
      if (--this.#untilRehearsal === 0) this.#measure();
      watch.go(stopped);
    },
  };

  get depth() {
    return this.#watch.depth;
  }

  /** @type {import("./frames.mjs").Stack["unwind"]} */
  unwind(depth, endsNow) {
    const watch = this.#watch;
    if (watch.depth <= depth) return;
    if (endsNow) watch.go(watch.stop());
    watch.popTo(depth, endsNow || this.#hasThrown);
  }

  /** @param {boolean} hasThrown */
  returned(hasThrown) {
    this.#hasThrown = hasThrown;
    // A trap would lose the time since the clock was last read. A loop that calls an import reads it ever less often.
    const isDue = (this.#returns++ & this.#returns) === 0;
    if (hasThrown || isDue) this.#watch.go(this.#watch.stop());
  }

  /** @param {string} folder */
  start(folder) {
    const { header } = this.record;
    this.#tree.resolution = this.#watch.pace.resolution = measureResolution();
    this.#tree.onChange = (chunks, isComplete) => {
      header[Field.chunksTaken] = BigInt(chunks);
      if (!isComplete) header[Field.eventsDropped] = 1n;
    };
    this.#sink = openSink(this.record, folder, this.#store, flushTree);
  }

  /** @param {WebAssembly.Instance} instance */
  attach(instance) {
    this.#rehearse = new WeakRef(/** @type {(calls: number) => void} */ (instance.exports.__instrument_rehearse));
    if (!this.#isMeasured) {
      const end = now() + MOST_FIRST_REHEARSAL_NS;
      for (let n = 0; (n < FIRST_REHEARSALS || !this.#isMeasured) && n < 100 * FIRST_REHEARSALS; n++) {
        this.#measure(now() > end);
      }
    }
    this.#counting.attach(instance);
  }

  /** @param {Function} accessor */
  release(accessor) {
    this.#counting.release(accessor);
  }

  update() {
    this.#counting.update();
    this.#watch.catchUp(this.#counting.record.counters);
  }

  save() {
    this.#sink.save();
  }

  reset() {
    const { header } = this.record;
    this.#counting.reset();
    this.#sink.discard(() => {
      header[Field.chunksTaken] = header[Field.eventsDropped] = 0n;
      this.#watch.clear();
    });
  }

  copy() {
    /** @type {Uint8Array[]} */
    const chunks = [];
    flushTree(this.#store, Number(this.record.header[Field.chunksTaken]), (bytes) => {
      for (let at = 0; at < bytes.length; at += TREE_CHUNK_SIZE) chunks.push(bytes.slice(at, at + TREE_CHUNK_SIZE));
    });
    return { chunks, overwritten: 0 };
  }

  /** Times the probes of an empty function, and follows what that shows once there is enough to go by. */
  #measure(isUrgent = false) {
    const [watch, scratch, sums] = [this.#watch, this.#scratch, this.#rehearsed];
    const rehearse = this.#rehearse?.deref();
    this.#untilRehearsal = -1;
    this.#watch = scratch;
    try {
      if (!rehearse) return;
      rehearse(1);
      const [start, before] = [now(), (scratch.go(now()), scratch.clock)];
      rehearse(REHEARSED_CALLS);
      sums.ns += now() - start;
      sums.between += scratch.clock - before;
      sums.calls += REHEARSED_CALLS;
    } finally {
      scratch.depth = 0;
      this.#watch = watch;
      this.#untilRehearsal = CALLS_PER_REHEARSAL;
    }
    if (sums.ns === 0 || (sums.ns < STEPS_PER_MEASURE * watch.pace.resolution && !isUrgent)) return;
    // An interrupt can make a measure far too high, and nothing can make it far too low.
    /** @type {(old: number, found: number) => number} */
    const follow = (old, found) => (!this.#isMeasured || found < old / 2 ? found : old + (Math.min(found, 1.5 * old + 10) - old) / 4);
    watch.blank = follow(watch.blank, sums.between / sums.calls / 2);
    watch.pace.cost = follow(watch.pace.cost, sums.ns / sums.calls);
    this.record.header[Field.probeCostPs] = BigInt(Math.round(watch.pace.cost * 1000));
    this.#isMeasured = true;
    sums.calls = sums.ns = sums.between = 0;
  }
}
