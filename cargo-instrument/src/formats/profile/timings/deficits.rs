//! Makes every self time positive. A writer moves the estimated time of untimed calls out of their caller, and may move
//! more than the caller had. The clock is right about the sum, so the estimates give the excess back.

use index_vec::{IndexVec, index_vec};

use crate::model::timings::{CallPath, PathId};

/// Changes each path's `ticks` so that none is below 0.
pub fn settle(paths: &IndexVec<PathId, CallPath>, ticks: &mut IndexVec<PathId, i64>) {
    if ticks.iter().all(|&ticks| ticks >= 0) {
        return;
    }
    // For each path, the estimated time below it, and the share of that which stays.
    let mut estimates: IndexVec<PathId, f64> = index_vec![0.0; paths.len()];
    let mut kept: IndexVec<PathId, f64> = index_vec![1.0; paths.len()];
    for (id, path) in paths.iter_enumerated().rev() {
        let deficit = -(ticks[id].min(0) as f64);
        let taken = deficit.min(estimates[id]);
        if taken > 0.0 {
            kept[id] = 1.0 - taken / estimates[id];
        }
        ticks[id] = ticks[id].max(0);
        if let Some(parent) = path.parent {
            estimates[parent] += estimates[id] - taken + if path.is_estimated() { ticks[id] as f64 } else { 0.0 };
            ticks[parent] = ticks[parent].saturating_sub((deficit - taken) as i64);
        }
    }
    for (id, path) in paths.iter_enumerated() {
        let share = path.parent.map_or(1.0, |parent| kept[parent]);
        kept[id] *= share;
        if path.is_estimated() && share < 1.0 {
            ticks[id] = (ticks[id] as f64 * share) as i64;
        }
    }
}
