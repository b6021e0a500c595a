//! The lengths of a function's calls, in buckets that grow with the length.

use std::collections::BTreeMap;

/// The bits of a length that choose its bucket. The middle of a bucket is then within 0.8% of all that it holds, which
/// leaves a probe room for coarser buckets of its own: 16 to each doubling are within 3.2%.
const SIGNIFICANT_BITS: u32 = 7;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// The calls in each bucket that has any, by the bucket's middle.
    buckets: BTreeMap<u64, u64>,
    /// The exact length of the longest call, if that is known.
    pub max_ns: Option<u64>,
}

impl Histogram {
    /// Adds calls of about this length, and leaves the maximum alone. What [`Self::buckets`] gives goes in unchanged.
    pub fn add(&mut self, ns: u64, calls: u64) {
        if calls > 0 {
            let bucket = self.buckets.entry(middle(ns)).or_default();
            *bucket = bucket.saturating_add(calls);
        }
    }

    /// Each length with its calls, the shortest first.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.buckets.iter().map(|(&ns, &calls)| (ns, calls))
    }
}

/// The middle of the bucket that holds a length.
fn middle(ns: u64) -> u64 {
    let dropped_bits = (u64::BITS - ns.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
    ns >> dropped_bits << dropped_bits | (1 << dropped_bits) >> 1
}
