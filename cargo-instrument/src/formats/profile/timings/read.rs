//! Sums a record's trees into finished timings.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use index_vec::IndexVec;

use super::deficits;
use super::open_calls::{Observer, Whereabouts};
use crate::formats::profile::chunks::Chunks;
use crate::formats::profile::layout::{
    COUNTED_WORDS, GROUP_BUCKETS, Header, LAST_GROUP, LIVE_PATH_WORDS, PathFigures, Position, TreeHeader,
    UNSORTED_LENGTHS, item, parts, path_flags, tree_flags,
};
use crate::formats::profile::{first_words, words};
use crate::model::timings::{CallPath, PathId, Timings};

const MAX_PATHS: usize = 1 << 24;
const TREE_HEADER: usize = size_of::<TreeHeader>();

/// `calls` has the counters, and gets the calls that the trees hold in their place.
pub fn read(
    file: &mut (impl Read + Seek),
    path: &Path,
    header: &Header,
    chunks: Chunks,
    calls: &mut [u64],
) -> Result<Timings> {
    let observer = Observer::new(path);
    let timings = Timings { threads: header.tracks_taken, ..Timings::default() };
    let mut sum = Sum { timings, ticks: IndexVec::new(), longest: BTreeMap::new(), positions: Vec::new(), calls };
    let mut trees = HashMap::<u64, Vec<PathId>>::default();
    let (mut bytes, mut cost) = (Vec::new(), 0_u64);
    for offset in chunks.offsets() {
        chunks.read(file, offset, TREE_HEADER as u64, &mut bytes)?;
        let head: TreeHeader = zerocopy::transmute!(first_words::<{ TREE_HEADER / 8 }>(&bytes));
        if head.tree == 0 || bytes.len() < TREE_HEADER {
            continue;
        }
        cost = cost.saturating_add(head.cost);
        sum.timings.pruned |= head.flags & tree_flags::PRUNED != 0;
        sum.timings.resolution_ns = sum.timings.resolution_ns.max(head.resolution_ns);
        chunks.read(file, offset, chunks.size, &mut bytes)?;
        let items: Vec<u64> = words(&bytes[TREE_HEADER..]).collect();
        let (tree, mut rest) = (trees.entry(head.tree).or_default(), &items[..]);
        while let Some(&first) = rest.split_off_first().filter(|&&first| first != 0) {
            let at = offset + (TREE_HEADER + 8 * (items.len() - rest.len() - 1)) as u64;
            let added = sum.add(first, &mut rest, tree, &head);
            if added.with_context(|| format!("the item at byte {at} is not valid"))?.is_none() {
                ensure!((bytes.len() as u64) < chunks.size, "the item at byte {at} reaches past the end of its chunk");
                break;
            }
        }
    }
    sum.timings.paths.iter_mut().for_each(|path| path.unseen_end |= chunks.cut_short);
    for whereabouts in std::mem::take(&mut sum.positions) {
        let Some(&id) = whereabouts.path().and_then(|index| trees.get(&whereabouts.head.tree)?.get(index)) else {
            continue;
        };
        match observer.ticks_since(&whereabouts) {
            Some(ticks) => sum.ticks[id] = sum.ticks[id].saturating_add(ticks),
            None => sum.timings.paths[id].unseen_end = true,
        }
    }
    Ok(sum.finish(cost, header.ticks_per_second))
}

struct Sum<'a> {
    timings: Timings,
    /// The self time of each path.
    ticks: IndexVec<PathId, i64>,
    longest: BTreeMap<usize, u64>,
    positions: Vec<Whereabouts>,
    calls: &'a mut [u64],
}

fn take<const N: usize>(words: &mut &[u64]) -> Option<[u64; N]> {
    words.split_off(..N)?.first_chunk().copied()
}

impl Sum<'_> {
    /// Takes one item from `rest`, or returns `None` if it is not all there. `tree` has its tree's paths so far.
    fn add(&mut self, first: u64, rest: &mut &[u64], tree: &mut Vec<PathId>, head: &TreeHeader) -> Result<Option<()>> {
        let (kind, function, argument) = parts(first);
        let function = function as usize;
        ensure!(function < self.calls.len(), "its function is not in the catalog");
        Ok(match kind {
            item::PATH | item::LIVE_PATH => {
                ensure!(argument <= tree.len() as u64, "its parent does not come before it");
                ensure!(self.ticks.len() < MAX_PATHS, "the record has more than {MAX_PATHS} call paths");
                let parent = argument.checked_sub(1).map(|index| tree[index as usize]);
                rest.split_off(..if kind == item::PATH { 4 } else { LIVE_PATH_WORDS }).map(|mut words| {
                    let figures = zerocopy::transmute!(take::<4>(&mut words).unwrap_or_default());
                    tree.push(self.add_path(parent, function, figures, head.flags));
                    words.first().into_iter().for_each(|&ns| self.add_longest(function, ns));
                })
            }
            item::COUNTED => {
                let path = (argument as u32).checked_sub(1).and_then(|index| tree.get(index as usize));
                let path = &mut self.timings.paths[*path.context("its path does not come before it")?];
                take::<COUNTED_WORDS>(rest).map(|[calls, ..]| {
                    path.calls = path.calls.saturating_add(calls);
                    self.calls[function] = self.calls[function].saturating_add(calls);
                })
            }
            item::POSITION => {
                let words = take::<{ size_of::<Position>() / 8 }>(rest).zip(take::<UNSORTED_LENGTHS>(rest));
                let Some((position, lengths)) = words else { return Ok(None) };
                for (_, function, ns) in lengths.into_iter().filter(|&length| length != 0).map(parts) {
                    ensure!(function < self.calls.len() as u64, "a length's function is not in the catalog");
                    self.add_length(function as usize, ns, 1);
                }
                let position = zerocopy::transmute!(position);
                self.positions.push(Whereabouts { head: *head, machine: argument, position });
                Some(())
            }
            item::BUCKETS => {
                ensure!(argument <= LAST_GROUP, "its group of buckets is above {LAST_GROUP}");
                take::<GROUP_BUCKETS>(rest).map(|counts| {
                    (0..)
                        .zip(counts)
                        .for_each(|(index, calls)| self.add_length(function, middle(argument, index), calls));
                })
            }
            item::LENGTH => take(rest).map(|[ns, calls]| self.add_length(function, ns, calls)),
            item::LONGEST => take(rest).map(|[ns]| self.add_longest(function, ns)),
            _ => bail!("no release writes its kind, {kind}"),
        })
    }

    fn add_path(&mut self, parent: Option<PathId>, function: usize, figures: PathFigures, flags: u64) -> PathId {
        if flags & tree_flags::HOLDS_CALLS != 0 {
            self.calls[function] = self.calls[function].saturating_add(figures.calls);
        }
        self.ticks.push(figures.self_ticks);
        self.timings.paths.push(CallPath {
            parent,
            function,
            calls: figures.calls,
            timed_calls: figures.timed_calls.min(figures.calls),
            calls_estimated: figures.flags & path_flags::CALLS_ESTIMATED != 0,
            self_ns: 0,
            unseen_end: figures.flags & path_flags::UNSEEN_END != 0,
        })
    }

    fn add_longest(&mut self, function: usize, ns: u64) {
        let longest = self.longest.entry(function).or_default();
        *longest = ns.max(*longest);
    }

    fn add_length(&mut self, function: usize, ns: u64, calls: u64) {
        if calls > 0 {
            self.timings.durations.entry(function).or_default().add(ns, calls);
        }
    }

    fn finish(mut self, cost: u64, ticks_per_second: u64) -> Timings {
        let to_ns = |ticks: u64| {
            let ns = u128::from(ticks) * 1_000_000_000 / u128::from(ticks_per_second.max(1));
            u64::try_from(ns).unwrap_or(u64::MAX)
        };
        deficits::settle(&self.timings.paths, &mut self.ticks);
        for (path, &ticks) in self.timings.paths.iter_mut().zip(&self.ticks) {
            path.self_ns = to_ns(ticks as u64);
        }
        for (function, durations) in &mut self.timings.durations {
            durations.max_ns = self.longest.get(function).copied();
        }
        Timings { overhead_ns: to_ns(cost), ..self.timings }
    }
}

/// The length in the middle of a bucket.
fn middle(group: u64, index: u64) -> u64 {
    match group.checked_sub(1) {
        None => index,
        Some(shift) => ((GROUP_BUCKETS as u64 + index) << shift) + (1 << shift) / 2,
    }
}
