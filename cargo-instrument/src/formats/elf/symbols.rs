//! Symbol tables.

use anyhow::{Context, Result};
use index_vec::IndexVec;
use object::LittleEndian as LE;
use object::elf::{self as abi, Sym64};

use super::tables::{check_names, entries, string_at};
use super::{Elf, Section, SectionIndex};
use crate::model::function::Address;

index_vec::define_index_type! {
    /// An index into a symbol table.
    pub struct SymbolIndex = u32;
}

pub type Symbols<'a> = IndexVec<SymbolIndex, Symbol<'a>>;

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: Address,
    pub size: u64,
    pub kind: abi::SymbolType,
    pub binding: abi::SymbolBind,
    /// `None` if it is undefined or absolute.
    pub section: Option<SectionIndex>,
    /// The file offset of its table entry.
    pub entry: u64,
}

/// A symbol in code, with the source file of a local one.
pub type InUnit<'a, 'b> = (&'b Symbol<'a>, Option<&'a [u8]>);

impl<'a> Symbol<'a> {
    /// Without the `@@GLIBC_2.14` of a versioned symbol.
    pub fn unversioned_name(&self) -> &'a [u8] {
        &self.name[..memchr::memchr(b'@', self.name).filter(|&at| at != 0).unwrap_or(self.name.len())]
    }

    pub fn is_function(&self) -> bool {
        self.section.is_some() && matches!(self.kind, abi::STT_FUNC | abi::STT_GNU_IFUNC)
    }
}

impl<'a> Elf<'a> {
    pub(super) fn read_symbols(&self, kind: abi::SectionType) -> Result<Symbols<'a>> {
        let Some(section) = self.section_of_kind(kind) else { return Ok(Symbols::new()) };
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
            section: raw
                .st_shndx
                .get(LE)
                .index()
                .map(|index| SectionIndex::new(index.into()))
                .filter(|&index| index < self.sections.len()),
            entry,
        });
        Ok(symbols.collect())
    }

    /// The symbols that name code, by address and then by preference.
    pub fn function_symbols(&self) -> Vec<InUnit<'a, '_>> {
        let mut unit = Some(&[][..]);
        let mut symbols = Vec::new();
        for symbol in &self.symbols {
            if symbol.kind == abi::STT_FILE {
                unit = Some(symbol.name);
            }
            let in_code = symbol
                .section
                .map(|index| &self.sections[index])
                .is_some_and(|section| section.has(abi::SHF_EXECINSTR) && section.range().contains(&symbol.address));
            if symbol.is_function() && in_code && !symbol.name.is_empty() {
                symbols.push((symbol, unit.filter(|_| symbol.binding == abi::STB_LOCAL)));
            }
        }
        symbols.sort_by_key(|(symbol, _)| {
            // Prefer `malloc` to `__libc_malloc`, and a resolver's own name to that of the function it resolves.
            let internal = symbol.name.starts_with(b"__") || symbol.name.ends_with(b".localalias");
            let resolved = symbol.kind == abi::STT_GNU_IFUNC;

            (symbol.address, resolved, internal, symbol.binding == abi::STB_LOCAL, symbol.name.len(), symbol.name)
        });
        symbols
    }

    /// The section that `section` refers to, such as a symbol table's strings.
    pub(super) fn linked(&self, section: &Section) -> Result<&Section<'a>> {
        self.sections.get(section.link).with_context(|| {
            format!("this ELF file is damaged: section `{}` refers to a missing section", section.name.escape_ascii())
        })
    }
}
