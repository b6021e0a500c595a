//! The rules file, which tells of real renames: Rust paths, and llvm-cxxmap's equivalences.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::itanium::{Equivalences, Fragment};
use super::rust_names::depths;
use crate::io::files;
use crate::io::lines::Lines;

#[derive(Default)]
pub struct Rules {
    /// Longest first.
    paths: Vec<PathRule>,
    pub equivalences: Option<Equivalences>,
}

pub struct PathRule {
    pub old: String,
    new: String,
    /// `file:line`.
    pub place: String,
    used: Cell<bool>,
}

impl Rules {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?, path).context("cannot read the rules")
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let mut rules = Self::default();
        let mut lines = Lines::new(text, path);
        while let Some(line) = lines.next() {
            let words: Vec<_> = line.split_whitespace().collect();
            let fragment = match words[0] {
                "name" => Some(Fragment::Name),
                "type" => Some(Fragment::Type),
                "encoding" => Some(Fragment::Encoding),
                _ => None,
            };
            match (fragment, &words[..]) {
                (Some(kind), &[_, first, second]) => {
                    let equivalences = rules.equivalences.get_or_insert_default();
                    equivalences.add_rule(kind, first, second).with_context(|| lines.place())?;
                }
                (None, &[old, new]) => {
                    let (old, new) = (old.to_owned(), new.to_owned());
                    rules.paths.push(PathRule { old, new, place: lines.place(), used: Cell::new(false) });
                }
                _ => bail!(lines.unexpected("`old::path new::path` or `name|type|encoding FRAGMENT FRAGMENT`")),
            }
        }
        rules.paths.sort_by_key(|rule| std::cmp::Reverse(rule.old.len()));
        Ok(rules)
    }

    pub fn has_equivalences(&self) -> bool {
        self.equivalences.is_some()
    }

    pub fn unused(&self) -> impl Iterator<Item = &PathRule> {
        self.paths.iter().filter(|rule| !rule.used.get())
    }

    /// The symbol that a rule names outright as this one's successor.
    pub fn successor(&self, symbol: &str) -> Option<&str> {
        let rule = self.paths.iter().find(|rule| rule.old == symbol)?;
        rule.used.set(true);
        Some(&rule.new)
    }

    /// The name with every path in it renamed, if any is. Rules do not chain.
    pub fn rename(&self, name: &str) -> Option<String> {
        if !self.paths.iter().any(|rule| name.contains(rule.old.split(':').next().unwrap_or_default())) {
            return None;
        }
        Some(self.rename_paths(name, 0)).filter(|renamed| renamed != name)
    }

    fn rename_paths(&self, mut rest: &str, depth: usize) -> String {
        const MAX_DEPTH: usize = 64;
        let mut renamed = String::new();
        while let Some(first) = rest.chars().next() {
            let at_start = !renamed.ends_with(|c| is_identifier(c) || c == ':') && depth < MAX_DEPTH;
            let found = at_start.then(|| self.paths.iter().find_map(|rule| Some((rule, rule.strip(rest)?))));
            let Some((rule, (gaps, after))) = found.flatten() else {
                renamed.push(first);
                rest = &rest[first.len_utf8()..];
                continue;
            };
            rule.used.set(true);
            let segments: Vec<_> = rule.new.split("::").collect();
            for (place, segment) in segments.iter().enumerate() {
                if place > 0 {
                    // What stood between two segments keeps its distance from the end.
                    let gap = (gaps.len() + place).checked_sub(segments.len()).map_or("", |gap| gaps[gap]);
                    renamed.extend([&self.rename_paths(gap, depth + 1), "::"]);
                }
                renamed += segment;
            }
            rest = after;
        }
        renamed
    }
}

impl PathRule {
    /// If `text` starts with the old path: what stands between its segments, and what follows it. `game::Grid::get`
    /// also starts `game::Grid<T>::get`, and the `game::Grid<u8>>::get` of a qualified name.
    fn strip<'a>(&self, text: &'a str) -> Option<(Vec<&'a str>, &'a str)> {
        let mut segments = self.old.split("::");
        let mut rest = text.strip_prefix(segments.next().filter(|first| !first.is_empty())?)?;
        let mut gaps = Vec::new();
        for segment in segments {
            let arguments = depths(rest).find(|&(_, _, depth)| depth == 0).map_or(rest.len(), |(place, _, _)| place);
            let (gap, after) = rest.split_at(arguments + usize::from(rest[arguments..].starts_with('>')));
            gaps.push(gap);
            rest = after.strip_prefix("::")?.strip_prefix(segment)?;
        }
        (!rest.starts_with(is_identifier)).then_some((gaps, rest))
    }
}

fn is_identifier(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
