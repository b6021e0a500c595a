//! Arrays of fixed-size entries, and string tables.

use anyhow::{Context, Result, ensure};
use object::Pod;

/// `count` values at a file offset.
pub fn table<'a, T: Pod>(bytes: &'a [u8], offset: u64, count: u64, what: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    let values = || {
        let rest = bytes.get(usize::try_from(offset).ok()?..)?;
        object::slice_from_bytes(rest, usize::try_from(count).ok()?).ok()
    };
    values().map(|(values, _)| values).with_context(|| {
        format!(
            "this ELF file is truncated or damaged: it ends at byte {}, before the end of {what} at offset {offset}; \
             build or copy it again",
            bytes.len()
        )
    })
}

/// The whole values in a section's bytes.
pub fn entries<T: Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(values, _)| values)
}

pub fn entries_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    let count = bytes.len() / size_of::<T>();
    object::slice_from_bytes_mut(bytes, count).map_or(&mut [], |(values, _)| values)
}

/// The string at an offset in a string table.
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

/// Refuses names that share so many bytes that copies of them would fill the memory.
pub fn check_names(table: &[u8], offsets: impl Iterator<Item = u32>, file: &[u8]) -> Result<()> {
    const MOST_SHARING: u64 = 16;
    let mut total = 0;
    for offset in offsets {
        total += string_at(table, offset).len() as u64;
        ensure!(
            total <= MOST_SHARING * file.len() as u64,
            "this ELF file is damaged: its names add up to more than {MOST_SHARING} times its size"
        );
    }
    Ok(())
}

/// Adds a string to a string table, and returns its offset.
pub fn add_string(table: &mut Vec<u8>, text: &[u8]) -> u32 {
    let offset = table.len() as u32;
    table.extend_from_slice(text);
    table.push(0);
    offset
}
