//! Matches globs against all the ways to spell a function's name.

use anyhow::{Context, Result};
use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::model::function::Function;
use crate::model::names::{self, path};

/// The texts that name one function.
pub struct Spellings<'a> {
    symbol: &'a str,
    name: &'a str,
    forms: Vec<String>,
    aliases: &'a [String],
    /// The demangled aliases and their plain forms.
    alias_names: Vec<String>,
}

impl<'a> Spellings<'a> {
    /// `name` is the demangled `symbol`.
    pub fn new(symbol: &'a str, name: &'a str, aliases: &'a [String]) -> Self {
        let mut alias_names = Vec::new();
        for alias in aliases {
            let name = names::demangle(alias);
            alias_names.extend(path::plain_forms(&name));
            alias_names.push(name);
        }
        Self { symbol, name, forms: path::plain_forms(name), aliases, alias_names }
    }

    pub fn of(function: &'a Function, name: &'a str) -> Self {
        Self::new(&function.symbol, name, &function.aliases)
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.symbols().chain(self.names())
    }

    /// The function's crate or top namespace.
    pub fn root(&self) -> Option<&str> {
        path::root(self.symbol, self.name, &self.forms)
    }

    /// Every crate that the function, under any of its names, may be said to belong to.
    pub fn roots(&self) -> impl Iterator<Item = &str> {
        let of_aliases = self.alias_names.iter().filter_map(|name| Some(name.split_once("::")?.0));
        path::roots(self.symbol, self.name, &self.forms).chain(of_aliases)
    }

    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        [self.symbol].into_iter().chain(self.aliases.iter().map(String::as_str))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name].into_iter().chain(self.forms.iter().chain(&self.alias_names).map(String::as_str))
    }
}

/// Patterns that are tried together.
///
/// Names are full of brackets and braces. So each pattern is read twice: as a glob, if it is a valid one, and with only
/// `*` and `?` special. The second reading also lets a pattern match the name that it equals.
pub struct Patterns {
    globs: GlobSet,
    /// The pattern that each glob came from.
    owners: Vec<usize>,
}

impl Patterns {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut globs = GlobSetBuilder::new();
        let mut owners = Vec::new();
        for (position, pattern) in patterns.into_iter().enumerate() {
            let literal = with_literal_brackets(pattern);
            for reading in [pattern].into_iter().chain((literal != pattern).then_some(literal.as_str())) {
                if let Ok(glob) = glob(reading) {
                    globs.add(glob);
                    owners.push(position);
                }
            }
        }
        let globs = globs.build().context("the patterns are too many or too long; list exact names in a file")?;
        Ok(Self { globs, owners })
    }

    /// The positions of the patterns that match any of the texts, in order.
    pub fn matching<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let mut found = Vec::new();
        if !self.globs.is_empty() {
            for text in texts {
                let globs = self.globs.matches_candidate(&Candidate::from_bytes(text));
                found.extend(globs.into_iter().map(|glob| self.owners[glob]));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

pub fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(false).backslash_escape(true).build()
}

fn with_literal_brackets(pattern: &str) -> String {
    let mut escaped = String::new();
    for c in pattern.chars() {
        if "[]{}\\".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_names_as_people_expect() {
        for (pattern, name, expected) in [
            ("game::*", "game::physics::step::{{closure}}", true),
            ("game::*", "<game::Body as core::fmt::Debug>::fmt", true),
            ("game::*", "<f32 as game::Unit>::scale", true),
            ("game::*", "core::ptr::drop_in_place<game::Body>", false),
            ("game::*", "endgame::run", false),
            ("game::Body::*", "<game::Body>::mass", true),
            ("game::{step,draw}", "game::draw", true),
            ("f[12]", "f2", true),
            ("*::{{closure}}", "game::step::{{closure}}", true),
            ("*::{closure#?}", "game::step::{closure#0}", true),
            ("<[u8; 4] as game::Unit>::scale", "<[u8; 4] as game::Unit>::scale", true),
            ("geo::Vec::operator[]", "geo::Vec::operator[](int)", true),
            ("geo::area", "geo::area(int, int)", true),
            ("geo::area(int)", "geo::area(int, int)", false),
            ("geo::*", "int geo::max<int>(int, int)", true),
            ("github.com/*", "github.com/a/b.Run", true),
            ("wasm-function[3]", "wasm-function[3]", true),
        ] {
            let matched = Patterns::new([pattern]).unwrap().matching(Spellings::new(name, name, &[]).all());
            assert_eq!(!matched.is_empty(), expected, "{pattern} on {name}");
        }
    }
}
