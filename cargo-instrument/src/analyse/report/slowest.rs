//! The slowest traced calls of some functions, each with its callers and the tree of what it called.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use anyhow::{Result, ensure};
use index_vec::{IndexVec, index_vec};

use super::fold::Fold;
use super::groups::Grouping;
use super::replay::Thread;
use super::times::{Figure, Mark};
use super::totals::Functions;
use super::tree::CallTree;
use super::view::{View, matcher};
use crate::formats::profile::trace::EventKind;
use crate::matching::RowId;
use crate::model::timings::{Timings, Tour};

/// The calls that are shown, unless the user asks for another number.
const SHOWN: usize = 5;
const MAX_SHOWN: usize = 1_000;

pub struct SlowCall {
    pub row: RowId,
    /// Its position among the report's threads.
    pub thread: usize,
    pub start_ns: u64,
    /// A lower bound if its start or its end is not in the trace.
    pub length: Figure,
    /// The outermost first.
    pub callers: Vec<RowId>,
    pub tree: CallTree,
    /// The positions of its first and its last step among those of the thread.
    steps: [u64; 2],
}

/// The slowest first. The trees are over `grouping`.
pub fn find(view: &View, functions: &Functions, threads: &[Thread], grouping: &Grouping) -> Result<Vec<SlowCall>> {
    if view.slowest.is_empty() {
        return Ok(Vec::new());
    }
    let wanted: IndexVec<RowId, bool> = functions.iter().map(matcher(&view.slowest)?).collect();
    ensure!(wanted.contains(&true), "`{}` matches no function in the profiles", view.slowest.join("` or `"));
    let mut calls = rank(threads, &wanted, view.limit().filter(|_| !view.all).unwrap_or(SHOWN).min(MAX_SHOWN))?;
    for index in BTreeSet::from_iter(calls.iter().map(|call| call.thread)) {
        describe(&threads[index], calls.iter_mut().filter(|call| call.thread == index).collect(), grouping)?;
    }
    Ok(calls)
}

/// A call within another call of the same function is a part of that one, and no candidate itself.
fn rank(threads: &[Thread], wanted: &IndexVec<RowId, bool>, limit: usize) -> Result<Vec<SlowCall>> {
    // The shortest is on top, and of equals the latest.
    let mut slowest = BinaryHeap::new();
    // For each function: its open frames, and the outermost one's position, time and whether it is a new call.
    let mut open: IndexVec<RowId, (usize, u64, u64, bool)> = index_vec![Default::default(); wanted.len()];
    for (thread, replayed) in threads.iter().enumerate() {
        let mut position = 0;
        replayed.replay(|step| {
            position += 1;
            match &mut open[step.row] {
                _ if !wanted[step.row] => {}
                frame @ (0, ..) => *frame = (1, position, step.ns, step.kind == EventKind::Enter),
                (depth, ..) if step.opens() => *depth += 1,
                (depth @ 2.., ..) => *depth -= 1,
                (depth, first, start_ns, is_call) => {
                    *depth = 0;
                    let is_partial = !*is_call || step.is_under_way || step.unseen_end;
                    let call =
                        (Reverse(step.ns - *start_ns), *start_ns, thread, [*first, position], step.row, is_partial);
                    if slowest.len() < limit {
                        slowest.push(call);
                    } else if let Some(mut shortest) = slowest.peek_mut().filter(|shortest| call < **shortest) {
                        *shortest = call;
                    }
                }
            }
            Ok(())
        })?;
    }
    let calls = slowest.into_sorted_vec().into_iter().map(|(Reverse(ns), start_ns, thread, steps, row, is_partial)| {
        let length = Mark::new(is_partial, false).on(ns);
        SlowCall { row, thread, start_ns, length, callers: Vec::new(), tree: CallTree::new(true), steps }
    });
    Ok(calls.collect())
}

/// Fills in the callers and the trees of one thread's calls.
fn describe(thread: &Thread, mut waiting: Vec<&mut SlowCall>, grouping: &Grouping) -> Result<()> {
    waiting.sort_by_key(|call| Reverse(call.steps));
    let grow = |call: &mut SlowCall, timings: &Timings| call.tree.take(timings, &Tour::of(timings), grouping);
    let (mut open, mut stack, mut position) = (Vec::new(), Vec::new(), 0);
    thread.replay(|step| {
        position += 1;
        if let Some(call) = waiting.pop_if(|call| call.steps[0] == position) {
            call.callers.clone_from(&stack);
            open.push((call, Fold::default()));
        }
        for (call, fold) in &mut open {
            fold.step(step, |batch| grow(call, batch));
        }
        if let Some((call, fold)) = open.pop_if(|(call, _)| call.steps[1] == position) {
            grow(call, &fold.finish());
        }
        if step.opens() {
            stack.push(step.row);
        } else {
            stack.pop();
        }
        Ok(())
    })
}
