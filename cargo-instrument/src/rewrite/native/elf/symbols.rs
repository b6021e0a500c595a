//! Edits a symbol table: adds names for the new code, and follows sections that move.

use object::elf::{self as abi, Rela64, Sym64};
use object::{LittleEndian as LE, U16, U32, U64};

use crate::formats::elf::tables::{add_string, entries_mut};
use crate::formats::elf::{SectionIndex, SymbolIndex};
use crate::model::function::Address;

/// A local symbol in the added code.
#[derive(Clone, Debug)]
pub struct NewSymbol {
    pub name: Vec<u8>,
    pub address: Address,
    pub size: u64,
}

/// Inserts local symbols at index `at`, where a table's global symbols begin.
pub(super) fn insert_locals(
    table: &mut Vec<u8>,
    names: &mut Vec<u8>,
    at: SymbolIndex,
    section: SectionIndex,
    new: &[NewSymbol],
) {
    names.reserve_exact(new.iter().map(|symbol| symbol.name.len() + 1).sum());
    let encoded: Vec<Sym64<LE>> = new
        .iter()
        .map(|symbol| Sym64 {
            st_name: U32::new(LE, add_string(names, &symbol.name)),
            st_info: abi::SymbolInfo::new(abi::STB_LOCAL, abi::STT_FUNC),
            st_other: abi::SymbolOther(0),
            st_shndx: U16::new(LE, abi::SymbolSection(section.raw() as u16)),
            st_value: U64::new(LE, symbol.address.0),
            st_size: U64::new(LE, symbol.size),
        })
        .collect();
    let at = (at.index() * size_of::<Sym64<LE>>()).min(table.len());
    table.splice(at..at, object::bytes_of_slice(&encoded).iter().copied());
}

/// Renumbers the symbols in relocations that the linker kept, after `count` were inserted at index `at`.
pub(super) fn renumber(relocations: &mut [u8], at: SymbolIndex, count: u32) {
    for relocation in entries_mut::<Rela64<LE>>(relocations) {
        let (symbol, kind) = (relocation.r_sym(LE, false), relocation.r_type(LE, false));
        if symbol >= at.raw() {
            relocation.set_r_info(LE, false, symbol.wrapping_add(count), kind);
        }
    }
}

/// Moves the symbols of one section along with it.
pub(super) fn shift(table: &mut [u8], section: SectionIndex, distance: u64) {
    for symbol in entries_mut::<Sym64<LE>>(table) {
        if u32::from(symbol.st_shndx.get(LE).0) == section.raw() {
            symbol.st_value.set(LE, symbol.st_value.get(LE).wrapping_add(distance));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::elf::tables::{entries, string_at};

    #[test]
    fn new_locals_go_before_the_globals_and_move_with_their_section() {
        let symbol = |name: &str, address| NewSymbol { name: name.into(), address: Address(address), size: 1 };
        let (mut table, mut names) = (Vec::new(), vec![0]);
        let (first, second) = (SectionIndex::new(1), SectionIndex::new(2));
        insert_locals(&mut table, &mut names, SymbolIndex::new(0), first, &[symbol("a", 1), symbol("global", 2)]);
        insert_locals(&mut table, &mut names, SymbolIndex::new(1), second, &[symbol("b", 3)]);
        shift(&mut table, second, 100);
        let found: Vec<_> = entries::<Sym64<LE>>(&table)
            .iter()
            .map(|raw| (string_at(&names, raw.st_name.get(LE)), raw.st_value.get(LE)))
            .collect();
        assert_eq!(found, [(&b"a"[..], 1), (b"b", 103), (b"global", 2)]);
    }
}
