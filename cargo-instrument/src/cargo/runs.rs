//! The numbered folders that hold the profiles of the latest runs.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::flags::Flags;
use super::{layout, project};

/// Enough to compare a run with those just before it.
const KEPT: usize = 5;

/// The folder of a run in progress, which no other run will remove.
pub struct RunFolder {
    pub path: PathBuf,
    _in_use: File,
}

impl RunFolder {
    /// The caller holds the target folder's lock, so no other run takes the same number.
    pub fn create(runs: &Path) -> Result<Self> {
        let earlier = numbers(runs);
        for number in earlier.iter().rev().skip(KEPT - 1) {
            let folder = runs.join(number.to_string());
            if layout::lock_file(&folder.join(".lock")).is_ok_and(|file| file.try_lock().is_ok()) {
                // What cannot be removed now is tried again by the next run.
                let _ = std::fs::remove_dir_all(folder);
            }
        }
        let path = runs.join(earlier.last().map_or(1, |&last| u64::from(last) + 1).to_string());
        Ok(Self { _in_use: layout::lock(&path.join(".lock"), "another run")?, path })
    }
}

/// The folder that holds the profiles of the last `run` or `test` in the project around the current folder.
pub fn last_run_folder() -> Result<PathBuf> {
    let metadata = project::metadata(&Flags::default()).context("no profile is named, and this is no cargo project")?;
    let runs = project::layout(&metadata, "dev").runs();
    let last = numbers(&runs).pop();
    let last = last.context("this project has no run to report\n  = help: make one with `cargo instrument run`")?;
    Ok(layout::relative(&runs).join(last.to_string()))
}

/// In rising order.
fn numbers(runs: &Path) -> Vec<u32> {
    let entries = std::fs::read_dir(runs).into_iter().flatten().flatten();
    let mut numbers: Vec<_> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}
