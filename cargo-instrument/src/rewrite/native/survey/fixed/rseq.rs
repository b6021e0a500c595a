//! Restartable sequences. If the kernel interrupts a thread between two addresses, it sends it to an abort handler.
//! A copy of those instructions would not be protected.

use object::elf as abi;

use super::{Finder, Kind};
use crate::model::function::Address;

const TABLE: &[u8] = b"rseq_cs";
/// The offsets in the kernel's `struct rseq_cs`, which is aligned to its size.
const START: u64 = 8;
const LENGTH: u64 = 16;
const ABORT: u64 = 24;
const SIZE: u64 = 32;
/// A sequence that is longer could hardly ever finish.
const LONGEST: u64 = 4096;

impl Finder<'_> {
    /// Descriptors are usually in `__rseq_cs`, but any data may hold them. So they are recognised by their contents.
    pub(super) fn restartable_sequences(&mut self, taken: &[(Address, Address)]) {
        let elf = &self.lookup.code.elf;
        let relocated = elf.dynamic.relocations.iter().map(|relocation| relocation.place);
        let mut candidates: Vec<Address> =
            relocated.filter(|slot| slot.0 % SIZE == START).map(|slot| Address(slot.0 - START)).collect();
        for data in elf.sections.iter().filter(|section| elf.is_fixed() && section.is_loaded() && !section.is_code()) {
            candidates.extend((data.address.align_up(SIZE).0..data.range().end.0).step_by(SIZE as usize).map(Address));
        }
        for descriptor in candidates {
            self.sequence(descriptor);
        }
        // A function that fills in a descriptor while it runs computes the address of the handler.
        for &(address, by) in taken {
            if let Some(part) = self.lookup.part_around(by).filter(|_| self.is_signed(address)) {
                self.add(part, Kind::Code, TABLE);
            }
        }
    }

    fn sequence(&mut self, descriptor: Address) -> Option<()> {
        let (code, elf) = (self.lookup.code, &self.lookup.code.elf);
        // The version is 0, and there are three flags.
        let head = u64::from_le_bytes(elf.read_array(descriptor)?);
        (head & !(0b111 << 32) == 0).then_some(())?;
        let length = u64::from_le_bytes(elf.read_array(descriptor + LENGTH)?);
        (1..LONGEST).contains(&length).then_some(())?;
        let (start, abort) = (elf.pointer_at(descriptor + START)?, elf.pointer_at(descriptor + ABORT)?);
        // A table of functions can look the same. A program may choose its own signature, so that is not required.
        let is_label = |address| code.span.contains(&address) && !self.lookup.is_entry(address);
        let in_own_section = || elf.section_at(descriptor).is_some_and(|section| section.name.starts_with(b"__rseq"));
        if self.is_signed(abort) || (is_label(start) && is_label(abort)) || in_own_section() {
            self.add(start..start + length, Kind::Code, TABLE);
            self.add(abort.offset(-4)..abort, Kind::Bytes, TABLE);
            self.add(abort..abort, Kind::Code, TABLE);
        }
        Some(())
    }

    /// Whether the C library's `RSEQ_SIG` comes just before an address, as the kernel requires of a handler.
    fn is_signed(&self, address: Address) -> bool {
        let elf = &self.lookup.code.elf;
        let signature: u32 = if elf.machine() == abi::EM_AARCH64 { 0xd428_bc00 } else { 0x5305_3053 };
        elf.read_array(address.offset(-4)) == Some(signature.to_le_bytes())
    }
}
