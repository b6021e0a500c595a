//! Adds the lengths of calls to their functions' histograms.
//!
//! Which bucket a length goes into is known only long after the clock was read, and a processor may hold back every
//! later load until then. So the fast path only notes the length in the tree's position, and they are sorted in later.

use super::Timer;
use crate::arch::{TICK_FRACTION_BITS, ticks};
use crate::layout::{self, GROUP_BUCKETS, UNSORTED_LENGTHS, item};
use crate::shadow::Frame;

impl Timer {
    #[inline(always)]
    pub(super) unsafe fn add_length(&mut self, frame: &Frame, ns: u64, calls: u64) {
        (*frame.path).longest_ns = (*frame.path).longest_ns.max(ns);
        let (key, bucket) = place(frame.counter(), ns);
        *self.group(key).add(bucket) += calls;
        if self.unsorted == UNSORTED_LENGTHS {
            self.sort_lengths();
        }
    }

    /// The first of a group's buckets. If there is no room for the group, its lengths are lost.
    #[inline(always)]
    unsafe fn group(&mut self, key: u64) -> *mut u64 {
        self.tree.index.get_at_once(key).unwrap_or_else(|| self.search_for_group(key)).add(1)
    }

    #[cold]
    #[inline(never)]
    unsafe fn search_for_group(&mut self, key: u64) -> *mut u64 {
        static mut LOST: [u64; 1 + GROUP_BUCKETS] = [0; _];
        self.tree.index.get(key).or_else(|| self.add_item(key)).unwrap_or((&raw mut LOST).cast())
    }

    #[inline(never)]
    pub(super) unsafe fn sort_lengths(&mut self) {
        let opening = self.tree.opening;
        let (start, cost) = (ticks(), (*opening).header.cost);
        for noted in (0..UNSORTED_LENGTHS).map(|n| (&raw mut (*opening).unsorted).cast::<u64>().add(n)) {
            if *noted != 0 {
                let (_, function, ns) = layout::parts(*noted);
                let (key, bucket) = place(function, ns);
                let bucket = self.group(key).add(bucket);
                noted.write_volatile(0);
                *bucket += 1;
            }
        }
        self.unsorted = 0;
        (*opening).header.cost = cost.wrapping_add(ticks().saturating_sub(start) << TICK_FRACTION_BITS);
    }
}

/// The key of a length's group, and its bucket there.
#[inline(always)]
fn place(function: u64, ns: u64) -> (u64, usize) {
    let shift = (ns | GROUP_BUCKETS as u64).ilog2() - GROUP_BUCKETS.ilog2();
    let leading = (ns >> shift) as u32;
    let group = shift + leading / GROUP_BUCKETS as u32;
    (layout::event(item::BUCKETS, function, group.into()), leading as usize % GROUP_BUCKETS)
}
