//! Edits what the dynamic loader reads: sets tags, and adds imports.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use object::elf::{self as abi, Dyn64, Rela64, Sym64};
use object::{I64, LittleEndian as LE, U16, U32, U64};

use crate::formats::elf::tables::add_string;
use crate::formats::elf::{Dynamic, Elf, SectionIndex};
use crate::model::function::Address;

/// A function that the loader is to find, and the word that gets its address.
#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    pub slot: Address,
}

/// The dynamic segment's bytes with some tags set.
pub(super) fn with_tags(dynamic: &Dynamic, changes: &BTreeMap<abi::DynamicTag, u64>) -> Result<Vec<u8>> {
    let mut tags: Vec<Dyn64<LE>> = dynamic.used_tags().copied().collect();
    for (&tag, &value) in changes {
        let entry = Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) };
        match tags.iter_mut().find(|entry| entry.d_tag.get(LE) == tag) {
            Some(old) => *old = entry,
            None => tags.push(entry),
        }
    }
    ensure!(tags.len() < dynamic.tags.len(), "the dynamic section has no room for another entry");
    Ok(object::bytes_of_slice(&tags).to_vec())
}

/// New contents for the tables that imports are added to. The new symbols stay out of the hash
/// tables, which only serve to find definitions.
pub(super) fn add_imports(elf: &Elf, image: &[u8], imports: &[Import]) -> Result<BTreeMap<SectionIndex, Vec<u8>>> {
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
            r_info: Rela64::r_info(LE, false, index, elf.relocation_kinds().symbol_address),
            r_addend: I64::new(LE, 0),
        };
        relocations.1.splice(at..at, object::bytes_of(&relocation).iter().copied());
    }
    Ok([symbols, names, relocations].into_iter().chain(versions).collect())
}
