//! Matches globs against all the ways to spell a function's name.

use std::collections::HashMap;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result};
use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use indexmap::IndexMap;

use crate::model::function::Function;
use crate::model::names::polls::Poll;
use crate::model::names::{self, legacy, path};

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
            alias_names.extend(legacy::plain_forms(alias, &name));
            alias_names.push(name);
        }
        Self { symbol, name, forms: legacy::plain_forms(symbol, name), aliases, alias_names }
    }

    pub fn of(function: &'a Function, name: &'a str) -> Self {
        Self::new(&function.symbol, name, &function.aliases)
    }

    /// Adds the name of the `async fn` or block that the function polls.
    pub fn polling(mut self, poll: Option<Poll>) -> Self {
        if let Some(name) = poll.map(|poll| poll.rename(self.name)) {
            self.forms.extend(legacy::plain_forms(self.symbol, &name));
            self.forms.push(name);
        }
        self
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
///
/// One automaton for thousands of globs is too large to run quickly. So most patterns are filed under a keyword, which is
/// a piece of text that every match contains, and are tried only on names that contain it.
pub struct Patterns {
    keywords: AhoCorasick,
    /// The patterns that are filed under each keyword.
    filed: Vec<Vec<Filed>>,
    /// The patterns that are tried on every name.
    others: Globs,
}

struct Filed {
    position: usize,
    pattern: String,
    /// Compiled when a name first contains the keyword.
    globs: OnceLock<Globs>,
}

struct Globs {
    set: GlobSet,
    /// The position of the pattern that each glob came from.
    owners: Vec<usize>,
}

/// A longer pattern may be too large to compile, which must be found out at once.
const LONGEST_FILED: usize = 1024;
const TOO_LARGE: &str = "the patterns are too many or too long; list exact names in a file";

impl Patterns {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let patterns = Vec::from_iter(patterns);
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for keyword in patterns.iter().flat_map(|pattern| keywords(pattern)) {
            *uses.entry(keyword).or_default() += 1;
        }
        let (mut filed, mut others) = (IndexMap::<&str, Vec<Filed>>::new(), Vec::new());
        for (position, pattern) in patterns.into_iter().enumerate() {
            let rarest = keywords(pattern).min_by_key(|keyword| (uses[keyword], std::cmp::Reverse(keyword.len())));
            match rarest.filter(|_| pattern.len() <= LONGEST_FILED) {
                Some(keyword) => {
                    let pattern = Filed { position, pattern: pattern.to_owned(), globs: OnceLock::new() };
                    filed.entry(keyword).or_default().push(pattern);
                }
                None => others.push((position, pattern)),
            }
        }
        let keywords = AhoCorasick::new(filed.keys()).context(TOO_LARGE)?;
        Ok(Self { keywords, filed: filed.into_values().collect(), others: Globs::new(others).context(TOO_LARGE)? })
    }

    /// The positions of the patterns that match any of the texts, in order.
    pub fn matching<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let mut found = Vec::new();
        if self.filed.is_empty() && self.others.owners.is_empty() {
            return found;
        }
        for text in texts {
            let candidate = Candidate::from_bytes(text);
            found.extend(self.others.matching(&candidate));
            let mut keywords = Vec::from_iter(self.keywords.find_overlapping_iter(text).map(|found| found.pattern()));
            keywords.sort_unstable();
            keywords.dedup();
            for Filed { position, pattern, globs } in keywords.into_iter().flat_map(|keyword| &self.filed[keyword]) {
                let globs = globs.get_or_init(|| Globs::new([(*position, &**pattern)]).expect("it is short"));
                found.extend(globs.matching(&candidate));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

impl Globs {
    fn new<'a>(patterns: impl IntoIterator<Item = (usize, &'a str)>) -> Result<Self, globset::Error> {
        let (mut set, mut owners) = (GlobSetBuilder::new(), Vec::new());
        for (position, pattern) in patterns {
            let literal = with_literal_brackets(pattern);
            for reading in [pattern].into_iter().chain((literal != pattern).then_some(literal.as_str())) {
                if let Ok(glob) = glob(reading) {
                    set.add(glob);
                    owners.push(position);
                }
            }
        }
        Ok(Self { set: set.build()?, owners })
    }

    fn matching(&self, candidate: &Candidate) -> impl Iterator<Item = usize> {
        self.set.matches_candidate(candidate).into_iter().map(|glob| self.owners[glob])
    }
}

/// Pieces of text that every match of either reading contains. What lies between brackets may be a choice, and the
/// slash of `**/` may match nothing.
fn keywords(pattern: &str) -> impl Iterator<Item = &str> {
    const BRACKETS: [char; 5] = ['[', ']', '{', '}', '\\'];
    let before = pattern.split(BRACKETS).next();
    let after = pattern.rsplit_once(BRACKETS).map(|(_, after)| after);
    before.into_iter().chain(after).flat_map(|part| part.split(['*', '?', '/'])).filter(|piece| !piece.is_empty())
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

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keywords_change_no_match(
            patterns in proptest::collection::vec(r"[ab*?/,\[\]{}\\]{0,6}", 1..6),
            names in proptest::collection::vec(r"[ab/,\[\]{}]{0,4}", 20),
        ) {
            let filed = Patterns::new(patterns.iter().map(String::as_str)).unwrap();
            let whole = Globs::new(patterns.iter().map(String::as_str).enumerate()).unwrap();
            for name in names.iter().chain(&patterns) {
                let mut expected = Vec::from_iter(whole.matching(&Candidate::from_bytes(name)));
                expected.dedup();
                assert_eq!(filed.matching([&**name]), expected, "{patterns:?} on {name}");
            }
        }
    }

    #[test]
    fn a_name_is_tried_only_against_patterns_whose_keyword_it_has() {
        let patterns = Vec::from_iter((0..10_000).map(|n| format!("*a_shared_module*step_{n}_")));
        let patterns = Patterns::new(patterns.iter().map(String::as_str)).unwrap();
        assert_eq!(patterns.matching(["game::a_shared_module::step_77_"]), [77]);
        assert_eq!(patterns.filed.iter().flatten().filter(|pattern| pattern.globs.get().is_some()).count(), 1);
    }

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
