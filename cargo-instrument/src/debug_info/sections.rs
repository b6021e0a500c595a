//! Finds the DWARF sections of a wasm module or an ELF file.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Result, ensure};
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection};
use wasmparser::Payload;

use crate::artifact::Format;

/// A compressed section may expand to this many times the size of its file. Real ones stay under ten.
const EXPANSION_LIMIT: u64 = 64;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The sections, decompressed. Those that the file lacks are empty.
pub struct Sections<'a> {
    sections: DwarfSections<Cow<'a, [u8]>>,
    /// The file offset that a wasm module's DWARF addresses count from: the content of its code section.
    pub code_start: u64,
}

impl<'a> Sections<'a> {
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        Self::load_only(bytes, |_| true)
    }

    /// Spares the work of decompressing sections that will not be read.
    pub(super) fn load_only(bytes: &'a [u8], wanted: impl Fn(SectionId) -> bool) -> Result<Self> {
        match Format::of(bytes)? {
            Format::Wasm => Self::of_wasm(bytes),
            Format::Elf => Self::of_elf(bytes, wanted),
        }
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        self.sections.borrow(|section| EndianSlice::new(section, LittleEndian))
    }

    fn of_wasm(bytes: &'a [u8]) -> Result<Self> {
        let mut custom = HashMap::new();
        let mut code_start = 0;
        for payload in wasmparser::Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::CustomSection(section) => drop(custom.insert(section.name(), section.data())),
                Payload::CodeSectionStart { range, .. } => code_start = range.start as u64,
                _ => {}
            }
        }
        let sections = DwarfSections::load(|id| anyhow::Ok(custom.remove(id.name()).unwrap_or_default().into()))?;
        Ok(Self { sections, code_start })
    }

    fn of_elf(bytes: &'a [u8], wanted: impl Fn(SectionId) -> bool) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let sections = DwarfSections::load(|id| {
            let Some(section) = file.section_by_name(id.name()).filter(|_| wanted(id)) else {
                return Ok(Cow::default());
            };
            let data = section.compressed_data()?;
            ensure!(
                data.uncompressed_size / EXPANSION_LIMIT <= bytes.len() as u64,
                "{} expands to more than {EXPANSION_LIMIT} times the file's size",
                id.name()
            );
            Ok(data.decompress()?)
        })?;
        Ok(Self { sections, code_start: 0 })
    }
}
