//! The room that compilers leave for tracers and live patches.

use super::{Finder, Kind};
use crate::formats::elf::Section;
use crate::model::function::Address;
use crate::rewrite::native::instruction::Flow;

/// `-fpatchable-function-entry` takes any number, and real uses stay far below this one.
const MOST_NOPS: usize = 1024;

impl Finder<'_> {
    /// `-fpatchable-function-entry=N,M` gives the address of `N` no-ops, of which `M` come before the entry.
    pub(super) fn patchable_entries(&mut self, table: &Section) {
        for start in self.pointers(table) {
            let mut end = self.end_of_nops(start);
            // A landing marker stays first in the function, between the two groups.
            if let Some(marker) = self.instruction_at(end).filter(|next| next.flow == Flow::Marker) {
                end = self.end_of_nops(marker.end());
            }
            self.add(start..end, Kind::Sled, table.name);
        }
    }

    /// `-mrecord-mcount` and `-mrecord-return` give the address of a call, or of a no-op that can become one.
    pub(super) fn profiling_calls(&mut self, table: &Section) {
        for call in self.pointers(table) {
            if let Some(call) = self.instruction_at(call) {
                self.add(call.range(), Kind::Sled, table.name);
            }
        }
    }

    /// A sled of XRay is a jump over no-ops, or a return followed by them.
    pub(super) fn xray_sleds(&mut self, table: &Section) {
        // The sled's address, the function's, and a byte each for the kind, a flag and the version.
        const VERSION: usize = 18;
        for (entry, n) in table.bytes.as_chunks::<32>().0.iter().zip(0..) {
            let slot = table.address + 32 * n;
            let sled = match entry[VERSION] {
                0 | 1 => self.lookup.code.elf.pointer_at(slot),
                _ => entry.first_chunk().map(|distance| slot.offset(i64::from_le_bytes(*distance))),
            };
            let Some(first) = sled.and_then(|sled| self.instruction_at(sled)) else { continue };
            let end = first.target().unwrap_or_else(|| self.end_of_nops(first.end()));
            self.add(first.address..end, Kind::Sled, table.name);
        }
    }

    fn end_of_nops(&self, start: Address) -> Address {
        let nop_at = |at| self.instruction_at(at).filter(|instruction| instruction.flow == Flow::Filler);
        let nops = std::iter::successors(nop_at(start), |nop| nop_at(nop.end()));
        nops.take(MOST_NOPS).last().map_or(start, |last| last.end())
    }
}
