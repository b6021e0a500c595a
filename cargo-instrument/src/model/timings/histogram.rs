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
    /// The middle of the bucket that holds a length.
    #[inline]
    pub fn bucket_of(ns: u64) -> u64 {
        let dropped_bits = (u64::BITS - ns.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        ns >> dropped_bits << dropped_bits | (1 << dropped_bits) >> 1
    }

    /// Adds calls of about this length, and leaves the maximum alone. What [`Self::buckets`] gives goes in unchanged.
    pub fn add(&mut self, ns: u64, calls: u64) {
        if calls > 0 {
            let bucket = self.buckets.entry(Self::bucket_of(ns)).or_default();
            *bucket = bucket.saturating_add(calls);
        }
    }

    /// Each length with its calls, the shortest first.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.buckets.iter().map(|(&ns, &calls)| (ns, calls))
    }

    /// Adds one call whose length is exact.
    pub fn record(&mut self, ns: u64) {
        self.max_ns = if self.buckets.is_empty() { Some(ns) } else { self.max_ns.map(|max| max.max(ns)) };
        self.add(ns, 1);
    }

    pub fn calls(&self) -> u64 {
        self.buckets.values().fold(0, |sum, &calls| sum.saturating_add(calls))
    }

    /// The length of the call that has this rank, from 1 for the shortest.
    pub fn at_rank(&self, rank: u64) -> Option<u64> {
        if rank == self.calls() && self.max_ns.is_some() {
            return self.max_ns;
        }
        let mut passed = 0_u64;
        let (ns, _) = self.buckets().find(|&(_, calls)| {
            passed = passed.saturating_add(calls);
            passed >= rank
        })?;
        Some(self.max_ns.map_or(ns, |max| max.min(ns)))
    }

    /// A length that no call exceeds.
    pub fn ceiling_ns(&self) -> Option<u64> {
        let (longest, _) = self.buckets().next_back()?;
        Some(self.max_ns.unwrap_or(longest.saturating_add(longest / 20)))
    }

    /// Adds each of the other's calls `weight` times.
    pub fn absorb(&mut self, other: &Self, weight: u64) {
        if weight == 0 || other.buckets.is_empty() {
            return;
        }
        let ceiling = self.ceiling_ns().max(other.ceiling_ns());
        self.max_ns = self.max_ns.max(other.max_ns).filter(|&max| Some(max) == ceiling);
        other.buckets().for_each(|(ns, calls)| self.add(ns, calls.saturating_mul(weight)));
    }

    /// Leaves the calls that came after an earlier state of this histogram. The maximum stays known only if it grew.
    pub fn subtract(&mut self, earlier: &Self) {
        self.max_ns = self.max_ns.filter(|&max| earlier.ceiling_ns().is_none_or(|earlier| max > earlier));
        // A reader takes the probes' cost out of each length, by a measure that may have changed meanwhile. So an earlier
        // call is taken from the nearest bucket that has any left.
        for (ns, mut calls) in earlier.buckets().rev() {
            while let Some(nearest) = self.nearest(ns).filter(|_| calls > 0) {
                let there = self.buckets.remove(&nearest).unwrap_or(0);
                self.add(nearest, there.saturating_sub(calls));
                calls = calls.saturating_sub(there);
            }
        }
        self.max_ns = self.max_ns.filter(|_| !self.buckets.is_empty());
    }

    fn nearest(&self, ns: u64) -> Option<u64> {
        let neighbours = self.buckets.range(..=ns).next_back().into_iter().chain(self.buckets.range(ns..).next());
        neighbours.map(|(&middle, _)| middle).min_by_key(|middle| middle.abs_diff(ns))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(lengths: &[u64]) -> Histogram {
        let mut histogram = Histogram::default();
        lengths.iter().for_each(|&ns| histogram.record(ns));
        histogram
    }

    fn lengths() -> impl Strategy<Value = Vec<u64>> {
        prop::collection::vec((any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift), 0..40)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default()
        })]
        #[test]
        fn every_rank_is_within_a_hundredth(mut lengths in lengths()) {
            let histogram = of(&lengths);
            lengths.sort_unstable();
            for (rank, ns) in (1..).zip(lengths) {
                prop_assert!(histogram.at_rank(rank).unwrap().abs_diff(ns) <= ns / 100);
            }
        }

        #[test]
        fn subtraction_undoes_a_sum_and_claims_no_wrong_maximum(first in lengths(), then in lengths()) {
            let mut sum = of(&first);
            sum.absorb(&of(&then), 1);
            prop_assert_eq!(&sum, &of(&[&first[..], &then].concat()));
            sum.subtract(&of(&first));
            prop_assert_eq!(&sum.buckets, &of(&then).buckets);
            let longest = then.iter().max();
            prop_assert_eq!(sum.max_ns.as_ref(), longest.filter(|_| longest > first.iter().max()));
            prop_assert!(sum.ceiling_ns().as_ref() >= longest);
        }
    }
}
