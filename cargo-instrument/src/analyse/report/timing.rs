//! Gives each group its times, and grows the call tree and the neighbours, from timings and from one replay of the traces.

use anyhow::Result;
use index_vec::{IndexVec, index_vec};

use super::fold::Fold;
use super::groups::Grouping;
use super::neighbours::Neighbours;
use super::replay::Thread;
use super::summary::Summary;
use super::times::{Missing, Precision, Time};
use super::tree::CallTree;
use crate::matching::RowId;
use crate::model::timings::{PathId, Timings, Tour};

/// What is to be filled in. The tree is over the last of the groupings.
pub struct Measure<'a, 'g> {
    pub groupings: &'a mut [&'g mut Grouping],
    pub tree: Option<&'a mut CallTree>,
    pub neighbours: Option<&'a mut Neighbours>,
}

impl Measure<'_, '_> {
    /// Returns the time of all functions, whether they are in a group or not.
    pub fn run(mut self, summary: &Summary, threads: &[Thread]) -> Result<Time> {
        if !summary.is_timed() {
            return Ok(Time::default());
        }
        let mut own = index_vec![Time::default(); summary.symbols.len()];
        if let Some(timed) = &summary.timed {
            self.take(timed.timings(), &mut own);
            for (time, &calls) in own.iter_mut().zip(&timed.calls) {
                let is_sample = time.is_estimated() || time.calls == 0;
                time.timed_calls = if is_sample { time.timed_calls.min(calls.saturating_sub(1)) } else { calls };
                time.calls = calls;
            }
        }
        let (mut fold, mut lost_end) = (Fold::default(), false);
        for thread in threads {
            thread.replay(|step| {
                lost_end |= step.lost_end;
                fold.step(step, |batch| self.take(batch, &mut own));
                Ok(())
            })?;
        }
        self.take(&fold.finish(), &mut own);

        let precision = precision(summary, threads);
        let is_whole_window = summary.window.is_some() && summary.has_every_event();
        for (time, symbol) in own.iter_mut().zip(&summary.symbols) {
            // A running program's counters and events are read a moment apart, which is no loss.
            if is_whole_window && time.calls > 0 {
                time.calls = time.calls.max(symbol.calls.unwrap_or(0));
                time.timed_calls = time.calls;
            }
            // Any function may have had callees that were too short to leave events.
            time.callees_estimated |= precision.missing != Missing::Alike;
        }
        for grouping in self.all_groupings() {
            for (group, &time) in grouping.group_of.iter().zip(&own) {
                group.iter().for_each(|&group| grouping.groups[group].time.add(time));
            }
            for group in &mut grouping.groups {
                group.percentiles = precision.percentiles(&group.lengths, group.time, group.calls);
            }
        }
        let mut whole = Time::default();
        own.iter().for_each(|&time| whole.add(time));
        // The time after an unseen end is not lost to the whole: it goes to the caller.
        Ok(Time { lost_end, ..whole })
    }

    fn all_groupings(&mut self) -> impl Iterator<Item = &mut Grouping> {
        let unfiltered = self.neighbours.iter_mut().map(|neighbours| &mut neighbours.grouping);
        self.groupings.iter_mut().map(|grouping| &mut **grouping).chain(unfiltered)
    }

    fn take(&mut self, timings: &Timings, own: &mut IndexVec<RowId, Time>) {
        for path in &timings.paths {
            let (calls, timed_calls, self_ns, lost_end) = (path.calls, path.timed_calls, path.self_ns, path.unseen_end);
            own[path.function].add(Time { calls, timed_calls, self_ns, lost_end, callees_estimated: false });
            if let Some(parent) = path.parent.filter(|_| path.is_estimated()) {
                own[timings.paths[parent].function].callees_estimated = true;
            }
        }
        let tour = Tour::of(timings);
        for grouping in self.all_groupings() {
            let Grouping { groups, group_of } = grouping;
            // A group's time is that of its outermost frames, so recursion is not counted twice.
            let group = |path: PathId| group_of[timings.paths[path].function];
            for (id, path) in tour.outermost(group) {
                groups[id].total_ns = groups[id].total_ns.saturating_add(tour.totals[path]);
            }
            for (&row, lengths) in &timings.durations {
                group_of[row].iter().for_each(|&id| groups[id].lengths.absorb(lengths, 1));
            }
        }
        if let (Some(tree), Some(grouping)) = (&mut self.tree, self.groupings.last()) {
            tree.take(timings, &tour, grouping);
        }
        self.neighbours.iter_mut().for_each(|neighbours| neighbours.take(timings, &tour));
    }
}

pub fn precision(summary: &Summary, threads: &[Thread]) -> Precision {
    let of_timings = summary.timed.iter().map(|timed| timed.timings().resolution_ns);
    let resolution_ns = threads.iter().map(Thread::resolution_ns).chain(of_timings).max().unwrap_or(0);
    let is_like = |min_ns| summary.traces.iter().all(|it| it.trace.min_ns == min_ns && it.has_every_long_call());
    let missing = match summary.min_ns() {
        0 => Missing::Alike,
        min_ns if is_like(min_ns) && summary.is_all_traced() => Missing::Shorter(min_ns),
        _ => Missing::Unknown,
    };
    Precision { resolution_ns, missing }
}
