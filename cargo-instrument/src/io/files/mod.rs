//! Reading and writing files: text as people save it, and outputs that appear whole or not at all.

mod interrupt;
mod outputs;
mod text;

use std::fs::File;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::packed::{Packing, WASM_MAGIC};
#[cfg(unix)]
pub use interrupt::is_ignored;
pub use interrupt::leave_interrupts_to_child;
pub use outputs::{Mode, Outputs, is_stream, replaces};
pub use text::{as_utf8, decode, read_text, read_toml};

/// Maps a regular file into memory.
pub fn map(path: &Path) -> Result<memmap2::Mmap> {
    let map = || -> Result<_> {
        // Opening a pipe would wait for its writer.
        let kind = path.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a folder, not a file");
        ensure!(kind.is_file(), "it is a pipe or a device; save its content to a file first");
        // SAFETY: the mapping is only read. Tools replace their outputs rather than truncate them in place.
        // It is private because some file systems, such as FUSE with `direct_io`, refuse a shared one.
        Ok(unsafe { memmap2::MmapOptions::new().map_copy_read_only(&File::open(path)?) }?)
    };
    map().with_context(|| format!("cannot read `{}`", path.display()))
}

/// As [`map`], for a file that may be a wasm module. A compressed one is expanded.
pub fn map_module(path: &Path) -> Result<memmap2::Mmap> {
    let file = map(path)?;
    // A browser that downloads such a file expands it and keeps its name. Otherwise the name stands in for first bytes
    // that are too damaged to tell.
    let promised = Packing::of_name(path).filter(|_| content_extension(path) == Some("wasm"));
    match Packing::of_module(&file).or(promised.filter(|_| !file.is_empty() && !file.starts_with(WASM_MAGIC))) {
        Some(packing) => packing.expand(&file).with_context(|| format!("cannot read `{}`", path.display())),
        None => Ok(file),
    }
}

/// Replaces `path` with what `fill` writes, or leaves it as it was. A device or pipe is written to instead.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    write_with(Outputs::default(), path, fill)
}

fn write_with(mut outputs: Outputs, path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A symbolic link stays one, and the file behind it is replaced.
    let behind = path.canonicalize().ok().filter(|_| path.is_symlink() && !is_stream(path));
    outputs.add_as(behind.as_deref().unwrap_or(path), path, fill)?;
    outputs.commit()
}

/// Writes the output that the user named, whole or not at all, or for `-` to stdout. It must be none of `inputs`.
pub fn write_output(
    path: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if path != "-" {
        let mut outputs = Outputs::default();
        inputs.into_iter().for_each(|input| outputs.protect(input.as_ref()));
        return write_with(outputs, path, fill);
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

/// The extension that says what a file holds, which for `x.json.gz` is `json`.
pub fn content_extension(path: &Path) -> Option<&str> {
    let path = if Packing::of_name(path).is_some() { Path::new(path.file_stem()?) } else { path };
    path.extension()?.to_str()
}

/// The last part of `path`.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The path as the user would type it here.
pub fn relative(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|current| path.strip_prefix(current).ok()).unwrap_or(path)
}

/// An absolute path without `.` and `..`. It need not exist.
pub fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            component => plain.push(component),
        }
    }
    plain
}

/// A path as TOML, CMake and Bazel spell it on every system.
pub fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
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
