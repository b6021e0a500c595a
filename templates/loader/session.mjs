// What this thread has recorded of the module, and what other threads have handed in.

import { build } from "./build.mjs";
import { saveRegularly } from "./endings.mjs";
import { keepInFile } from "./file.mjs";
import { hasFiles, isNode, tryTo, warn } from "./host.mjs";
import { completeImports } from "./intercept.mjs";
import { COUNTERS, Field, createRecord, keepInMemory } from "./record.mjs";
import { resolveProbeNamespace } from "./resolve.mjs";
import { Tracer } from "./tracer.mjs";
import { coordinateWorkers } from "./workers.mjs";

/**
 * Plain data, which `postMessage` can carry.
 * @typedef {object} Snapshot
 * @property {string} build Which build it is of.
 * @property {string} source Which thread took it, and since which reset.
 * @property {boolean} sawModule Whether the module was instantiated. If not, the calls say nothing.
 * @property {{[id: number]: number}} calls The calls of each function that ran.
 * @property {{[counter: number]: number}} [blocks] Under `lines`, the counters of blocks that are not 0.
 * @property {{tracks: Uint8Array[][], isPartial: boolean, probeCostPs: number}} [trace]
 */

/** @typedef {(key: number) => bigint} Reader */

/**
 * Adds an instance's counters to `totals`. Its accessor takes a counter's number under `lines`, else a function's id.
 * @param {BigUint64Array} totals
 * @param {Reader} read
 */
function addCounters(totals, read) {
  if (build.counters === null) build.ids.forEach((id, slot) => (totals[slot] += read(id)));
  else for (let counter = 0; counter < totals.length; counter++) totals[counter] += read(counter);
}

/**
 * @param {Snapshot["calls"]} totals
 * @param {Snapshot["calls"]} counts
 */
function addCounts(totals, counts) {
  for (const [key, count] of Object.entries(counts)) totals[Number(key)] = (totals[Number(key)] ?? 0) + count;
}

/** A pool of instances is smaller than this. Node has address space for about 13,000. */
const MANY_INSTANCES = 1000;

/** Node 18 has no global `crypto`, and the loader must not end a program that runs there. */
const newSource = () => (globalThis.crypto?.getRandomValues(new Uint32Array(4)) ?? [performance.now()]).join("-");

/** The folder is fixed at the start, since the program may change its own folder and its environment. */
function profileFolder() {
  const { resolve } = process.getBuiltinModule("node:path");
  const named = tryTo("read INSTRUMENT_PROFILE_DIR", () => process.env.INSTRUMENT_PROFILE_DIR) || ".";
  return tryTo("find the current folder", () => resolve(named)) ?? named;
}

export class Session {
  #record = createRecord(hasFiles && build.traceLimit !== null ? SharedArrayBuffer : ArrayBuffer);
  /** @type {import("./record.mjs").Sink & {save?: () => void} | undefined} Set once the module is seen. */
  #sink;
  /** @type {Tracer | undefined} */
  #tracer;
  /**
   * Each instance's accessor. It keeps the instance alive, since nothing tells when the last call into one is over.
   * @type {Set<Reader>}
   */
  #readers = new Set();
  #attached = new WeakSet();
  #hasWarned = false;
  /** What the instances' counts lack: those of released instances, less all that there were at the last reset. */
  #offsets = new BigUint64Array(COUNTERS);
  #source = newSource();
  /** @type {Map<string, Snapshot>} */
  #added = new Map();
  #folder = hasFiles ? profileFolder() : "";
  #announce = hasFiles ? tryTo("have workers save before they end", coordinateWorkers) : undefined;
  /** Saves the profile if that is due. */
  checkpoint = () => {};

  constructor() {
    if (isNode && build.imports.length > 0) tryTo("resolve the probes' imports", resolveProbeNamespace);
  }

  /** Starts the profile. That waits until there are counts to read, since a profile of zeros says that nothing ran. */
  #start() {
    if (this.#sink) return;
    const sink = (this.#sink = hasFiles ? keepInFile(this.#record, this.#folder) : keepInMemory(this.#record));
    if (build.traceLimit !== null) this.#tracer = new Tracer(this.#record, sink);
    if (!hasFiles) return;
    const save = () => (this.#update(), this.#sink?.save?.());
    tryTo("save when the program ends", () => {
      this.checkpoint = saveRegularly(save, () => this.#tracer?.finish());
      this.#announce?.(save);
    });
  }

  /** The tracer, if the probe is `trace`. The module's start function needs it before there is an instance. */
  get tracer() {
    if (build.traceLimit !== null) this.#start();
    return this.#tracer;
  }

  /** @type {import("./intercept.mjs").Observer["link"]} */
  link(module, imports) {
    return completeImports(module, imports, this.tracer);
  }

  /** @param {WebAssembly.Instance} instance */
  attach({ exports }) {
    if (this.#attached.has(exports)) return;
    this.#attached.add(exports);
    this.#start();
    if (this.#tracer) return this.#tracer.attach(exports);
    this.#readers.add(/** @type {Reader} */ (exports[build.marker]));
    if (this.#readers.size < MANY_INSTANCES || this.#hasWarned) return;
    this.#hasWarned = true;
    warn(
      `the loader keeps ${MANY_INSTANCES} instances of ${build.file} alive to read their counts; ` +
        "give its `release` each one that is done with, or use the `trace` probe",
    );
  }

  /**
   * Takes an instance's counts for good, and lets go of it.
   * @param {WebAssembly.Instance | WebAssembly.Exports} instance
   */
  release(instance) {
    const exports = instance instanceof WebAssembly.Instance ? instance.exports : instance;
    const read = /** @type {Reader | undefined} */ (exports?.[build.marker]);
    if (!read) throw new TypeError(`this is not an instance of this build of ${build.file}`);
    if (this.#readers.delete(read)) addCounters(this.#offsets, read);
  }

  /** Brings the record up to date. A tracer counts in it directly. */
  #update() {
    if (this.#tracer) return this.#tracer.settle();
    this.#record.counters.set(this.#offsets);
    for (const read of this.#readers) addCounters(this.#record.counters, read);
  }

  /** @returns {Snapshot} This thread's calls and those that were added. */
  snapshot() {
    this.#update();
    const { header, counters, chunk, used } = this.#record;
    /** @type {Snapshot} */
    const total = { build: build.marker, source: this.#source, sawModule: Boolean(this.#sink), calls: {} };
    /** @type {Snapshot["calls"]} */
    const blocks = {};
    if (build.counters !== null) total.blocks = blocks;
    counters.forEach((count, counter) => {
      if (count === 0n) return;
      if (counter < build.ids.length) total.calls[build.ids[counter]] = Number(count);
      else blocks[counter] = Number(count);
    });
    if (build.traceLimit !== null) {
      const track = [...(this.#sink?.chunks() ?? []), ...(used[0] > 0 ? [chunk.slice()] : [])];
      const probeCostPs = Number(header[Field.probeCostPs]);
      total.trace = { tracks: [track], isPartial: header[Field.eventsDropped] !== 0n, probeCostPs };
    }
    for (const { sawModule, calls, blocks: added, trace } of this.#added.values()) {
      total.sawModule ||= sawModule;
      addCounts(total.calls, calls);
      addCounts(blocks, added ?? {});
      if (total.trace && trace) {
        total.trace.tracks.push(...trace.tracks);
        total.trace.isPartial ||= trace.isPartial;
        total.trace.probeCostPs ||= trace.probeCostPs;
      }
    }
    return total;
  }

  /** @param {Snapshot} snapshot */
  add(snapshot) {
    if (snapshot?.build !== build.marker) throw new TypeError(`this is not a snapshot of this build of ${build.file}`);
    if (snapshot.source !== this.#source) this.#added.set(snapshot.source, snapshot);
  }

  reset() {
    this.#added.clear();
    this.#source = newSource();
    if (this.#tracer) return this.#tracer.reset();
    this.#update();
    // An offset wraps around below zero, and back when a count is added to it.
    this.#record.counters.forEach((calls, slot) => (this.#offsets[slot] -= calls));
  }

  /** The bytes of an `.iprof` file that holds the snapshot. */
  profile() {
    const { sawModule, calls, blocks, trace } = this.snapshot();
    const { head, header, counters, chunk } = this.#record;
    const chunks = (trace?.tracks ?? []).flatMap((track, n) => track.map((bytes) => ({ bytes, track: BigInt(n + 1) })));
    const file = new Uint8Array(head.length + chunks.length * chunk.length);
    const words = new BigUint64Array(file.buffer);
    file.set(head);
    if (!sawModule) {
      warn(`the loader never saw ${build.file} being instantiated, so this profile holds no counts`);
      words[Field.shardCount] = words[Field.countersOffset] = 0n;
    }
    build.ids.forEach((id, slot) => (words[counters.byteOffset / 8 + slot] = BigInt(calls[id] ?? 0)));
    for (const [counter, count] of Object.entries(blocks ?? {})) words[counters.byteOffset / 8 + Number(counter)] = BigInt(count);
    chunks.forEach(({ bytes, track }, n) => {
      const offset = head.length + n * chunk.length;
      file.set(bytes, offset);
      // A page's threads have no numbers, so each goes by its track's.
      words[offset / 8] = words[offset / 8 + 2] = track;
      if (words[offset / 8 + 3] < words[Field.startTicks]) {
        words[Field.startTicks] = words[Field.startUnixNs] = words[offset / 8 + 3];
      }
    });
    if (trace) {
      words[Field.tracksTaken] = BigInt(trace.tracks.length);
      words[Field.chunkLimit] = header[Field.chunkLimit] * words[Field.tracksTaken];
      words[Field.chunksTaken] = BigInt(chunks.length);
      words[Field.eventsDropped] = BigInt(trace.isPartial);
      words[Field.probeCostPs] = BigInt(trace.probeCostPs);
    }
    return file;
  }
}
