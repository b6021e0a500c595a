//! Bytes of the input's code that never run, and so can hold a jump.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::function::Address;

/// Disjoint ranges, from start to end.
#[derive(Clone, Default)]
pub struct Space(BTreeMap<Address, Address>);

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

    /// The ranges that overlap `reach`, from the highest down.
    pub fn near(&self, reach: Range<Address>) -> impl Iterator<Item = Range<Address>> {
        let before_end = self.0.range(..reach.end).rev();
        before_end.take_while(move |(_, end)| **end > reach.start).map(|(&start, &end)| start..end)
    }

    /// Takes `size` bytes that start within `reach`.
    pub fn take(&mut self, size: u64, reach: Range<Address>) -> Option<Address> {
        let mut fitting = self.near(reach.clone()).map(|free| free.start.max(reach.start)..free.end);
        let start = fitting.find(|free| free.end - free.start >= size)?.start;
        drop(fitting);
        self.remove(&(start..start + size));
        Some(start)
    }
}
