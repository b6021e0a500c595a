//! The source files of all the artifacts in a report, and their text.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use index_vec::IndexVec;

use crate::analyse::report::totals::Count;
use crate::io::files;
use crate::model::source::{FileId, Source, SourceFile};

#[derive(Default)]
pub struct Files {
    pub list: IndexVec<FileId, File>,
    by_path: HashMap<String, FileId>,
}

pub struct File {
    pub path: String,
    /// Where a relative path started when the artifact was built.
    pub root: Option<String>,
    /// Of the text that the line numbers refer to.
    pub hash: Option<u64>,
    /// Whether some artifacts were built from another text. Their lines are left out.
    pub has_other_versions: bool,
    /// The lines that have code.
    pub lines: BTreeMap<u32, LineTotals>,
}

pub struct LineTotals {
    pub count: Count,
    /// How often each conditional branch in the line's machine code was taken, and how often not.
    pub branches: Vec<[u64; 2]>,
}

/// A file as it is on this machine.
pub struct Text {
    pub content: String,
    /// Whether it is known to be the text that was compiled, or known not to be.
    pub is_same: Option<bool>,
}

impl Files {
    /// Takes in the files of one artifact, and returns the id that each has here.
    pub fn add(&mut self, source: &Source) -> IndexVec<FileId, FileId> {
        let add = |SourceFile { path, hash }: &SourceFile| {
            let new = || File {
                path: path.clone(),
                root: source.root.clone(),
                hash: *hash,
                has_other_versions: false,
                lines: BTreeMap::new(),
            };
            let id = *self.by_path.entry(path.clone()).or_insert_with(|| self.list.push(new()));
            let file = &mut self.list[id];
            if !file.is_version(*hash) {
                // Only the lines of the text that is on disk can be shown beside it.
                if file.text().is_none_or(|text| text.is_same != Some(true)) {
                    *file = new();
                }
                file.has_other_versions = true;
            }
            file.hash = file.hash.or(*hash);
            id
        };
        source.files.iter().map(add).collect()
    }

    pub fn id_of(&self, path: &str) -> Option<FileId> {
        self.by_path.get(path).copied()
    }
}

impl File {
    /// Whether lines of the text with this hash may be its lines.
    pub fn is_version(&self, hash: Option<u64>) -> bool {
        self.hash.zip(hash).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Whether it is from outside the project and not on this machine, as the standard library's files mostly are.
    pub fn is_foreign(&self) -> bool {
        let path = Path::new(&self.path);
        path.has_root() && !path.is_file()
    }

    /// Looks where the artifact was built, and then from the current folder upwards, as a checkout may be elsewhere.
    pub fn text(&self) -> Option<Text> {
        let current = std::env::current_dir().unwrap_or_default();
        let roots = self.root.iter().map(PathBuf::from).chain(current.ancestors().map(PathBuf::from));
        let mut texts = roots.filter_map(|root| {
            let bytes = files::map(&root.join(&self.path)).ok()?;
            let is_same = self.hash.map(|hash| hash == SourceFile::hash_of(&bytes));
            let mut text = Vec::new();
            files::as_utf8(&bytes[..]).read_to_end(&mut text).ok()?;
            // Compilers take source in any encoding, so a byte that is not UTF-8 is no reason to refuse it.
            Some(Text { content: String::from_utf8_lossy(&text).into_owned(), is_same })
        });
        let first = texts.next()?;
        if first.is_same == Some(false) {
            texts.find(|text| text.is_same == Some(true)).or(Some(first))
        } else {
            Some(first)
        }
    }
}
