//! The Firefox Profiler's two formats: the Gecko profile that Firefox writes, and the processed one that the
//! profiler saves. Layouts are told apart by the tables that are present rather than by their version.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Resolver;
use super::frame::{Frame, Offset, Target, split_unnamed, unnamed_index};
use super::splice::{Edit, quote, span, unquote};

/// From version 75 a function's `flags` say which of its other columns hold a value.
const HAS_RESOURCE: u32 = 1 << 2;
const HAS_SOURCE: u32 = 1 << 3;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Profile<'a> {
    threads: Vec<Tables<'a>>,
    shared: Tables<'a>,
    /// The child processes of a Gecko profile.
    processes: Vec<Profile<'a>>,
}

/// A thread, or what threads share.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Tables<'a> {
    /// In a Gecko profile.
    string_table: Vec<&'a RawValue>,
    /// Shared from version 56.
    string_array: Vec<&'a RawValue>,
    /// Shared, and new in version 58.
    sources: Sources,
    /// Shared from version 60, like `resource_table`.
    func_table: Functions<'a>,
    resource_table: Resources,
}

/// A column of indices or numbers, in which null or -1 stands for none.
type Column = Vec<Option<i64>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Functions<'a> {
    name: Vec<&'a RawValue>,
    flags: Vec<u32>,
    /// Replaced by `source` in version 58.
    file_name: Column,
    source: Column,
    resource: Column,
    line_number: Column,
    column_number: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sources {
    filename: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    name: Column,
}

/// Where a frame's name is written.
enum Site {
    /// A Gecko string, which goes on with `rest`. It holds the URL, so no other module shares it.
    Label { range: Range<usize>, rest: String },
    /// A function's index into the `table`th string array. Other functions and markers may share the string.
    Index { range: Range<usize>, table: usize },
}

/// The frames of a profile.
struct Found<'a, 'p> {
    text: &'a [u8],
    frames: Vec<Frame<'a>>,
    sites: Vec<Site>,
    string_arrays: Vec<&'p [&'a RawValue]>,
}

pub fn rename(text: &[u8], resolver: &mut Resolver) -> Result<Vec<Edit>> {
    let profile: Profile = serde_json::from_slice(text).context("it is not a Firefox profile in a known layout")?;
    let mut found = Found { text, frames: Vec::new(), sites: Vec::new(), string_arrays: Vec::new() };
    found.add_process(&profile);
    let names = resolver.resolve(&found.frames)?;

    let mut edits = Vec::new();
    let mut wanted = vec![IndexMap::<&str, Vec<Range<usize>>>::new(); found.string_arrays.len()];
    for (site, named) in found.sites.into_iter().zip(&names) {
        let Some(named) = named else { continue };
        match site {
            Site::Label { range, rest } => edits.push(Edit::string(range, &format!("{}{rest}", named.name))),
            Site::Index { range, table } => wanted[table].entry(&named.name).or_default().push(range),
        }
    }
    for (strings, names) in found.string_arrays.iter().zip(wanted) {
        intern(text, strings, names, &mut edits);
    }
    Ok(edits)
}

impl<'a, 'p> Found<'a, 'p> {
    fn add_process(&mut self, process: &'p Profile<'a>) {
        let shared = &process.shared;
        let shared_strings = self.string_arrays.len();
        self.string_arrays.push(&shared.string_array);
        for tables in process.threads.iter().chain([shared]) {
            self.add_labels(&tables.string_table);
            if shared.string_array.is_empty() {
                self.string_arrays.push(&tables.string_array);
                self.add_functions(tables, &shared.sources, self.string_arrays.len() - 1);
            } else {
                self.add_functions(tables, &shared.sources, shared_strings);
            }
        }
        process.processes.iter().for_each(|child| self.add_process(child));
    }

    fn add_labels(&mut self, strings: &[&RawValue]) {
        for &string in strings {
            let Some(label) = unquote(string.get()) else { continue };
            let Some((index, rest)) = split_unnamed(&label) else { continue };
            let Some((url, offset)) = place(rest) else { continue };
            self.frames.push(Frame { url: Cow::Owned(url.to_owned()), index, offset });
            self.sites.push(Site::Label { range: span(self.text, string), rest: rest.to_owned() });
        }
    }

    fn add_functions(&mut self, tables: &Tables<'a>, sources: &Sources, table: usize) {
        let strings = self.string_arrays[table];
        let string = |index: usize| unquote(strings.get(index).copied()?.get());
        let number = |column: &Column, row: usize| column.get(row).copied().flatten();
        let link = |column: &Column, row: usize| usize::try_from(number(column, row)?).ok();
        let functions = &tables.func_table;
        for (row, &name) in functions.name.iter().enumerate() {
            let Some(index) = name.get().parse().ok().and_then(string).and_then(|name| unnamed_index(&name)) else {
                continue;
            };
            let flagged = |column: &Column, flag: u32| {
                link(column, row).filter(|_| functions.flags.get(row).is_none_or(|flags| flags & flag != 0))
            };
            let url = link(&functions.file_name, row)
                .or_else(|| link(&sources.filename, flagged(&functions.source, HAS_SOURCE)?))
                .or_else(|| link(&tables.resource_table.name, flagged(&functions.resource, HAS_RESOURCE)?));
            // Firefox gives the offset as a line. In a profile imported from Chrome it is a column.
            let offset = |column: &Column, target| Offset::new(number(column, row)?, target);
            let offset =
                offset(&functions.line_number, Target::Start).or(offset(&functions.column_number, Target::StartColumn));
            self.frames.push(Frame { url: url.and_then(string).unwrap_or_default(), index, offset });
            self.sites.push(Site::Index { range: span(self.text, name), table });
        }
    }
}

/// Reads what follows the name in a Gecko label: ` (URL:OFFSET)`, perhaps with `:COLUMN` and then `[SOURCE]`.
fn place(rest: &str) -> Option<(&str, Option<Offset>)> {
    fn split_number(text: &str) -> Option<(&str, i64)> {
        text.rsplit_once(':').and_then(|(front, digits)| Some((front, digits.parse().ok()?)))
    }
    let (place, _) = rest.strip_prefix(" (")?.rsplit_once(')')?;
    let Some(last) = split_number(place) else { return Some((place, None)) };
    let (url, line) = split_number(last.0).unwrap_or(last);
    Some((url, Offset::new(line, Target::Start)))
}

/// Points each range at its name in `strings`, and appends the names that are not there yet.
fn intern(text: &[u8], strings: &[&RawValue], names: IndexMap<&str, Vec<Range<usize>>>, edits: &mut Vec<Edit>) {
    let Some(last) = strings.last().filter(|_| !names.is_empty()) else { return };
    let present: HashMap<Cow<str>, usize> = (strings.iter().enumerate())
        .filter_map(|(index, string)| Some((unquote(string.get())?, index)))
        .filter(|(string, _)| names.contains_key(string.as_ref()))
        .collect();
    let (mut appended, mut length) = (String::new(), strings.len());
    for (name, ranges) in names {
        let index = present.get(name).copied().unwrap_or_else(|| {
            appended.extend([",", &quote(name)]);
            length += 1;
            length - 1
        });
        edits.extend(ranges.into_iter().map(|range| Edit { range, text: index.to_string() }));
    }
    let end = span(text, last).end;
    edits.push(Edit { range: end..end, text: appended });
}
