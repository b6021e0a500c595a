// The recorder of the probes that take times. It carries their chunks in snapshots, and from those into a profile.

import { build } from "./build.mjs";
import { Field } from "./record.mjs";
import { Timer } from "./timer.mjs";
import { Tracer } from "./tracer.mjs";

/** @typedef {import("./session.mjs").Recorder} Recorder */
/** @typedef {import("./session.mjs").Snapshot} Snapshot */

/**
 * The loader's half of `trace` or of `time`. Members without a comment are as in a Recorder.
 * @typedef {object} TimedProbe
 * @property {import("./chunks.mjs").ChunkedRecord} record
 * @property {import("./frames.mjs").Frames} frames
 * @property {{[name: string]: Function}} probes What the module imports.
 * @property {() => {chunks: Uint8Array[], overwritten: number}} copy This thread's chunks, and how many are gone.
 * @property {Recorder["start"]} start
 * @property {Recorder["notice"]} [notice]
 * @property {Recorder["attach"]} attach
 * @property {Recorder["release"]} [release]
 * @property {Recorder["update"]} [update]
 * @property {Recorder["save"]} save
 * @property {Recorder["reset"]} reset
 */

/** @implements {Recorder} */
export class Timing {
  /** @param {import("./build.mjs").Timing} options */
  constructor(options) {
    /** @type {TimedProbe} */
    this.tracer = options.addsUp ? new Timer() : new Tracer(options);
    this.record = this.tracer.record;
    this.notice = this.tracer.notice;
  }

  /** @param {string} folder */
  start(folder) {
    this.tracer.start(folder);
  }

  /** @param {WebAssembly.Instance} instance */
  attach(instance) {
    this.tracer.frames.attach(instance.exports);
    this.tracer.attach(instance);
  }

  /** @param {Function} accessor */
  release(accessor) {
    this.tracer.release?.(accessor);
  }

  update() {
    this.tracer.frames.settle();
    this.tracer.update?.();
  }

  save() {
    this.tracer.save();
  }

  finish() {
    this.tracer.frames.finish();
  }

  reset() {
    this.update();
    this.tracer.reset();
  }

  /** @param {Snapshot} snapshot */
  describe(snapshot) {
    const { header } = this.record;
    const { chunks, overwritten } = this.tracer.copy();
    const [isPartial, probeCostPs] = [header[Field.eventsDropped] !== 0n, Number(header[Field.probeCostPs])];
    snapshot.trace = { tracks: [chunks], overwritten, isPartial, probeCostPs };
  }

  /**
   * @param {Snapshot} total
   * @param {Snapshot} added
   */
  join({ trace: total }, { trace }) {
    if (!total || !trace) return;
    total.tracks.push(...trace.tracks);
    total.overwritten += trace.overwritten;
    total.isPartial ||= trace.isPartial;
    total.probeCostPs ||= trace.probeCostPs;
  }

  /**
   * @param {Uint8Array<ArrayBuffer>} head
   * @param {Snapshot} snapshot
   */
  complete(head, { trace }) {
    if (!trace) return head;
    const { header } = this.record;
    const tracks = trace.tracks.filter((track) => track.length > 0);
    const chunks = tracks.flatMap((track, n) => track.map((bytes) => ({ bytes, track: BigInt(n + 1) })));
    const size = Number(header[Field.chunkSize]);
    const file = new Uint8Array(head.length + chunks.length * size);
    const words = new BigUint64Array(file.buffer);
    file.set(head);
    chunks.forEach(({ bytes, track }, n) => {
      const offset = head.length + n * size;
      file.set(bytes, offset);
      words[offset / 8] = track;
      if (build.timing?.addsUp) return;
      // A page's threads have no numbers, so each goes by its track's.
      words[offset / 8 + 2] = track;
      if (words[offset / 8 + 3] < words[Field.startTicks]) {
        words[Field.startTicks] = words[Field.startUnixNs] = words[offset / 8 + 3];
      }
    });
    words[Field.tracksTaken] = BigInt(tracks.length);
    words[Field.chunksTaken] = BigInt(chunks.length + trace.overwritten);
    words[Field.chunkLimit] = trace.overwritten ? BigInt(chunks.length) : header[Field.chunkLimit] * BigInt(tracks.length || 1);
    words[Field.eventsDropped] = BigInt(trace.isPartial);
    words[Field.probeCostPs] = BigInt(trace.probeCostPs);
    return file;
  }
}
