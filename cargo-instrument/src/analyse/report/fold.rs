//! Folds a trace's steps into the call paths and histograms that the `time` probe would have recorded.

use foldhash::HashMap;

use super::replay::Step;
use crate::formats::profile::trace::EventKind;
use crate::model::timings::{Histogram, PathId, TimingSum, Timings};

/// A trace may have as many paths as calls, so they are handed on in batches of about this many.
const BATCH_PATHS: usize = 200_000;

/// Its functions are numbered by their rows.
#[derive(Default)]
pub struct Fold {
    batch: TimingSum,
    /// By function and bucket, the calls and the longest of them. It is quicker to add to than a histogram.
    lengths: HashMap<(usize, u64), (u64, u64)>,
    stack: Vec<Frame>,
    now_ns: u64,
}

struct Frame {
    path: PathId,
    /// `None` if the call began before the events do.
    start_ns: Option<u64>,
}

impl Fold {
    /// Takes a thread's next step. When a batch is full, it goes to `take`.
    #[inline]
    pub fn step(&mut self, step: Step, take: impl FnOnce(&Timings)) {
        let current = self.stack.last().map(|frame| frame.path);
        if let Some(path) = current.map(|path| self.batch.path_mut(path)) {
            path.self_ns = path.self_ns.saturating_add(step.ns - self.now_ns);
        }
        self.now_ns = step.ns;
        if step.opens() {
            let (id, is_call) = (self.batch.child(current, step.row.index()), step.kind == EventKind::Enter);
            let path = self.batch.path_mut(id);
            path.calls += u64::from(is_call);
            path.timed_calls = path.calls;
            self.stack.push(Frame { path: id, start_ns: is_call.then_some(step.ns) });
            if self.batch.timings().paths.len() > BATCH_PATHS + 2 * self.stack.len() {
                take(self.next_batch().timings());
            }
        } else if let Some(Frame { path, start_ns }) = self.stack.pop() {
            self.batch.path_mut(path).unseen_end |= step.lost_end || step.unseen_end;
            if let Some(start_ns) = start_ns.filter(|_| !step.is_under_way) {
                let ns = step.ns - start_ns;
                let (calls, longest) = self.lengths.entry((step.row.index(), Histogram::bucket_of(ns))).or_default();
                (*calls, *longest) = (*calls + 1, ns.max(*longest));
            }
        }
    }

    /// Returns the full batch. The next has only the paths of the open frames.
    #[cold]
    fn next_batch(&mut self) -> TimingSum {
        let (full, mut parent) = (std::mem::take(&mut self.batch), None);
        for frame in &mut self.stack {
            frame.path = self.batch.child(parent, full.timings().paths[frame.path].function);
            parent = Some(frame.path);
        }
        full
    }

    /// The last batch, which has the histograms of all.
    pub fn finish(self) -> Timings {
        let mut timings = self.batch.into_timings();
        for ((function, _), (calls, longest)) in self.lengths {
            let histogram = timings.durations.entry(function).or_default();
            histogram.record(longest);
            histogram.add(longest, calls - 1);
        }
        timings
    }
}
