//! Reads symbol tables, and adds names for the new code.

use anyhow::{Context, Result};
use object::elf::{self as abi, Rela64, Sym64};
use object::{LittleEndian as LE, U16, U32, U64};

use super::{Elf, Section, add_string, check_names, entries, string_at};
use crate::model::function::Address;

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: Address,
    pub size: u64,
    pub kind: abi::SymbolType,
    pub binding: abi::SymbolBind,
    /// The index of its section, if it is defined in one.
    pub section: Option<usize>,
    /// The file offset of its table entry.
    pub(super) entry: u64,
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        self.section.is_some() && matches!(self.kind, abi::STT_FUNC | abi::STT_GNU_IFUNC)
    }
}

/// A local symbol in the added code.
#[derive(Clone, Debug)]
pub struct NewSymbol {
    pub name: Vec<u8>,
    pub address: Address,
    pub size: u64,
}

impl<'a> Elf<'a> {
    pub(super) fn read_symbols(&self, kind: abi::SectionType) -> Result<Vec<Symbol<'a>>> {
        let Some(section) = self.section_of_kind(kind) else { return Ok(Vec::new()) };
        let names = self.linked(section)?.bytes;
        let stored = entries::<Sym64<LE>>(section.bytes);
        check_names(names, stored.iter().map(|raw| raw.st_name.get(LE)), self.bytes)?;
        let symbols = stored.iter().zip((section.offset..).step_by(size_of::<Sym64<LE>>()));
        let symbols = symbols.map(|(raw, entry)| Symbol {
            name: string_at(names, raw.st_name.get(LE)),
            address: Address(raw.st_value.get(LE)),
            size: raw.st_size.get(LE),
            kind: raw.st_type(),
            binding: raw.st_bind(),
            section: raw.st_shndx.get(LE).index().map(usize::from).filter(|&index| index < self.sections.len()),
            entry,
        });
        Ok(symbols.collect())
    }

    /// The section that `section` refers to, such as a symbol table's strings.
    pub(super) fn linked(&self, section: &Section) -> Result<&Section<'a>> {
        self.sections.get(section.link as usize).with_context(|| {
            format!("this ELF file is damaged: section `{}` refers to a missing section", section.name.escape_ascii())
        })
    }
}

/// Inserts local symbols at index `at`, where a table's global symbols begin.
pub(super) fn insert_locals(table: &mut Vec<u8>, names: &mut Vec<u8>, at: u32, section: usize, new: &[NewSymbol]) {
    names.reserve_exact(new.iter().map(|symbol| symbol.name.len() + 1).sum());
    let encoded: Vec<Sym64<LE>> = new
        .iter()
        .map(|symbol| Sym64 {
            st_name: U32::new(LE, add_string(names, &symbol.name)),
            st_info: abi::SymbolInfo::new(abi::STB_LOCAL, abi::STT_FUNC),
            st_other: abi::SymbolOther(0),
            st_shndx: U16::new(LE, abi::SymbolSection(section as u16)),
            st_value: U64::new(LE, symbol.address.0),
            st_size: U64::new(LE, symbol.size),
        })
        .collect();
    let at = (at as usize * size_of::<Sym64<LE>>()).min(table.len());
    table.splice(at..at, object::bytes_of_slice(&encoded).iter().copied());
}

/// Renumbers the symbols in relocations that the linker kept, after `count` were inserted at index `at`.
pub(super) fn renumber(relocations: &mut [u8], at: u32, count: u32) {
    for relocation in entries_mut::<Rela64<LE>>(relocations) {
        let (symbol, kind) = (relocation.r_sym(LE, false), relocation.r_type(LE, false));
        if symbol >= at {
            relocation.set_r_info(LE, false, symbol.wrapping_add(count), kind);
        }
    }
}

/// Moves the symbols of one section along with it.
pub(super) fn shift(table: &mut [u8], section: usize, distance: u64) {
    for symbol in entries_mut::<Sym64<LE>>(table) {
        if usize::from(symbol.st_shndx.get(LE).0) == section {
            symbol.st_value.set(LE, symbol.st_value.get(LE).wrapping_add(distance));
        }
    }
}

fn entries_mut<T: object::Pod>(bytes: &mut [u8]) -> &mut [T] {
    let count = bytes.len() / size_of::<T>();
    object::slice_from_bytes_mut(bytes, count).map_or(&mut [], |(values, _)| values)
}
