//! How long calls took: a tree of call paths, and for each function a histogram. The `time` probe records this, and a
//! trace is replayed into it. Every time is in nanoseconds, and every figure but a maximum adds up over runs.

mod histogram;
mod sum;
mod tour;

use std::collections::BTreeMap;

use index_vec::IndexVec;

pub use histogram::Histogram;
pub use sum::TimingSum;
pub use tour::Tour;

index_vec::define_index_type! {
    /// A path among those of one [`Timings`].
    pub struct PathId = u32;
}

/// The times of one record. Functions are given by their position in its catalog.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timings {
    /// A path comes after its parent. It may be here more than once, as when each thread has a tree of its own.
    pub paths: IndexVec<PathId, CallPath>,
    /// The lengths of each function's timed calls that have ended, with their callees.
    pub durations: BTreeMap<usize, Histogram>,
    /// What the probes cost in all. It has been taken out of every other time here.
    pub overhead_ns: u64,
    /// Whether some paths did not fit, so that their calls are placed under fewer callers than they had.
    pub pruned: bool,
    /// How many threads made calls, or 0 if that is not known.
    pub threads: u64,
    /// The step of the clock, where that is coarse enough to matter. Else 0.
    pub resolution_ns: u64,
}

/// The calls to one function through one chain of callers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallPath {
    /// `None` for a thread's outermost call.
    pub parent: Option<PathId>,
    pub function: usize,
    /// The calls that `self_ns` stands for.
    pub calls: u64,
    /// Those of them that were timed. If they are fewer, `self_ns` is an estimate, scaled up from these.
    pub timed_calls: u64,
    /// Whether `calls` is itself scaled up from the timed calls.
    pub calls_estimated: bool,
    /// The time with this path innermost, also in calls that are still under way.
    pub self_ns: u64,
    /// Whether some call went on for longer than was seen.
    pub unseen_end: bool,
}

impl CallPath {
    pub fn is_estimated(&self) -> bool {
        self.timed_calls < self.calls
    }
}
