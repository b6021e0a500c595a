//! The output while it is put together, and the headers that finish it.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use index_vec::IndexVec;
use object::LittleEndian as LE;
use object::elf as abi;

use super::image::Image;
use super::layout::{HEADER, Headers, Layout, PROGRAM_HEADER};
use super::tail::Tail;
use crate::formats::elf::tables::add_string;
use crate::formats::elf::{Section, SectionIndex, Segment};
use crate::model::function::Address;
use crate::rewrite::interface::{Contents, Piece};

pub(super) struct Output<'a> {
    pub image: Image<'a>,
    pub tail: Tail,
    pub sections: IndexVec<SectionIndex, Section<'a>>,
    pub segments: Vec<Segment>,
    /// The sections that are not loaded, and have been written anew.
    pub written: BTreeSet<SectionIndex>,
}

impl Output<'_> {
    pub fn replace_unloaded(&mut self, index: SectionIndex, bytes: Vec<u8>) {
        (self.sections[index].size, self.sections[index].offset) = (bytes.len() as u64, self.tail.append(bytes));
        self.written.insert(index);
    }

    /// Writes a section of the input at the end of the file.
    pub fn move_unloaded(&mut self, index: SectionIndex) {
        let old = self.image.elf.sections[index];
        self.sections[index].offset = self.tail.append(Vec::new());
        self.tail.push(Piece::Kept(old.offset as usize..old.offset as usize + old.bytes.len()));
        self.written.insert(index);
    }

    /// Adds a section for bytes that are loaded at their offset from the start of the first segment.
    fn cover(&mut self, name: &'static [u8], offsets: Range<u64>) {
        let (kind, flags, offset) = (abi::SHT_PROGBITS, abi::SHF_ALLOC, offsets.start);
        let (address, size) = (self.first_segment().address + offset, offsets.end - offset);
        self.sections.push(Section { name, kind, flags, address, offset, size, alignment: 8, ..Section::default() });
    }

    fn first_segment(&mut self) -> &mut Segment {
        self.segments.iter_mut().find(|segment| segment.kind == abi::PT_LOAD).expect("parsing found one")
    }

    fn grow_first_segment(&mut self, size: u64) {
        let first = self.first_segment();
        (first.file_size, first.memory_size) = (first.file_size.max(size), first.memory_size.max(size));
    }

    /// Moves everything up in the file by `prefix` bytes, which the first segment then starts with.
    fn make_room_in_front(&mut self, prefix: u64) {
        // `__ehdr_start` still names the old header, through which a static C library may look for the program headers.
        let mut old = *self.image.elf.header;
        old.e_phoff.set(LE, HEADER.wrapping_sub(prefix));
        old.e_phnum.set(LE, self.segments.len() as u16);
        self.image.put(0, object::bytes_of(&old));

        self.sections.iter_mut().skip(1).for_each(|section| section.offset += prefix);
        let stored = self.segments.iter_mut().filter(|segment| segment.kind != abi::PT_GNU_STACK);
        stored.for_each(|segment| segment.offset += prefix);
        let first = self.first_segment();
        (first.offset, first.address) = (0, Address(first.address.0 - prefix));
        (first.file_size, first.memory_size) = (first.file_size + prefix, first.memory_size + prefix);
        self.image.bytes.splice(0..0, std::iter::repeat_n(0, prefix as usize));
    }

    /// Adds a segment for the program headers, and returns its offset. Linux before 5.18, and a static program itself,
    /// take that offset for their distance from the start of the first segment. So the two must be equal.
    fn add_segment_for_headers(&mut self, layout: &Layout) -> Result<u64> {
        /// The file is padded up to the end of its static data.
        const MOST_PADDING: u64 = 256 << 20;
        let base = self.first_segment().address;
        let last = self.segments.iter().rposition(|segment| segment.kind == abi::PT_LOAD).expect("parsing found one");
        let memory_end = self.segments[last].address + self.segments[last].memory_size;
        let offset = (memory_end - base).max(self.tail.end()).next_multiple_of(layout.page);
        ensure!(
            offset - self.tail.end() <= MOST_PADDING,
            "this ELF file has no room for more program headers: link it with `-no-pie`, or with less static data"
        );
        let size = (self.segments.len() as u64 + 1) * PROGRAM_HEADER + layout.spare;
        let segment =
            Segment { offset, address: base + offset, file_size: size, memory_size: size, ..self.segments[last] };
        self.segments.insert(last + 1, segment);
        // GNU strip misplaces a segment that holds no section.
        self.cover(b".instrument.spare", offset + size - layout.spare..offset + size);
        let headers = self.program_headers(offset);
        self.tail.write_at(offset, [headers, vec![0; layout.spare as usize]].concat());
        Ok(offset)
    }

    /// The program headers, as they are when written at an offset.
    fn program_headers(&mut self, offset: u64) -> Vec<u8> {
        let (address, size) = (self.first_segment().address + offset, self.segments.len() as u64 * PROGRAM_HEADER);
        for own in self.segments.iter_mut().filter(|segment| segment.kind == abi::PT_PHDR) {
            (own.offset, own.address, own.file_size, own.memory_size) = (offset, address, size, size);
        }
        object::bytes_of_slice(&self.segments.iter().map(Segment::encode).collect::<Vec<_>>()).to_vec()
    }

    /// Writes the names of all sections, and returns the offset of each.
    fn write_section_names(&mut self) -> Result<Vec<u32>> {
        let index = SectionIndex::new(self.image.elf.header.e_shstrndx.get(LE).0.into());
        let old = self.sections.get(index).context("this ELF file is damaged: it has no section names")?;
        // Some linkers keep symbol names in the same table.
        let mut names = self.tail.written_at(old.offset).unwrap_or(old.bytes).to_vec();
        let offsets = self.sections.iter().map(|section| add_string(&mut names, section.name)).collect();
        self.replace_unloaded(index, names);
        Ok(offsets)
    }

    pub fn write_headers(mut self, layout: &Layout) -> Result<Contents> {
        let headers_end = HEADER + self.segments.len() as u64 * PROGRAM_HEADER;
        let (mut offset, mut prefix) = (HEADER, 0);
        match layout.headers {
            Headers::InPlace(_) => {
                let end = headers_end + layout.spare;
                ensure!(
                    self.image.bytes.len() as u64 >= end,
                    "this ELF file is too small to hold more program headers"
                );
                self.grow_first_segment(end);
                // patchelf would move the dynamic section, which must be writable, into bytes that no section holds.
                if layout.spare != 0 {
                    self.cover(b".instrument.spare", headers_end..end);
                }
            }
            Headers::InFront(size) => {
                self.cover(b".instrument.old_header", 0..HEADER);
                prefix = size;
            }
            Headers::AtEnd => offset = self.add_segment_for_headers(layout)?,
        }
        let names = self.write_section_names()?;
        if prefix != 0 {
            self.make_room_in_front(prefix);
        }
        let sections: Vec<_> = self.sections.iter().zip(names).map(|(section, name)| section.encode(name)).collect();
        let mut header = *self.image.elf.header;
        header.e_shoff.set(LE, self.tail.append(object::bytes_of_slice(&sections).to_vec()) + prefix);
        header.e_shnum.set(LE, sections.len() as u16);

        if offset == HEADER {
            let headers = self.program_headers(offset);
            self.image.put(offset, &headers);
        }
        header.e_phoff.set(LE, offset);
        header.e_phnum.set(LE, self.segments.len() as u16);
        header.e_entry.set(LE, self.image.entry.0);
        self.image.put(0, object::bytes_of(&header));
        Ok(Contents { head: self.image.bytes, rest: self.tail.pieces })
    }
}
