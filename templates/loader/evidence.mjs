// Estimates the time of skipped calls on a coarse clock. A tiny call then shows as nothing or as a whole step, and one
// step that stands for hundreds of calls would make any function look slow. So a function gets only as much time as its
// timed calls prove, and the rest stays with its callers.

/** How many times its variance the square of an estimate must be to count at all. */
const DOUBT = 4;
/** How far the measure of the probes' own time may be out. */
const BLANK_ERROR = 0.2;

/** What is kept for each function. */
const [ESTIMATE, VARIANCE, BIAS, GIVEN] = [0, 1, 2, 3];
const EVIDENCE_WORDS = 4;

export class Evidence {
  #sums;

  /** @param {number} functions */
  constructor(functions) {
    this.#sums = new Float64Array(functions * EVIDENCE_WORDS);
  }

  /**
   * Takes a timed call, and gives the change in the proven time of the function's skipped calls.
   * @param {number} slot
   * @param {number} skipped How many of those it stands for.
   * @param {number} own Its time, from which `blank` has been taken.
   * @param {number} blank
   */
  weigh(slot, skipped, own, blank) {
    const [sums, at] = [this.#sums, slot * EVIDENCE_WORDS];
    const estimate = (sums[at + ESTIMATE] += skipped * own);
    const variance = (sums[at + VARIANCE] += (skipped * (own + blank)) ** 2);
    const bias = (sums[at + BIAS] += skipped * blank * BLANK_ERROR);
    const proven = estimate > 0 ? Math.max(0, estimate - (DOUBT * (variance + bias ** 2)) / estimate) : 0;
    const change = proven - sums[at + GIVEN];
    sums[at + GIVEN] = proven;
    return change;
  }

  clear() {
    this.#sums.fill(0);
  }
}
