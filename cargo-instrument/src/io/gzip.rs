//! The gzip in and around profiles: expanded within a limit, and written where a file's name asks for it.

use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::io::files;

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

/// [`files::write_output`], compressed if the name ends in `.gz`.
pub fn write_output(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if !is_asked_for(path) {
        return files::write_output(path, fill);
    }
    files::write_output(path, |file| {
        let mut out = BufWriter::new(GzEncoder::new(file, Compression::fast()));
        fill(&mut out)?;
        out.into_inner().map_err(std::io::IntoInnerError::into_error)?.finish()?;
        Ok(())
    })
}
