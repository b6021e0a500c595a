//! What the `time` probe recorded, over all the profiles of a report.

use index_vec::IndexVec;

use crate::matching::RowId;
use crate::model::timings::{TimingSum, Timings};

/// Its functions are numbered by their rows.
#[derive(Default)]
pub struct Timed {
    sum: TimingSum,
    /// The counted calls that the times stand for. Unlike the calls of paths, they are never scaled up from a sample.
    pub calls: IndexVec<RowId, u64>,
    /// Whether a snapshot lacked the end of some call, whose time before the window is therefore still in here.
    pub has_earlier_time: bool,
}

impl Timed {
    pub fn timings(&self) -> &Timings {
        self.sum.timings()
    }

    /// Adds a record's timings. `counts` and `rows` go by the positions in its catalog.
    pub fn add(&mut self, timings: &Timings, counts: &[u64], rows: &[RowId]) {
        self.sum.add(timings, 1, |function| rows[function].index());
        // For each function, the calls in its paths, and whether only a sample of them was timed.
        let mut in_paths = vec![(0_u64, false); rows.len()];
        for path in &timings.paths {
            let (calls, is_sample) = &mut in_paths[path.function];
            (*calls, *is_sample) = (calls.saturating_add(path.calls), *is_sample || path.is_estimated());
        }
        // A sample accounts for the count only roughly, and may miss a function. Any other shortfall is a loss.
        let is_short = |(&(calls, is_sample), &count): (&(u64, bool), _)| !is_sample && (1..count).contains(&calls);
        let has_sample = in_paths.iter().any(|&(_, is_sample)| is_sample);
        let has_loss = !has_sample || in_paths.iter().zip(counts).any(is_short);
        for ((&row, &count), (calls, is_sample)) in rows.iter().zip(counts).zip(in_paths) {
            if self.calls.len() <= row.index() {
                self.calls.resize(row.index() + 1, 0);
            }
            let covered = if has_loss && !is_sample { count.min(calls) } else { count };
            self.calls[row] = self.calls[row].saturating_add(covered);
        }
    }

    /// Leaves what came after an earlier state of the same runs.
    pub fn subtract(&mut self, earlier: &Self) {
        self.sum.subtract(earlier.timings());
        self.has_earlier_time = earlier.timings().paths.iter().any(|path| path.unseen_end);
        self.calls.iter_mut().zip(&earlier.calls).for_each(|(calls, &before)| *calls = calls.saturating_sub(before));
    }
}
