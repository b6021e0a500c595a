//! The order in which patterns, lists and the default selection decide about one function.

use super::list::Listed;
use crate::instrument::config::Settings;
use crate::model::plan::UNLABELED;

/// The key that a pattern came from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role<'a> {
    Functions,
    Exclude,
    Label(&'a str),
}

/// What the rules found out about one function.
pub(super) struct Findings<'a> {
    /// The first pattern that matches.
    pub pattern: Option<(&'a str, Role<'a>)>,
    pub listed: Option<&'a Listed>,
    /// Why it is in the default selection, if that applies.
    pub by_default: Option<String>,
    pub root: Option<&'a str>,
}

#[derive(Clone)]
pub(super) enum Decision<'a> {
    Taken { label: &'a str, by: String },
    Excluded { pattern: &'a str },
    Unmatched,
}

/// Labels come before `functions`, so that the first pattern to match is the one that decides.
pub(super) fn given_patterns(settings: &Settings) -> Vec<(&str, Role<'_>)> {
    let excluded = settings.exclude.iter().flatten().map(|pattern| (pattern.as_str(), Role::Exclude));
    let labelled = settings
        .labels
        .iter()
        .flatten()
        .flat_map(|label| label.patterns.iter().map(|pattern| (pattern.as_str(), Role::Label(&label.name))));
    let plain = settings.functions.iter().flatten().map(|pattern| (pattern.as_str(), Role::Functions));
    excluded.chain(labelled).chain(plain).collect()
}

impl<'a> Findings<'a> {
    pub fn decide(self) -> Decision<'a> {
        let (label, by) = match (self.pattern, self.listed, self.by_default) {
            (Some((pattern, Role::Exclude)), ..) => return Decision::Excluded { pattern },
            (_, Some(Listed { label: Some(label), place }), _) => (Some(label.as_str()), format!("listed in {place}")),
            (Some((pattern, Role::Label(label))), ..) => (Some(label), format!("matches `{pattern}`")),
            (Some((pattern, Role::Functions)), ..) => (None, format!("matches `{pattern}`")),
            (None, Some(Listed { place, .. }), _) => (None, format!("listed in {place}")),
            (None, None, Some(by)) => (None, by),
            (None, None, None) => return Decision::Unmatched,
        };
        Decision::Taken { label: label.or(self.root).unwrap_or(UNLABELED), by }
    }
}
