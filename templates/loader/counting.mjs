// The recorder of the probes that only count. Their counters are in the instances, and can be read only while those
// are alive, so the loader holds each instance that may have counts which it has not read.

import { build } from "./build.mjs";
import { profileFile, writeAt } from "./file.mjs";
import { hasFiles, warn } from "./host.mjs";
import { COUNTERS, createRecord } from "./record.mjs";
import { noticeTables, watchCalls } from "./watch.mjs";

/** @typedef {import("./session.mjs").Recorder} Recorder */

/**
 * @typedef {object} Tally
 * @property {(key: number) => bigint} read The instance's accessor, which keeps it alive.
 * @property {number} calls How many calls into it are under way. It is infinite if they cannot be seen.
 * @property {BigUint64Array} [taken] Its counts when they were last added to the record.
 * @property {boolean} [isReleased]
 */

/** Up to this many instances are held for good, and left exactly as they are. The calls into others are watched. */
const UNWATCHED_INSTANCES = 8;
/** A pool of instances is smaller than this. Node has address space for about 13,000. */
const MANY_INSTANCES = 1000;

/** @implements {Recorder} */
export class Counting {
  /** @type {import("./file.mjs").ProfileFile | undefined} */
  #file;
  /** @type {Set<Tally>} */
  #held = new Set();
  /** @type {WeakMap<Function, Tally>} By the accessor that the program sees. */
  #tallies = new WeakMap();
  #hasWarned = false;
  notice = noticeTables;

  constructor(record = createRecord(ArrayBuffer)) {
    this.record = record;
  }

  /** @param {string} folder */
  start(folder) {
    if (hasFiles) this.#file = profileFile(this.record.head, folder);
  }

  /** @param {WebAssembly.Instance} instance */
  attach(instance) {
    // This is also the only chance in a loop that makes instances and never returns to the event loop.
    for (const tally of this.#held) if (tally.calls === 0) this.#take(tally);
    /** @type {Tally} */
    const tally = { read: /** @type {Tally["read"]} */ (instance.exports[build.marker]), calls: Infinity };
    const count = (/** @type {number} */ change) => {
      tally.calls += change;
      if (!tally.isReleased) this.#held.add(tally);
    };
    // A table that it imports lets others call it unseen.
    if (this.#held.size >= UNWATCHED_INSTANCES && !build.importsTable) {
      tally.calls = 0;
      watchCalls(instance, count);
    }
    this.#tallies.set(/** @type {Function} */ (instance.exports[build.marker]), tally);
    count(0);
    if (this.#held.size < MANY_INSTANCES || this.#hasWarned) return;
    this.#hasWarned = true;
    warn(`the loader keeps ${MANY_INSTANCES} instances of ${build.file} alive; give its \`release\` each finished one`);
  }

  /** @param {Function} accessor */
  release(accessor) {
    const tally = this.#tallies.get(accessor);
    if (!tally || tally.isReleased) return;
    tally.isReleased = true;
    this.#take(tally);
    this.#held.delete(tally);
  }

  update() {
    for (const tally of this.#held) this.#take(tally);
  }

  /**
   * Adds an instance's new counts to the record, and lets go of it unless it may count unseen.
   * @param {Tally} tally
   */
  #take(tally) {
    const taken = (tally.taken ??= new BigUint64Array(COUNTERS));
    for (let counter = 0; counter < COUNTERS; counter++) {
      // The accessor takes a counter's number under `lines`, else a function's id.
      const count = tally.read(build.counters === null ? build.ids[counter] : counter);
      if (count === taken[counter]) continue;
      this.record.counters[counter] += count - taken[counter];
      taken[counter] = count;
    }
    if (tally.calls === 0) this.#held.delete(tally);
  }

  save() {
    const [file, { counters }] = [this.#file, this.record];
    const fs = process.getBuiltinModule("node:fs");
    file?.attempt(() => writeAt(fs, file.fd, counters, counters.byteLength, counters.byteOffset));
  }

  reset() {
    this.update();
    this.record.counters.fill(0n);
  }
}
