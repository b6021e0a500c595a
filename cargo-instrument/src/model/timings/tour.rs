//! Walks a tree of call paths, for the sums in which recursion must count once.

use std::hash::Hash;

use foldhash::HashSet;
use index_vec::{IndexVec, index_vec};

use super::{PathId, Timings};

pub struct Tour {
    /// Each path's time with that of all paths below it.
    pub totals: IndexVec<PathId, u64>,
    /// For each path, its position in `order`, and the number of paths from there that are it or below it.
    extents: IndexVec<PathId, (usize, usize)>,
    /// Depth first.
    order: Vec<PathId>,
}

impl Tour {
    pub fn of(timings: &Timings) -> Self {
        let paths = &timings.paths;
        let mut totals: IndexVec<PathId, u64> = paths.iter().map(|path| path.self_ns).collect();
        let mut extents = index_vec![(0, 1); paths.len()];
        for (id, parent) in paths.iter_enumerated().rev().filter_map(|(id, path)| Some((id, path.parent?))) {
            totals[parent] = totals[parent].saturating_add(totals[id]);
            extents[parent].1 += extents[id].1;
        }
        let mut order = Vec::from_iter(paths.indices());
        // Where the next child of each path goes, and the next outermost path.
        let (mut next_child, mut next_root): (IndexVec<PathId, usize>, _) = (index_vec![0; paths.len()], 0);
        for (id, path) in paths.iter_enumerated() {
            let next = path.parent.map_or(&mut next_root, |parent| &mut next_child[parent]);
            let position = std::mem::replace(next, *next + extents[id].1);
            (extents[id].0, order[position], next_child[id]) = (position, id, position + 1);
        }
        Self { totals, extents, order }
    }

    /// The paths that have a key which no path above them has, each with that key.
    pub fn outermost<K: Copy + Eq + Hash>(
        &self,
        key: impl Fn(PathId) -> Option<K>,
    ) -> impl Iterator<Item = (K, PathId)> {
        // The keys above the current path, and the position at which each ends.
        let (mut open, mut ends) = (HashSet::default(), Vec::<(usize, K)>::new());
        self.order.iter().filter_map(move |&id| {
            let (position, size) = self.extents[id];
            while let Some((_, key)) = ends.pop_if(|(end, _)| *end <= position) {
                open.remove(&key);
            }
            let key = key(id).filter(|&key| open.insert(key))?;
            ends.push((position + size, key));
            Some((key, id))
        })
    }
}
