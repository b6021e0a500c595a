//! Reads an input, and undoes its compression and its text encoding.

use std::io::Read;

use anyhow::{Result, ensure};

use crate::io::{files, gzip};

/// The most bytes of an input, before and after decompression.
const LARGEST: u64 = 4 << 30;
/// Any gzip file may grow to this many bytes.
const ALWAYS_ALLOWED: u64 = 256 << 20;
/// A larger one may grow by this factor. Real profiles grow 5 to 20 times.
const MOST_GROWTH: u64 = 100;
/// The bytes that tell text from a binary file.
const START: usize = 32;

/// Decompresses gzip, and turns text that has a byte-order mark into plain UTF-8. Other bytes stay, valid or not.
/// `size` is the input's length, or 0 if that is unknown.
pub fn unpack(input: impl Read, size: u64) -> Result<Vec<u8>> {
    check_size(size)?;
    let mut input = files::as_utf8(input);
    let mut bytes = Vec::new();
    let has_more = input.by_ref().take(START as u64).read_to_end(&mut bytes)? == START;
    if !bytes.starts_with(&gzip::MAGIC) {
        check_text(&bytes)?;
    }
    // A terminal gives its end only once.
    if has_more {
        bytes.try_reserve_exact(usize::try_from(size)?)?;
        input.take(LARGEST).read_to_end(&mut bytes)?;
    }
    check_size(bytes.len() as u64)?;
    if bytes.starts_with(&gzip::MAGIC) {
        let plain = gzip::expand(&std::mem::take(&mut bytes), check_growth)?;
        files::as_utf8(&plain[..]).read_to_end(&mut bytes)?;
        check_text(&bytes)?;
    }
    Ok(bytes)
}

/// Whether an input that starts like this is neither compressed nor binary.
pub fn is_plain_text(start: &[u8]) -> bool {
    !start.starts_with(&gzip::MAGIC) && check_text(start).is_ok()
}

fn check_growth(used: u64, size: u64) -> Result<()> {
    let limit = ALWAYS_ALLOWED.max(used * MOST_GROWTH);
    ensure!(size <= limit, "it expands to over {} MiB; decompress it first", limit >> 20);
    check_size(size)
}

fn check_size(size: u64) -> Result<()> {
    ensure!(size <= LARGEST, "it holds more than {} GiB, the limit; record a shorter profile", LARGEST >> 30);
    Ok(())
}

fn check_text(bytes: &[u8]) -> Result<()> {
    ensure!(
        bytes.iter().take(START).all(|&byte| byte != 0),
        "it is binary, or UTF-16 without a byte-order mark; give a profile as JSON, or a trace as text"
    );
    Ok(())
}
