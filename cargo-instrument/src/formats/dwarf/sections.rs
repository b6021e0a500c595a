//! Finds the DWARF sections of a wasm module or an ELF file.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, ensure};
use gimli::{
    Abbreviations, DebugAbbrev, DebugAbbrevOffset, Dwarf, DwarfSections, EndianSlice, LittleEndian, Section, SectionId,
    UnitHeader,
};
use object::{Object, ObjectSection};
use rayon::prelude::*;

use crate::formats::kind::Format;
use crate::formats::wasm::Outline;

/// A compressed section may expand to this many times the size of its file. Real ones stay under ten.
const EXPANSION_LIMIT: u64 = 64;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The sections, decompressed. Those that the file lacks are empty.
pub struct Sections<'a> {
    sections: DwarfSections<Cow<'a, [u8]>>,
    abbreviations: Vec<(DebugAbbrevOffset, Arc<Abbreviations>)>,
    /// The file offset that a wasm module's DWARF addresses count from: the content of its code section.
    pub code_start: u64,
    /// Whether the sections are GNU's `.zdebug` ones.
    pub(super) has_old_compression: bool,
}

impl<'a> Sections<'a> {
    /// Spares the work of decompressing sections that will not be read.
    pub(super) fn load_only(bytes: &'a [u8], wanted: impl Fn(SectionId) -> bool) -> Result<Self> {
        let mut loaded = match Format::of(bytes)? {
            Format::Wasm => Self::of_wasm(bytes)?,
            Format::Elf => Self::of_elf(bytes, wanted)?,
        };
        loaded.abbreviations = abbreviations(&loaded.dwarf());
        Ok(loaded)
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let mut dwarf = self.sections.borrow(|section| EndianSlice::new(section, LittleEndian));
        for (offset, table) in &self.abbreviations {
            dwarf.abbreviations_cache.set::<Reader>(*offset, table.clone());
        }
        dwarf
    }

    fn of_wasm(bytes: &'a [u8]) -> Result<Self> {
        let module = Outline::read(bytes)?;
        let data = |id: SectionId| module.custom(id.name()).map_or(&[][..], |section| section.data());
        let sections = DwarfSections::load(|id| anyhow::Ok(data(id).into()))?;
        Ok(Self { sections, abbreviations: Vec::new(), code_start: module.code_start(), has_old_compression: false })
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
        let has_old_compression =
            file.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".zdebug")));
        Ok(Self { sections, abbreviations: Vec::new(), code_start: 0, has_old_compression })
    }
}

pub(super) fn headers<'a>(dwarf: &Dwarf<Reader<'a>>) -> impl Iterator<Item = UnitHeader<Reader<'a>>> + use<'a> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok().flatten())
}

/// Parses each table of abbreviations once, and no further than to the next one.
fn abbreviations(dwarf: &Dwarf<Reader>) -> Vec<(DebugAbbrevOffset, Arc<Abbreviations>)> {
    let section = dwarf.debug_abbrev.reader().slice();
    let mut starts: Vec<usize> = headers(dwarf).map(|header| header.debug_abbrev_offset().0).collect();
    starts.retain(|&start| start < section.len());
    starts.push(section.len());
    starts.sort_unstable();
    starts.dedup();
    let parse = |bounds: &[usize]| {
        let table = DebugAbbrev::new(&section[bounds[0]..bounds[1]], LittleEndian).abbreviations(DebugAbbrevOffset(0));
        (DebugAbbrevOffset(bounds[0]), Arc::new(table.unwrap_or_default()))
    };
    starts.par_windows(2).map(parse).collect()
}
