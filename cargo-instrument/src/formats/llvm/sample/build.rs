//! Makes a sample profile from counts of instructions, as llvm-profgen does from samples.

use super::{Location, Profile, Samples};
use crate::formats::llvm::warnings::Warnings;

impl Location {
    /// Of a line of the function that is declared at `first_line`. `discriminator` is DWARF's.
    pub fn new(line: u32, first_line: u32, discriminator: u32) -> Self {
        Self { line: line.wrapping_sub(first_line) & 0xffff, discriminator: first_field(discriminator).0 }
    }

    /// How many runs of the source's code one run of an instruction stands for, after unrolling or vectorising.
    pub fn copies(discriminator: u32) -> u32 {
        first_field(first_field(discriminator).1).0.max(1)
    }
}

/// LLVM packs several numbers into a discriminator, in 1, 7 or 14 bits each. Returns the first, and the other bits.
fn first_field(bits: u32) -> (u32, u32) {
    let low = bits >> 1 & 0x1f;
    match (bits & 1, bits & 0x40) {
        (1, _) => (0, bits >> 1),
        (_, 0) => (low, bits >> 7),
        _ => (low | (bits >> 7 & 0x7f) << 5, bits >> 14),
    }
}

impl Samples {
    /// A line has the largest count among its instructions.
    pub fn ran(&mut self, place: Location, count: u64) {
        let line = self.lines.entry(place).or_default();
        line.count = line.count.max(count);
    }

    pub fn called(&mut self, place: Location, callee: &str, count: u64) {
        let calls = self.lines.entry(place).or_default().targets.entry(callee.to_owned()).or_default();
        *calls = calls.saturating_add(count);
    }

    pub fn inlined_at(&mut self, place: Location, callee: &str) -> &mut Self {
        self.inlined.entry((place, callee.to_owned())).or_default()
    }

    fn add_up(&mut self) -> u64 {
        let lines = self.lines.values().map(|line| line.count);
        self.total = lines.chain(self.inlined.values_mut().map(Self::add_up)).fold(0, u64::saturating_add);
        self.total
    }
}

impl Profile {
    /// Adds to the function's samples, unless these are all 0.
    pub fn add_samples(&mut self, name: &str, calls: u64, mut samples: Samples) {
        if samples.add_up() > 0 {
            samples.head = calls;
            let context = vec![(name.to_owned(), Location::default())];
            // A count that saturates is still the hottest.
            self.functions.entry(context).or_default().add(samples, name, 1, &mut Warnings::default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discriminator_gives_its_base_and_its_copies() {
        let fields = |bits| (Location::new(1, 1, bits).discriminator, Location::copies(bits));
        assert_eq!([0, 2, 6, 17, 516, 0xc0].map(fields), [(0, 1), (1, 1), (3, 1), (0, 4), (2, 2), (32, 1)]);
    }
}
