//! Reads a list of exact names: `functions-file`, which is also Unity's and BOLT's format.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;

use super::Term;
use super::index::Index;
use crate::instrument::config::FunctionList;
use crate::io::files;

/// No name has more semicolons than this. Trying every one of a hostile line's would take quadratic time.
const SEMICOLON_LIMIT: usize = 256;

/// Each name takes some memory, however short it is.
const MOST_NAMES: usize = 2_000_000;

#[derive(Default)]
pub(super) struct List {
    /// By position in the [`Index`].
    pub listed: HashMap<usize, Listed>,
    /// In order of first appearance.
    pub labels: IndexSet<String>,
    pub terms: Vec<Term>,
}

pub(super) struct Listed {
    pub label: Option<String>,
    /// The file and line.
    pub place: String,
}

pub(super) fn read(source: &FunctionList, index: &Index) -> Result<List> {
    let mut list = List::default();
    match source {
        FunctionList::File(path) => {
            let text = files::read_text(path).context("cannot load the list of functions")?;
            let file = files::name_of(path);
            for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
                list.add(line.trim(), || format!("{file}:{number}"), index);
                ensure!(
                    list.terms.len() <= MOST_NAMES,
                    "`{}` passes the limit of {MOST_NAMES} names at line {number}: select by pattern",
                    path.display()
                );
            }
        }
        FunctionList::Inline(text) => {
            let ends = separators(text).skip(1).step_by(2).chain([text.len()]);
            let mut start = 0;
            for end in ends {
                list.add(text[start..end].trim(), || "`--instrument-functions`".to_owned(), index);
                start = end + 1;
            }
        }
    }
    Ok(list)
}

impl List {
    fn add(&mut self, line: &str, place: impl Fn() -> String, index: &Index) {
        if line.is_empty() {
            return;
        }
        // A Rust name can hold `;`, as in `[u8; 4]`, and so can a label: only the functions tell which one separates.
        let cuts = line.match_indices(';').take(SEMICOLON_LIMIT).map(|(cut, _)| cut);
        let named = [line.len()].into_iter().chain(cuts).map(|cut| (cut, index.find(line[..cut].trim_end())));
        let (cut, found) = match { named }.find(|(_, found)| !found.is_empty()) {
            Some(named) => named,
            None if line.starts_with('#') => return,
            None => (separators(line).next().unwrap_or(line.len()), Vec::new()),
        };
        let label = line.get(cut + 1..).map(str::trim_start).filter(|label| !label.is_empty());
        self.labels.extend(label.map(str::to_owned));
        let text = line[..cut].trim_end().to_owned();
        self.terms.push(Term { text, place: place(), is_pattern: false, matches: !found.is_empty() });
        for function in found {
            if label.is_some() || !self.listed.contains_key(&function) {
                self.listed.insert(function, Listed { label: label.map(str::to_owned), place: place() });
            }
        }
    }
}

/// The semicolons that are no part of an array type.
fn separators(text: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    text.bytes().enumerate().filter_map(move |(place, byte)| {
        match byte {
            b'[' => depth += 1,
            b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (byte == b';' && depth == 0).then_some(place)
    })
}
