//! What the dynamic loader reads: tags, symbols and relocations, and the imports that are added to them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use object::elf::{self as abi, Dyn64, Rela64, Sym64};
use object::{I64, LittleEndian as LE, U16, U32, U64};

use super::{Elf, Section, Symbol, add_string, entries, table};
use crate::model::function::Address;

#[derive(Default)]
pub struct Dynamic<'a> {
    /// Every entry of the segment, the unused ones at its end included.
    pub(super) tags: &'a [Dyn64<LE>],
    pub symbols: Vec<Symbol<'a>>,
    /// In order of place.
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub place: Address,
    pub kind: abi::RelocationType,
    pub symbol: usize,
    pub addend: i64,
    /// The file offset of the addend.
    pub(super) addend_at: u64,
}

/// A function that the loader is to find, and the word that gets its address.
#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    pub slot: Address,
}

/// The relocation types that mean the same on every machine.
struct Kinds {
    relative: abi::RelocationType,
    indirect: abi::RelocationType,
    symbol_address: abi::RelocationType,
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
                abi::SHT_RELR => read_packed(elf, section, &mut relocations),
                _ => {}
            }
        }
        relocations.sort_by_key(|relocation| relocation.place);
        Ok(Self { tags, symbols: elf.read_symbols(abi::SHT_DYNSYM)?, relocations })
    }

    pub fn value(&self, tag: abi::DynamicTag) -> Option<u64> {
        self.used_tags().find(|entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE))
    }

    fn used_tags(&self) -> impl Iterator<Item = &Dyn64<LE>> {
        self.tags.iter().take_while(|entry| entry.d_tag.get(LE) != abi::DT_NULL)
    }

    /// Whether a tag can be set: it is there, or the linker left a spare entry.
    pub fn has_room_for(&self, tag: abi::DynamicTag) -> bool {
        self.value(tag).is_some() || self.used_tags().count() + 1 < self.tags.len()
    }

    /// The segment's bytes with some tags set.
    pub(super) fn with_tags(&self, changes: &BTreeMap<abi::DynamicTag, u64>) -> Result<Vec<u8>> {
        let mut tags: Vec<Dyn64<LE>> = self.used_tags().copied().collect();
        for (&tag, &value) in changes {
            let entry = Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) };
            match tags.iter_mut().find(|entry| entry.d_tag.get(LE) == tag) {
                Some(old) => *old = entry,
                None => tags.push(entry),
            }
        }
        ensure!(tags.len() < self.tags.len(), "the dynamic section has no room for another entry");
        Ok(object::bytes_of_slice(&tags).to_vec())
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
            symbol: raw.r_sym(LE, false) as usize,
            addend: raw.r_addend.get(LE),
            addend_at,
        })
    }
}

/// In `SHT_RELR` an even word is a place, and an odd word is a bitmap of the 63 places that follow.
fn read_packed(elf: &Elf, section: &Section, relocations: &mut Vec<Relocation>) {
    let mut next = Address(0);
    for word in entries::<U64<LE>>(section.bytes).iter().map(|word| word.get(LE)) {
        let (start, bits, span) = if word & 1 == 0 { (Address(word), 1, 1) } else { (next, word >> 1, 63) };
        for place in (0..span).filter(|n| bits >> n & 1 != 0).map(|n| start + 8 * n) {
            if let (Some(stored), Some(addend)) = (elf.file_range(place..place + 8), elf.read_array(place)) {
                let (kind, addend) = (elf.kinds().relative, i64::from_le_bytes(addend));
                relocations.push(Relocation { place, kind, symbol: 0, addend, addend_at: stored.start as u64 });
            }
        }
        next = start + 8 * span;
    }
}

impl Elf<'_> {
    fn kinds(&self) -> Kinds {
        let (relative, indirect, symbol_address) = match self.machine() {
            abi::EM_AARCH64 => (abi::R_AARCH64_RELATIVE, abi::R_AARCH64_IRELATIVE, abi::R_AARCH64_GLOB_DAT),
            _ => (abi::R_X86_64_RELATIVE, abi::R_X86_64_IRELATIVE, abi::R_X86_64_GLOB_DAT),
        };
        Kinds { relative, indirect, symbol_address }
    }

    /// The address in this file that a relocation gives without a symbol.
    pub fn relative_target(&self, relocation: &Relocation) -> Option<Address> {
        (relocation.kind == self.kinds().relative).then_some(Address(relocation.addend as u64))
    }

    /// The address in this file that the word at `place` holds once it is loaded.
    pub fn pointer_at(&self, place: Address) -> Option<Address> {
        match self.dynamic.relocation_at(place) {
            Some(relocation) => self.relative_target(relocation),
            None if self.is_fixed() => self.read_array(place).map(|word| Address(u64::from_le_bytes(word))),
            None => None,
        }
    }

    /// The ifunc resolvers, which run while the file is being relocated.
    pub fn resolvers(&self) -> impl Iterator<Item = Address> {
        let indirect = self.kinds().indirect;
        let relocated = self.dynamic.relocations.iter().filter(move |relocation| relocation.kind == indirect);
        let named = self.symbols.iter().filter(|symbol| symbol.is_function() && symbol.kind == abi::STT_GNU_IFUNC);
        relocated.map(|relocation| Address(relocation.addend as u64)).chain(named.map(|symbol| symbol.address))
    }

    /// Whether the loader is glibc's, which passes the environment to initialisers.
    pub fn uses_glibc(&self) -> bool {
        let names = self.section_of_kind(abi::SHT_DYNSYM).and_then(|symbols| self.linked(symbols).ok());
        names.is_some_and(|names| memchr::memmem::find(names.bytes, b"libc.so.6\0").is_some())
    }

    /// The index of the section at the address that a tag gives.
    pub(super) fn section_of_tag(&self, tag: abi::DynamicTag) -> Option<usize> {
        let address = Address(self.dynamic.value(tag)?);
        self.sections.iter().position(|section| section.is_loaded() && section.address == address)
    }
}

/// New contents for the tables that imports are added to, by section index. The new symbols stay out of the hash
/// tables, which only serve to find definitions.
pub(super) fn add_imports(elf: &Elf, image: &[u8], imports: &[Import]) -> Result<BTreeMap<usize, Vec<u8>>> {
    const UNVERSIONED: u16 = 1;
    if imports.is_empty() {
        return Ok(BTreeMap::new());
    }
    let copy = |tag| {
        let index = elf.section_of_tag(tag)?;
        let section = &elf.sections[index];
        Some((index, image[section.offset as usize..][..section.bytes.len()].to_vec()))
    };
    let missing = || format!("cannot import `{}`: this file has no dynamic relocations to add to", imports[0].name);
    let mut symbols = copy(abi::DT_SYMTAB).with_context(missing)?;
    let mut names = copy(abi::DT_STRTAB).with_context(missing)?;
    let mut relocations = copy(abi::DT_RELA).with_context(missing)?;
    let mut versions = copy(abi::DT_VERSYM);
    // They go after the relative relocations, which must come first, and before any that runs a resolver.
    let relative = elf.dynamic.value(abi::DT_RELACOUNT).unwrap_or(0) as usize;
    let at = relative.saturating_mul(size_of::<Rela64<LE>>()).min(relocations.1.len());
    for import in imports {
        let index = (symbols.1.len() / size_of::<Sym64<LE>>()) as u32;
        symbols.1.extend_from_slice(object::bytes_of(&Sym64 {
            st_name: U32::new(LE, add_string(&mut names.1, import.name.as_bytes())),
            st_info: abi::SymbolInfo::new(abi::STB_GLOBAL, abi::STT_FUNC),
            st_other: abi::SymbolOther(0),
            st_shndx: U16::new(LE, abi::SHN_UNDEF),
            st_value: U64::new(LE, 0),
            st_size: U64::new(LE, 0),
        }));
        if let Some((_, versions)) = &mut versions {
            versions.extend_from_slice(&UNVERSIONED.to_le_bytes());
        }
        let relocation = Rela64 {
            r_offset: U64::new(LE, import.slot.0),
            r_info: Rela64::r_info(LE, false, index, elf.kinds().symbol_address),
            r_addend: I64::new(LE, 0),
        };
        relocations.1.splice(at..at, object::bytes_of(&relocation).iter().copied());
    }
    Ok([symbols, names, relocations].into_iter().chain(versions).collect())
}
