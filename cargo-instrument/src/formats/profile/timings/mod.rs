//! The chunks of a record that hold timings. docs/profile-format.md has their layout.

mod deficits;
mod open_calls;
mod read;
mod write;

pub use read::read;
pub use write::{TICKS_PER_SECOND, encode};

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;

    use super::*;
    use crate::formats::profile::chunks::Chunks;
    use crate::formats::profile::layout::{Header, event, item, tree_flags};
    use crate::model::timings::{CallPath, PathId, Timings};

    fn parse(words: &[u64], chunk_size: u64, calls: &mut [u64]) -> anyhow::Result<Timings> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let chunks = Chunks { start: 0, end: bytes.len() as u64, size: chunk_size, cut_short: false };
        let header = Header { ticks_per_second: TICKS_PER_SECOND, ..Header::default() };
        read(&mut Cursor::new(bytes), "".as_ref(), &header, chunks, calls)
    }

    fn path(function: u64, parent: u64, calls: u64, timed_calls: u64, self_ticks: i64) -> [u64; 5] {
        [event(item::PATH, function, parent), calls, timed_calls, self_ticks as u64, 0]
    }

    #[test]
    fn trees_number_their_own_paths_and_may_hold_the_calls() {
        let chunk = |tree, flags, item: [u64; 5]| [[tree, flags, 7, 0, 0], item].concat();
        let held = tree_flags::HOLDS_CALLS;
        let chunks = [
            chunk(4, held, path(0, 0, 1, 1, 10)),
            chunk(2, 0, path(0, 0, 1, 1, 20)),
            chunk(0, 0, [9; 5]),
            chunk(2, 0, path(1, 1, 3, 3, 30)),
            chunk(4, held, path(1, 1, 5, 5, 40)),
        ];
        let mut calls = [1, 3];
        let timings = parse(&chunks.concat(), 80, &mut calls).unwrap();
        let parents: Vec<_> = timings.paths.iter().map(|path| path.parent.map(PathId::index)).collect();
        assert_eq!((parents, calls, timings.overhead_ns), (vec![None, None, Some(1), Some(0)], [2, 8], 28));
        let error = parse(&chunk(1, 0, path(0, 1, 1, 1, 1)), 80, &mut calls).unwrap_err();
        assert_eq!(format!("{error:#}"), "the item at byte 40 is not valid: its parent does not come before it");
    }

    #[test]
    fn a_deficit_comes_out_of_the_estimates_below_it_and_then_out_of_its_parent() {
        let self_times = |deficit: i64| {
            let paths =
                [path(0, 0, 1, 1, 500), path(0, 1, 1, 1, -deficit), path(0, 2, 9, 1, 300), path(0, 2, 1, 1, 70)];
            let words = [&[1, 0, 0, 0, 0], paths.as_flattened(), &path(0, 3, 9, 1, 100)].concat();
            parse(&words, 4096, &mut [0]).unwrap().paths.iter().map(|path| path.self_ns).collect::<Vec<_>>()
        };
        assert_eq!(self_times(100), [500, 0, 225, 70, 75]);
        assert_eq!(self_times(450), [450, 0, 0, 70, 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 32, ..Default::default()
        })]
        #[test]
        fn timings_are_read_as_they_were_written(
            paths in prop::collection::vec(any::<(usize, [u64; 3], [bool; 2])>(), 0..2000),
            lengths in prop::collection::vec(any::<(u64, bool)>(), 0..50),
            (overhead_ns, resolution_ns, pruned) in any::<(u64, u64, bool)>(),
        ) {
            let mut timings = Timings { overhead_ns, resolution_ns, pruned, ..Timings::default() };
            for (n, (parent, [calls, timed_calls, ns], [calls_estimated, unseen_end])) in paths.into_iter().enumerate() {
                let parent = (parent % (n + 1)).checked_sub(1).map(PathId::new);
                let (function, self_ns, timed_calls) = (n % 3, ns >> 1, timed_calls.min(calls));
                timings.paths.push(CallPath { parent, function, calls, timed_calls, calls_estimated, self_ns, unseen_end });
            }
            for (ns, is_exact) in lengths {
                let histogram = timings.durations.entry(usize::from(is_exact)).or_default();
                if is_exact { histogram.record(ns) } else { histogram.add(ns, 3) }
            }
            let (chunk_size, words) = encode(&timings);
            prop_assert_eq!(parse(&words, chunk_size, &mut [0; 3]).unwrap(), timings);
        }
    }
}
