//! The numbered folders that hold the profiles of the latest runs.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::flags::Flags;
use super::{layout, project};
use crate::formats::profile::has_extension;
use crate::io::files;
use crate::io::message::Listener;

/// Enough to compare a run with those just before it.
const KEPT: usize = 5;

/// The folder of a run in progress, which no other run will remove.
pub struct RunFolder {
    pub path: PathBuf,
    number: u64,
    /// Whether an earlier run was still going when this one began.
    overlaps_earlier: bool,
    _in_use: File,
}

impl RunFolder {
    /// The caller holds the target folder's lock, so no other run takes the same number.
    pub fn create(runs: &Path, listener: Listener) -> Result<Self> {
        let earlier = numbers(runs);
        let mut overlaps_earlier = false;
        for (age, number) in (1..).zip(earlier.iter().rev()) {
            let folder = runs.join(number.to_string());
            match layout::lock_file(&folder.join(".lock")).map(|file| file.try_lock()) {
                Ok(Err(TryLockError::WouldBlock)) => overlaps_earlier = true,
                // What cannot be removed now is tried again by the next run.
                Ok(Ok(())) if age >= KEPT => drop(std::fs::remove_dir_all(folder)),
                _ => {}
            }
        }
        let number = earlier.last().map_or(1, |&last| u64::from(last) + 1);
        let path = runs.join(number.to_string());
        Ok(Self {
            _in_use: layout::lock(&path.join(".lock"), "another run", listener)?,
            path,
            number,
            overlaps_earlier,
        })
    }

    /// Whether another run in this target folder has overlapped with this one.
    pub fn overlapped(&self) -> bool {
        let latest = self.path.parent().and_then(|runs| numbers(runs).pop());
        self.overlaps_earlier || latest.is_some_and(|latest| u64::from(latest) > self.number)
    }
}

/// The folder with the latest profiles of the project around the current folder: that of its last `run` or `test`, or
/// the one that the Vite plugin stores in.
pub fn last_run_folder() -> Result<PathBuf> {
    let run = last_cargo_run();
    let modified = |folder: &PathBuf| folder.metadata().and_then(|it| it.modified()).ok();
    let latest = vite_folders().into_iter().chain(run.as_ref().ok().cloned()).max_by_key(modified);
    latest.map_or(run, Ok)
}

/// Vite's root may be around the current folder, or be one of its folders, as a crate's `www` is.
fn vite_folders() -> Vec<PathBuf> {
    let current = std::env::current_dir().unwrap_or_default();
    let below = std::fs::read_dir(&current).into_iter().flatten().flatten().map(|entry| entry.path());
    let roots = current.ancestors().map(Path::to_owned).chain(below);
    let has_profiles = |folder: &PathBuf| {
        std::fs::read_dir(folder).into_iter().flatten().flatten().any(|it| has_extension(&it.path(), &["iprof"]))
    };
    roots
        .map(|root| root.join("instrument-profiles"))
        .filter(has_profiles)
        .map(|folder| files::relative(&folder).into())
        .collect()
}

fn last_cargo_run() -> Result<PathBuf> {
    let metadata = project::metadata(&Flags::default()).context("no profile is named, and this is no cargo project")?;
    let runs = project::layout(&metadata, "dev").runs();
    let last = numbers(&runs).pop();
    let last = last.context("this project has no run to report\n  = help: make one with `cargo instrument run`")?;
    Ok(files::relative(&runs).join(last.to_string()))
}

/// In rising order.
fn numbers(runs: &Path) -> Vec<u32> {
    let entries = std::fs::read_dir(runs).into_iter().flatten().flatten();
    let mut numbers: Vec<_> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}
