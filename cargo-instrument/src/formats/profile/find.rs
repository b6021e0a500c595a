//! Finds the profiles in a folder. Many processes write into one, so a file that one of them left unreadable must not
//! keep the others from being read.

use std::collections::BinaryHeap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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
    let mut found = Vec::new();
    let keep = |file, _: &mut _| {
        found.push(file);
        Ok(())
    };
    walk(path, &|file| has_extension(file, &["iprof"]), warnings, keep)?;
    Ok(found)
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|wanted| extension == *wanted))
}

/// Visits `path` itself, or for a folder each wanted file in and below it, in order of name. Gives their number.
pub fn walk(
    path: &Path,
    is_wanted: &dyn Fn(&Path) -> bool,
    warnings: &mut Vec<String>,
    mut visit: impl FnMut(Found, &mut Vec<String>) -> Result<()>,
) -> Result<usize> {
    if !path.is_dir() {
        return visit(Found { path: path.to_owned(), in_folder: false }, warnings).map(|()| 1);
    }
    let (mut open, mut count) = (vec![Listing::new(path.to_owned())], 0);
    while let Some(listing) = open.last_mut() {
        match listing.next() {
            Ok(Some((path, true))) => open.push(Listing::new(path)),
            Ok(Some((path, false))) if is_wanted(&path) => {
                count += 1;
                visit(Found { path, in_folder: true }, warnings)?;
            }
            Ok(Some(_)) => {}
            Ok(None) => drop(open.pop()),
            Err(error) if listing.folder != path => {
                warnings.push(format!("a folder is left out: cannot read `{}`: {error}", listing.folder.display()));
                open.pop();
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read the folder `{}`", path.display())),
        }
    }
    Ok(count)
}

/// A folder's entries in order of name. A large folder is listed several times, for a part of its names each time.
struct Listing {
    folder: PathBuf,
    /// Each name with whether it is a folder's, the next one last.
    part: Vec<(OsString, bool)>,
    part_size: usize,
    /// The last name that has been listed, or `None` if that was the last of all.
    after: Option<OsString>,
}

impl Listing {
    fn new(folder: PathBuf) -> Self {
        Self { folder, part: Vec::new(), part_size: 8192, after: Some(OsString::new()) }
    }

    fn next(&mut self) -> std::io::Result<Option<(PathBuf, bool)>> {
        const MOST_PARTS: usize = 8;
        if self.part.is_empty()
            && let Some(after) = self.after.take()
        {
            let (mut first, mut rest) = (BinaryHeap::from(std::mem::take(&mut self.part)), 0);
            for entry in std::fs::read_dir(&self.folder)? {
                let entry = entry?;
                let listed = (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                if listed.0 <= after {
                    continue;
                }
                if first.len() < self.part_size {
                    first.push(listed);
                    continue;
                }
                rest += 1;
                if let Some(mut last) = first.peek_mut().filter(|last| listed < **last) {
                    *last = listed;
                }
            }
            self.after = first.peek().filter(|_| rest > 0).map(|(name, _)| name.clone());
            self.part_size = self.part_size.max(rest / (MOST_PARTS - 1) + 1);
            self.part = first.into_sorted_vec();
            self.part.reverse();
        }
        Ok(self.part.pop().map(|(name, is_folder)| (self.folder.join(name), is_folder)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_is_listed_in_parts_gives_each_name_once_and_in_order() {
        let folder = support::scratch();
        let paths = Vec::from_iter((100..150).map(|number| folder.path().join(number.to_string())));
        paths.iter().for_each(|path| std::fs::write(path, "").unwrap());
        let mut listing = Listing { part_size: 3, ..Listing::new(folder.path().to_owned()) };
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| Some(listing.next().unwrap()?.0))), paths);
    }
}
