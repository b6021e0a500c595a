//! The files and lines that belong to some of the source functions.

use std::collections::BTreeMap;

use super::Coverage;
use super::files::{File, LineTotals};
use crate::analyse::report::totals::{FunctionTotals, Share};
use crate::matching::RowId;
use crate::model::source::FileId;

/// A file, with only what the chosen functions have in it.
pub struct CoveredFile<'a> {
    pub id: FileId,
    pub file: &'a File,
    /// Those that are declared in it, in order of line.
    pub functions: Vec<&'a FunctionTotals>,
    pub lines: BTreeMap<u32, &'a LineTotals>,
}

impl Coverage {
    /// The files in which the functions have lines, in order of path.
    pub fn files_of(&self, functions: impl Iterator<Item = RowId>) -> Vec<CoveredFile<'_>> {
        let mut covered = BTreeMap::new();
        let new = |id| CoveredFile { id, file: &self.files.list[id], functions: Vec::new(), lines: BTreeMap::new() };
        for function in functions.map(|id| &self.functions[id]) {
            if let Some((path, id)) = function.file.as_ref().and_then(|path| Some((path, self.files.id_of(path)?))) {
                covered.entry(path).or_insert_with(|| new(id)).functions.push(function);
            }
            for (line, _) in &function.lines {
                let file = &self.files.list[line.file];
                covered
                    .entry(&file.path)
                    .or_insert_with(|| new(line.file))
                    .lines
                    .insert(line.number, &file.lines[&line.number]);
            }
        }
        let mut covered = Vec::from_iter(covered.into_values().filter(|file| !file.lines.is_empty()));
        covered.iter_mut().for_each(|file| file.functions.sort_by_key(|&function| (function.line, &function.name)));
        covered
    }
}

impl CoveredFile<'_> {
    pub fn line_share(&self) -> Share {
        Share::of_counts(self.lines.values().map(|line| line.count))
    }

    /// Each way of a branch counts as one.
    pub fn branch_share(&self) -> Share {
        self.lines.values().map(|line| line.branch_share()).fold(Share::default(), Share::plus)
    }
}

impl LineTotals {
    pub fn branch_share(&self) -> Share {
        Share::of_counts(self.branches.as_flattened().iter().copied().map(Some))
    }
}
