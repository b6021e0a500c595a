//! Finds the profiles in a folder. Many processes write into one, so a file that one of them left unreadable must not
//! keep the others from being read.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

#[derive(Clone, Debug)]
pub struct Found {
    pub path: PathBuf,
    /// Whether the user named its folder, rather than the file itself.
    pub in_folder: bool,
}

impl Found {
    /// Passes on what was read from the file. For one in a folder, a failure is a warning and `None`.
    pub fn tolerating<T>(&self, read: Result<T>, warnings: &mut Vec<String>) -> Result<Option<T>> {
        match read {
            Err(error) if self.in_folder => {
                warnings.push(format!("{error:#}; it is left out"));
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}

/// `path` itself, or for a folder every `.iprof` file in and below it, in order of name.
pub fn find(path: &Path, warnings: &mut Vec<String>) -> Result<Vec<Found>> {
    find_by_extension(path, &["iprof"], warnings)
}

/// The same for the files that have one of these extensions.
pub fn find_by_extension(path: &Path, extensions: &[&str], warnings: &mut Vec<String>) -> Result<Vec<Found>> {
    if !path.is_dir() {
        return Ok(vec![Found { path: path.to_owned(), in_folder: false }]);
    }
    let mut found = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        match entry {
            Ok(entry) => {
                let extension = entry.path().extension().unwrap_or_default();
                if !entry.file_type().is_dir() && extensions.iter().any(|wanted| extension == *wanted) {
                    found.push(Found { path: entry.into_path(), in_folder: true });
                }
            }
            Err(error) if error.depth() > 0 => warnings.push(format!("a folder is left out: {error}")),
            Err(error) => return Err(error).with_context(|| format!("cannot read the folder `{}`", path.display())),
        }
    }
    Ok(found)
}
