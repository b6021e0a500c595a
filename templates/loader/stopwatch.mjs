// Adds up the time of the calls that the module reports under the `time` probe.
//
// A probe reads the clock as it starts and as it ends, so its own work is in no call's time. What lies between two
// probes, less the way out of one and into the next, belongs to the innermost timed call. That includes the skipped
// calls below it, until a timed call of their function moves its estimate of them over to its own path.

import { now } from "./clock.mjs";
import { Evidence } from "./evidence.mjs";
import { Pace } from "./pace.mjs";
import { CALLS, PATH_FLAGS, SELF, TIMED_CALLS, UNSEEN_END } from "./tree.mjs";

/** The weight of an entry that resumes a suspended call. */
const RESUMED = -1;
/** How far the estimate of some skipped calls may exceed the time that really passed while they were made. */
const ESTIMATE_SLACK_NS = 1e6;

class Frame {
  slot = 0;
  /** How many calls it stands for, or RESUMED. With 0 it is not timed, and only holds a place among the callers. */
  weight = 0;
  /** The skipped calls between the frame below and this one, as the module lists them, in two halves. */
  hiddenHigh = 0;
  hiddenLow = 0;
  /** Its path and its caller's, once they are looked up. */
  path = 0;
  caller = 0;
  /** @type {Frame | undefined} The nearest timed frame below it. */
  outer = undefined;
  start = 0;
  /** The time in which it was the innermost timed frame. */
  own = 0;
  /** The time from the function's previous timed call to this one. */
  lead = 0;
  covered = 0;
}

export class Stopwatch {
  /** @type {Frame[]} The first `depth` are open, and the rest wait to be used again. */
  #frames = [];
  depth = 0;
  /** How many of the open frames have their paths. */
  #placed = 0;
  /** @type {Frame | undefined} The innermost timed frame. */
  #running = undefined;
  #tree;
  #progress;
  #counts;
  /** The bits that each function takes in the module's list of skipped calls. */
  #bits;
  /** For each function: the calls that its timed ones stand for, those in its counter, and those in its paths. */
  #reported;
  #counted;
  #inPaths;
  /** When each function was last timed. */
  #timedAt;
  #evidence;
  /** The time that has passed outside the probes. */
  clock = 0;
  /** The nanoseconds from one probe's last reading to the next one's first, with nothing between the two. */
  blank = 0;

  /**
   * @param {import("./tree.mjs").Tree} tree
   * @param {Uint32Array} counts The halves of the counters.
   * @param {Float64Array} progress
   */
  constructor(tree, counts, progress) {
    const functions = counts.length / 2;
    this.#tree = tree;
    this.#counts = counts;
    this.#progress = progress;
    this.#bits = 32 - Math.clz32(functions);
    this.#reported = new Float64Array(functions);
    this.#counted = new Float64Array(functions);
    this.#inPaths = new Float64Array(functions);
    this.#timedAt = new Float64Array(functions);
    this.#evidence = new Evidence(functions);
    this.pace = new Pace(functions);
  }

  /** Starts a probe, and gives the time for `go`. */
  stop() {
    const time = now();
    const passed = time - this.#progress[0] - this.blank;
    this.#progress[0] = time;
    this.clock += passed;
    this.pace.pass(passed);
    const running = this.#running;
    if (running !== undefined) {
      running.own += passed;
      this.#tree.words[running.path + SELF] += passed;
    }
    return time;
  }

  /** @param {number} stopped */
  go(stopped) {
    this.#progress[1] = this.#running === undefined ? 0 : this.#running.path;
    const time = now();
    this.#progress[0] = time;
    this.#tree.addCost(time - stopped + this.blank);
  }

  /**
   * Opens a frame, which `begin` must follow unless its weight is 0.
   * @param {number} slot
   * @param {number} weight
   * @param {number} hiddenHigh
   * @param {number} hiddenLow
   */
  push(slot, weight, hiddenHigh, hiddenLow) {
    if (this.depth === this.#frames.length) this.#frames.push(new Frame());
    const frame = this.#frames[this.depth++];
    frame.slot = slot;
    frame.weight = weight;
    frame.hiddenHigh = hiddenHigh;
    frame.hiddenLow = hiddenLow;
    return frame;
  }

  /**
   * Starts to time the innermost frame, and gives how many of its function's calls to skip next.
   * @param {Frame} frame
   */
  begin(frame) {
    const { slot, weight } = frame;
    if (weight > 0) {
      // Both are lower bounds of the module's own counters, which only this thread can read, and not at every call.
      this.#count(slot, Math.max((this.#reported[slot] += weight), this.#counted[slot] + 1));
    }
    this.#place();
    if (weight > 0) {
      this.#addCalls(frame.path, slot, Math.max(1, this.#counted[slot] - this.#inPaths[slot]));
      this.#tree.words[frame.path + TIMED_CALLS]++;
    }
    frame.covered = this.pace.covered(slot);
    frame.lead = this.clock - this.#timedAt[slot];
    frame.start = this.#timedAt[slot] = this.clock;
    frame.own = 0;
    frame.outer = this.#running;
    this.#running = frame;
    const gap = weight > 0 ? this.pace.gap(slot, weight) : 0;
    if (gap > 0) this.#tree.noteSkipping(slot);
    return gap;
  }

  /** Whether the innermost frame is timed. */
  get isTiming() {
    return this.#frames[this.depth - 1] === this.#running;
  }

  /**
   * Closes the innermost frame.
   * @param {boolean} isSeen Whether it ends at the clock's latest reading, rather than some time after.
   */
  pop(isSeen) {
    const frame = this.#frames[--this.depth];
    if (this.#placed > this.depth) this.#placed = this.depth;
    if (frame !== this.#running) return;
    this.#running = frame.outer;
    const { slot, weight, path, caller } = frame;
    const { words } = this.#tree;
    if (!isSeen) words[path + PATH_FLAGS] |= UNSEEN_END;
    if (weight === RESUMED) return;
    const length = Math.max(0, this.clock - frame.start);
    this.pace.learn(slot, length, frame.own, frame.covered);
    if (isSeen) this.#tree.addLength(slot, length, weight);
    if (weight === 1) return;
    // The bounds are for a call that the system interrupted, which says nothing about the others.
    const { resolution } = this.pace;
    const others =
      resolution > 0
        ? this.#evidence.weigh(slot, weight - 1, Math.min(frame.own, resolution + frame.lead / weight), this.blank)
        : Math.min((weight - 1) * frame.own, frame.lead + ESTIMATE_SLACK_NS);
    words[path + SELF] += others;
    if (caller !== 0) words[caller + SELF] -= others;
  }

  /**
   * Closes frames without reading the clock.
   * @param {number} depth How many stay open.
   * @param {boolean} isSeen
   */
  popTo(depth, isSeen) {
    while (this.depth > depth) this.pop(isSeen);
    this.#progress[1] = this.#running === undefined ? 0 : this.#running.path;
  }

  /**
   * Adds the calls that were skipped since each function's last timed one.
   * @param {BigUint64Array} totals The module's own counts.
   */
  catchUp(totals) {
    totals.forEach((total, slot) => {
      if (total <= this.#counted[slot]) return;
      this.#count(slot, Number(total));
      this.#tree.noteSkipping(slot);
      this.#addCalls(this.#tree.anyPath(slot), slot, Math.max(0, this.#counted[slot] - this.#inPaths[slot]));
    });
  }

  /** Starts again from zero. The open frames go on as if they were resumed. */
  clear() {
    this.#counted.forEach((calls, slot) => (this.#reported[slot] -= calls));
    for (const figures of [this.#counts, this.#counted, this.#inPaths]) figures.fill(0);
    this.#tree.clear();
    this.#evidence.clear();
    for (const frame of this.#frames.slice(0, this.depth)) frame.weight &&= RESUMED;
    this.#placed = 0;
    this.#place();
    this.go(now());
  }

  /**
   * @param {number} slot
   * @param {number} calls
   */
  #count(slot, calls) {
    this.#counted[slot] = this.#counts[2 * slot] = calls;
    this.#counts[2 * slot + 1] = calls / 2 ** 32;
  }

  /**
   * @param {number} path
   * @param {number} slot
   * @param {number} calls
   */
  #addCalls(path, slot, calls) {
    this.#tree.words[path + CALLS] += calls;
    this.#inPaths[slot] += calls;
  }

  /** Looks up the paths of the open frames. That waits for a timed call, since most untimed frames never see one. */
  #place() {
    const bits = this.#bits;
    for (; this.#placed < this.depth; this.#placed++) {
      const frame = this.#frames[this.#placed];
      const { hiddenHigh: high, hiddenLow: low } = frame;
      let path = this.#placed > 0 ? this.#frames[this.#placed - 1].path : 0;
      const length = high !== 0 ? 64 - Math.clz32(high) : 32 - Math.clz32(low);
      for (let shift = (Math.ceil(length / bits) - 1) * bits; shift >= 0; shift -= bits) {
        const rest = shift >= 32 ? high >>> (shift - 32) : shift > 0 ? (low >>> shift) | (high << (32 - shift)) : low;
        path = this.#skippedPath(path, (rest & ((1 << bits) - 1)) - 1);
      }
      frame.caller = path;
      frame.path = frame.weight === 0 ? this.#skippedPath(path, frame.slot) : this.#tree.path(path, frame.slot);
    }
  }

  /**
   * The path of a call that is not timed. It shows that it has had one.
   * @param {number} caller
   * @param {number} slot
   */
  #skippedPath(caller, slot) {
    const [path, { words }] = [this.#tree.path(caller, slot), this.#tree];
    if (words[path + CALLS] === words[path + TIMED_CALLS]) this.#addCalls(path, slot, 1);
    return path;
  }
}
