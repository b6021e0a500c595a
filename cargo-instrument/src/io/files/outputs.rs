//! A set of files that is replaced together: each is first written in full under a temporary name, and only then
//! are they all renamed.
//!
//! SIGKILL can still come between two renames, so the artifacts are renamed last. A new artifact then always has its
//! new maps. If the old artifact is left, a build system sees that it is out of date and runs the rewrite again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempPath;

use super::interrupt;
use crate::io::gzip;
use crate::io::packed::{Packing, WASM_MAGIC};

const TEMPORARY_PREFIX: &str = ".instrument-";
/// Extensions that promise a compressed file or an archive.
const PACKED: [&str; 12] = ["gz", "br", "zst", "zstd", "xz", "bz2", "lz4", "lzma", "zip", "7z", "tar", "tgz"];

/// Changes that [`Outputs::commit`] makes. Dropping it leaves every file as it was.
#[derive(Default)]
pub struct Outputs {
    changes: Vec<Change>,
    /// The changes that are made after all the others.
    artifacts: Vec<Change>,
    /// The files that no change may touch.
    inputs: Vec<PathBuf>,
}

struct Change {
    path: PathBuf,
    /// `None` removes the file.
    content: Option<TempPath>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Data,
    /// Can be executed.
    Program,
}

impl Outputs {
    pub fn add(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.add_with(path, |file| Ok(file.write_all(bytes)?))
    }

    /// Adds an artifact, which the other files describe. A wasm module is compressed if the name asks for that.
    pub fn add_pieces(&mut self, path: &Path, mode: Mode, pieces: &[&[u8]]) -> Result<()> {
        let is_module = pieces.iter().copied().flatten().take(WASM_MAGIC.len()).eq(WASM_MAGIC);
        if let Some(packing) = Packing::of_name(path).filter(|_| is_module) {
            self.artifacts.extend(stage(path, Mode::Data, 0, |file| Ok(packing.compress(pieces, file)?))?);
            return Ok(());
        }
        if let Some(extension) = packed_extension(path) {
            bail!(
                "cannot write `{}`: the output is not compressed, as `.{extension}` would say\n  \
                 = help: write `{}`, which the maps are then named after, and compress that",
                path.display(),
                path.with_extension("").display()
            );
        }
        let fill = |file: &mut dyn Write| Ok(pieces.iter().try_for_each(|piece| file.write_all(piece))?);
        self.artifacts.extend(stage(path, mode, pieces.iter().map(|piece| piece.len()).sum(), fill)?);
        Ok(())
    }

    /// Adds what `fill` writes, gzipped if the name asks for that. A device or pipe cannot be replaced, and is written to at once.
    pub fn add_with(&mut self, path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.add_as(path, path, fill)
    }

    /// As [`Self::add_with`], for a file that the user knows by another name.
    pub(super) fn add_as(
        &mut self,
        path: &Path,
        name: &Path,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        self.changes.extend(match packed_extension(name) {
            None => stage(path, Mode::Data, 0, fill)?,
            Some("gz") => stage(path, Mode::Data, 0, |file| gzip::compress(file, fill))?,
            Some(other) => bail!("cannot write `{}`: `.{other}` is not written, only `.gz` is", name.display()),
        });
        Ok(())
    }

    /// Makes the commit fail if it would replace or remove this file.
    pub fn protect(&mut self, input: &Path) {
        self.inputs.push(input.to_owned());
    }

    /// Removes a file, if there is one at the commit: another run may write it meanwhile.
    pub fn remove(&mut self, path: &Path) {
        if path.is_file() || !path.exists() {
            self.changes.push(Change { path: path.to_owned(), content: None });
        }
    }

    /// Takes over the changes of another set.
    pub fn append(&mut self, mut other: Self) {
        self.changes.append(&mut other.changes);
        self.artifacts.append(&mut other.artifacts);
        self.inputs.append(&mut other.inputs);
    }

    fn check_names(&self) -> Result<()> {
        let (mut written, mut touched) = (HashSet::new(), HashSet::new());
        for Change { path, content } in self.changes.iter().chain(&self.artifacts) {
            let entry = directory_entry(path);
            ensure!(content.is_none() || written.insert(entry.clone()), "two outputs are named `{}`", path.display());
            touched.insert(entry);
        }
        for input in &self.inputs {
            // An input that is a symbolic link is lost with the link, or with the file behind it.
            let lost = input
                .canonicalize()
                .is_ok_and(|file| touched.contains(&file) || touched.contains(&directory_entry(input)));
            ensure!(!lost, "`{}` is an input, and an output of the same name would replace it", input.display());
        }
        Ok(())
    }

    /// Makes all the changes, or none.
    pub fn commit(self) -> Result<()> {
        self.check_names()?;
        let mut changes = Vec::from_iter(self.changes.into_iter().chain(self.artifacts));
        let Some(last) = changes.last() else { return Ok(()) };
        // Keeps two runs from interleaving their renames. Not every host or file system can lock a folder.
        let _lock = File::open(folder_of(&last.path)).and_then(|folder| folder.lock().map(|()| folder));
        let _uninterrupted = interrupt::temporaries();
        // A file that one change writes is not for another to remove.
        let written = HashSet::<_>::from_iter(
            changes.iter().filter(|it| it.content.is_some()).map(|it| directory_entry(&it.path)),
        );
        changes.retain(|change| change.content.is_some() || !written.contains(&directory_entry(&change.path)));
        let earlier = Vec::from_iter(changes.iter().map(|change| Earlier::keep(&change.path)));
        for index in 0..changes.len() {
            if let Err(error) = changes[index].make() {
                earlier.into_iter().zip(&changes[..index]).rev().for_each(|(was, change)| was.restore(&change.path));
                return Err(error).with_context(|| format!("cannot replace `{}`", changes[index].path.display()));
            }
        }
        Ok(())
    }
}

impl Change {
    fn make(&mut self) -> io::Result<()> {
        match self.content.take() {
            Some(content) => content.persist(&self.path).map_err(|failure| failure.error),
            None if !self.path.exists() => Ok(()),
            None => fs::remove_file(&self.path),
        }
    }
}

/// Writes a file under a temporary name. A device or pipe is written to itself, and leaves no change to make.
fn stage(
    path: &Path,
    mode: Mode,
    least_size: usize,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Option<Change>> {
    let stage = || -> Result<_> {
        let names_folder = path.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
        ensure!(!path.is_dir() && !names_folder, "it is a folder; give the name of a file");
        if is_stream(path) {
            return write_buffered(File::options().append(true).open(path)?, fill).map(|()| None);
        }
        let (file, content) = create_beside(path, mode)?;
        if let (Mode::Data, false, Ok(earlier)) = (mode, path.is_symlink(), path.metadata()) {
            file.set_permissions(earlier.permissions())?;
        }
        reserve(&file, least_size);
        write_buffered(file, fill)?;
        Ok(Some(Change { path: path.to_owned(), content: Some(content) }))
    };
    stage().with_context(|| format!("cannot write `{}`", path.display()))
}

/// Whether writing `output` would replace the existing file `path`. As with a linker, a symbolic link at `output` is
/// replaced itself, and what it leads to stays.
pub fn replaces(output: &Path, path: &Path) -> bool {
    !output.is_symlink() && super::same_file(output, path)
}

/// Whether `path` is a device or a pipe, or names an open descriptor as `/dev/stdout` does.
pub fn is_stream(path: &Path) -> bool {
    let descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|fd| path.starts_with(fd));
    descriptor || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Allocating a large file's blocks at once makes it quicker to write and to rename. A failure is ignored here,
/// because the write that follows reports it.
#[cfg(target_os = "linux")]
fn reserve(file: &File, size: usize) {
    use nix::fcntl::{FallocateFlags, fallocate};
    let _ = fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, size.try_into().unwrap_or(0));
}

#[cfg(not(target_os = "linux"))]
fn reserve(_file: &File, _size: usize) {}

fn write_buffered(file: File, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, file);
    fill(&mut file)?;
    Ok(file.flush()?)
}

fn packed_extension(path: &Path) -> Option<&str> {
    path.extension()?.to_str().filter(|extension| PACKED.contains(extension))
}

/// What a rename to `path` replaces, however it is spelled: links are followed in all but the last part.
fn directory_entry(path: &Path) -> PathBuf {
    match (folder_of(path).canonicalize(), path.file_name()) {
        (Ok(folder), Some(name)) => folder.join(name),
        _ => path.to_owned(),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn create_beside(path: &Path, mode: Mode) -> io::Result<(File, TempPath)> {
    fs::create_dir_all(folder_of(path))?;
    let mut options = File::options();
    options.write(true).create_new(true);
    if mode == Mode::Program {
        // The umask narrows this, as it does for a linker's output.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o777);
    }
    let mut temporaries = interrupt::temporaries();
    let file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder_of(path), |name| options.open(name))?;
    temporaries.insert(file.path().to_owned());
    Ok(file.into_parts())
}

/// What was at a path before a change, in case a later change of the set fails.
enum Earlier {
    Absent,
    Linked(TempPath),
    /// The file system has no hard links.
    Unkept,
}

impl Earlier {
    fn keep(path: &Path) -> Self {
        let link = |name: &Path| fs::hard_link(path, name);
        match tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder_of(path), link) {
            Ok(link) => Self::Linked(link.into_temp_path()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::Absent,
            Err(_) => Self::Unkept,
        }
    }

    /// Ignores its own errors, since the caller reports the one that made it necessary.
    fn restore(self, path: &Path) {
        match self {
            Self::Absent => drop(fs::remove_file(path)),
            Self::Linked(link) => drop(link.persist(path)),
            Self::Unkept => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_appears_before_the_commit_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let mut outputs = Outputs::default();
        outputs.remove(&folder.path().join("late"));
        outputs.remove(&folder.path().join("never"));
        fs::write(folder.path().join("late"), "another run's").unwrap();
        outputs.commit().unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_failed_rename_undoes_the_ones_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let [replaced, removed, created, blocked] = ["a", "b", "c", "d"].map(|name| folder.path().join(name));
        fs::write(&replaced, "old").unwrap();
        fs::write(&removed, "old").unwrap();
        let mut outputs = Outputs::default();
        outputs.add(&replaced, b"new").unwrap();
        outputs.remove(&removed);
        outputs.add(&created, b"new").unwrap();
        outputs.add(&blocked, b"new").unwrap();
        fs::create_dir(&blocked).unwrap();

        outputs.commit().unwrap_err();
        assert_eq!(fs::read(replaced).unwrap(), b"old");
        assert_eq!(fs::read(removed).unwrap(), b"old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    }
}
