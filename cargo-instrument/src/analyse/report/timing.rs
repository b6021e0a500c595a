//! Replays the traces once, to find each group's time and the call tree.

use anyhow::Result;

use super::groups::Grouping;
use super::replay::{Step, Thread};
use super::tree::CallTree;
use crate::formats::profile::trace::EventKind;

/// Fills in the times of each grouping, and grows `tree` over the last of them.
pub fn measure(threads: &[Thread], groupings: &mut [&mut Grouping], mut tree: Option<&mut CallTree>) -> Result<()> {
    let rows = groupings.first().map_or(0, |grouping| grouping.of_row.len());
    let mut clocks: Vec<_> = groupings.iter().map(|grouping| Stopwatches::new(grouping)).collect();
    // The timed calls and self time of each row.
    let mut own = vec![(0u64, 0u64); rows];
    let mut stack: Vec<usize> = Vec::new();
    let mut now_ns = 0;
    for thread in threads {
        thread.replay(|step| {
            if let Some(&innermost) = stack.last() {
                own[innermost].1 = own[innermost].1.saturating_add(step.ns - now_ns);
            }
            now_ns = step.ns;
            if step.opens() {
                own[step.row].0 += u64::from(step.kind == EventKind::Enter);
                stack.push(step.row);
            } else {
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
        for (group, &(calls, self_ns)) in grouping.of_row.iter().zip(&own) {
            if let Some(group) = group.map(|group| &mut grouping.groups[group]) {
                group.timed_calls += calls;
                group.self_ns = group.self_ns.saturating_add(self_ns);
            }
        }
    }
    Ok(())
}

/// A group's watch runs while any frame of it is open, so recursion is not counted twice.
struct Stopwatches(Vec<Stopwatch>);

#[derive(Clone, Default)]
struct Stopwatch {
    open: usize,
    since_ns: u64,
    total_ns: u64,
}

impl Stopwatches {
    fn new(grouping: &Grouping) -> Self {
        Self(vec![Stopwatch::default(); grouping.groups.len()])
    }

    #[inline]
    fn step(&mut self, step: Step, grouping: &Grouping) {
        let Some(group) = grouping.of_row[step.row] else { return };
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
