//! LLVM's profiles. Their counts are read and written as text, and `llvm-profdata` converts the binary forms.

pub mod counts;
mod instrumentation;
mod profdata;
pub mod sample;
pub mod warnings;

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use md5::{Digest, Md5};

use crate::formats::llvm::warnings::Warnings;
use crate::formats::renames::Renames;
use crate::io::files;
use crate::io::lines::Lines;

pub use profdata::Profdata;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Instrumentation,
    Sample,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Text,
    Binary,
}

impl Kind {
    /// The kind of a binary profile that starts with these bytes.
    pub fn of_binary(start: &[u8]) -> Option<Self> {
        match start {
            // Raw profiles of 64- and 32-bit programs in both byte orders, and indexed profiles.
            [0x81, b'r' | b'R', b'f', b'o', b'r', b'p', b'l', 0xff, ..]
            | [0xff, b'l', b'p', b'r', b'o', b'f', b'r' | b'R' | b'i', 0x81, ..] => Some(Self::Instrumentation),
            // `SPROF42` and a format byte, as ULEB128.
            [_, _, 0xd0, 0xb1, 0xf4, 0xc9, 0x94, 0xa8, 0x53, ..] => Some(Self::Sample),
            _ => None,
        }
    }

    /// The kind of a text profile, if its first lines are those of one.
    pub fn of_text(mut lines: Lines) -> Option<Self> {
        let first = lines.next()?;
        let is_hash = |line: &str| line.starts_with("0x") || line.bytes().all(|byte| byte.is_ascii_digit());
        if first.starts_with(':') || lines.next().is_some_and(is_hash) {
            Some(Self::Instrumentation)
        } else {
            sample::is_function_header(first).then_some(Self::Sample)
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Instrumentation => "instrumentation counts",
            Self::Sample => "samples",
        })
    }
}

/// The number by which binary profiles know a function.
pub fn name_hash(name: &str) -> u64 {
    let digest: [u8; 16] = Md5::digest(name).into();
    u128::from_le_bytes(digest) as u64
}

/// Passes on a fault in a record, unless the file ends there and `any_whole` records came before it.
fn unless_cut_short(fault: Error, lines: &Lines, any_whole: bool, warnings: &mut Warnings) -> Result<()> {
    if !(any_whole && lines.is_at_cut()) {
        return Err(fault);
    }
    warnings.general.push(format!("the profile is cut short, and its last function is left out: {fault:#}"));
    Ok(())
}

/// A profile's text, and the name that errors give it.
pub struct Text {
    pub content: String,
    name: PathBuf,
    /// What a binary sample profile held beside this text.
    extras: sample::Extras,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { content: files::read_text(path)?, name: path.to_owned(), extras: Default::default() })
    }

    pub fn from_binary(path: &Path, kind: Kind, profdata: &mut Profdata) -> Result<Self> {
        let extras = match kind {
            Kind::Sample => sample::Extras::read(&files::map(path)?),
            Kind::Instrumentation => Ok(Default::default()),
        };
        let extras = extras.with_context(|| format!("cannot read `{}`", path.display()))?;
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let text = folder.path().join("profile.proftext");
        profdata
            .convert(kind, path, Encoding::Text, &text, &[])
            .with_context(|| format!("cannot convert `{}` to text", path.display()))?;
        Ok(Self { content: files::read_text(&text)?, name: format!("{} (as text)", path.display()).into(), extras })
    }

    pub fn lines(&self) -> Lines<'_> {
        Lines::new(&self.content, &self.name)
    }
}

/// A sum of profiles of one kind.
pub enum Profile {
    Instrumentation(instrumentation::Profile),
    Sample(sample::Profile),
}

impl Profile {
    pub fn new(kind: Kind) -> Self {
        match kind {
            Kind::Instrumentation => Self::Instrumentation(Default::default()),
            Kind::Sample => Self::Sample(Default::default()),
        }
    }

    /// One profile, as it is.
    pub fn of(kind: Kind, text: &Text, warnings: &mut Vec<String>) -> Result<Self> {
        let (mut profile, mut found) = (Self::new(kind), Warnings::default());
        profile.add(text, 1, &Renames::default(), &mut found)?;
        warnings.extend(found.general);
        Ok(profile)
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Instrumentation(_) => Kind::Instrumentation,
            Self::Sample(_) => Kind::Sample,
        }
    }

    pub fn add(&mut self, text: &Text, weight: u64, renames: &Renames, warnings: &mut Warnings) -> Result<()> {
        match self {
            Self::Instrumentation(profile) => profile.add_text(text.lines(), weight, renames, warnings),
            Self::Sample(profile) => profile.add(text.lines(), &text.extras, weight, renames, warnings),
        }
    }

    /// Each function's name, with its control-flow hash if the profile has one.
    pub fn functions(&self) -> Vec<(&str, Option<u64>)> {
        match self {
            Self::Instrumentation(profile) => profile.functions().map(|(name, hash)| (name, Some(hash))).collect(),
            Self::Sample(profile) => profile.functions().into_iter().map(|name| (name, None)).collect(),
        }
    }

    pub fn write(&self, out: &mut dyn Write, encoding: Encoding, profdata: &mut Profdata) -> Result<()> {
        let write_text = |out: &mut dyn Write| match self {
            Self::Instrumentation(profile) => Ok(profile.write_text(out, encoding)?),
            Self::Sample(profile) => Ok(profile.write_text(out)?),
        };
        if encoding == Encoding::Text {
            return write_text(out);
        }
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let (text, binary) = (folder.path().join("merged.proftext"), folder.path().join("merged.profdata"));
        files::write_atomically(&text, write_text)?;
        match self {
            Self::Instrumentation(_) => {
                profdata.convert(self.kind(), &text, Encoding::Binary, &binary, &[])?;
                std::io::copy(&mut std::fs::File::open(binary)?, out)?;
            }
            Self::Sample(profile) => {
                profdata.convert(
                    self.kind(),
                    &text,
                    Encoding::Binary,
                    &binary,
                    &profile.binary_flags(folder.path())?,
                )?;
                let mut bytes = std::fs::read(binary)?;
                profile.restore_extras(&mut bytes)?;
                out.write_all(&bytes)?;
            }
        }
        Ok(())
    }
}
