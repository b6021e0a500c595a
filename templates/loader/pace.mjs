// Decides how many of a function's calls the module skips after each timed one: none, unless the function has proved
// both tiny and hot.

/** A function is tiny if its calls take, on average, less than this many times what the probes add to one. */
const TINY = 10;
/** How many tiny calls prove that. A function also proves it again after each call that was long. */
const PROOF_CALLS = 1000;
/** A call is long from this many times the length of a tiny one, without its timed callees. */
const LONG = 10;
/** However slow a function has been, this many tiny calls make up for it. */
const MOST_PROOF_CALLS = 100_000;
/** What a tiny function may have in hand, in calls, against an interrupt. */
const SPARE_CALLS = 64;
/** Timing a hot function takes one part in this many of the program's time. A coarse clock needs more samples. */
const SHARE = 1500;
const COARSE_SHARE = 300;
/** On average, at least one call in this many is timed. */
const MAX_PERIOD = 512;
const SAMPLES_PER_REVIEW = 16;

/** What is kept for each function. */
const [CREDIT, PERIOD, SAMPLES, CALLS_SINCE, REVIEWED, IS_SUSPECT, COVERED, IS_RECURSIVE] = [0, 1, 2, 3, 4, 5, 6, 7];
const PACE_WORDS = 8;

export class Pace {
  #state;
  /** The program's time, without its long pauses. A burst of calls is hot, however rare the bursts. */
  #busy = 0;
  /** `Math.random` is the program's, which may have seeded it. */
  #random = new Int32Array([1]);
  /** The nanoseconds that the probes add to a timed call. This stands until it is measured. */
  cost = 250;
  resolution = 0;

  /** @param {number} functions */
  constructor(functions) {
    this.#state = new Float64Array(functions * PACE_WORDS);
  }

  /** The time that should pass between two timed calls of a hot function. */
  get #interval() {
    return this.cost * (this.resolution > 0 ? COARSE_SHARE : SHARE);
  }

  /** @param {number} ns */
  pass(ns) {
    this.#busy += Math.max(1, Math.min(ns, 2 * Math.max(this.#interval, this.resolution)));
  }

  /**
   * How many calls to skip after this one. It varies, so that no rhythm in the program hides some of them.
   * @param {number} slot
   * @param {number} calls How many this one stands for.
   */
  gap(slot, calls) {
    const [state, at] = [this.#state, slot * PACE_WORDS];
    const elapsed = this.#busy - state[at + REVIEWED];
    state[at + CALLS_SINCE] += calls;
    if (++state[at + SAMPLES] >= SAMPLES_PER_REVIEW && elapsed > 4 * this.resolution) {
      state[at + PERIOD] = Math.min(MAX_PERIOD, (state[at + CALLS_SINCE] * this.#interval) / elapsed);
      state[at + SAMPLES] = state[at + CALLS_SINCE] = 0;
      state[at + REVIEWED] = this.#busy;
    }
    if (state[at + CREDIT] < PROOF_CALLS || state[at + IS_SUSPECT] || state[at + PERIOD] < 2) return 0;
    this.#random[0] = Math.imul(this.#random[0], 1664525) + 1013904223;
    return (((this.#random[0] >>> 8) / 2 ** 24) * (2 * state[at + PERIOD] - 1)) | 0;
  }

  /**
   * The time so far in the function's timed calls, in which recursion counts once.
   * @param {number} slot
   */
  covered(slot) {
    return this.#state[slot * PACE_WORDS + COVERED];
  }

  /**
   * @param {number} slot
   * @param {number} length That of a timed call.
   * @param {number} own The part of it that was not in other timed calls.
   * @param {number} covered What `covered` gave as it began.
   */
  learn(slot, length, own, covered) {
    const [state, at, tiny] = [this.#state, slot * PACE_WORDS, TINY * this.cost];
    const nested = state[at + COVERED] - covered;
    state[at + COVERED] = covered + length;
    // A tiny recursive function has long calls too, which are made of its tiny ones.
    if (nested !== 0) state[at + IS_RECURSIVE] = 1;
    const isLong = own > Math.max(LONG * tiny, 2 * this.resolution) && !state[at + IS_RECURSIVE];
    // A slow callee is timed whether or not its caller is, so one such call counts for little.
    const debit = Math.min(length - nested, own + PROOF_CALLS * tiny) / tiny + (isLong ? PROOF_CALLS : 0);
    const credit = state[at + CREDIT] + 1 - debit;
    const most = PROOF_CALLS + SPARE_CALLS + (2 * this.resolution) / tiny;
    state[at + CREDIT] = Math.max(-MOST_PROOF_CALLS, Math.min(most, credit));
    state[at + IS_SUSPECT] = length > 4 * tiny ? 1 : 0;
  }
}
