//! Notes, and those that describe the code: its build id, and the control-flow protection that it supports.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self as abi, FileHeader64};
use object::read::elf::NoteIterator;

use super::{Elf, Section};

pub struct Note<'a> {
    /// Who defines its kinds, such as `GNU`.
    pub name: &'a [u8],
    pub kind: abi::NoteType,
    pub contents: &'a [u8],
    /// Where the contents are in the section.
    pub offset: usize,
}

impl<'a> Section<'a> {
    /// The notes of a `SHT_NOTE` section, up to the first that is damaged.
    pub fn notes(&self) -> impl Iterator<Item = Note<'a>> + use<'a> {
        let bytes = if self.kind == abi::SHT_NOTE { self.bytes } else { &[] };
        let notes = NoteIterator::<FileHeader64<LE>>::new(LE, self.alignment, bytes).into_iter().flatten();
        notes.map_while(Result::ok).map(move |note| Note {
            name: note.name(),
            kind: note.n_type(LE),
            contents: note.desc(),
            offset: note.desc().as_ptr().addr().saturating_sub(bytes.as_ptr().addr()),
        })
    }
}

impl Elf<'_> {
    /// The file offsets of the contents of one of GNU's notes.
    fn gnu_note(&self, kind: abi::NoteType) -> Option<Range<usize>> {
        self.sections.iter().filter(|section| section.is_loaded()).find_map(|section| {
            let note =
                section.notes().find(|note| note.name == b"GNU" && note.kind == kind && !note.contents.is_empty())?;
            let start = section.offset as usize + note.offset;
            Some(start..start + note.contents.len())
        })
    }

    /// The file offsets of the build id.
    pub fn build_id_range(&self) -> Option<Range<usize>> {
        self.gnu_note(abi::NT_GNU_BUILD_ID)
    }

    /// The file offset of a property's 32-bit value.
    pub fn property_offset(&self, kind: abi::GnuPropertyType) -> Option<usize> {
        let Range { mut start, end } = self.gnu_note(abi::NT_GNU_PROPERTY_TYPE_0)?;
        while start + 12 <= end {
            if word(self.bytes, start) == kind.0 {
                return Some(start + 8);
            }
            start += 8 + (word(self.bytes, start + 4) as usize).next_multiple_of(8);
        }
        None
    }

    /// Whether all of the file's code declares a feature, such as support for shadow stacks.
    pub fn has_feature(&self, property: abi::GnuPropertyType, bit: u32) -> bool {
        self.property_offset(property).is_some_and(|offset| word(self.bytes, offset) & bit != 0)
    }
}

fn word(bytes: &[u8], offset: usize) -> u32 {
    bytes[offset..].first_chunk().map_or(0, |word| u32::from_le_bytes(*word))
}
