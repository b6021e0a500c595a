//! Reading and writing files: text as people save it, and outputs that appear whole or not at all.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Maps a file into memory.
pub fn map(path: &Path) -> Result<memmap2::Mmap> {
    let file = File::open(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    // SAFETY: the mapping is only read. Tools replace their outputs rather than truncate them in place.
    unsafe { memmap2::Mmap::map(&file) }.with_context(|| format!("cannot read `{}`", path.display()))
}

/// Reads UTF-8 or UTF-16 text, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!malformed, "`{}` is not valid {} text", path.display(), encoding.name());
    Ok(text.into_owned())
}

/// Replaces `path` with what `fill` writes, or leaves it as it was.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let write = || -> Result<()> {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
        fill(&mut file)?;
        file.into_inner()?.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write `{}`", path.display()))
}
