// The clock of the probes that take times.

/** A program may replace `performance.now`, and Node finds the global through a getter. */
const readClock = performance.now.bind(performance);

/** Nanoseconds since this thread started. */
export const now = () => readClock() * 1e6;

const FINE_NS = 1000;
/** What is assumed of a clock that stands still while code runs, as some hosts' do. */
const STILL_NS = 1e8;
const MOST_READINGS = 300_000;

/** The step of the clock in nanoseconds, or 0 if it is too fine to matter. Browsers round theirs. */
export function measureResolution() {
  let [step, steps, changes, repeats, last] = [Infinity, 0, 0, 0, now()];
  for (let n = 0; n < MOST_READINGS && steps < 3 && changes < 64; n++) {
    const time = now();
    if (time === last) {
      repeats++;
      continue;
    }
    // Without a repeated reading, the difference is only the time between two readings.
    if (repeats > 0) [step, steps] = [Math.min(step, time - last), steps + 1];
    [changes, repeats, last] = [changes + 1, 0, time];
  }
  if (changes === 0) return STILL_NS;
  return steps >= Math.min(3, changes) && step >= FINE_NS ? Number(step.toPrecision(2)) : 0;
}
