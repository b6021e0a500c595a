// A thread's call paths and histograms. They are laid out as a profile's chunks of timings, but with a double for each
// number, which needs no BigInt and which the saving thread never sees half written. An item is known by its position.

import { Shared } from "./chunks.mjs";

export const TREE_CHUNK_SIZE = 8192;
const CHUNK_WORDS = TREE_CHUNK_SIZE / 8;
/** The numbers that open a chunk. */
const TreeField = Object.freeze({ tree: 0, flags: 1, cost: 2, resolution: 3, end: 5 });
const PRUNED = 2;

const Item = Object.freeze({ path: 1, buckets: 2, longest: 4 });
const PATH_WORDS = 5;
const BUCKETS = 16;
/** The numbers of a path, after the one that identifies it. */
export const [CALLS, TIMED_CALLS, SELF, PATH_FLAGS] = [1, 2, 3, 4];
export const UNSEEN_END = 1;
export const CALLS_ESTIMATED = 2;
/** What is known of a path besides: its number, depth, parent and function, and that function's previous path. */
const [NUMBER, DEPTH, PARENT, SLOT, PREVIOUS] = [0, 1, 2, 3, 4];

/** Paths with a parent. Every function also has room for one without. */
const MAX_PATHS = 50_000;
const MAX_DEPTH = 1000;
/** From this depth on, a call of a function that is among its nearest callers adds to that caller's path. */
const FOLDING_DEPTH = 200;
const NEAREST_CALLERS = 32;
const GROUPS_OF_A_FUNCTION = 48;
const MAX_GROUPS = 200_000;

/**
 * @typedef {object} TreeStore
 * @property {Float64Array} words
 * @property {Int32Array} used How many of them are complete.
 * @property {Float64Array} progress The clock's latest reading, and the path that has been running since, or 0.
 * @property {number} origin The `timeOrigin` of that clock.
 * @property {number} chunkWords
 * @property {number} self The position of a path's self time.
 */

/** @type {import("./chunks.mjs").Flush<TreeStore>} */
export const flushTree = ({ words, used, progress, origin, chunkWords, self }, taken, put) => {
  const copy = words.slice(0, Math.min(Atomics.load(used, 0), taken * chunkWords));
  const [since, running] = progress;
  const elapsed = (performance.timeOrigin - origin + performance.now()) * 1e6 - since;
  if (running > 0 && running < copy.length && elapsed > 0) copy[running + self] += elapsed;
  const halves = new Uint32Array(2 * taken * chunkWords);
  for (let n = 0; n < copy.length; n++) {
    const word = Math.round(copy[n]);
    halves[2 * n] = word;
    halves[2 * n + 1] = Math.floor(word / 2 ** 32);
  }
  put(new Uint8Array(halves.buffer), 0);
  // A tenth of a second for each megabyte.
  return halves.byteLength / 10_000;
};

export class Tree {
  #links;
  /** A hash table of the items, by their first numbers. */
  #table;
  #shift;
  #used = new Int32Array(new Shared(4));
  /** Each function's latest path. */
  #latest;
  /** Whether a function has had calls that were skipped, by whichever path. */
  #hasSkipped;
  #pathCount = 0;
  #maxPaths;
  #groupCount = 0;
  #maxGroups;
  resolution = 0;
  /** @type {(chunks: number, isComplete: boolean) => void} Is told of a new chunk, and of a length that had no room. */
  onChange = () => {};

  /**
   * The room is for the worst case. Memory that is never touched costs nothing.
   * @param {number} functions
   * @param {number} maxPaths
   */
  constructor(functions, maxPaths = MAX_PATHS) {
    this.#maxPaths = maxPaths;
    this.#maxGroups = Math.min(MAX_GROUPS, functions * GROUPS_OF_A_FUNCTION);
    const needed = (maxPaths + functions) * PATH_WORDS + functions * 2 + this.#maxGroups * (1 + BUCKETS);
    this.chunkLimit = Math.ceil(needed / (CHUNK_WORDS - TreeField.end - BUCKETS));
    this.words = new Float64Array(new Shared(this.chunkLimit * TREE_CHUNK_SIZE));
    this.#links = new Int32Array(this.words.length);
    this.#shift = Math.clz32(maxPaths + 2 * functions + this.#maxGroups) - 1;
    this.#table = new Int32Array(2 ** (32 - this.#shift));
    this.#latest = new Int32Array(functions);
    this.#hasSkipped = new Uint8Array(functions);
  }

  /**
   * @param {Float64Array} progress
   * @returns {TreeStore}
   */
  store(progress) {
    const origin = performance.timeOrigin;
    return { words: this.words, used: this.#used, progress, origin, chunkWords: CHUNK_WORDS, self: SELF };
  }

  clear() {
    this.words.fill(0, 0, this.#used[0]);
    this.#table.fill(0);
    this.#latest.fill(0);
    this.#used[0] = this.#pathCount = this.#groupCount = 0;
  }

  /** @param {number} ns */
  addCost(ns) {
    this.words[TreeField.cost] += ns;
  }

  /**
   * The path on which the function at `slot` is called from `caller`, which is 0 for none.
   * @param {number} caller
   * @param {number} slot
   */
  path(caller, slot) {
    const cell = this.#find(Item.path, slot, this.#links[caller + NUMBER]);
    return this.#table[cell] || this.#addPath(cell, caller, slot);
  }

  /**
   * A path of the function, for calls of which nothing else is known.
   * @param {number} slot
   */
  anyPath(slot) {
    return this.#latest[slot] || this.path(0, slot);
  }

  /**
   * Marks the calls of all of a function's paths as estimates, since a skipped call may have come by any.
   * @param {number} slot
   */
  noteSkipping(slot) {
    if (this.#hasSkipped[slot]) return;
    this.#hasSkipped[slot] = 1;
    for (let path = this.#latest[slot]; path; path = this.#links[path + PREVIOUS]) {
      this.words[path + PATH_FLAGS] |= CALLS_ESTIMATED;
    }
  }

  /**
   * @param {number} slot
   * @param {number} ns
   * @param {number} calls
   */
  addLength(slot, ns, calls) {
    const bits = ns < 2 ** 32 ? 32 - Math.clz32(ns) : 64 - Math.clz32(ns / 2 ** 32);
    const group = Math.max(0, bits - 4);
    const index = group === 0 ? ns | 0 : ((bits < 32 ? ns >> (group - 1) : ns / 2 ** (group - 1)) | 0) - BUCKETS;
    const cell = this.#find(Item.buckets, slot, group);
    if (!this.#table[cell] && this.#groupCount++ >= this.#maxGroups) return this.onChange(this.#chunks(), false);
    const buckets = this.#table[cell] || this.#add(cell, Item.buckets, slot, group, 1 + BUCKETS);
    const other = this.#find(Item.longest, slot, 0);
    const longest = this.#table[other] || this.#add(other, Item.longest, slot, 0, 2);
    if (ns > this.words[longest + 1]) this.words[longest + 1] = ns;
    this.words[buckets + 1 + index] += calls;
  }

  /**
   * The cell of the table that holds an item, or else the empty one where it belongs.
   * @param {number} kind
   * @param {number} slot
   * @param {number} argument
   */
  #find(kind, slot, argument) {
    const table = this.#table;
    const first = kind + slot * 8 + argument * 2 ** 24;
    let cell = (Math.imul(kind + slot * 8, 0x9e3779b1) + Math.imul(argument, 0x85ebca6b)) >>> this.#shift;
    while (table[cell] !== 0 && this.words[table[cell]] !== first) cell = (cell + 1) & (table.length - 1);
    return cell;
  }

  /**
   * @param {number} cell
   * @param {number} caller
   * @param {number} slot
   * @returns {number}
   */
  #addPath(cell, caller, slot) {
    const links = this.#links;
    const depth = links[caller + DEPTH] + 1;
    const isFull = caller !== 0 && (depth > MAX_DEPTH || this.#pathCount >= this.#maxPaths);
    if (isFull || depth > FOLDING_DEPTH) {
      for (let n = 0, path = caller; n < NEAREST_CALLERS && path; n++, path = links[path + PARENT]) {
        if (links[path + SLOT] === slot) return this.#placeElsewhere(caller, path);
      }
      if (isFull) return this.#placeElsewhere(caller, this.path(0, slot));
    }
    const path = this.#add(cell, Item.path, slot, links[caller + NUMBER], PATH_WORDS);
    links[path + NUMBER] = ++this.#pathCount;
    links[path + DEPTH] = depth;
    links[path + PARENT] = caller;
    links[path + SLOT] = slot;
    links[path + PREVIOUS] = this.#latest[slot];
    this.words[path + PATH_FLAGS] = this.#hasSkipped[slot] * CALLS_ESTIMATED;
    return (this.#latest[slot] = path);
  }

  /**
   * @param {number} caller
   * @param {number} path
   */
  #placeElsewhere(caller, path) {
    this.words[TreeField.flags] = PRUNED;
    if (path !== caller) this.words[caller + PATH_FLAGS] |= UNSEEN_END;
    return path;
  }

  #chunks() {
    return Math.ceil(this.#used[0] / CHUNK_WORDS);
  }

  /**
   * @param {number} cell
   * @param {number} kind
   * @param {number} slot
   * @param {number} argument
   * @param {number} size
   */
  #add(cell, kind, slot, argument, size) {
    const chunks = this.#chunks();
    let item = this.#used[0];
    if (item + size > chunks * CHUNK_WORDS) {
      this.onChange(chunks + 1, true);
      this.words[chunks * CHUNK_WORDS + TreeField.tree] = 1;
      this.words[chunks * CHUNK_WORDS + TreeField.resolution] = this.resolution;
      item = chunks * CHUNK_WORDS + TreeField.end;
    }
    // Nothing is called from here on, so a stack overflow cannot leave an item half made.
    this.words[item] = kind + slot * 8 + argument * 2 ** 24;
    this.#used[0] = item + size;
    return (this.#table[cell] = item);
  }
}
