//! Where each instruction of a module is after code has been inserted among them. This one map keeps DWARF, source maps
//! and branch hints true.

/// Offsets count from the content of the code section, as DWARF's addresses do.
#[derive(Debug, Default)]
pub struct OffsetMap {
    /// In order: the old and new offsets of each run of bytes that was copied as a whole.
    runs: Vec<(u32, u32)>,
    /// The old size of the code section.
    size: u64,
}

impl OffsetMap {
    pub fn new(size: u64) -> Self {
        Self { runs: Vec::new(), size }
    }

    /// Says that the bytes from `old` on, up to the next run, are now at `new`.
    pub fn add_run(&mut self, old: u32, new: u32) {
        if self.runs.last().is_none_or(|&(from, to)| to.wrapping_sub(from) != new.wrapping_sub(old)) {
            self.runs.push((old, new));
        }
    }

    /// The new offset of what was at `old`, or of a function's end. Code that was inserted before an instruction
    /// belongs with the previous one. `None` outside the code, which is where linkers point the DWARF of what they drop.
    pub fn get(&self, old: u64) -> Option<u64> {
        let following = self.runs.partition_point(|&(from, _)| u64::from(from) <= old);
        let (from, to) = self.runs[following.checked_sub(1)?];
        (old <= self.size).then(|| u64::from(to) + old - u64::from(from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_moves_with_its_run() {
        let mut map = OffsetMap::new(20);
        [(1, 1), (5, 5), (8, 18)].into_iter().for_each(|(old, new)| map.add_run(old, new));
        let moved = [0, 1, 7, 8, 20, 21].map(|old| map.get(old));
        assert_eq!(moved, [None, Some(1), Some(7), Some(18), Some(30), None]);
    }
}
