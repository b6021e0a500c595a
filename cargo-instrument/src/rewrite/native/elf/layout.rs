//! Decides where the new segments go, and makes room for their program headers.
//!
//! The program headers stay at the start of the file if they can, where old kernels and tools expect them. There are
//! more of them than before, so the sections that follow them move to the new segments.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self as abi, FileHeader64, ProgramHeader64};

use crate::formats::elf::{Elf, Note, Section, SectionIndex, Segment};
use crate::model::function::Address;

/// The size of the ELF header, which the program headers follow.
pub(super) const HEADER: u64 = size_of::<FileHeader64<LE>>() as u64;

pub(super) const PROGRAM_HEADER: u64 = size_of::<ProgramHeader64<LE>>() as u64;

/// Data, code and constants.
const NEW_SEGMENTS: usize = 3;

/// The tags that give the address of a table which only the loader uses, and those that give its size.
pub(super) const TABLE_TAGS: [(abi::DynamicTag, Option<abi::DynamicTag>); 10] = [
    (abi::DT_SYMTAB, None),
    (abi::DT_STRTAB, Some(abi::DT_STRSZ)),
    (abi::DT_HASH, None),
    (abi::DT_GNU_HASH, None),
    (abi::DT_VERSYM, None),
    (abi::DT_VERDEF, None),
    (abi::DT_VERNEED, None),
    (abi::DT_RELA, Some(abi::DT_RELASZ)),
    (abi::DT_RELR, None),
    (abi::DT_JMPREL, None),
];

pub struct Layout {
    /// The largest page size that the new segments work with.
    pub page: u64,
    /// The start of the first new segment.
    pub start: Address,
    pub(super) headers: Headers,
    /// The bytes after the program headers that are left free. patchelf adds its own headers there without looking.
    pub(super) spare: u64,
}

/// Where the program headers go.
pub(super) enum Headers {
    /// Where they were. These sections make way.
    InPlace(BTreeSet<SectionIndex>),
    /// Into so many new bytes in front of the file. Only a program with fixed addresses has free addresses there.
    InFront(u64),
    /// Into a segment of their own, at the end of the file.
    AtEnd,
}

/// The usual `vm.mmap_min_addr`.
const LOWEST_MAPPING: u64 = 0x10000;

impl Layout {
    /// `is_mentioned` tells whether the program's code or data refers to an address in a range.
    pub fn new(elf: &Elf, page: u64, is_mentioned: &dyn Fn(Range<Address>) -> bool) -> Result<Self> {
        let count = elf.segments.len() + NEW_SEGMENTS + usize::from(elf.segment(abi::PT_GNU_EH_FRAME).is_none());
        ensure!(count < 1000, "this ELF file has too many segments");
        let first = elf.loads().next().filter(|first| first.offset == 0);
        let first =
            first.context("this ELF file does not load its own headers, so it is no Linux program or library")?;
        let end = elf.loads().map(|segment| segment.address + segment.memory_size).max().unwrap_or_default();
        let layout = |headers, spare| Self { page, start: end.align_up(page), headers, spare };

        // patchelf adds a segment for its own use, and splits those of the notes into one for each section.
        let notes = elf.sections.iter().filter(|section| section.kind == abi::SHT_NOTE && section.is_loaded()).count();
        let spare = if elf.is_static() { 0 } else { (2 + notes.min(64) as u64) * PROGRAM_HEADER };
        let headers_end = HEADER + count as u64 * PROGRAM_HEADER;
        let first_bytes =
            elf.sections.iter().filter(|section| !section.bytes.is_empty() && section.offset < headers_end);
        let new_bytes = (count - elf.segments.len()) * PROGRAM_HEADER as usize;
        ensure!(first_bytes.count() <= new_bytes, "this ELF file is damaged: its sections overlap");
        let in_place = |spare| Some(layout(Headers::InPlace(evict(elf, headers_end + spare, is_mentioned)?), spare));
        let prefix = first.alignment.clamp(page, 1 << 21).max((headers_end + spare).next_multiple_of(page));
        Ok(in_place(spare).unwrap_or_else(|| match elf.is_fixed() && first.address.0 >= prefix + LOWEST_MAPPING {
            true => layout(Headers::InFront(prefix), 0),
            false => layout(Headers::AtEnd, spare.max(PROGRAM_HEADER)),
        }))
    }
}

/// Whether a segment is there only to point to a section.
pub(super) fn points_to(segment: &Segment, section: &Section) -> bool {
    matches!(segment.kind, abi::PT_NOTE | abi::PT_INTERP | abi::PT_GNU_PROPERTY)
        && section.is_loaded()
        && section.offset.wrapping_sub(segment.offset) < segment.file_size
}

/// The sections that must move to free the file up to an offset, if all of them can.
fn evict(elf: &Elf, end: u64, is_mentioned: &dyn Fn(Range<Address>) -> bool) -> Option<BTreeSet<SectionIndex>> {
    /// Linkers put a handful of sections there. Each is checked against all symbols and relocations.
    const MOST_EVICTED: usize = 64;
    let in_the_way = |section: &Section| !section.bytes.is_empty() && section.offset < end;
    // The notes of one segment stay together.
    let groups: Vec<&Segment> = (elf.segments.iter())
        .filter(|segment| elf.sections.iter().any(|section| in_the_way(section) && points_to(segment, section)))
        .collect();
    let must_move = |section| in_the_way(section) || groups.iter().any(|segment| points_to(segment, section));
    let evicted: BTreeSet<_> = elf.sections.indices().filter(|&index| must_move(&elf.sections[index])).collect();
    let overlaps_next = elf.loads().skip(1).any(|segment| segment.file_size != 0 && segment.offset < end);
    let possible = !overlaps_next && evicted.len() <= MOST_EVICTED;
    (possible && evicted.iter().all(|&index| can_move(elf, index, is_mentioned))).then_some(evicted)
}

fn can_move(elf: &Elf, index: SectionIndex, is_mentioned: &dyn Fn(Range<Address>) -> bool) -> bool {
    let section = &elf.sections[index];
    if TABLE_TAGS.iter().any(|&(tag, _)| elf.section_of_tag(tag) == Some(index)) {
        return true;
    }
    // Other notes may hold distances from themselves, as those of Crashpad and HWASan do.
    let is_plain_note = |note: Note| matches!(note.name, b"GNU" | b"FDO" | b"Android" | b"Go");
    let is_plain = section.name == b".interp" || (section.kind == abi::SHT_NOTE && section.notes().all(is_plain_note));
    // glibc's start-up code gives its note a name that nothing uses.
    let is_named = (elf.symbols.iter().chain(&elf.dynamic.symbols))
        .filter(|symbol| {
            symbol.section == Some(index)
                && section.range().contains(&symbol.address)
                && symbol.kind != abi::STT_SECTION
        })
        .any(|symbol| symbol.name != b"__abi_tag" && !symbol.name.starts_with(b"$"));
    let is_relocated = elf.dynamic.relocations.iter().any(|relocation| section.range().contains(&relocation.place));
    section.is_loaded() && is_plain && !is_named && !is_relocated && !is_mentioned(section.range())
}
