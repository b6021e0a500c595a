//! Encodes a unit that is to follow the input's, before it is known where in each section it will go.

use gimli::write::{self, Writer};
use gimli::{LittleEndian, SectionId};

/// One unit's part of each section.
pub(super) struct Written {
    pub abbreviations: Part,
    pub entries: Part,
    pub lines: Part,
}

#[derive(Clone)]
pub(super) struct Part {
    pub bytes: write::EndianVec<LittleEndian>,
    /// The fields that must be given the offset of the unit's part of another section.
    pub offsets: Vec<(usize, SectionId)>,
}

impl Written {
    pub fn of(unit: write::Unit) -> write::Result<Self> {
        let mut sections =
            write::Sections::new(Part { bytes: write::EndianVec::new(LittleEndian), offsets: Vec::new() });
        let mut dwarf = write::Dwarf::new();
        dwarf.units.add(unit);
        dwarf.write(&mut sections)?;
        Ok(Self {
            abbreviations: sections.debug_abbrev.0,
            entries: sections.debug_info.0,
            lines: sections.debug_line.0,
        })
    }
}

impl Writer for Part {
    type Endian = LittleEndian;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn write(&mut self, bytes: &[u8]) -> write::Result<()> {
        self.bytes.write(bytes)
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> write::Result<()> {
        self.bytes.write_at(offset, bytes)
    }

    /// The unit is alone, so it refers only to the start of another section.
    fn write_offset(&mut self, _offset: usize, section: SectionId, size: u8) -> write::Result<()> {
        self.offsets.push((self.len(), section));
        self.write_udata(0, size)
    }

    /// A symbol is the offset of one of the input's entries.
    fn write_reference(&mut self, symbol: usize, size: u8) -> write::Result<()> {
        self.write_udata(symbol as u64, size)
    }
}
