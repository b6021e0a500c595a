//! The notes that describe the code: its build id, and the control-flow protection that it supports.

use std::ops::Range;

use object::elf as abi;

use super::Elf;

/// The bytes before a GNU note's descriptor: two sizes, a type and the name `GNU`.
const NOTE_HEADER: usize = 16;

impl Elf<'_> {
    /// The file offsets of the descriptor of the note in a section.
    fn note(&self, name: &str) -> Option<Range<usize>> {
        let section = self.section(name).filter(|section| section.is_loaded() && section.bytes.len() > NOTE_HEADER)?;
        let size = u32::from_le_bytes(*section.bytes[4..].first_chunk()?) as usize;
        let start = section.offset as usize + NOTE_HEADER;
        Some(start..start + size.min(section.bytes.len() - NOTE_HEADER))
    }

    /// The file offsets of the build id.
    pub fn build_id_range(&self) -> Option<Range<usize>> {
        self.note(".note.gnu.build-id")
    }

    /// The file offset of a property's 32-bit value.
    pub fn property_offset(&self, kind: abi::GnuPropertyType) -> Option<usize> {
        let Range { mut start, end } = self.note(".note.gnu.property")?;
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
