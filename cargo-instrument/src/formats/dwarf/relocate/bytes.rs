//! Changes numbers within a section, and keeps track of a section that is written again.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use gimli::{EndianSlice, LittleEndian, Reader as _};

use crate::formats::dwarf::sections::Reader;

/// Where a little-endian number is in its section.
pub struct Field(pub Range<usize>);

impl Field {
    pub fn read(&self, section: &[u8]) -> Result<u64> {
        let bytes = section.get(self.0.clone()).context("an offset is out of bounds")?;
        Ok(EndianSlice::new(bytes, LittleEndian).read_address(bytes.len() as u8)?)
    }

    pub fn write(&self, section: &mut [u8], value: u64) -> Result<()> {
        let (bytes, size) = (value.to_le_bytes(), self.0.len());
        let fits = matches!(size, 2 | 4 | 8) && bytes[size..].iter().all(|&byte| byte == 0);
        ensure!(fits, "the field at {:#x} has no room for its new value", self.0.start);
        section.get_mut(self.0.clone()).context("an offset is out of bounds")?.copy_from_slice(&bytes[..size]);
        Ok(())
    }
}

/// The new content of a section whose parts change in size.
#[derive(Default)]
pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// In order: the old and new offset of everything that may be pointed at.
    starts: Vec<(usize, usize)>,
}

impl Rewritten {
    /// Writes each unit of `section` again. `rewrite` is given what follows the unit's length.
    pub fn of_units(section: &[u8], mut rewrite: impl FnMut(Reader, &mut Self) -> Result<()>) -> Result<Self> {
        let (mut rest, mut new) = (EndianSlice::new(section, LittleEndian), Self::default());
        while !rest.is_empty() {
            new.start(section.len() - rest.len());
            let (length, format) = rest.read_initial_length()?;
            ensure!(format == gimli::Format::Dwarf32, "it is in the 64-bit format");
            let length_field = Field(new.bytes.len()..new.bytes.len() + 4);
            new.bytes.extend([0; 4]);
            rewrite(rest.split(length)?, &mut new)?;
            let length = new.bytes.len() - length_field.0.end;
            length_field.write(&mut new.bytes, length as u64)?;
        }
        Ok(new)
    }

    /// Says that what is written next was at the offset `old`.
    pub fn start(&mut self, old: usize) {
        self.starts.push((old, self.bytes.len()));
    }

    pub fn new_offset(&self, old: usize) -> Result<u64> {
        let found = self.starts.binary_search_by_key(&old, |start| start.0).ok();
        Ok(self.starts[found.with_context(|| format!("nothing starts at {old:#x}"))?].1 as u64)
    }

    pub fn write_uleb128(&mut self, value: u64) {
        wasm_encoder::Encode::encode(&value, &mut self.bytes);
    }

    pub fn write_address(&mut self, address: u64, size: usize) {
        self.bytes.extend(address.to_le_bytes().iter().take(size));
    }
}
