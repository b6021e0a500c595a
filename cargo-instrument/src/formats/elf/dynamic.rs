//! What the dynamic loader reads: tags, symbols and relocations.

use anyhow::Result;
use object::elf::{self as abi, Dyn64, Rela64};
use object::{LittleEndian as LE, U64};

use super::tables::{entries, string_at, table};
use super::{Elf, Section, SectionIndex, SymbolIndex, Symbols};
use crate::model::function::Address;

#[derive(Default)]
pub struct Dynamic<'a> {
    /// Every entry of the segment, the unused ones at its end included.
    pub tags: &'a [Dyn64<LE>],
    pub symbols: Symbols<'a>,
    /// In order of the address that they change.
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    /// The address that it changes, which the ABI calls the place.
    pub place: Address,
    pub kind: abi::RelocationType,
    pub symbol: SymbolIndex,
    pub addend: i64,
    /// The file offset of the addend.
    pub addend_at: u64,
}

/// The relocation types that mean the same on every machine.
pub struct RelocationKinds {
    relative: abi::RelocationType,
    indirect: abi::RelocationType,
    pub symbol_address: abi::RelocationType,
}

impl<'a> Dynamic<'a> {
    pub(super) fn parse(elf: &Elf<'a>) -> Result<Self> {
        let tags = match elf.segment(abi::PT_DYNAMIC) {
            Some(segment) => entries(table(elf.bytes, segment.offset, segment.file_size, "the dynamic segment")?),
            None => &[],
        };
        let mut relocations = Vec::new();
        for section in elf.sections.iter().filter(|section| section.is_loaded()) {
            match section.kind {
                abi::SHT_RELA => relocations.extend(section.relocations()),
                abi::SHT_RELR => relocations.extend(packed_relocations(elf, section)),
                _ => {}
            }
        }
        relocations.sort_by_key(|relocation| relocation.place);
        Ok(Self { tags, symbols: elf.read_symbols(abi::SHT_DYNSYM)?, relocations })
    }

    pub fn value(&self, tag: abi::DynamicTag) -> Option<u64> {
        self.used_tags().find(|entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE))
    }

    pub fn used_tags(&self) -> impl Iterator<Item = &Dyn64<LE>> {
        self.tags.iter().take_while(|entry| entry.d_tag.get(LE) != abi::DT_NULL)
    }

    /// Whether a tag can be set: it is there, or the linker left a spare entry.
    pub fn has_room_for(&self, tag: abi::DynamicTag) -> bool {
        self.value(tag).is_some() || self.used_tags().count() + 1 < self.tags.len()
    }

    pub fn relocation_at(&self, place: Address) -> Option<&Relocation> {
        self.relocations.binary_search_by_key(&place, |relocation| relocation.place).ok().map(|n| &self.relocations[n])
    }
}

impl Section<'_> {
    /// The entries of a `SHT_RELA` section.
    pub fn relocations(&self) -> impl Iterator<Item = Relocation> {
        let addends =
            (self.offset + std::mem::offset_of!(Rela64<LE>, r_addend) as u64..).step_by(size_of::<Rela64<LE>>());
        entries::<Rela64<LE>>(self.bytes).iter().zip(addends).map(|(raw, addend_at)| Relocation {
            place: Address(raw.r_offset.get(LE)),
            kind: raw.r_type(LE, false),
            symbol: SymbolIndex::from_raw(raw.r_sym(LE, false)),
            addend: raw.r_addend.get(LE),
            addend_at,
        })
    }
}

/// The relative relocations of a `SHT_RELR` section. Their addends are the words that they change.
fn packed_relocations(elf: &Elf, section: &Section) -> impl Iterator<Item = Relocation> {
    let words = entries::<U64<LE>>(section.bytes).iter().map(|word| word.get(LE));
    unpack(words).filter_map(|place| {
        Some(Relocation {
            place,
            kind: elf.relocation_kinds().relative,
            symbol: SymbolIndex::new(0),
            addend: i64::from_le_bytes(elf.read_array(place)?),
            addend_at: elf.file_range(place..place + 8)?.start as u64,
        })
    })
}

/// An even word is an address to relocate. An odd word is a bitmap of the 63 words that follow the last ones.
fn unpack(words: impl Iterator<Item = u64>) -> impl Iterator<Item = Address> {
    let mut next = Address(0);
    words.flat_map(move |word| {
        let (start, bits, span) = if word & 1 == 0 { (Address(word), 1, 1) } else { (next, word >> 1, 63) };
        next = start + 8 * span;
        (0..span).filter(move |n| bits >> n & 1 != 0).map(move |n| start + 8 * n)
    })
}

impl Elf<'_> {
    pub fn relocation_kinds(&self) -> RelocationKinds {
        let (relative, indirect, symbol_address) = match self.machine() {
            abi::EM_AARCH64 => (abi::R_AARCH64_RELATIVE, abi::R_AARCH64_IRELATIVE, abi::R_AARCH64_GLOB_DAT),
            _ => (abi::R_X86_64_RELATIVE, abi::R_X86_64_IRELATIVE, abi::R_X86_64_GLOB_DAT),
        };
        RelocationKinds { relative, indirect, symbol_address }
    }

    /// The address in this file that a relocation gives without a symbol.
    pub fn relative_target(&self, relocation: &Relocation) -> Option<Address> {
        (relocation.kind == self.relocation_kinds().relative).then_some(Address(relocation.addend as u64))
    }

    /// The address in this file that the word at `slot` holds once it is loaded.
    pub fn pointer_at(&self, slot: Address) -> Option<Address> {
        match self.dynamic.relocation_at(slot) {
            Some(relocation) => self.relative_target(relocation),
            None if self.is_fixed() => self.read_array(slot).map(|word| Address(u64::from_le_bytes(word))),
            None => None,
        }
    }

    /// As [`Self::pointer_at`], but also for a pointer to one of this file's exports, which another file may override.
    pub fn definition_at(&self, slot: Address) -> Option<Address> {
        self.pointer_at(slot).or_else(|| {
            let relocation = self.dynamic.relocation_at(slot)?;
            let symbol = self.dynamic.symbols.get(relocation.symbol).filter(|symbol| symbol.is_function())?;
            Some(symbol.address.offset(relocation.addend))
        })
    }

    /// The addresses that its data may hold.
    pub fn stored_addresses(&self) -> impl Iterator<Item = Address> {
        let relocated = self.dynamic.relocations.iter().filter_map(|relocation| self.relative_target(relocation));
        // A program with fixed addresses has no relocations, so any word of its data may be a pointer.
        let data = self.sections.iter().filter(|section| {
            self.is_fixed() && section.is_loaded() && !section.is_code() && !section.name.starts_with(b".eh_frame")
        });
        let words = data.flat_map(|section| {
            let aligned =
                section.bytes.get((section.address.align_up(8) - section.address) as usize..).unwrap_or_default();
            aligned.as_chunks().0.iter().map(|word| Address(u64::from_le_bytes(*word)))
        });
        relocated.chain(words)
    }

    /// The ifunc resolvers, which run while the file is being relocated.
    pub fn resolvers(&self) -> impl Iterator<Item = Address> {
        let indirect = self.relocation_kinds().indirect;
        let relocated = self.dynamic.relocations.iter().filter(move |relocation| relocation.kind == indirect);
        let named = self.symbols.iter().filter(|symbol| symbol.is_function() && symbol.kind == abi::STT_GNU_IFUNC);
        relocated.map(|relocation| Address(relocation.addend as u64)).chain(named.map(|symbol| symbol.address))
    }

    /// Whether the loader is glibc's, which passes the environment to initialisers.
    pub fn uses_glibc(&self) -> bool {
        self.needed_libraries().any(|name| name == b"libc.so.6")
    }

    /// The names that its `DT_NEEDED` tags give.
    pub fn needed_libraries(&self) -> impl Iterator<Item = &[u8]> {
        let names = self.section_of_kind(abi::SHT_DYNSYM).and_then(|symbols| self.linked(symbols).ok());
        let needed = self.dynamic.used_tags().filter(|entry| entry.d_tag.get(LE) == abi::DT_NEEDED);
        needed.filter_map(move |entry| Some(string_at(names?.bytes, entry.d_val.get(LE).try_into().ok()?)))
    }

    /// The index of the section at the address that a tag gives.
    pub fn section_of_tag(&self, tag: abi::DynamicTag) -> Option<SectionIndex> {
        let address = Address(self.dynamic.value(tag)?);
        self.sections.position(|section| section.is_loaded() && section.address == address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bitmaps_of_packed_relocations_continue_from_the_last_address() {
        let words = [0x1000, 0b1011, 0b11, 0x4000];
        let expected = [0x1000, 0x1008, 0x1018, 0x1008 + 63 * 8, 0x4000].map(Address);
        assert_eq!(unpack(words.into_iter()).collect::<Vec<_>>(), expected);
    }
}
