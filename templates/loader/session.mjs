// What this thread has recorded of the module, and what other threads have handed in.

import { build } from "./build.mjs";
import { Counting } from "./counting.mjs";
import { saveRegularly } from "./endings.mjs";
import { profileFolder } from "./file.mjs";
import { hasFiles, isNode, tryTo, warn } from "./host.mjs";
import { learnIds } from "./ids.mjs";
import { completeImports } from "./imports.mjs";
import { postRegularly } from "./post.mjs";
import { Field } from "./record.mjs";
import { resolveProbeNamespace } from "./resolve.mjs";
import { Timing } from "./timing.mjs";
import { coordinateWorkers } from "./workers.mjs";

/**
 * Plain data, which `postMessage` can carry.
 * @typedef {object} Snapshot
 * @property {string} build Which build it is of.
 * @property {string} source Which thread took it, and since which reset.
 * @property {boolean} sawModule Whether the module was instantiated. If not, the calls say nothing.
 * @property {{[id: number]: number}} calls The calls of each function that ran.
 * @property {number[]} [ids] Without names, the selected functions, for a thread that has no instance to ask.
 * @property {{[counter: number]: number}} [blocks] Under `lines`, the counters of blocks that are not 0.
 * @property {{tracks: Uint8Array[][], overwritten: number, isPartial: boolean, probeCostPs: number}} [trace]
 */

/**
 * What differs between probes. A loader holds only the recorder that its probe needs.
 * @typedef {object} Recorder
 * @property {import("./record.mjs").Record} record
 * @property {import("./timing.mjs").TimedProbe} [tracer] Supplies the probes' imports, once started.
 * @property {(folder: string) => void} start
 * @property {import("./intercept.mjs").Observer["notice"]} [notice]
 * @property {(instance: WebAssembly.Instance) => void} attach
 * @property {(accessor: Function) => void} [release]
 * @property {() => void} update Brings the record up to date.
 * @property {() => void} save Writes the record to its file.
 * @property {() => void} [finish] Is told that the thread ends.
 * @property {() => void} reset
 * @property {(snapshot: Snapshot) => void} [describe] Adds what it has besides counts.
 * @property {(total: Snapshot, added: Snapshot) => void} [join] Adds that of one snapshot to another.
 * @property {(head: Uint8Array<ArrayBuffer>, snapshot: Snapshot) => Uint8Array<ArrayBuffer>} [complete] Appends it.
 */

/**
 * @param {Snapshot["calls"]} totals
 * @param {Snapshot["calls"]} counts
 */
function addCounts(totals, counts) {
  for (const [key, count] of Object.entries(counts)) totals[Number(key)] = (totals[Number(key)] ?? 0) + count;
}

/** Node 18 has no global `crypto`, and the loader must not end a program that runs there. */
const newSource = () => (globalThis.crypto?.getRandomValues(new Uint32Array(4)) ?? [performance.now()]).join("-");

export class Session {
  /** @type {Recorder} */
  recorder = build.timing ? new Timing(build.timing) : new Counting();
  #sawModule = false;
  #attached = new WeakSet();
  #source = newSource();
  /** @type {Map<string, Snapshot>} */
  #added = new Map();
  #folder = hasFiles ? profileFolder() : "";
  #announce = hasFiles ? tryTo("have workers save before they end", coordinateWorkers) : undefined;
  #posts = build.collectUrl && !hasFiles ? tryTo("post the profile", () => postRegularly(this)) : undefined;
  /** Saves the profile if that is due. */
  checkpoint = () => {};

  constructor() {
    if (isNode && build.imports.length > 0) tryTo("resolve the probes' imports", resolveProbeNamespace);
  }

  /** Starts the profile. That waits until there are counts to read, since a profile of zeros says that nothing ran. */
  #start() {
    if (this.#sawModule) return;
    this.#sawModule = true;
    const { recorder } = this;
    recorder.start(this.#folder);
    if (!hasFiles) return this.#posts?.start();
    const save = () => (recorder.update(), recorder.save());
    tryTo("save when the program ends", () => {
      this.checkpoint = saveRegularly(save, () => recorder.finish?.());
      this.#announce?.(save);
    });
  }

  /** The tracer, if the probe takes times. The module's start function needs it before there is an instance. */
  get tracer() {
    if (build.timing) this.#start();
    return this.recorder.tracer;
  }

  /** @type {import("./intercept.mjs").Observer["notice"]} */
  notice(module, imports) {
    this.recorder.notice?.(module, imports);
  }

  /** @type {import("./intercept.mjs").Observer["link"]} */
  link(module, imports) {
    return build.imports.length > 0 ? completeImports(module, imports, this.tracer) : imports;
  }

  /** @param {WebAssembly.Instance} instance */
  attach(instance) {
    if (this.#attached.has(instance)) return;
    this.#attached.add(instance);
    if (build.ids.length < build.functions) learnIds(instance);
    this.#start();
    this.recorder.attach(instance);
  }

  /**
   * Takes an instance's counts for good, and lets go of it.
   * @param {WebAssembly.Instance | WebAssembly.Exports} instance
   */
  release(instance) {
    const accessor = (instance instanceof WebAssembly.Instance ? instance.exports : instance)?.[build.marker];
    if (!accessor) throw new TypeError(`this is not an instance of this build of ${build.file}`);
    this.recorder.release?.(/** @type {Function} */ (accessor));
  }

  /**
   * This thread's calls, and those of other threads.
   * @param {Iterable<Snapshot>} others
   */
  snapshot(others = this.#added.values()) {
    const { recorder } = this;
    recorder.update();
    /** @type {Snapshot} */
    const total = { build: build.marker, source: this.#source, sawModule: this.#sawModule, calls: {} };
    /** @type {Snapshot["calls"]} */
    const blocks = {};
    if (build.counters !== null) total.blocks = blocks;
    if (!build.embedsNames) total.ids = build.ids;
    recorder.record.counters.forEach((count, counter) => {
      if (count === 0n) return;
      if (counter < build.functions) total.calls[build.ids[counter]] = Number(count);
      else blocks[counter] = Number(count);
    });
    recorder.describe?.(total);
    for (const added of others) {
      total.sawModule ||= added.sawModule;
      addCounts(total.calls, added.calls);
      addCounts(blocks, added.blocks ?? {});
      recorder.join?.(total, added);
    }
    return total;
  }

  /** @param {Snapshot} snapshot */
  add(snapshot) {
    if (snapshot?.build !== build.marker) throw new TypeError(`this is not a snapshot of this build of ${build.file}`);
    if (snapshot.sawModule) Object.assign(build.ids, snapshot.ids);
    if (snapshot.source !== this.#source) this.#added.set(snapshot.source, snapshot);
  }

  reset() {
    this.#posts?.endVisit();
    this.#added.clear();
    this.#source = newSource();
    this.recorder.reset();
  }

  /** The bytes of an `.iprof` file that holds a snapshot. */
  profile(snapshot = this.snapshot()) {
    const { record } = this.recorder;
    const head = new Uint8Array(record.head);
    const words = new BigUint64Array(head.buffer);
    const counters = words.subarray(record.counters.byteOffset / 8);
    if (!snapshot.sawModule) {
      warn(`the loader never saw ${build.file} being instantiated, so this profile holds no counts`);
      words[Field.shardCount] = words[Field.countersOffset] = 0n;
    }
    build.ids.forEach((id, counter) => (counters[counter] = BigInt(snapshot.calls[id] ?? 0)));
    for (const [counter, count] of Object.entries(snapshot.blocks ?? {})) counters[Number(counter)] = BigInt(count);
    return this.recorder.complete?.(head, snapshot) ?? head;
  }
}
