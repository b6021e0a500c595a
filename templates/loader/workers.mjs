// Has workers save before they are ended. A worker that is terminated, or that the main thread outlives, gets no exit
// event, and no other thread can read its counters.

import { build } from "./build.mjs";
import { atExit } from "./endings.mjs";
import { beforeMethod, host, isDeno, isNode, warn } from "./host.mjs";

const WORKER_POLL_MS = 10;
const WORKER_PATIENCE_MS = 500;
/** Threads whose ids are this far apart share a state. */
const THREAD_STATES = 1 << 14;
const ThreadState = Object.freeze({ idle: 0, recording: 1, asked: 2 });

/**
 * Gives the function by which a thread says that it has a profile to save.
 * @returns {(save: () => void) => void}
 */
export function coordinateWorkers() {
  return isDeno ? saveBeforeAnswering : askBeforeEnding();
}

/**
 * Deno's web workers inherit nothing through which they could be asked. So there a worker saves whenever it posts to
 * its parent, which is how the parent learns that the work is done.
 * @param {() => void} save
 */
function saveBeforeAnswering(save) {
  const threads = process.getBuiltinModule("node:worker_threads");
  if (threads.isMainThread) return;
  beforeMethod(threads.parentPort, "postMessage", save);
  beforeMethod(host, "postMessage", save);
  beforeMethod(host, "close", save);
}

/**
 * Whoever ends a worker first asks it to save. That goes through shared memory, since Bun delivers no message from a
 * thread that is waiting.
 * @returns {(save: () => void) => void}
 */
function askBeforeEnding() {
  const threads = process.getBuiltinModule("node:worker_threads");
  const inherited = /** @type {SharedArrayBuffer | undefined} */ (threads.getEnvironmentData(build.marker));
  const states = new Int32Array(inherited ?? new SharedArrayBuffer(4 * THREAD_STATES));
  threads.setEnvironmentData(build.marker, states.buffer);

  /** @param {number[]} ending The ids of threads. */
  function askToSave(ending) {
    const { idle, recording, asked } = ThreadState;
    const deadline = performance.now() + WORKER_PATIENCE_MS;
    for (const thread of ending.filter((id) => Atomics.compareExchange(states, id, recording, asked) === recording)) {
      const isBusy = Atomics.wait(states, thread, asked, Math.max(0, deadline - performance.now())) === "timed-out";
      // Times are saved from the side, however busy their thread is.
      if (isBusy && !build.timing) {
        warn(`worker ${thread} was busy when it was ended, so the profile of ${build.file} may lack its last calls`);
      }
      Atomics.store(states, thread, idle);
    }
  }

  // Bun builds Node's kind of worker on the web's. One that has ended has a negative id.
  const { prototype } = isNode ? threads.Worker : host.Worker;
  beforeMethod(prototype, "terminate", ({ threadId }) => askToSave(threadId > 0 ? [threadId % THREAD_STATES] : []));
  if (threads.isMainThread) atExit(() => askToSave([...states.keys()]));

  return (save) => {
    if (threads.isMainThread) return;
    const own = threads.threadId % THREAD_STATES;
    const setState = (/** @type {number} */ state) => (Atomics.store(states, own, state), Atomics.notify(states, own));
    setState(ThreadState.recording);
    const answer = () => Atomics.load(states, own) === ThreadState.asked && (save(), setState(ThreadState.recording));
    setInterval(answer, WORKER_POLL_MS).unref();
    atExit(() => setState(ThreadState.idle));
  };
}
