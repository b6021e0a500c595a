// The recorder of the probes that take times. The tracer counts in the record itself, so no instance is kept.

import { createChunkedRecord, keepInFile, keepInMemory } from "./chunks.mjs";
import { hasFiles } from "./host.mjs";
import { Field } from "./record.mjs";
import { Tracer } from "./tracer.mjs";

/** @typedef {import("./session.mjs").Recorder} Recorder */
/** @typedef {import("./session.mjs").Snapshot} Snapshot */

/** @implements {Recorder} */
export class Timing {
  /** @type {import("./chunks.mjs").Sink | undefined} */
  #sink;
  /** @type {Tracer | undefined} */
  tracer;

  /** @param {number} limit */
  constructor(limit) {
    this.record = createChunkedRecord(limit);
  }

  /** @param {string} folder */
  start(folder) {
    this.#sink = hasFiles ? keepInFile(this.record, folder) : keepInMemory(this.record);
    this.tracer = new Tracer(this.record, this.#sink);
  }

  /** @param {WebAssembly.Instance} instance */
  attach({ exports }) {
    this.tracer?.attach(exports);
  }

  update() {
    this.tracer?.settle();
  }

  save() {
    this.#sink?.save?.();
  }

  finish() {
    this.tracer?.finish();
  }

  reset() {
    this.tracer?.reset();
  }

  /** @param {Snapshot} snapshot */
  describe(snapshot) {
    const { header, chunk, used } = this.record;
    const track = [...(this.#sink?.chunks() ?? []), ...(used[0] > 0 ? [chunk.slice()] : [])];
    const probeCostPs = Number(header[Field.probeCostPs]);
    snapshot.trace = { tracks: [track], isPartial: header[Field.eventsDropped] !== 0n, probeCostPs };
  }

  /**
   * @param {Snapshot} total
   * @param {Snapshot} added
   */
  join({ trace: total }, { trace }) {
    if (!total || !trace) return;
    total.tracks.push(...trace.tracks);
    total.isPartial ||= trace.isPartial;
    total.probeCostPs ||= trace.probeCostPs;
  }

  /**
   * @param {Uint8Array<ArrayBuffer>} head
   * @param {Snapshot} snapshot
   */
  complete(head, { trace }) {
    if (!trace) return head;
    const { header, chunk } = this.record;
    const chunks = trace.tracks.flatMap((track, n) => track.map((bytes) => ({ bytes, track: BigInt(n + 1) })));
    const file = new Uint8Array(head.length + chunks.length * chunk.length);
    const words = new BigUint64Array(file.buffer);
    file.set(head);
    chunks.forEach(({ bytes, track }, n) => {
      const offset = head.length + n * chunk.length;
      file.set(bytes, offset);
      // A page's threads have no numbers, so each goes by its track's.
      words[offset / 8] = words[offset / 8 + 2] = track;
      if (words[offset / 8 + 3] < words[Field.startTicks]) {
        words[Field.startTicks] = words[Field.startUnixNs] = words[offset / 8 + 3];
      }
    });
    words[Field.tracksTaken] = BigInt(trace.tracks.length);
    words[Field.chunkLimit] = header[Field.chunkLimit] * words[Field.tracksTaken];
    words[Field.chunksTaken] = BigInt(chunks.length);
    words[Field.eventsDropped] = BigInt(trace.isPartial);
    words[Field.probeCostPs] = BigInt(trace.probeCostPs);
    return file;
  }
}
