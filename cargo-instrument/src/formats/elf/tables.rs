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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_ends_at_its_zero_or_at_the_end_of_the_table() {
        let mut table = vec![0];
        let offset = add_string(&mut table, b"main");
        assert_eq!(string_at(&table, offset), b"main");
        assert_eq!(string_at(&table[..3], offset), b"ma");
        assert_eq!(string_at(&table, 99), b"");
    }

    #[test]
    fn a_table_past_the_end_of_the_file_is_named_in_the_error() {
        assert_eq!(table::<u8>(b"abcd", 1, 3, "the names").unwrap(), b"bcd");
        for (offset, count) in [(1, 4), (5, 1), (0, u64::MAX)] {
            let error = table::<u8>(b"abcd", offset, count, "the names").unwrap_err().to_string();
            assert!(error.contains(&format!("the names at offset {offset}")), "{error}");
        }
    }

    #[test]
    fn names_may_share_bytes_only_up_to_the_limit() {
        let file = [b'x'; 100];
        assert!(check_names(&file, [0; 16].into_iter(), &file).is_ok());
        assert!(check_names(&file, [0; 17].into_iter(), &file).is_err());
    }
}
