//! The gzip in and around profiles: expanded within a limit, and written where a file's name asks for it.

use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The bytes that are read between checks.
const STEP: u64 = 1 << 20;

/// `check` gets the number of bytes used so far and the number that they gave, and may refuse to go on. Judged so, a
/// large bomb is refused as early as a small one.
pub fn expand(packed: &[u8], check: impl Fn(u64, u64) -> Result<()>) -> Result<Vec<u8>> {
    let (mut decoder, mut plain) = (MultiGzDecoder::new(packed), Vec::new());
    loop {
        ensure!(plain.try_reserve(STEP as usize).is_ok(), "there is not enough memory to expand its gzip data");
        if decoder.by_ref().take(STEP).read_to_end(&mut plain).context("its gzip data is damaged")? == 0 {
            return Ok(plain);
        }
        check((packed.len() - decoder.get_ref().len()) as u64, plain.len() as u64)?;
    }
}

pub fn is_asked_for(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

/// Writes what `fill` gives to `file`, compressed.
pub fn compress(file: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(GzEncoder::new(file, Compression::fast()));
    fill(&mut out)?;
    out.into_inner().map_err(std::io::IntoInnerError::into_error)?.finish()?;
    Ok(())
}
