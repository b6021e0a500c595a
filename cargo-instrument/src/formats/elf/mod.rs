//! Reads the outline of a 64-bit little-endian ELF file: its segments, sections, symbols, relocations and notes.

pub mod debug_link;
mod dynamic;
mod headers;
mod notes;
mod symbols;
pub mod tables;
pub mod usdt;

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use index_vec::IndexVec;
use object::LittleEndian as LE;
use object::elf::{self as abi, FileHeader64, ProgramHeader64, SectionHeader64};

pub use self::dynamic::Dynamic;
pub use self::headers::{Section, SectionIndex, Segment};
pub use self::notes::Note;
pub use self::symbols::{InUnit, Symbol, SymbolIndex, Symbols};
use self::tables::{check_names, table};
use crate::model::function::Address;

/// Linkers write a few dozen. Some searches go through all of them for each one.
const MOST_SECTIONS: usize = 10_000;

pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub header: &'a FileHeader64<LE>,
    pub segments: Vec<Segment>,
    pub sections: IndexVec<SectionIndex, Section<'a>>,
    /// `.symtab`, or `.dynsym` in a stripped file.
    pub symbols: Symbols<'a>,
    pub dynamic: Dynamic<'a>,
}

impl<'a> Elf<'a> {
    /// Reads an executable or a shared library, with what the dynamic loader reads of it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut elf = Self::parse_headers(bytes)?;
        match elf.header.e_type.get(LE) {
            abi::ET_EXEC | abi::ET_DYN => {}
            abi::ET_REL => bail!("this is an ELF object file: link it, and give the executable or shared library"),
            abi::ET_CORE => bail!("this is an ELF core dump: give the executable that it came from"),
            other => bail!("this is an ELF file of type {}: give an executable or a shared library", other.0),
        }
        ensure!(
            elf.sections.is_empty() || elf.sections.iter().any(Section::is_code),
            "this ELF file has no code: if it holds debug information alone, give the executable that it describes, and this file with `--names`"
        );
        let segments: &[ProgramHeader64<LE>] =
            table(bytes, elf.header.e_phoff.get(LE), elf.header.e_phnum.get(LE).into(), "the program headers")?;
        elf.segments = segments.iter().map(|raw| Segment::parse(raw, bytes)).collect::<Result<_>>()?;
        ensure!(elf.loads().next().is_some(), "this ELF file is damaged: it has no segment to load");
        elf.dynamic = Dynamic::parse(&elf)?;
        if elf.section_of_kind(abi::SHT_SYMTAB).is_none() {
            elf.symbols = elf.dynamic.symbols.clone();
        }
        Ok(elf)
    }

    /// Reads sections and symbols alone. An object file has no segments, and those of a debug file point to nothing.
    pub fn parse_headers(bytes: &'a [u8]) -> Result<Self> {
        let header: &FileHeader64<LE> = &table(bytes, 0, 1, "the ELF header")?[0];
        check_machine(header)?;
        let sections: &[SectionHeader64<LE>] =
            table(bytes, header.e_shoff.get(LE), header.e_shnum.get(LE).into(), "the section headers")?;
        ensure!(sections.len() <= MOST_SECTIONS, "this ELF file has more than {MOST_SECTIONS} sections, the limit");
        let names = match sections.get(usize::from(header.e_shstrndx.get(LE).0)) {
            Some(names) => table(bytes, names.sh_offset.get(LE), names.sh_size.get(LE), "the section names")?,
            None => &[][..],
        };
        check_names(names, sections.iter().map(|raw| raw.sh_name.get(LE)), bytes)?;
        let mut elf = Self {
            bytes,
            header,
            segments: Vec::new(),
            sections: sections.iter().map(|raw| Section::parse(raw, names, bytes)).collect::<Result<_>>()?,
            symbols: Symbols::new(),
            dynamic: Dynamic::default(),
        };
        // Each section is read on its own, so sections that share bytes would multiply the work.
        let stored: u64 = elf.sections.iter().map(|section| section.bytes.len() as u64).sum();
        ensure!(stored <= 2 * bytes.len() as u64, "this ELF file is damaged: its sections overlap");
        elf.symbols = elf.read_symbols(abi::SHT_SYMTAB)?;
        Ok(elf)
    }

    pub fn machine(&self) -> abi::Machine {
        self.header.e_machine.get(LE)
    }

    pub fn entry(&self) -> Address {
        Address(self.header.e_entry.get(LE))
    }

    /// Whether it is loaded at its link-time addresses, so that code and data may hold them without relocations.
    pub fn is_fixed(&self) -> bool {
        self.header.e_type.get(LE) == abi::ET_EXEC
    }

    pub fn has_interpreter(&self) -> bool {
        self.segment(abi::PT_INTERP).is_some()
    }

    /// Whether it can be run. A few libraries can, too.
    pub fn is_program(&self) -> bool {
        !self.is_library() || (self.has_interpreter() && self.entry().0 != 0)
    }

    pub fn is_library(&self) -> bool {
        let flags = self.dynamic.value(abi::DT_FLAGS_1).unwrap_or(0);
        !self.is_fixed() && flags & abi::DF_1_PIE.0 == 0
    }

    /// Whether no dynamic loader is involved.
    pub fn is_static(&self) -> bool {
        !self.is_library() && !self.has_interpreter()
    }

    pub fn segment(&self, kind: abi::ProgramType) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    /// The segments that are loaded into memory, in order of address.
    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == abi::PT_LOAD)
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    pub fn section_of_kind(&self, kind: abi::SectionType) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    pub fn section_at(&self, address: Address) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.is_loaded() && section.range().contains(&address))
    }

    pub fn code_sections(&self) -> impl Iterator<Item = &Section<'a>> {
        self.sections.iter().filter(|section| section.is_code())
    }

    /// From the first byte of some sections to the last.
    pub fn span(&self, wanted: impl Fn(&Section) -> bool) -> Range<Address> {
        let ranges = self.sections.iter().filter(|section| wanted(section)).map(Section::range);
        ranges.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or_default()
    }

    /// The gap after a section of code, if it is only there to align the next section of code.
    pub fn slack_after(&self, section: &Section) -> Range<Address> {
        let end = section.range().end;
        let next =
            self.sections.iter().filter(|next| next.is_loaded() && next.address >= end).min_by_key(|next| next.address);
        let aligns = |next: &&Section| {
            next.is_code() && next.address - end < next.alignment && self.read(end..next.address).is_some()
        };
        end..next.filter(|_| section.is_code()).filter(aligns).map_or(end, |next| next.address)
    }

    pub fn is_writable(&self, address: Address) -> bool {
        self.loads()
            .any(|segment| address - segment.address < segment.memory_size && segment.flags.0 & abi::PF_W.0 != 0)
    }

    /// Where a range of memory is in the file, if all of it is.
    pub fn file_range(&self, range: Range<Address>) -> Option<Range<usize>> {
        let segment = self.loads().find(|segment| range.start - segment.address < segment.file_size)?;
        let (start, end) = (range.start - segment.address, range.end - segment.address);
        (start <= end && end <= segment.file_size)
            .then(|| (segment.offset + start) as usize..(segment.offset + end) as usize)
    }

    pub fn read(&self, range: Range<Address>) -> Option<&'a [u8]> {
        Some(&self.bytes[self.file_range(range)?])
    }

    pub fn read_array<const N: usize>(&self, address: Address) -> Option<[u8; N]> {
        self.read(address..address + N as u64)?.try_into().ok()
    }
}

fn check_machine(header: &FileHeader64<LE>) -> Result<()> {
    let big_endian = header.e_ident.data == abi::ELFDATA2MSB;
    let machine = header.e_machine.get(LE);
    let machine = if big_endian { abi::Machine(machine.0.swap_bytes()) } else { machine };
    let cpu = match machine {
        abi::EM_X86_64 | abi::EM_AARCH64 if big_endian => "a big-endian CPU".to_owned(),
        abi::EM_X86_64 | abi::EM_AARCH64 if header.e_ident.class != abi::ELFCLASS64 => "a 32-bit ABI".to_owned(),
        abi::EM_X86_64 | abi::EM_AARCH64 => return Ok(()),
        abi::EM_386 => "32-bit x86 (i386)".to_owned(),
        abi::EM_ARM => "32-bit ARM".to_owned(),
        abi::EM_RISCV => "RISC-V".to_owned(),
        abi::EM_PPC | abi::EM_PPC64 => "PowerPC".to_owned(),
        abi::EM_MIPS => "MIPS".to_owned(),
        abi::EM_S390 => "IBM Z (s390)".to_owned(),
        abi::EM_LOONGARCH => "LoongArch".to_owned(),
        other => format!("another CPU (machine {})", other.0),
    };
    bail!("this is an ELF file for {cpu}, which is not supported: build for x86-64 or AArch64 Linux, or for wasm")
}
