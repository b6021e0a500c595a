//! Reads text as people save it: UTF-8, or UTF-16 with a byte-order mark.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The most bytes of one kind of text file.
#[derive(Clone, Copy)]
struct Limit {
    bytes: u64,
    refusal: &'static str,
}

const TEXT: Limit = Limit { bytes: 1 << 30, refusal: "it is larger than 1 GiB, the limit for a text file" };
/// Parsed TOML takes up to 150 times its size.
const TOML: Limit = Limit { bytes: 16 << 20, refusal: "it is larger than 16 MiB, the limit for a TOML file" };

/// Reads a file or a pipe, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    read(path, TEXT)
}

/// As [`read_text`], for text that is to be parsed as TOML.
pub fn read_toml(path: &Path) -> Result<String> {
    read(path, TOML)
}

fn read(path: &Path, limit: Limit) -> Result<String> {
    let read = || -> Result<String> {
        let metadata = path.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder, not a file");
        ensure!(metadata.len() <= limit.bytes, limit.refusal);
        let (mut file, mut bytes) = (File::open(path)?, Vec::with_capacity(metadata.len() as usize));
        file.by_ref().take(limit.bytes).read_to_end(&mut bytes)?;
        // A pipe has no length to go by.
        ensure!((bytes.len() as u64) < limit.bytes || file.read(&mut [0])? == 0, limit.refusal);
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read `{}`", path.display()))
}

/// The text in a file's bytes, without its byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(bytes.len() as u64 <= TEXT.bytes, TEXT.refusal);
    let mut text = Vec::with_capacity(bytes.len());
    as_utf8(bytes).read_to_end(&mut text)?;
    ensure!(!text.contains(&0), "it is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text");
    String::from_utf8(text).ok().context("it is not valid UTF-8 text; save it as UTF-8")
}

/// Drops a byte-order mark, and converts from UTF-16 if the mark says so. All other bytes pass, valid or not.
pub fn as_utf8(input: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}
