//! Program and section headers, as plain values.

use std::ops::Range;

use anyhow::{Result, ensure};
use object::elf::{self as abi, ProgramHeader64, SectionHeader64};
use object::{LittleEndian as LE, U32, U64};

use super::tables::{string_at, table};
use crate::model::function::Address;

/// No Linux process has more address space. Sums of numbers below this limit cannot overflow.
const ADDRESS_SPACE: u64 = 1 << 56;

index_vec::define_index_type! {
    /// An index into the section headers.
    pub struct SectionIndex = u32;
    DEFAULT = SectionIndex::new(0);
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub kind: abi::ProgramType,
    pub flags: abi::ProgramFlags,
    pub offset: u64,
    pub address: Address,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl Segment {
    pub(super) fn parse(raw: &ProgramHeader64<LE>, file: &[u8]) -> Result<Self> {
        let segment = Self {
            kind: raw.p_type.get(LE),
            flags: raw.p_flags.get(LE),
            offset: raw.p_offset.get(LE),
            address: Address(raw.p_vaddr.get(LE)),
            file_size: raw.p_filesz.get(LE),
            memory_size: raw.p_memsz.get(LE),
            alignment: raw.p_align.get(LE),
        };
        table::<u8>(file, segment.offset, segment.file_size, "a segment")?;
        ensure!(
            segment.address.0.max(segment.memory_size).max(segment.offset) < ADDRESS_SPACE,
            "this ELF file is a kernel image or is damaged: its segment at {} is outside a process's memory",
            segment.address
        );
        Ok(segment)
    }

    pub fn encode(&self) -> ProgramHeader64<LE> {
        ProgramHeader64 {
            p_type: U32::new(LE, self.kind),
            p_flags: U32::new(LE, self.flags),
            p_offset: U64::new(LE, self.offset),
            p_vaddr: U64::new(LE, self.address.0),
            p_paddr: U64::new(LE, self.address.0),
            p_filesz: U64::new(LE, self.file_size),
            p_memsz: U64::new(LE, self.memory_size),
            p_align: U64::new(LE, self.alignment),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: abi::SectionType,
    pub flags: abi::SectionFlags,
    pub address: Address,
    pub offset: u64,
    pub size: u64,
    /// The section that this one refers to, such as a symbol table's strings. It may not exist.
    pub link: SectionIndex,
    pub info: u32,
    pub alignment: u64,
    pub entry_size: u64,
    /// Empty for a section that takes no room in the file.
    pub bytes: &'a [u8],
}

impl<'a> Section<'a> {
    pub(super) fn parse(raw: &SectionHeader64<LE>, names: &'a [u8], file: &'a [u8]) -> Result<Self> {
        let (kind, offset, size) = (raw.sh_type.get(LE), raw.sh_offset.get(LE), raw.sh_size.get(LE));
        let name = string_at(names, raw.sh_name.get(LE));
        let stored = if matches!(kind, abi::SHT_NOBITS | abi::SHT_NULL) { 0 } else { size };
        let address = raw.sh_addr.get(LE);
        ensure!(
            address.max(size).max(offset) < ADDRESS_SPACE,
            "this ELF file is damaged: section `{}` has an impossible address, offset or size",
            name.escape_ascii()
        );
        Ok(Self {
            name,
            kind,
            flags: raw.sh_flags.get(LE),
            address: Address(address),
            offset,
            size,
            link: SectionIndex::from_raw(raw.sh_link.get(LE)),
            info: raw.sh_info.get(LE),
            alignment: raw.sh_addralign.get(LE),
            entry_size: raw.sh_entsize.get(LE),
            bytes: table(file, offset, stored, &format!("section `{}`", name.escape_ascii()))?,
        })
    }

    pub fn encode(&self, name: u32) -> SectionHeader64<LE> {
        SectionHeader64 {
            sh_name: U32::new(LE, name),
            sh_type: U32::new(LE, self.kind),
            sh_flags: U64::new(LE, self.flags),
            sh_addr: U64::new(LE, self.address.0),
            sh_offset: U64::new(LE, self.offset),
            sh_size: U64::new(LE, self.size),
            sh_link: U32::new(LE, self.link.raw()),
            sh_info: U32::new(LE, self.info),
            sh_addralign: U64::new(LE, self.alignment),
            sh_entsize: U64::new(LE, self.entry_size),
        }
    }

    pub fn has(&self, flag: abi::SectionFlags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    /// Whether its bytes go from the file into memory.
    pub fn is_loaded(&self) -> bool {
        self.has(abi::SHF_ALLOC) && !self.bytes.is_empty()
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.has(abi::SHF_EXECINSTR)
    }

    /// For a table of relocations, the section that they change.
    pub fn relocated_section(&self) -> SectionIndex {
        SectionIndex::from_raw(self.info)
    }

    pub fn range(&self) -> Range<Address> {
        self.address..self.address + self.size
    }
}
