//! Stores finished timings as one tree, from which the reader gets every figure back.

use crate::formats::profile::layout::{PathFigures, TreeHeader, event, item, path_flags, tree_flags};
use crate::model::timings::Timings;

/// A tick is a nanosecond.
pub const TICKS_PER_SECOND: u64 = 1_000_000_000;
const CHUNK_WORDS: usize = 4096;

/// The size of a chunk in bytes, and the chunks.
pub fn encode(timings: &Timings) -> (u64, Vec<u64>) {
    let flags = if timings.pruned { tree_flags::PRUNED } else { 0 };
    let header = |cost| -> [u64; size_of::<TreeHeader>() / 8] {
        zerocopy::transmute!(TreeHeader { tree: 1, flags, cost, resolution_ns: timings.resolution_ns, private: 0 })
    };
    let mut words = header(timings.overhead_ns).to_vec();
    let mut add = |kind, function: usize, argument, rest: &[u64]| {
        let end = words.len().next_multiple_of(CHUNK_WORDS);
        if words.len() + 1 + rest.len() > end {
            words.resize(end, 0);
            words.extend(header(0));
        }
        words.push(event(kind, function as u64, argument));
        words.extend(rest);
    };
    for path in &timings.paths {
        let figures: [u64; 4] = zerocopy::transmute!(PathFigures {
            calls: path.calls,
            timed_calls: path.timed_calls,
            self_ticks: path.self_ns.try_into().unwrap_or(i64::MAX),
            flags: (u64::from(path.unseen_end) * path_flags::UNSEEN_END)
                | (u64::from(path.calls_estimated) * path_flags::CALLS_ESTIMATED),
        });
        add(item::PATH, path.function, path.parent.map_or(0, |parent| u64::from(parent.raw()) + 1), &figures);
    }
    for (&function, durations) in &timings.durations {
        durations.buckets().for_each(|(ns, calls)| add(item::LENGTH, function, 0, &[ns, calls]));
        durations.max_ns.into_iter().for_each(|ns| add(item::LONGEST, function, 0, &[ns]));
    }
    let chunk_words = words.len().min(CHUNK_WORDS);
    words.resize(words.len().next_multiple_of(chunk_words), 0);
    (8 * chunk_words as u64, words)
}
