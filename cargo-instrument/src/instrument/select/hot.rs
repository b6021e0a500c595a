//! Finds the functions that ran, in our profiles or in BOLT's `.fdata`, for `hot-only`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::index::Index;
use crate::formats::profile::{self, Record};
use crate::io::files;
use crate::model::names;

/// Whether each of the artifact's functions ran. `build` is the artifact's hash.
pub(super) fn read(path: &Path, index: &Index, build: &str) -> Result<Vec<bool>> {
    let mut hot = vec![false; index.functions.len()];
    let mut read = || -> Result<()> {
        if !path.is_dir() {
            let bytes = files::map(path)?;
            if !profile::is_profile(&bytes) {
                let text = files::decode(&bytes).with_context(|| format!("`{}` is no profile", path.display()))?;
                return mark_fdata(&text, path, index, &mut hot);
            }
        }
        let paths = profile::find(path)?;
        ensure!(!paths.is_empty(), "the folder `{}` holds no .iprof file", path.display());
        let mut reader = profile::Reader::default();
        let mut by_name = hot.clone();
        let mut has_this_build = false;
        for path in paths {
            for record in reader.read(&path)?.records {
                let is_this_build = record.catalog.build == build;
                has_this_build |= is_this_build;
                mark_record(&record, is_this_build, index, if is_this_build { &mut hot } else { &mut by_name });
            }
        }
        // Beside records of this very build, the others are those of other modules, whose names mean nothing here.
        if !has_this_build {
            hot = by_name;
        }
        Ok(())
    };
    read().context("cannot load the hot-only profile")?;
    Ok(hot)
}

fn mark_record(record: &Record, is_this_build: bool, index: &Index, hot: &mut [bool]) {
    for (ran, _) in record.functions().filter(|(_, calls)| calls.is_some_and(|calls| calls > 0)) {
        if is_this_build {
            if let Ok(place) = index.functions.binary_search_by_key(&ran.id, |function| function.id) {
                hot[place] = true;
            }
            continue;
        }
        // Where a Rust hash has changed, every instance of the name is kept: one too many only costs time.
        for symbol in [&ran.symbol].into_iter().chain(&ran.aliases) {
            let found = index.with_symbol(symbol).or_else(|| index.with_name(&names::demangle(symbol)));
            found.into_iter().flatten().for_each(|&place| hot[place] = true);
        }
    }
}

fn mark_fdata(text: &str, path: &Path, index: &Index, hot: &mut [bool]) -> Result<()> {
    const BRANCH: &str = "is_sym from_name from_offset is_sym to_name to_offset mispredictions count";
    const SAMPLE: &str = "is_sym name offset count";
    let mut form = BRANCH;
    for (number, line) in (1..).zip(text.lines()) {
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
            index.find(end[1]).into_iter().for_each(|place| hot[place] = true);
        }
    }
    Ok(())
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
