//! Lists the files to merge, with their weights, and recognises what each holds.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::formats::llvm::{Encoding, Kind, Profdata, Text};
use crate::formats::profile::{self, Found};
use crate::io::files;
use crate::io::lines::Lines;

/// The endings of the files that are taken from a folder.
const EXTENSIONS: [&str; 6] = ["iprof", "profraw", "profdata", "proftext", "prof", "afdo"];

/// A file or folder, and the number that its counts are multiplied by.
#[derive(Clone, Debug)]
pub struct Input {
    pub weight: u64,
    pub path: PathBuf,
}

impl Input {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { weight: 1, path: path.into() }
    }

    /// `WEIGHT,FILE`.
    pub fn weighted(text: &str) -> Result<Self> {
        let (weight, path) = text.split_once(',').context("expected `WEIGHT,FILE`")?;
        let weight = weight.trim().parse().ok().filter(|&weight| weight > 0);
        Ok(Self { weight: weight.context("the weight must be a whole number from 1 up")?, ..Self::new(path.trim()) })
    }

    /// Reads a file whose lines are `FILE` or `WEIGHT,FILE`.
    pub fn list(path: &Path) -> Result<Vec<Self>> {
        let text = files::read_text(path)?;
        let mut lines = Lines::new(&text, path);
        let mut inputs = Vec::new();
        while let Some(line) = lines.next() {
            let input = match line.contains(',') && !Path::new(line).exists() {
                true => {
                    Self::weighted(line).map_err(|_| lines.unexpected("`FILE` or `WEIGHT,FILE`, weighing 1 or more"))
                }
                false => Ok(Self::new(line)),
            };
            inputs.push(input?);
        }
        Ok(inputs)
    }

    /// Visits this file, or the wanted ones in and below this folder. Gives their number.
    pub(super) fn walk(
        &self,
        is_wanted: &dyn Fn(&Path) -> bool,
        warnings: &mut Vec<String>,
        visit: impl FnMut(Found, &mut Vec<String>) -> Result<()>,
    ) -> Result<usize> {
        let count = profile::walk(&self.path, is_wanted, warnings, visit)?;
        let folder = self.path.display();
        ensure!(count > 0, "`{folder}` holds no profile: no name there ends in .{}", EXTENSIONS.join(", ."));
        Ok(count)
    }
}

/// Whether a file in a folder is an input. The output of an earlier merge would count twice.
pub(super) fn is_wanted(file: &Path, output: &Path) -> bool {
    let may_be_output = file.file_name() == output.file_name() || file.is_symlink() || output.is_symlink();
    profile::has_extension(file, &EXTENSIONS) && !(may_be_output && files::same_file(file, output))
}

/// What a file holds, as far as its start tells.
pub enum Content {
    /// One of our profiles, still unread.
    Ours,
    Llvm(Kind, Encoding, Text),
    Other(Text),
}

impl Content {
    pub fn read(path: &Path, profdata: &mut Profdata) -> Result<Self> {
        let mut start = Vec::new();
        // A pipe can be read only once, so it must hold text.
        if path.is_file() {
            File::open(path)
                .and_then(|file| file.take(16).read_to_end(&mut start))
                .with_context(|| format!("cannot read `{}`", path.display()))?;
        }
        // One that was left as it was being created has only its name to go by.
        let is_unfinished = start.len() < 8 || start.iter().all(|&byte| byte == 0);
        let is_named_so = path.extension().is_some_and(|end| end == "iprof");
        if profile::is_profile(&start) || profile::is_converted(&start) || (is_named_so && is_unfinished) {
            return Ok(Self::Ours);
        }
        if let Some(kind) = Kind::of_binary(&start) {
            return Ok(Self::Llvm(kind, Encoding::Binary, Text::from_binary(path, kind, profdata)?));
        }
        let text = Text::read(path)?;
        Ok(match Kind::of_text(text.lines()) {
            Some(kind) => Self::Llvm(kind, Encoding::Text, text),
            None => Self::Other(text),
        })
    }
}
