//! Leaves the symbol table and the debug information out of the output, for `embed-names = false`.

use std::collections::BTreeSet;

use object::LittleEndian as LE;
use object::elf as abi;

use super::output::Output;
use crate::formats::elf::{Elf, Section, SectionIndex};

/// The sections that hold names and are not loaded, with the relocations that the linker kept.
pub(super) fn sections(elf: &Elf) -> BTreeSet<SectionIndex> {
    const DEBUG: [&[u8]; 5] = [b".debug", b".zdebug", b".gdb_index", b".gnu_debugdata", b".stab"];
    let section_names = usize::from(elf.header.e_shstrndx.get(LE).0);
    let has_names = |section: &Section| {
        [abi::SHT_SYMTAB, abi::SHT_SYMTAB_SHNDX, abi::SHT_STRTAB, abi::SHT_RELA].contains(&section.kind)
            || DEBUG.iter().any(|prefix| section.name.starts_with(prefix))
    };
    let unloaded = elf.sections.iter_enumerated().filter(|(index, it)| !it.is_loaded() && *index != section_names);
    unloaded.filter(|(_, section)| has_names(section)).map(|(index, _)| index).collect()
}

impl Output<'_> {
    /// Their headers stay as unused ones, since symbols name the other sections by number.
    pub(super) fn strip(&mut self, stripped: &BTreeSet<SectionIndex>) {
        for (index, section) in self.sections.iter_mut_enumerated() {
            if stripped.contains(&index) {
                self.tail.blank(section.offset..section.offset + section.size);
                *section = Section::default();
                self.written.insert(index);
            } else if stripped.contains(&section.link) {
                section.link = SectionIndex::new(0);
            }
        }
    }
}
