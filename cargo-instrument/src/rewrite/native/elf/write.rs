//! Writes the output: the input with patches in place, then the new segments, symbols and section headers.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use object::elf as abi;
use object::{LittleEndian as LE, U32, U64};

use super::dynamic::{self, Import};
use super::image::Image;
use super::layout::{Headers, Layout, TABLE_TAGS, points_to};
use super::output::Output;
use super::strip;
use super::symbols::{self, NewSymbol};
use super::tail::Tail;
use crate::formats::elf::{Elf, Section, Segment, SymbolIndex};
use crate::model::function::Address;
use crate::model::moved::Extension;
use crate::rewrite::interface::{Contents, Piece};

/// The section that holds the added code, and so marks a file as instrumented.
pub const ADDED_CODE: &str = ".instrument.text";

/// The contents of the new segments, in order of address.
pub struct Additions<'a> {
    /// At [`Layout::start`], followed by `zeroed` bytes.
    pub data: Vec<u8>,
    pub zeroed: u64,
    pub code: (Address, Vec<u8>),
    /// The three parts of the last segment.
    pub frames: (Address, Vec<u8>),
    pub frame_index: (Address, Vec<u8>),
    pub constants: (Address, Vec<u8>),
    pub symbols: &'a [NewSymbol],
    pub imports: &'a [Import],
    pub extensions: Vec<Extension<'a>>,
    /// Whether to leave out the symbol table and the debug information.
    pub strips: bool,
}

/// Puts the patched image and the additions together.
pub fn finish(mut image: Image, layout: &Layout, mut added: Additions) -> Result<Contents> {
    let grows = |section: &Section| {
        added.extensions.iter().any(|it| section.kind == abi::SHT_SYMTAB || is_extended(section, it))
    };
    let stripped = if added.strips { strip::sections(image.elf) } else { BTreeSet::new() };
    let changed = image.elf.sections.iter_enumerated().filter(|(index, it)| grows(it) || stripped.contains(index));
    let kept_end = kept_end(image.elf, image.bytes.len(), changed.map(|(_, section)| section));
    let kept = image.bytes.len()..kept_end;
    let mut output = Output {
        sections: image.elf.sections.clone(),
        segments: std::mem::take(&mut image.segments),
        tail: Tail::new(kept),
        written: BTreeSet::new(),
        image,
    };
    // A jump may stand in the gap after a section, and `strip` keeps only bytes that are part of one.
    for section in output.sections.iter_mut().filter(|section| section.is_code()) {
        section.size = output.image.elf.slack_after(section).end - section.address;
    }
    let (extensions, symbols, strips) = (std::mem::take(&mut added.extensions), added.symbols, added.strips);
    output.add_segments(layout, added)?;
    for (index, bytes) in std::mem::take(&mut output.image.replaced) {
        output.replace_unloaded(index, bytes);
    }
    if strips {
        output.strip(&stripped);
    } else {
        extensions.into_iter().try_for_each(|extension| output.extend_section(extension))?;
        output.add_symbols(symbols);
    }
    for (index, old) in output.image.elf.sections.iter_enumerated() {
        if !old.bytes.is_empty() && old.offset as usize >= kept_end && !output.written.contains(&index) {
            output.move_unloaded(index);
        }
    }
    output.write_headers(layout)
}

fn is_extended(section: &Section, extension: &Extension) -> bool {
    section.name == extension.section.as_bytes() && !section.is_loaded()
}

/// How much of the input stays at its offset. The sections from the first one that changes are written anew
/// after the added segments. But a file that has other data there stays whole, since the program may read that by its offset.
fn kept_end<'a>(elf: &Elf, loaded_end: usize, changed: impl Iterator<Item = &'a Section<'a>>) -> usize {
    let Some(first) = changed.map(|section| section.offset as usize).min() else { return elf.bytes.len() };
    let headers = (elf.header.e_shoff.get(LE) as usize, elf.sections.len() * size_of::<abi::SectionHeader64<LE>>());
    let sections = elf.sections.iter().map(|section| (section.offset as usize, section.bytes.len()));
    let mut held: Vec<(usize, usize)> =
        sections.chain([headers]).filter(|&(at, size)| size != 0 && at + size > first).collect();
    held.sort_unstable();
    let mut end = first;
    for (start, size) in held.into_iter().chain([(elf.bytes.len(), 0)]) {
        if first < loaded_end || elf.bytes.get(end..start).is_none_or(|gap| gap.iter().any(|&byte| byte != 0)) {
            return elf.bytes.len();
        }
        end = start + size;
    }
    first
}

/// The contents of a compressed section.
fn compress(pieces: &[&[u8]]) -> Result<Vec<u8>> {
    let header = abi::CompressionHeader64 {
        ch_type: U32::new(LE, abi::ELFCOMPRESS_ZLIB),
        ch_reserved: U32::new(LE, 0),
        ch_size: U64::new(LE, pieces.iter().map(|piece| piece.len() as u64).sum()),
        ch_addralign: U64::new(LE, 1),
    };
    let mut encoder = ZlibEncoder::new(object::bytes_of(&header).to_vec(), Compression::default());
    pieces.iter().try_for_each(|piece| encoder.write_all(piece))?;
    Ok(encoder.finish()?)
}

impl Output<'_> {
    fn add_segments(&mut self, layout: &Layout, added: Additions) -> Result<()> {
        let flags = |extra: abi::SectionFlags| abi::SectionFlags(abi::SHF_ALLOC.0 | extra.0);
        let mut data = self.start_segment(layout, layout.start, abi::PF_W);
        self.add_section(&mut data, ".instrument.data", flags(abi::SHF_WRITE), (layout.start, added.data));
        self.sections.push(Section {
            name: b".instrument.bss",
            kind: abi::SHT_NOBITS,
            address: layout.start + data.file_size,
            offset: data.offset + data.file_size,
            size: added.zeroed,
            ..self.sections[self.sections.len() - 1]
        });
        data.memory_size += added.zeroed;

        let mut code = self.start_segment(layout, added.code.0, abi::PF_X);
        self.add_section(&mut code, ADDED_CODE, flags(abi::SHF_EXECINSTR), added.code);

        // Debuggers find unwind tables by name. The old ones stay, since a static program registers them itself.
        for section in &mut self.sections {
            match section.name {
                b".eh_frame" => section.name = b".instrument.old_frames",
                b".eh_frame_hdr" => section.name = b".instrument.old_frame_index",
                _ => continue,
            }
            section.kind = abi::SHT_PROGBITS;
        }
        let mut constants = self.start_segment(layout, added.frames.0, abi::PF_R);
        self.add_section(&mut constants, ".eh_frame", abi::SHF_ALLOC, added.frames);
        self.add_section(&mut constants, ".eh_frame_hdr", abi::SHF_ALLOC, added.frame_index);
        let index = self.sections[self.sections.len() - 1];
        self.segments.retain(|segment| segment.kind != abi::PT_GNU_EH_FRAME);
        self.segments.push(Segment {
            kind: abi::PT_GNU_EH_FRAME,
            flags: abi::PF_R,
            offset: index.offset,
            address: index.address,
            file_size: index.size,
            memory_size: index.size,
            alignment: 4,
        });
        self.add_section(&mut constants, ".instrument.rodata", abi::SHF_ALLOC, added.constants);
        self.move_sections(&mut constants, layout, added.imports)?;

        // Loadable segments must be in order of address.
        let last = self.segments.iter().rposition(|segment| segment.kind == abi::PT_LOAD).map_or(0, |last| last + 1);
        self.segments.splice(last..last, [data, code, constants]);
        Ok(())
    }

    fn start_segment(&mut self, layout: &Layout, address: Address, access: abi::ProgramFlags) -> Segment {
        let offset = self.tail.end().next_multiple_of(layout.page);
        let flags = abi::ProgramFlags(abi::PF_R.0 | access.0);
        Segment { kind: abi::PT_LOAD, flags, offset, address, file_size: 0, memory_size: 0, alignment: layout.page }
    }

    /// Writes at the end of the segment that ends the file, and returns the offset.
    fn append(&mut self, segment: &mut Segment, address: Address, bytes: Vec<u8>) -> u64 {
        let offset = segment.offset + (address - segment.address);
        self.tail.write_at(offset, bytes);
        segment.file_size = self.tail.end() - segment.offset;
        segment.memory_size = segment.file_size;
        offset
    }

    fn add_section(
        &mut self,
        segment: &mut Segment,
        name: &'static str,
        flags: abi::SectionFlags,
        (address, bytes): (Address, Vec<u8>),
    ) {
        let (name, kind, size) = (name.as_bytes(), abi::SHT_PROGBITS, bytes.len() as u64);
        let offset = self.append(segment, address, bytes);
        self.sections.push(Section { name, kind, flags, address, offset, size, alignment: 8, ..Section::default() });
    }

    /// Moves the sections that have grown or are in the program headers' way, with all that points to them.
    fn move_sections(&mut self, segment: &mut Segment, layout: &Layout, imports: &[Import]) -> Result<()> {
        let elf = self.image.elf;
        let mut moved = dynamic::add_imports(elf, &self.image.bytes, imports)?;
        if let Headers::InPlace(evicted) = &layout.headers {
            for &index in evicted {
                moved.entry(index).or_insert_with(|| self.image.contents(&elf.sections[index]));
            }
        }
        for (index, bytes) in moved {
            let old = &elf.sections[index];
            let address = (segment.address + segment.file_size).align_up(old.alignment.min(layout.page));
            let (size, offset) = (bytes.len() as u64, self.append(segment, address, bytes));
            self.sections[index] = Section { address, offset, size, ..*old };
            for part in self.segments.iter_mut().filter(|part| points_to(part, old) && part.offset == old.offset) {
                (part.address, part.offset) = (address, offset);
            }
            for (tag, size_tag) in TABLE_TAGS.into_iter().filter(|&(tag, _)| elf.section_of_tag(tag) == Some(index)) {
                self.image.tags.insert(tag, address.0);
                self.image.tags.extend(size_tag.map(|tag| (tag, size)));
            }
        }
        if let Some(dynamic) = elf.segment(abi::PT_DYNAMIC).filter(|dynamic| dynamic.file_size != 0) {
            self.image.put(dynamic.offset, &dynamic::with_tags(&elf.dynamic, &self.image.tags)?);
        }
        Ok(())
    }

    fn extend_section(&mut self, extension: Extension) -> Result<()> {
        let Some(index) = self.sections.position(|section| is_extended(section, &extension)) else { return Ok(()) };
        let old = self.sections[index];
        if old.has(abi::SHF_COMPRESSED) {
            let added = extension.added.iter().map(Vec::as_slice);
            self.replace_unloaded(index, compress(&Vec::from_iter([extension.original].into_iter().chain(added)))?);
        } else {
            self.move_unloaded(index);
            for added in extension.added {
                self.sections[index].size += added.len() as u64;
                self.tail.push(Piece::New(added));
            }
        }
        Ok(())
    }

    fn add_symbols(&mut self, new: &[NewSymbol]) {
        let elf = self.image.elf;
        let Some(index) = elf.sections.position(|section| section.kind == abi::SHT_SYMTAB) else { return };
        let (first_global, names_index) = (SymbolIndex::from_raw(elf.sections[index].info), elf.sections[index].link);
        let mut table = self.image.contents(&elf.sections[index]);
        let mut names = self.image.contents(&elf.sections[names_index]);
        for (other, old) in elf.sections.iter_enumerated() {
            if old.address != self.sections[other].address {
                symbols::shift(&mut table, other, self.sections[other].address - old.address);
            }
            let is_kept_table = old.kind == abi::SHT_RELA && old.link == index && !old.is_loaded();
            if is_kept_table && old.relocations().any(|relocation| relocation.symbol >= first_global) {
                let mut relocations = old.bytes.to_vec();
                symbols::renumber(&mut relocations, first_global, new.len() as u32);
                self.replace_unloaded(other, relocations);
            }
        }
        let code = self.sections.position(|section| section.name == ADDED_CODE.as_bytes()).unwrap_or_default();
        symbols::insert_locals(&mut table, &mut names, first_global, code, new);
        self.sections[index].info = first_global.raw().saturating_add(new.len() as u32);
        self.replace_unloaded(index, table);
        self.replace_unloaded(names_index, names);
    }
}
