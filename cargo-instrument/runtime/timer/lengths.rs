//! Adds the lengths of calls to their functions' histograms.
//!
//! Which bucket a length goes into is known only long after the clock was read, and a processor may hold back every
//! later load until then. So the fast path only notes the length in the tree's position, and they are sorted in later.

use core::ptr::null_mut;

use super::Timer;
use crate::arch::{TICK_FRACTION_BITS, ticks};
use crate::layout::{self, GROUP_BUCKETS, LAST_GROUP, UNSORTED_LENGTHS, item};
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
        static mut LOST: [u64; GROUP_BUCKETS] = [0; _];
        self.tree.index.get(key).or_else(|| self.add_item(key)).map_or((&raw mut LOST).cast(), |item| item.add(1))
    }

    #[inline(never)]
    pub(super) unsafe fn sort_lengths(&mut self) {
        const BATCH: usize = 16;
        let opening = self.tree.opening;
        let (start, cost) = (ticks(), (*opening).header.cost);
        let lengths = (&raw mut (*opening).unsorted).cast::<u64>();
        let (mut key, mut group) = (0, null_mut());
        for batch in (0..UNSORTED_LENGTHS / BATCH).map(|batch| lengths.add(BATCH * batch)) {
            // All of a batch's buckets are found before the first store to one.
            let mut buckets = [&raw mut self.root.longest_ns; BATCH];
            for (n, bucket) in buckets.iter_mut().enumerate().filter(|&(n, _)| *batch.add(n) != 0) {
                let (_, function, ns) = layout::parts(*batch.add(n));
                let place = place(function, ns);
                if place.0 != key {
                    (key, group) = (place.0, self.group(place.0));
                }
                *bucket = group.add(place.1);
            }
            for (n, bucket) in buckets.iter().enumerate() {
                batch.add(n).write_volatile(0);
                **bucket += 1;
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
    let bucket = (ns >> shift) as usize + shift as usize * GROUP_BUCKETS;
    (layout::event(item::BUCKETS, function, ((bucket / GROUP_BUCKETS) as u64).min(LAST_GROUP)), bucket % GROUP_BUCKETS)
}
