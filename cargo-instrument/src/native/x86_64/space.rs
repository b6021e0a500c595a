//! Bytes of the input's code that never run, and so can hold a jump.

use std::collections::BTreeMap;
use std::ops::Range;

use super::asm::{JUMP, SHORT_JUMP};
use crate::function::Address;

/// Disjoint ranges, from start to end.
#[derive(Clone, Default)]
pub struct Space(BTreeMap<Address, Address>);

/// Where a five-byte jump may start, if a short jump at `from` is to reach it.
pub fn short_reach(from: Address) -> Range<Address> {
    let next = from + SHORT_JUMP;
    Address(next.0.saturating_sub(128))..next + 128
}

impl Space {
    pub fn add(&mut self, mut range: Range<Address>) {
        if range.is_empty() {
            return;
        }
        if let Some((&start, _)) = self.0.range(..range.start).next_back().filter(|(_, end)| **end == range.start) {
            range.start = start;
        }
        let end = self.0.remove(&range.end).unwrap_or(range.end);
        self.0.insert(range.start, end);
    }

    pub fn remove(&mut self, range: &Range<Address>) {
        while let Some((&start, &end)) = self.0.range(..range.end).next_back().filter(|(_, end)| **end > range.start) {
            self.0.remove(&start);
            if end > range.end {
                self.0.insert(range.end, end);
            }
            if start < range.start {
                self.0.insert(start, range.start);
            }
        }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<Address>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    /// The ranges that a short jump at `from` might reach.
    pub fn near(&self, from: Address) -> impl Iterator<Item = Range<Address>> {
        let reach = short_reach(from);
        let before_end = self.0.range(..reach.end).rev();
        before_end.take_while(move |(_, end)| **end > reach.start).map(|(&start, &end)| start..end)
    }

    /// Takes room for a jump that a short jump at `from` reaches.
    pub fn take_island(&mut self, from: Address) -> Option<Address> {
        let reach = short_reach(from);
        let fitting = self.near(from).map(|free| (free.start.max(reach.start), free.end));
        let (start, _) = fitting.filter(|&(start, end)| start + JUMP <= end).min()?;
        self.remove(&(start..start + JUMP));
        Some(start)
    }
}
