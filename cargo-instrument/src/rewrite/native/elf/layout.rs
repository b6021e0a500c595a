//! Decides where the new segments go, and makes room for their program headers.
//!
//! The program headers stay at the start of the file, where old kernels and `strip` expect them. There are more of them
//! than before, so the sections that follow them move to the new segments. If one of those cannot move, the headers go
//! into a new page in front of the file.

use anyhow::{Context, Result, bail, ensure};
use object::LittleEndian as LE;
use object::elf::{self as abi, FileHeader64, ProgramHeader64};

use crate::formats::elf::{Elf, Section, SectionIndex};
use crate::model::function::Address;

/// The size of the ELF header, which the program headers follow.
pub(super) const HEADER: u64 = size_of::<FileHeader64<LE>>() as u64;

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
    /// The sections that make way for the program headers.
    pub(super) evicted: Vec<SectionIndex>,
    /// The bytes put in front of the file for new headers, if no section makes way.
    pub(super) prefix: u64,
    /// The end of the grown program headers.
    pub(super) headers_end: u64,
}

impl Layout {
    pub fn new(elf: &Elf, page: u64) -> Result<Self> {
        let count = elf.segments.len() + NEW_SEGMENTS + usize::from(elf.segment(abi::PT_GNU_EH_FRAME).is_none());
        let headers_end = HEADER + (count * size_of::<ProgramHeader64<LE>>()) as u64;
        let first = elf.loads().next().filter(|first| first.offset == 0);
        let first =
            first.context("this ELF file does not load its own headers, so it is no Linux program or library")?;
        ensure!(count < 1000, "this ELF file has too many segments");
        let end = elf.loads().map(|segment| segment.address + segment.memory_size).max().unwrap_or_default();
        let mut layout = Self { page, start: end.align_up(page), evicted: Vec::new(), prefix: 0, headers_end };

        let in_the_way = |section: &Section| !section.bytes.is_empty() && section.offset < headers_end;
        let blockers: Vec<SectionIndex> =
            elf.sections.indices().filter(|&index| in_the_way(&elf.sections[index])).collect();
        let new_bytes = (count - elf.segments.len()) * size_of::<ProgramHeader64<LE>>();
        ensure!(blockers.len() <= new_bytes, "this ELF file is damaged: its sections overlap");
        let overlaps_next = elf.loads().skip(1).any(|segment| segment.file_size != 0 && segment.offset < headers_end);
        let prefix = first.alignment.clamp(page, 1 << 21).max(headers_end.next_multiple_of(page));
        if !overlaps_next && blockers.iter().all(|&index| can_move(elf, index)) {
            layout.evicted = blockers;
        } else if elf.is_fixed() && first.address.0 >= prefix + LOWEST_MAPPING {
            layout.prefix = prefix;
        } else {
            bail!("this ELF file has no room for more program headers: link it with the linker's default script");
        }
        Ok(layout)
    }
}

/// The usual `vm.mmap_min_addr`.
const LOWEST_MAPPING: u64 = 0x10000;

fn can_move(elf: &Elf, index: SectionIndex) -> bool {
    let section = &elf.sections[index];
    let is_table = TABLE_TAGS.iter().any(|&(tag, _)| elf.section_of_tag(tag) == Some(index));
    section.is_loaded() && (is_table || section.kind == abi::SHT_NOTE || section.name == b".interp")
}
