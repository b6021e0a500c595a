// What `trace` and `time` share: learning which of the module's frames a trap or an exception has removed.

/**
 * The loader's half of a probe that keeps a stack of open frames.
 * @typedef {object} Stack
 * @property {number} depth How many frames are open.
 * @property {(depth: number, endsNow: boolean) => void} unwind Closes the frames above `depth`. Unless they end now,
 *   they ended some time after the clock was last read.
 * @property {(hasThrown: boolean) => void} returned Is told that an import has returned to open frames.
 */

export class Frames {
  #stack;
  /** How many frames are waiting for an import to return. Only those above them can have been abandoned. */
  #waiting = 0;
  #isSweepQueued = false;
  #isInDoubt = false;
  /**
   * A function of each instance, which lives as long as the instance can be called.
   * @type {Set<WeakRef<() => void>>}
   */
  #abandoners = new Set();
  #collected = new FinalizationRegistry((/** @type {WeakRef<() => void>} */ gone) => this.#abandoners.delete(gone));

  /** @param {Stack} stack */
  constructor(stack) {
    this.#stack = stack;
  }

  /** The imports that do not depend on the probe. */
  probes = {
    hostCalled: () => this.settle(),
    trapping: () => this.#stack.unwind(this.#waiting, true),
  };

  /**
   * Wraps one of the module's own imports, to learn which frames outlive what happens inside it.
   * @param {Function} callee
   */
  watch(callee) {
    const stack = this.#stack;
    return (/** @type {unknown[]} */ ...args) => {
      const outer = this.#waiting;
      const depth = (this.#waiting = stack.depth);
      let hasThrown = false;
      try {
        return callee(...args);
      } catch (error) {
        hasThrown = true;
        this.#abandonCalls();
        throw error;
      } finally {
        this.#waiting = outer;
        stack.unwind(depth, false);
        if (depth > 0) stack.returned(hasThrown);
      }
    };
  }

  /** @param {WebAssembly.Exports} exports */
  attach(exports) {
    const abandon = /** @type {() => void} */ (exports.__instrument_abandon_call);
    const reference = new WeakRef(abandon);
    this.#abandoners.add(reference);
    this.#collected.register(abandon, reference);
  }

  /** Closes the frames that were abandoned. The caller is JavaScript, so no others are above the waiting ones. */
  settle() {
    this.#stack.unwind(this.#waiting, false);
  }

  /** Closes every frame, since the thread is ending. */
  finish() {
    this.settle();
    this.#stack.unwind(0, true);
  }

  /**
   * Is told of each new frame. No wasm frame outlives the current task, whatever the module failed to notice.
   * @param {boolean} isInDoubt Whether the module claims callers of which the loader knows nothing.
   */
  opening(isInDoubt) {
    if (isInDoubt) this.#isInDoubt = true;
    if (this.#isSweepQueued) return;
    queueMicrotask(this.#sweep);
    this.#isSweepQueued = true;
  }

  #sweep = () => {
    this.#isSweepQueued = false;
    if (this.#stack.depth > 0 || this.#isInDoubt) this.#abandonCalls();
    this.#isInDoubt = false;
    this.#stack.unwind(0, false);
  };

  /** Tells every instance that no call of its is under way. */
  #abandonCalls() {
    for (const reference of this.#abandoners) reference.deref()?.();
  }
}
