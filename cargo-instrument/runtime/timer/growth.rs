//! Adds paths and other items to a timer's tree, within bounds.

use core::sync::atomic::Ordering::Relaxed;

use super::Timer;
use crate::arch::{TICK_FRACTION_BITS, ticks};
use crate::layout::{self, path_flags, tree_flags};
use crate::linked::settings;
use crate::linux::SignalsBlocked;
use crate::shadow::Frame;
use crate::tree::{self, Path};

/// Past either of these, a recursive call goes on in the path of the call that it is in, if that is near enough.
const DEEPEST_RECURSION: usize = 256;
const PATHS_WITH_RECURSION: u64 = 1 << 14;
const LONGEST_CYCLE: usize = 64;
/// Past this, any other new path is placed at the root.
const MOST_PATHS: u64 = 1 << 16;
/// The most keys that a tree's index takes for such paths. Further ones are looked for on each call.
const MOST_KEYS: usize = 1 << 18;

impl Timer {
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn add_item(&mut self, key: u64) -> Option<*mut u64> {
        self.off_the_clock(|timer| timer.tree.add(key))
    }

    /// Changes the tree, which may take system calls and page faults.
    #[inline(always)]
    unsafe fn off_the_clock<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if !self.tree.has_room() {
            return None;
        }
        let start = ticks();
        let blocked = SignalsBlocked::new();
        let result = work(self);
        drop(blocked);
        self.pay(ticks().saturating_sub(start) << TICK_FRACTION_BITS);
        result
    }

    #[inline(always)]
    pub(super) unsafe fn path_of(&mut self, frame: *mut Frame, depth: usize) -> Option<*mut Path> {
        if self.is_blank(&*frame) {
            return None;
        }
        let key = (*(*frame.sub(1)).path).child_key | layout::event(0, (*frame).counter(), 0);
        self.tree.index.get(key).or_else(|| self.add_path(key, frame, depth)).map(<*mut u64>::cast)
    }

    #[cold]
    #[inline(never)]
    unsafe fn add_path(&mut self, key: u64, frame: *mut Frame, depth: usize) -> Option<*mut u64> {
        // The second half of the file is kept for threads that are yet to start, and for histograms.
        let is_roomy = tree::chunks_taken().load(Relaxed) < settings().header.chunk_limit / 2;
        let fits = (depth == 0 || (is_roomy && self.tree.paths < MOST_PATHS)) && self.tree.has_room();
        let mut callers = (1..depth.min(LONGEST_CYCLE) + 1).map(|back| (*frame.sub(back)).path);
        let is_same = |&path: &*mut Path| (*path).key != 0 && layout::parts((*path).key).1 == (*frame).counter();
        let folds = !fits || depth >= DEEPEST_RECURSION || self.tree.paths >= PATHS_WITH_RECURSION;
        let earlier = if folds { callers.find(is_same) } else { None };
        if fits && earlier.is_none() {
            return self.add_item(key);
        }
        (*self.tree.opening).header.flags |= tree_flags::PRUNED;
        let outermost = self.root.child_key | layout::event(0, (*frame).counter(), 0);
        let path = match earlier {
            Some(path) => path.cast(),
            None => self.tree.index.get(outermost).or_else(|| self.add_item(outermost))?,
        };
        let caller = (*frame.sub(1)).path;
        if caller != path.cast() {
            (*caller).figures.flags |= path_flags::UNSEEN_END;
        }
        if self.tree.index.used < MOST_KEYS {
            self.off_the_clock(|timer| timer.tree.index.make_room().then(|| timer.tree.index.insert(key, path)));
        }
        Some(path)
    }
}
