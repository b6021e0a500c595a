// The loader's half of the `trace` probe: it counts each call, reads the clock, and has the events written.

import { counterHalves } from "./chunks.mjs";
import { measureResolution, now } from "./clock.mjs";
import { ENTER, EventLog, UNWOUND } from "./events.mjs";
import { Frames } from "./frames.mjs";
import { Field } from "./record.mjs";

/** @typedef {import("./timing.mjs").TimedProbe} TimedProbe */

const REHEARSED_CALLS = 2000;
const REHEARSALS = 12;

/** @implements {TimedProbe} */
export class Tracer {
  #options;
  #log;
  #counts;
  #isMeasured = false;
  frames = new Frames(this);

  /** @param {import("./build.mjs").Timing} options */
  constructor(options) {
    this.#options = options;
    this.#log = new EventLog(options);
    this.record = this.#log.record;
    this.#counts = counterHalves(this.record);
  }

  /** What the module imports. */
  probes = {
    ...this.frames.probes,
    /** @type {(slot: number, kind: number) => number} */
    enter: (slot, kind) => {
      this.frames.opening(false);
      if (kind === ENTER && ++this.#counts[2 * slot] === 2 ** 32) this.#counts[2 * slot + 1]++;
      return this.#log.open(kind, slot, this.#now());
    },
    /** @type {(depth: number, kind: number) => void} */
    exit: (depth, kind) => {
      if (this.depth > depth + 1) this.unwind(depth + 1, false);
      if (this.depth > depth) this.#log.close(kind, this.#now());
    },
  };

  #now() {
    return this.#log.isFull ? 0 : now();
  }

  get depth() {
    return this.#log.slots.length;
  }

  /** @type {import("./frames.mjs").Stack["unwind"]} */
  unwind(depth, endsNow) {
    if (this.depth <= depth) return;
    const time = endsNow ? now() : this.#log.record.progress[0];
    while (this.depth > depth) this.#log.close(UNWOUND, time);
  }

  returned() {
    if (!this.#log.isFull) this.#log.record.progress[0] = now();
  }

  /** @param {string} folder */
  start(folder) {
    this.#log.start(folder, measureResolution());
  }

  /** @param {WebAssembly.Instance} instance */
  attach({ exports }) {
    if (this.#isMeasured) return;
    this.#isMeasured = true;
    const cost = this.#measure(/** @type {(calls: number) => void} */ (exports.__instrument_rehearse));
    this.record.header[Field.probeCostPs] = BigInt(Math.round(cost * 1000));
  }

  save() {
    this.#log.save();
  }

  reset() {
    this.#log.reset(now());
  }

  copy() {
    return this.#log.copy();
  }

  /**
   * The nanoseconds that the probes add to a call, timed on a log that is thrown away.
   * @param {(calls: number) => void} rehearse
   */
  #measure(rehearse) {
    const real = /** @type {const} */ ([this.#log, this.#counts]);
    this.#log = new EventLog({ ...this.#options, limit: 2 ** 21, keepsLast: true });
    this.#counts = counterHalves(this.#log.record);
    const times = [];
    try {
      for (let round = 0; round < REHEARSALS; round++) {
        const start = now();
        rehearse(REHEARSED_CALLS);
        times.push(now() - start);
      }
    } finally {
      [this.#log, this.#counts] = real;
    }
    // The first rounds run before the probes are compiled, and a page's coarse clock can show a round as free.
    return Math.min(...times.filter((time) => time > 0), Math.max(...times)) / REHEARSED_CALLS;
  }
}
