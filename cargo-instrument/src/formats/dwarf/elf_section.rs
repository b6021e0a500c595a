//! The bytes of one DWARF section.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use gimli::{EndianSlice, LittleEndian};
use object::ObjectSection;

/// A compressed section may expand to this many times the size of its file. Real ones stay under ten.
const EXPANSION_LIMIT: u64 = 64;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Decompresses it, if it is compressed.
pub(super) fn contents<'a>(section: &object::Section<'a, '_>, file_size: usize) -> Result<Cow<'a, [u8]>> {
    let data = section.compressed_data()?;
    ensure!(
        data.uncompressed_size / EXPANSION_LIMIT <= file_size as u64,
        "{} expands to more than {EXPANSION_LIMIT} times the file's size",
        section.name().unwrap_or_default()
    );
    Ok(data.decompress()?)
}
