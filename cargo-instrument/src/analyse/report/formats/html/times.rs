//! What the page is told of the lengths of a function's calls.

use serde::Serialize;

use crate::analyse::report::groups::Group;

/// The bits of a length, after its first, that choose its bin.
const BIN_BITS: u32 = 2;

#[derive(Serialize)]
pub struct Lengths {
    /// Each with its mark.
    percentiles: Vec<Option<(u64, &'static str)>>,
    /// Each bin that has calls, with their number.
    bins: Vec<(u32, u64)>,
}

impl Lengths {
    pub fn of(group: &Group) -> Option<Self> {
        if group.percentiles.iter().all(Option::is_none) {
            return None;
        }
        let mut bins: Vec<(u32, u64)> = Vec::new();
        for (ns, calls) in group.lengths.buckets() {
            match bins.last_mut() {
                Some((last, sum)) if *last == bin(ns) => *sum = sum.saturating_add(calls),
                _ => bins.push((bin(ns), calls)),
            }
        }
        let percentiles = group.percentiles.iter().map(|figure| figure.map(|it| (it.ns, it.mark.sign()))).collect();
        Some(Self { percentiles, bins })
    }
}

/// The bins of one doubling are equally wide, so each holds whole buckets of a histogram.
fn bin(ns: u64) -> u32 {
    let doublings = ns.max(1).ilog2();
    let fraction = (u128::from(ns) << BIN_BITS >> doublings) as u32 % (1 << BIN_BITS);
    doublings << BIN_BITS | fraction
}
