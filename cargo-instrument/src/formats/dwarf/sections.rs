//! Finds the DWARF sections of a wasm module or an ELF file.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use gimli::{
    Abbreviations, DebugAbbrev, DebugAbbrevOffset, Dwarf, DwarfSections, EndianSlice, LittleEndian, Section, SectionId,
    UnitHeader,
};
use object::{Object, ObjectSection};
use rayon::prelude::*;

use super::elf_section;
pub use super::elf_section::Reader;
use super::related::{Related, may_be_skeleton};
use crate::formats::kind::Format;
use crate::formats::wasm::Outline;

/// A file with DWARF.
#[derive(Clone, Copy)]
pub struct DwarfFile<'a> {
    pub bytes: &'a [u8],
    /// Its own path and that of the program, beside which the rest of split DWARF may be.
    pub paths: &'a [&'a Path],
}

impl<'a> DwarfFile<'a> {
    /// For a reader that needs no other file.
    pub fn alone(bytes: &'a [u8]) -> Self {
        Self { bytes, paths: &[] }
    }
}

/// The sections, decompressed. Those that the file lacks are empty.
pub struct Sections<'a> {
    sections: DwarfSections<Cow<'a, [u8]>>,
    abbreviations: Vec<(DebugAbbrevOffset, Arc<Abbreviations>)>,
    /// The file offset that a wasm module's DWARF addresses count from: the content of its code section.
    pub code_start: u64,
    /// Whether the sections are GNU's `.zdebug` ones.
    pub(super) has_old_compression: bool,
    pub(super) related: Related,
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

    /// Adds the files that hold the rest of the DWARF.
    pub(super) fn with_related(mut self, file: DwarfFile) -> Result<Self> {
        if !file.paths.is_empty() && Format::of(file.bytes)? == Format::Elf {
            let dwarf = self.dwarf();
            let skeletons: Vec<_> = headers(&dwarf).filter(|header| may_be_skeleton(&dwarf, header)).collect();
            self.related = Related::find(&object::File::parse(file.bytes)?, &dwarf, &skeletons, file.paths);
        }
        Ok(self)
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let mut dwarf = self.sections.borrow(|section| EndianSlice::new(section, LittleEndian));
        if let Some(supplement) = &self.related.supplement {
            dwarf.set_sup(supplement.borrow(|section| EndianSlice::new(section, LittleEndian)));
        }
        for (offset, table) in &self.abbreviations {
            dwarf.abbreviations_cache.set::<Reader>(*offset, table.clone());
        }
        dwarf
    }

    fn of_wasm(bytes: &'a [u8]) -> Result<Self> {
        let module = Outline::read(bytes)?;
        let data = |id: SectionId| module.custom(id.name()).map_or(&[][..], |section| section.data());
        let sections = DwarfSections::load(|id| anyhow::Ok(data(id).into()))?;
        Ok(Self {
            sections,
            abbreviations: Vec::new(),
            code_start: module.code_start(),
            has_old_compression: false,
            related: Related::default(),
        })
    }

    fn of_elf(bytes: &'a [u8], wanted: impl Fn(SectionId) -> bool) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let sections = DwarfSections::load(|id| {
            let Some(section) = file.section_by_name(id.name()).filter(|_| wanted(id)) else {
                return Ok(Cow::default());
            };
            elf_section::contents(&section, bytes.len())
        })?;
        let has_old_compression =
            file.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".zdebug")));
        Ok(Self {
            sections,
            abbreviations: Vec::new(),
            code_start: 0,
            has_old_compression,
            related: Related::default(),
        })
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
