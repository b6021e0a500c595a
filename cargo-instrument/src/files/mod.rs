//! Reading and writing files: text as people save it, and outputs that appear whole or not at all.

mod interrupt;
mod outputs;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

#[cfg(unix)]
pub use interrupt::is_ignored;
pub use interrupt::leave_interrupts_to_child;
pub use outputs::{Mode, Outputs, is_stream, replaces};

/// The most bytes of a text file that is read whole.
const TEXT_LIMIT: u64 = 1 << 30;
const TOO_LARGE: &str = "it is larger than 1 GiB, the limit for a text file";

/// Maps a regular file into memory.
pub fn map(path: &Path) -> Result<memmap2::Mmap> {
    let map = || -> Result<_> {
        // Opening a pipe would wait for its writer.
        let kind = path.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a folder, not a file");
        ensure!(kind.is_file(), "it is a pipe or a device; save its content to a file first");
        // SAFETY: the mapping is only read. Tools replace their outputs rather than truncate them in place.
        Ok(unsafe { memmap2::Mmap::map(&File::open(path)?) }?)
    };
    map().with_context(|| format!("cannot read `{}`", path.display()))
}

/// Reads UTF-8 or UTF-16 text from a file or a pipe, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || -> Result<String> {
        let metadata = path.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder, not a file");
        ensure!(metadata.len() <= TEXT_LIMIT, TOO_LARGE);
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        File::open(path)?.take(TEXT_LIMIT).read_to_end(&mut bytes)?;
        ensure!((bytes.len() as u64) < TEXT_LIMIT, TOO_LARGE);
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read `{}`", path.display()))
}

/// Decodes UTF-8, or UTF-16 that has a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(bytes.len() as u64 <= TEXT_LIMIT, TOO_LARGE);
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!text.contains('\0'), "it is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text");
    ensure!(!malformed, "it is not valid {} text; save it as UTF-8", encoding.name());
    Ok(text.into_owned())
}

/// Replaces `path` with what `fill` writes, or leaves it as it was. A device or pipe is written to instead.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut outputs = Outputs::default();
    // A symbolic link stays one, and the file behind it is replaced.
    let behind = path.canonicalize().ok().filter(|_| path.is_symlink() && !is_stream(path));
    outputs.add_with(behind.as_deref().unwrap_or(path), fill)?;
    outputs.commit()
}

/// Writes a file whole or not at all, or for `-` to stdout.
pub fn write_output(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if path != "-" {
        return write_atomically(path, fill);
    }
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    fill(&mut out)?;
    Ok(out.flush()?)
}

/// `path` with `suffix` added to its file name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The last part of `path`.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// Whether two paths lead to the same existing file.
pub fn same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

/// Whether the file has an execute permission.
#[cfg(unix)]
pub fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o111 != 0)
}

#[cfg(not(unix))]
pub fn is_executable(_: &Path) -> bool {
    false
}
