//! What the page is told of source files, and of the copies of a source function.

use std::cmp::Reverse;

use serde::Serialize;

use crate::analyse::report::coverage::{CopyTotals, CoveredFile};
use crate::analyse::report::totals::{Count, Share};
use crate::io::lines;

/// A small function may have thousands.
const COPIES_SHOWN: usize = 12;

#[derive(Serialize)]
pub struct File<'a> {
    path: &'a str,
    /// Of the lines of the functions that pass the filters.
    share: Share,
    /// Each line with code: its number, its count, and how many ways of its branches were taken, of how many.
    lines: Vec<(u32, Count, u64, u64)>,
    text: Vec<String>,
    /// Why there is no text.
    missing: Option<&'static str>,
}

/// The number of copies, and those that were called most: instance, the function that it is inlined into, calls,
/// whether they are an estimate, and size.
#[derive(Serialize)]
pub struct Copies(usize, Vec<(usize, Option<usize>, Count, bool, u64)>);

impl<'a> File<'a> {
    pub fn of(covered: &CoveredFile<'a>, with_text: bool) -> Self {
        let file = covered.file;
        // Only a text that is known to be what was compiled goes into a page that may be passed on.
        let text = match with_text.then(|| file.text()) {
            None => Err("This report was made without source text."),
            Some(None) => Err("The file was not found when this report was made."),
            Some(Some(text)) => match text.is_same {
                Some(true) => Ok(lines::split(&text.content).map(|line| line.trim_end().to_owned()).collect()),
                Some(false) => Err("The file had changed since it was built, so its text is left out."),
                None => Err("The file is outside the project, so its text is left out."),
            },
        };
        let lines = file.lines.iter().map(|(&number, line)| {
            let branches = line.branch_share();
            (number, line.count, branches.ran, branches.known())
        });
        let missing = text.as_ref().err().copied();
        Self {
            path: &file.path,
            share: covered.line_share(),
            lines: lines.collect(),
            text: text.unwrap_or_default(),
            missing,
        }
    }
}

impl Copies {
    pub fn of<'a>(mut copies: Vec<CopyTotals<'a>>, mut text: impl FnMut(&'a str) -> usize) -> Self {
        copies.sort_by_key(|copy| Reverse((copy.calls, copy.size)));
        let shown = copies.iter().take(COPIES_SHOWN);
        let shown =
            shown.map(|it| (text(it.instance), it.inlined_into.map(&mut text), it.calls, it.estimated, it.size));
        Self(copies.len(), shown.collect())
    }
}
