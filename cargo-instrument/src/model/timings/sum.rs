//! Adds up timings whose functions are numbered differently, and takes an earlier state of them away again.

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::{CallPath, PathId, Timings};

/// Timings in which each path occurs once.
#[derive(Default)]
pub struct TimingSum {
    timings: Timings,
    /// By parent and function.
    ids: HashMap<(Option<PathId>, usize), PathId>,
}

impl TimingSum {
    pub fn timings(&self) -> &Timings {
        &self.timings
    }

    pub fn into_timings(self) -> Timings {
        self.timings
    }

    /// The path of a function below a parent, which is added if it is new.
    #[inline]
    pub fn child(&mut self, parent: Option<PathId>, function: usize) -> PathId {
        let add = || self.timings.paths.push(CallPath { parent, function, ..CallPath::default() });
        *self.ids.entry((parent, function)).or_insert_with(add)
    }

    /// For changing a path's figures.
    pub fn path_mut(&mut self, id: PathId) -> &mut CallPath {
        &mut self.timings.paths[id]
    }

    /// Adds `other` as if it had run `weight` times. `number` gives the number that each of its functions has here.
    pub fn add(&mut self, other: &Timings, weight: u64, number: impl Fn(usize) -> usize) {
        let add = |sum: &mut u64, figure: u64| *sum = sum.saturating_add(figure.saturating_mul(weight));
        for (id, path) in self.join(other, &number).into_iter().zip(&other.paths) {
            let sum = &mut self.timings.paths[id];
            add(&mut sum.calls, path.calls);
            add(&mut sum.timed_calls, path.timed_calls);
            add(&mut sum.self_ns, path.self_ns);
            sum.unseen_end |= path.unseen_end;
            sum.calls_estimated |= path.calls_estimated;
        }
        let sum = &mut self.timings;
        for (&function, durations) in &other.durations {
            sum.durations.entry(number(function)).or_default().absorb(durations, weight);
        }
        add(&mut sum.overhead_ns, other.overhead_ns);
        sum.pruned |= other.pruned;
        sum.threads = sum.threads.saturating_add(other.threads);
        sum.resolution_ns = sum.resolution_ns.max(other.resolution_ns);
    }

    /// Leaves what came after `earlier`, whose functions are numbered as they are here.
    pub fn subtract(&mut self, earlier: &Timings) {
        for (id, path) in self.join(earlier, |function| function).into_iter().zip(&earlier.paths) {
            let sum = &mut self.timings.paths[id];
            sum.calls = sum.calls.saturating_sub(path.calls);
            sum.timed_calls = sum.timed_calls.saturating_sub(path.timed_calls);
            sum.self_ns = sum.self_ns.saturating_sub(path.self_ns);
        }
        let sum = &mut self.timings;
        for (function, durations) in &earlier.durations {
            sum.durations.get_mut(function).into_iter().for_each(|sum| sum.subtract(durations));
        }
        sum.overhead_ns = sum.overhead_ns.saturating_sub(earlier.overhead_ns);
        // Some of the threads may have ended or been idle since.
        sum.threads = u64::from(sum.threads == 1);
    }

    /// The path here of each of the other's, which is added if it is new.
    fn join(&mut self, other: &Timings, number: impl Fn(usize) -> usize) -> IndexVec<PathId, PathId> {
        let mut ours: IndexVec<PathId, PathId> = index_vec![];
        for path in &other.paths {
            ours.push(self.child(path.parent.map(|parent| ours[parent]), number(path.function)));
        }
        ours
    }
}
