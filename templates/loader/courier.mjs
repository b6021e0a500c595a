// Gets posts to their endpoint, also as the page closes. A post replaces the earlier ones of its visit, so it is always
// safe to send one again. One courier serves all the loaders of a thread, and a page's also serves its workers, which
// are not told that they are about to end.

/**
 * @typedef {object} Post
 * @property {string} key Its entry in `localStorage`: the courier's name, a colon, the visit, a space and the endpoint.
 * @property {Uint8Array<ArrayBuffer>} full
 * @property {Uint8Array<ArrayBuffer>} short The same without names.
 * @property {boolean} [isUrgent] Whether to send it at once.
 * @property {boolean} [isTaken] Whether the courier has collected it.
 * @property {boolean} [hasLeft] Whether it was sent when the page was hidden.
 */

/** Names the courier, its channel and its entries in `localStorage`. */
const COURIER = "cargo-instrument";
/** Browsers let 64 KiB of requests outlive a page. Names may not take the part that the application may need. */
const ROOM_FOR_NAMES = 48_000;
const ROOM = 64_000;
const MOST_STORED = 1e6;
const MAX_POST_INTERVAL_MS = 30_000;

function startCourier() {
  const isPage = "document" in globalThis;
  const channel = new BroadcastChannel(COURIER);
  /** @type {(() => Post)[]} Each gives its last post again unless it has news. */
  const sources = [];
  /** @type {Map<string, Post>} */
  const waiting = new Map();
  let inFlight = 0;

  /** @param {(storage: Storage, keys: string[]) => void} action */
  function withStorage(action) {
    try {
      action(localStorage, Object.keys(localStorage).filter((key) => key.startsWith(`${COURIER}:`)));
    } catch {
      // It is full or forbidden, or this is a worker.
    }
  }

  /** @type {(post: Post, body?: Post["full"], keepalive?: boolean) => Promise<void>} */
  async function send(post, body = post.full, keepalive = false) {
    const { key } = post;
    const size = keepalive ? body.length : 0;
    inFlight += size;
    const request = fetch(key.slice(key.indexOf(" ") + 1), { method: "POST", mode: "no-cors", body, keepalive });
    const status = await request.then((response) => response.status, () => 500);
    inFlight -= size;
    if (status >= 500 || status === 429 || waiting.get(key) !== post) return;
    withStorage((storage) => storage.removeItem(key));
    if (body === post.full) waiting.delete(key);
  }

  function collect(asked = sources) {
    for (const source of asked) {
      const post = source();
      if (post.isTaken) continue;
      waiting.set(post.key, post);
      if (!isPage) channel.postMessage(post);
      post.isTaken = true;
    }
  }

  function flush() {
    collect();
    waiting.forEach((post) => send(post));
  }

  /**
   * No answer may come, so what is sent is also stored for the next page to send again. Firefox stops a closing page's
   * script at any point, once. So a post is marked only after each step, and the next event takes up what is not done.
   */
  function leave() {
    collect();
    const posts = [...waiting.values()].filter((post) => !post.hasLeft).reverse();
    const hasRoom = posts.reduce((sum, post) => sum + post.full.length, inFlight) < ROOM_FOR_NAMES;
    for (const post of posts) {
      const body = hasRoom ? post.full : post.short;
      send(post, body, inFlight + body.length < ROOM);
      withStorage((storage, keys) => {
        const stored = keys.reduce((sum, key) => sum + (key === post.key ? 0 : storage[key].length), body.length);
        if (stored >= MOST_STORED) return;
        storage.setItem(post.key, Array.from(body, (byte) => String.fromCharCode(byte)).join(""));
      });
      post.hasLeft = true;
    }
  }

  withStorage((storage, keys) => {
    for (const key of keys) {
      const full = Uint8Array.from(/** @type {string} */ (storage[key]), (letter) => letter.charCodeAt(0));
      waiting.set(key, { key, full, short: full });
    }
  });
  // A page takes over a worker's post, and answers with its key.
  channel.onmessage = ({ data }) => {
    if (!isPage) return waiting.delete(data);
    if (!data.key) return;
    waiting.set(data.key, data);
    channel.postMessage(data.key);
    if (data.isUrgent) send(data);
  };
  for (const event of isPage ? ["pagehide", "visibilitychange"] : []) {
    // Added as the event starts, it runs after the application's own listeners, which may call the module.
    const last = () => (event === "pagehide" || document.hidden) && leave();
    addEventListener(event, () => addEventListener(event, last, { once: true }), true);
  }
  const repeat = (/** @type {number} */ delay) => {
    setTimeout(repeat, delay, Math.min(2 * delay, MAX_POST_INTERVAL_MS));
    flush();
  };
  repeat(1000);
  return { sources, collect, flush };
}

/** @returns {ReturnType<typeof startCourier>} */
export const courier = () => (/** @type {any} */ (globalThis)[Symbol.for(COURIER)] ??= startCourier());
