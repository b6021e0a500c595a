//! Decides which calls the `time` probe times.
//!
//! A path whose calls prove tiny and hot is throttled: its frames are still kept, but only a sample of them reads the
//! clock. A leaf, which calls nothing that has probes, needs no frame either. So for each call site of a throttled leaf
//! a gate closes, and the probe then only counts all but the sample. Its exit probe looks at a mark that says whether
//! any leaf has a frame in that region of stack.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::linked::{resolve, settings};
use crate::settings::timing::{self, GATE_BITS, MARK_SHIFT, PROOF_CALLS, SAMPLE_BELOW, SAMPLE_FACTOR};
use crate::tree::Path;

/// The most that the calls of a proof may take on average, and lie apart.
const TINY_NS: u64 = 250;
const HOT_NS: u64 = 100_000;
/// A sample that takes longer stands only for itself. Most likely the thread was preempted.
pub const OUTLIER_NS: u64 = 20_000;
/// About so many samples make up a throttled path's `recent_ns`.
const RECENT_SAMPLES: u64 = 32;

/// Multiples of the golden ratio spread evenly over any pattern that the calls may have.
pub fn is_sample(path: &Path) -> bool {
    (path.figures.calls as u32).wrapping_add(path.throttled).wrapping_mul(SAMPLE_FACTOR) < SAMPLE_BELOW
}

/// Looks at the calls since the last review, which was `elapsed_ns` ago.
pub fn review(path: &mut Path, elapsed_ns: u64) {
    let calls = PROOF_CALLS as u64;
    if path.recent_ns < calls * TINY_NS && elapsed_ns < calls * HOT_NS {
        // The value keeps a caller and its callee from having their samples in the same call.
        (path.throttled, path.recent_ns) = ((path.child_key >> 24) as u32, 0);
    }
    // A long call holds the path back for some reviews more.
    (path.calls_to_review, path.recent_ns) = (PROOF_CALLS, path.recent_ns / 2);
}

/// Takes note of a sample, and returns whether the calls are still tiny. If not, all are timed again.
pub fn stays_tiny(path: &mut Path, ns: u64) -> bool {
    path.recent_ns = path.recent_ns - path.recent_ns / RECENT_SAMPLES + ns;
    let is_tiny = ns < OUTLIER_NS && path.recent_ns < RECENT_SAMPLES * 2 * TINY_NS;
    if !is_tiny {
        (path.throttled, path.calls_to_review) = (0, PROOF_CALLS);
    }
    is_tiny
}

/// A closed gate holds the low half of its call site's return address.
pub struct Gate(&'static AtomicU32, u32);

impl Gate {
    pub unsafe fn of(function: u64, return_address: usize) -> Self {
        let index = function as usize + return_address % (1 << GATE_BITS);
        Self(word(timing::GATES, index), return_address as u32)
    }

    pub fn is_closed(&self) -> bool {
        self.0.load(Relaxed) == self.1
    }

    /// It does nothing if another call site has the word.
    pub fn close(&self) {
        if self.0.load(Relaxed) == 0 {
            self.0.store(self.1, Relaxed);
        }
    }

    pub fn open(&self) {
        if self.is_closed() {
            self.0.store(0, Relaxed);
        }
    }
}

/// Counts the leaves that have a frame near `stack`.
pub unsafe fn mark(stack: usize) -> &'static AtomicU32 {
    word(timing::MARKS, usize::from((stack >> MARK_SHIFT) as u16))
}

unsafe fn word(table: u64, index: usize) -> &'static AtomicU32 {
    &*((resolve(settings().timing) + table as usize) as *const AtomicU32).add(index)
}
