// One thread's profile, held in the bytes of an `.iprof` record so that saving it is a plain copy.

import { build } from "./build.mjs";

/** The header's 64-bit fields, by position. */
export const Field = Object.freeze({
  magic: 0,
  version: 1,
  catalogOffset: 3,
  catalogLength: 4,
  countersOffset: 5,
  shardCount: 6,
  shardStride: 7,
  chunksOffset: 8,
  chunkSize: 9,
  chunkLimit: 10,
  chunksTaken: 11,
  tracksTaken: 12,
  ticksPerSecond: 13,
  startTicks: 14,
  startUnixNs: 15,
  probeCostPs: 16,
  eventsDropped: 17,
});
const HEADER_FIELDS = 18;
const MAGIC = 0x0a0d464f52504989n;

/**
 * @typedef {object} Record
 * @property {Uint8Array} head The header, the catalog and the counters.
 * @property {BigUint64Array} header
 * @property {BigUint64Array} counters
 */

export const COUNTERS = build.counters ?? build.functions;

/**
 * @param {ArrayBufferConstructor | SharedArrayBufferConstructor} Storage
 * @returns {Record}
 */
export function createRecord(Storage) {
  const catalog = atob(build.catalog);
  const catalogOffset = HEADER_FIELDS * 8;
  const countersOffset = catalogOffset + Math.ceil(catalog.length / 8) * 8;
  const head = new Uint8Array(/** @type {ArrayBufferLike} */ (new Storage(countersOffset + COUNTERS * 8)));
  for (let n = 0; n < catalog.length; n++) head[catalogOffset + n] = catalog.charCodeAt(n);

  const header = new BigUint64Array(head.buffer, 0, HEADER_FIELDS);
  header[Field.magic] = MAGIC;
  header[Field.version] = BigInt(build.version);
  header[Field.catalogOffset] = BigInt(catalogOffset);
  header[Field.catalogLength] = BigInt(catalog.length);
  header[Field.countersOffset] = BigInt(countersOffset);
  header[Field.shardCount] = 1n;
  header[Field.shardStride] = BigInt(COUNTERS * 8);
  return { head, header, counters: new BigUint64Array(head.buffer, countersOffset, COUNTERS) };
}
