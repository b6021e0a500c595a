//! Replays the traces once, to find each group's time and the call tree.

use anyhow::Result;
use index_vec::{IndexVec, index_vec};

use super::groups::{GroupId, Grouping, Time};
use super::replay::{Step, Thread};
use super::tree::CallTree;
use crate::formats::profile::trace::EventKind;
use crate::matching::RowId;

/// Fills in the times of each grouping, and grows `tree` over the last of them. Returns the time of all
/// functions, whether they are in a group or not.
pub fn measure(threads: &[Thread], groupings: &mut [&mut Grouping], mut tree: Option<&mut CallTree>) -> Result<Time> {
    let rows = groupings.first().map_or(0, |grouping| grouping.group_of.len());
    let mut clocks: Vec<_> = groupings.iter().map(|grouping| Stopwatches::new(grouping)).collect();
    let mut own: IndexVec<RowId, Time> = index_vec![Time::default(); rows];
    let mut stack: Vec<RowId> = Vec::new();
    let (mut now_ns, mut lost_end) = (0, false);
    for thread in threads {
        thread.replay(|step| {
            if let Some(&innermost) = stack.last() {
                own[innermost].self_ns = own[innermost].self_ns.saturating_add(step.ns - now_ns);
            }
            now_ns = step.ns;
            if step.opens() {
                own[step.row].calls += u64::from(step.kind == EventKind::Enter);
                stack.push(step.row);
            } else {
                own[step.row].lost_end |= step.lost_end || step.unseen_end;
                lost_end |= step.lost_end;
                stack.pop();
            }
            for (clock, grouping) in clocks.iter_mut().zip(&*groupings) {
                clock.step(step, grouping);
            }
            if let (Some(tree), Some(grouping)) = (&mut tree, groupings.last()) {
                tree.step(step, grouping);
            }
            Ok(())
        })?;
    }
    for (grouping, clock) in groupings.iter_mut().zip(clocks) {
        for (group, watch) in grouping.groups.iter_mut().zip(clock.0) {
            group.total_ns = watch.total_ns;
        }
        for (group, &time) in grouping.group_of.iter().zip(&own) {
            if let Some(group) = group.map(|group| &mut grouping.groups[group]) {
                group.time.add(time);
            }
        }
    }
    let mut whole = Time::default();
    own.iter().for_each(|&time| whole.add(time));
    // The time after an unseen end is not lost to the whole: it goes to the caller.
    Ok(Time { lost_end, ..whole })
}

/// A group's watch runs while any frame of it is open, so recursion is not counted twice.
struct Stopwatches(IndexVec<GroupId, Stopwatch>);

#[derive(Clone, Default)]
struct Stopwatch {
    open: usize,
    since_ns: u64,
    total_ns: u64,
}

impl Stopwatches {
    fn new(grouping: &Grouping) -> Self {
        Self(index_vec![Stopwatch::default(); grouping.groups.len()])
    }

    #[inline]
    fn step(&mut self, step: Step, grouping: &Grouping) {
        let Some(group) = grouping.group_of[step.row] else { return };
        let watch = &mut self.0[group];
        if step.opens() {
            if watch.open == 0 {
                watch.since_ns = step.ns;
            }
            watch.open += 1;
        } else {
            watch.open -= 1;
            if watch.open == 0 {
                watch.total_ns = watch.total_ns.saturating_add(step.ns - watch.since_ns);
            }
        }
    }
}
