//! Decides which calls the `time` probe times. A path whose calls prove tiny and hot is throttled: its calls are still
//! counted, but only a sample of them reads the clock.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use crate::layout;
use crate::linked::{resolve, settings};
use crate::settings::timing::{CREDIT_COUNT, CREDITS, REVIEW_CALLS, SAMPLE_BELOW, SAMPLE_FACTOR};
use crate::tree::Path;

/// The most that calls may take on average, and lie apart, to pass a review.
const TINY_NS: u64 = 500;
const HOT_NS: u64 = 100_000;
/// The reviews that a function must pass, on any of its paths, before the first of them is throttled.
const PROOF_REVIEWS: u8 = 32;
/// A long call counts against the reviews after it, up to this. A preemption thus costs little.
const MOST_DEBT_NS: u64 = 4_000_000;
/// A sample that takes longer stands only for itself. Most likely the thread was preempted.
pub const OUTLIER_NS: u64 = 20_000;
/// About so many samples make up a throttled path's `recent_ns`.
const RECENT_SAMPLES: u64 = 32;

/// Multiples of the golden ratio spread evenly over any pattern that the calls may have.
pub fn is_sample(path: &Path) -> bool {
    (path.figures.calls as u32).wrapping_add(path.throttled).wrapping_mul(SAMPLE_FACTOR) < SAMPLE_BELOW
}

/// Looks at the calls since the last review, which was `elapsed_ns` ago.
pub unsafe fn review(path: &mut Path, elapsed_ns: u64) {
    let calls = REVIEW_CALLS as u64;
    path.calls_to_review = REVIEW_CALLS;
    path.recent_ns = path.recent_ns.saturating_sub(calls * TINY_NS).min(MOST_DEBT_NS);
    if path.recent_ns == 0 && elapsed_ns < calls * HOT_NS {
        let credits = (resolve(settings().timing) + CREDITS as usize) as *const AtomicU8;
        let credit = &*credits.add((layout::parts(path.key).1 % CREDIT_COUNT) as usize);
        match credit.load(Relaxed) {
            PROOF_REVIEWS.. => begin(path),
            passed => credit.store(passed + 1, Relaxed),
        }
    }
}

pub fn begin(path: &mut Path) {
    // The value keeps a caller and its callee from having their samples in the same call.
    (path.throttled, path.recent_ns) = (layout::parts(path.child_key).2 as u32, 0);
}

/// Takes note of a sample, and returns whether the calls are still tiny. If not, all are timed again.
pub fn stays_tiny(path: &mut Path, ns: u64) -> bool {
    path.recent_ns = path.recent_ns - path.recent_ns / RECENT_SAMPLES + ns;
    let is_tiny = ns < OUTLIER_NS && path.recent_ns < RECENT_SAMPLES * 3 * TINY_NS;
    if !is_tiny {
        (path.throttled, path.calls_to_review, path.recent_ns) = (0, REVIEW_CALLS, MOST_DEBT_NS);
    }
    is_tiny
}
