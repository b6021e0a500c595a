// The loader's interface. It is also `globalThis.instrument[FILE NAME]`, for a browser's console.

import { build } from "./build.mjs";
import { hasFiles, host, tryTo, warn } from "./host.mjs";
import { intercept } from "./intercept.mjs";
import { Session } from "./session.mjs";

/** @typedef {import("./session.mjs").Snapshot} Snapshot */

const GATHER_PATIENCE_MS = 250;
const DOWNLOAD_LIFETIME_MS = 60_000;

function install() {
  if (!hasFiles && globalThis.process?.versions?.node && !("document" in globalThis)) {
    warn(`writing the profile of ${build.file} needs Node 20.16 or later`);
  }
  const session = new Session();
  tryTo("watch for the module", () => intercept(session));

  // In a browser, workers answer the page on a channel of their own, so the application's messages are untouched.
  const channel = host.process?.versions?.node || !host.BroadcastChannel ? undefined : new BroadcastChannel(build.marker);
  if (channel && "WorkerGlobalScope" in globalThis) {
    channel.onmessage = ({ data }) => {
      if (data === "gather") channel.postMessage(session.snapshot());
      if (data === "reset") session.reset();
    };
  }

  return {
    /** The calls so far, by function id, with those that were added. */
    snapshot: () => session.snapshot(),
    /** Adds a worker's snapshot. A later one of the same worker replaces it. */
    add: (/** @type {Snapshot} */ snapshot) => session.add(snapshot),
    /** Keeps an instance's counts so far, and lets it be collected at once. Its later calls are not counted. */
    release: (/** @type {WebAssembly.Instance | WebAssembly.Exports} */ instance) => session.release(instance),
    /** The bytes of an `.iprof` file. */
    profile: () => session.profile(),
    /** Outside a browser, saves the profile if that is due. It is cheap enough to call from a busy import. */
    checkpoint: () => session.checkpoint(),

    /** One of the probes' imports, for a host that takes it from this file's exports. */
    [Symbol.for("probe")]: (/** @type {string} */ name) => (/** @type {number[]} */ ...values) =>
      session.tracer?.probes[name](...values),

    /** Starts again from zero, and has a page's workers do so too. */
    reset() {
      session.reset();
      if ("document" in globalThis) channel?.postMessage("reset");
    },

    /** Adds the snapshots of the page's workers that answer in time. Gives their number. */
    async gather(patienceMs = GATHER_PATIENCE_MS) {
      if (!channel || !("document" in globalThis)) return 0;
      let answers = 0;
      const receive = (/** @type {MessageEvent} */ { data }) => data.source && (session.add(data), answers++);
      channel.addEventListener("message", receive);
      channel.postMessage("gather");
      await new Promise((resolve) => setTimeout(resolve, patienceMs));
      channel.removeEventListener("message", receive);
      return answers;
    },

    /** Has the browser save the profile. */
    download(name = `${build.file}.${Date.now()}.iprof`) {
      const href = URL.createObjectURL(new Blob([session.profile()]));
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_LIFETIME_MS);
    },
  };
}

// A second copy of this file, loaded by another URL, must not count every call again.
/** @type {ReturnType<typeof install>} */
const loader = (host[Symbol.for(build.marker)] ??= install());
if (!("instrument" in host)) Object.defineProperty(host, "instrument", { value: {}, writable: true, configurable: true });
if (Object.isExtensible(host.instrument)) host.instrument[build.file] = loader;

export const { snapshot, add, release, profile, checkpoint, reset, gather, download } = loader;
