//! Finds the functions that ran, in our profiles or in BOLT's `.fdata`, for `hot-only`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use index_vec::IndexVec;

use super::Subject;
use super::index::Index;
use crate::formats::profile;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::io::{files, lines};
use crate::matching::{Program, Registry, RowId};
use crate::model::names;

/// What the profiles say of one function. Of several answers, the greatest holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heat {
    /// It was not selected when they were recorded, or it did not exist.
    Unlisted,
    Cold,
    /// They have no count for it, as it was skipped or they are cut short.
    Unknown,
    Ran,
}

impl Heat {
    /// What one record says of a function that it lists.
    pub fn of(function: &CatalogFunction, calls: Option<u64>, is_same_build: bool) -> Self {
        match calls {
            Some(1..) => Self::Ran,
            // It may have run where that build inlined it, and this build need not inline it.
            Some(0) if function.inlined && !is_same_build => Self::Unknown,
            Some(0) => Self::Cold,
            None => Self::Unknown,
        }
    }
}

/// The heat of each of the artifact's functions.
pub(super) fn read(path: &Path, index: &Index, subject: &Subject, warnings: &mut Vec<String>) -> Result<Vec<Heat>> {
    let mut read = || {
        if !path.is_dir() {
            let bytes = files::map(path)?;
            if !profile::is_profile(&bytes) {
                let text = files::decode(&bytes).with_context(|| format!("`{}` is no profile", path.display()))?;
                return in_fdata(&text, path, index);
            }
        }
        in_profiles(path, index, subject, warnings)
    };
    read().context("cannot load the hot-only profile")
}

/// A function that cannot be told from one that ran is kept: one too many only costs time.
fn in_profiles(path: &Path, index: &Index, subject: &Subject, warnings: &mut Vec<String>) -> Result<Vec<Heat>> {
    let paths = profile::find(path, warnings)?;
    ensure!(!paths.is_empty(), "the folder `{}` holds no .iprof file", path.display());
    let (mut reader, mut registry, mut heat) =
        (profile::Reader::new(&[path], &[], warnings), Registry::default(), IndexVec::<RowId, _>::new());
    let build = (subject.hash)();
    let mut has_other_builds = false;
    let mut has_records = false;
    for file in paths {
        for record in reader.read_found(&file, warnings)?.unwrap_or_default() {
            has_records = true;
            has_other_builds |= record.catalog.build != build;
            let rows = registry.add(&record.catalog);
            heat.resize(registry.len(), Heat::Cold);
            for (&row, (function, calls)) in rows.iter().zip(record.functions()) {
                heat[row] = heat[row].max(Heat::of(function, calls, record.catalog.build == build));
            }
        }
    }
    reader.finish(has_records, warnings)?;
    ensure!(has_records, "no profile in `{}` holds any counts", path.display());
    // Finding the shapes decodes all the code, and within one build the ids are enough.
    let mut shapes = if has_other_builds { (subject.shapes)()? } else { Vec::new() }.into_iter();
    let functions = index.functions.iter().map(|function| CatalogFunction {
        shape: shapes.next(),
        ..CatalogFunction::new(function, names::demangle(&function.symbol), String::new())
    });
    let catalog = Catalog {
        module: subject.file_name.clone(),
        build: build.to_owned(),
        functions: functions.collect(),
        ..Catalog::default()
    };
    let candidates = registry.candidates(&Program::of(&catalog));
    Ok(candidates.iter().map(|rows| rows.iter().map(|&row| heat[row]).max().unwrap_or(Heat::Unlisted)).collect())
}

fn in_fdata(text: &str, path: &Path, index: &Index) -> Result<Vec<Heat>> {
    const BRANCH: &str = "is_sym from_name from_offset is_sym to_name to_offset mispredictions count";
    const SAMPLE: &str = "is_sym name offset count";
    let mut hot = vec![Heat::Cold; index.functions.len()];
    let mut form = BRANCH;
    for (number, line) in (1..).zip(lines::split(text)) {
        let fields = fields(line);
        let fields: Vec<_> = fields.iter().map(String::as_str).collect();
        let (ends, count) = match fields.as_slice() {
            [] | ["boltedcollection"] => continue,
            ["no_lbr", ..] => {
                form = SAMPLE;
                continue;
            }
            // A memory event, which says nothing that the branches do not.
            ["3" | "4" | "5", _, _, _, _, _, _] => continue,
            [ends @ .., _, count] if form == BRANCH && ends.len() == 6 => (ends, count.parse::<u64>().ok()),
            [end @ .., count] if form == SAMPLE && end.len() == 3 => (end, count.parse().ok()),
            _ => (&[][..], None),
        };
        let is_location = |end: &[&str]| ["0", "1", "2"].contains(&end[0]) && u64::from_str_radix(end[2], 16).is_ok();
        let Some(count) = count.filter(|_| ends.chunks(3).all(is_location)) else {
            bail!("{}:{number}: expected a line of BOLT's .fdata, `{form}`", path.display());
        };
        for end in ends.chunks(3).filter(|end| count > 0 && end[0] != "0") {
            let found = index.find(end[1]).into_iter().filter(|&position| position < index.functions.len());
            found.for_each(|position| hot[position] = Heat::Ran);
        }
    }
    Ok(hot)
}

/// Splits at the spaces that no backslash escapes.
fn fields(line: &str) -> Vec<String> {
    let mut fields = vec![String::new()];
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        let field = fields.last_mut().expect("there is always a field");
        match c {
            '\\' => field.extend(chars.next()),
            c if c.is_whitespace() => fields.push(String::new()),
            c => field.push(c),
        }
    }
    fields.retain(|field| !field.is_empty());
    fields
}
