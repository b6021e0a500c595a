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

    /// Takes `size` bytes that start within `reach`, from the highest range that has them.
    pub fn take(&mut self, size: u64, reach: Range<Address>) -> Option<Address> {
        let start = self.fitting(size, reach).next()?;
        self.remove(&(start..start + size));
        Some(start)
    }

    /// The same from the lowest range. Taken in order of address, that leaves the most for those who come later.
    pub fn take_lowest(&mut self, size: u64, reach: Range<Address>) -> Option<Address> {
        let start = self.fitting(size, reach).last()?;
        self.remove(&(start..start + size));
        Some(start)
    }

    fn fitting(&self, size: u64, reach: Range<Address>) -> impl Iterator<Item = Address> {
        let within = self.near(reach.clone()).map(move |free| free.start.max(reach.start)..free.end);
        within.filter(move |free| free.end - free.start >= size).map(|free| free.start)
    }
}
