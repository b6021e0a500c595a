// Makes the posts of one thread of a page. Each holds all of the visit so far, and names the visit, so that a reader
// can take the latest and leave the rest.

import { build } from "./build.mjs";
import { courier } from "./courier.mjs";
import { beforeMethod, host } from "./host.mjs";
import { Field } from "./record.mjs";

/** The bytes `post`. */
const POST_TAG = 0x74736f70;
const HEADER_SIZE = 144;
/** The header and the note after it. */
const OPENING_SIZE = 192;
const HAND_OVER_INTERVAL_MS = 200;
/** A closing page may have no room for so many, so they are sent early. */
const hasManyNames = build.catalog.length > 16_000;

/**
 * Writes each number in LEB128, and a run of zeros as 0 and its length.
 * @param {BigUint64Array} words
 */
function pack(words) {
  const bytes = [];
  for (let n = 0; n < words.length; ) {
    const start = n;
    while (words[n] === 0n) n++;
    if (n > start) bytes.push(0);
    let number = n > start ? BigInt(n - start) : words[n++];
    for (; number > 127n; number >>= 7n) bytes.push(Number(number & 127n) | 128);
    bytes.push(Number(number));
  }
  return bytes;
}

/** @param {import("./session.mjs").Session} session */
export function postRegularly(session) {
  const { sources, collect, flush } = courier();
  let [visit, sequence] = [0n, 0];
  /** @type {{packed: number[], post: import("./courier.mjs").Post} | undefined} */
  let last;

  function nextPost() {
    // Each worker posts its own.
    const profile = session.profile(session.snapshot([]));
    const words = new BigUint64Array(profile.buffer);
    const start = Number(words[Field.countersOffset]);
    const packed = pack(words.subarray(start / 8));
    if (last?.packed.length === packed.length && last.packed.every((byte, n) => byte === packed[n])) return last.post;
    visit ||= crypto.getRandomValues(new BigUint64Array(1))[0];
    sequence++;

    /** @type {(catalog: ArrayLike<number>, key: string) => Uint8Array<ArrayBuffer>} */
    const write = (catalog, key) => {
      const end = OPENING_SIZE + Math.ceil(catalog.length / 8) * 8;
      const body = new Uint8Array(end + packed.length);
      const opening = new BigUint64Array(body.buffer, 0, OPENING_SIZE / 8);
      const header = words.slice(0, HEADER_SIZE / 8);
      header.set([2, 0, OPENING_SIZE, catalog.length, end].map(BigInt), Field.version);
      header[Field.chunksOffset] &&= header[Field.chunksOffset] + BigInt(end - start);
      opening.set([...header, POST_TAG, visit, sequence, key, body.length, profile.length + end - start].map(BigInt));
      body.set(catalog, OPENING_SIZE);
      body.set(packed, end);
      return body;
    };
    const full = write(profile.subarray(HEADER_SIZE, HEADER_SIZE + Number(words[Field.catalogLength])), build.key);
    const short = build.stub ? write([...atob(build.stub)].map((letter) => letter.charCodeAt(0)), "0") : full;
    const isUrgent = hasManyNames && sequence === 1;
    last = { packed, post: { key: `cargo-instrument:${visit} ${build.collectUrl}`, full, short, isUrgent } };
    return last.post;
  }

  /**
   * Makes a function that gives a worker's news to the page, unless it has taken more than its share of the time.
   * @param {number} allowance
   */
  function handingOver(allowance) {
    let spent = 0;
    return () => {
      const start = performance.now();
      if (!sources.includes(nextPost) || spent > allowance + start / 100) return;
      collect([nextPost]);
      spent += performance.now() - start;
    };
  }

  if (!("document" in host)) {
    setInterval(handingOver(0), HAND_OVER_INTERVAL_MS);
    // An answer may be what the page waits for, before it ends the worker or itself. This cannot wait for an instance:
    // `postMessage(run())` looks the method up before `run` makes one.
    const beforeAnswer = handingOver(HAND_OVER_INTERVAL_MS);
    for (const sender of [host, MessagePort.prototype]) beforeMethod(sender, "postMessage", beforeAnswer);
    beforeMethod(host, "close", beforeAnswer);
  }

  return {
    start() {
      sources.push(nextPost);
      if (hasManyNames) setTimeout(flush);
    },
    endVisit() {
      collect();
      [visit, sequence, last] = [0n, 0, undefined];
    },
  };
}
