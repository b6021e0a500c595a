//! Undoes the compression and the text encoding of an input.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;

use crate::files;

/// Any gzip file may grow to this many bytes.
const ALWAYS_ALLOWED: u64 = 256 << 20;
/// A larger one may grow by this factor. Real profiles grow 5 to 20 times.
const MOST_GROWTH: u64 = 100;

/// Decompresses gzip, and turns text that has a byte-order mark into plain UTF-8. Other bytes stay, valid or not.
pub fn unpack(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let limit = ALWAYS_ALLOWED.max(bytes.len() as u64 * MOST_GROWTH);
        let mut plain = Vec::new();
        MultiGzDecoder::new(&bytes[..]).take(limit + 1).read_to_end(&mut plain).context("its gzip data is damaged")?;
        ensure!(plain.len() as u64 <= limit, "it expands to over {} MiB; decompress it first", limit >> 20);
        bytes = plain;
    }
    if Encoding::for_bom(&bytes).is_some() {
        return Ok(files::decode(&bytes)?.into_bytes());
    }
    Ok(bytes)
}
