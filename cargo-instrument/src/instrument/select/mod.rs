//! Decides which functions get a probe, and under which label.

mod hints;
mod hot;
mod index;
mod list;
mod scope;

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::instrument::config::{Config, Settings};
use crate::model::function::{Function, Shape};
use crate::model::names;
use crate::model::patterns::{Patterns, Spellings};
use crate::model::plan::{Choice, LabelId, Plan, PlannedFunction};
pub use hints::{Evidence, Unmatched, explain};
use index::Index;
use list::Listed;
pub use scope::Scope;

pub const UNLABELED: &str = "unlabeled";

/// The artifact, apart from its functions. What is slow to find out is asked for only if it is needed.
pub struct Subject<'a> {
    /// The output's name.
    pub file_name: String,
    pub hash: &'a dyn Fn() -> &'a str,
    pub shapes: &'a dyn Fn() -> Result<Vec<Shape>>,
}

pub struct Selection {
    pub plan: Plan,
    /// The [`Term::subject`] of each term that matches.
    pub matched: Vec<String>,
    pub misses: Vec<Term>,
    pub warnings: Vec<String>,
}

/// A pattern, or a name in a list.
pub struct Term {
    text: String,
    /// Where it was given.
    place: String,
    is_pattern: bool,
    matches: bool,
}

impl Term {
    fn subject(&self) -> String {
        format!("{} `{}` in {}", if self.is_pattern { "pattern" } else { "name" }, self.text, self.place)
    }
}

/// The key that a pattern came from.
#[derive(Clone, Copy, PartialEq)]
enum Role<'a> {
    Functions,
    Exclude,
    Label(&'a str),
}

/// What the rules found out about one function.
struct Findings<'a> {
    /// The matching patterns, in the order in which they were given.
    patterns: Vec<(&'a str, Role<'a>)>,
    listed: Option<&'a Listed>,
    /// Why it is in the default selection, if that applies.
    by_default: Option<String>,
    root: Option<&'a str>,
    cold: bool,
}

/// Makes the plan for an artifact's functions.
pub fn select(functions: Vec<Function>, subject: Subject, config: &Config, scope: &Scope) -> Result<Selection> {
    let settings = &config.settings;
    let names: Vec<String> = functions.par_iter().map(|function| names::demangle(&function.symbol)).collect();
    let spellings: Vec<_> = functions.par_iter().zip(&names).map(|(it, name)| Spellings::of(it, name)).collect();
    let index = Index::new(&functions, &spellings);

    let list = settings.function_list.as_ref().map(|list| list::read(list, &index)).transpose()?;
    let mut warnings = Vec::new();
    let hot = settings.hot_only.as_ref().map(|path| hot::read(path, &index, &subject, &mut warnings)).transpose()?;
    let given = given_patterns(settings);
    let patterns = Patterns::new(given.iter().map(|&(pattern, _)| pattern))?;
    let matches: Vec<Vec<usize>> = spellings.par_iter().map(|spellings| patterns.matching(spellings.all())).collect();
    let roots: Vec<_> = spellings.par_iter().map(Spellings::root).collect();
    let default = (settings.functions.is_none() && list.is_none()).then(|| scope.prepare(&config.options));

    // Labels that were written down come first, so that their ids do not change with the artifact.
    let mut labels = list.as_ref().map(|list| list.labels.clone()).unwrap_or_default();
    labels.extend(settings.labels.iter().flatten().map(|label| label.name.clone()));
    let choices = (0..functions.len()).map(|place| {
        let (function, spellings) = (&functions[place], &spellings[place]);
        let findings = Findings {
            patterns: matches[place].iter().map(|&pattern| given[pattern]).collect(),
            listed: list.as_ref().and_then(|list| list.listed.get(&place)),
            by_default: default.as_ref().and_then(|default| default.takes(function, spellings)),
            root: roots[place],
            cold: hot.as_ref().is_some_and(|hot| !hot[place]),
        };
        choose(function, findings, settings, &mut labels)
    });
    let choices: Vec<_> = choices.collect();

    let terms = pattern_terms(&given, &matches).into_iter().chain(list.into_iter().flat_map(|list| list.terms));
    let (matched, misses): (Vec<_>, _) = terms.partition(|term| term.matches);
    let file_name = subject.file_name;
    if let (Some(path), Some(hot)) = (&settings.hot_only, hot)
        && !hot.contains(&true)
    {
        warnings.push(format!("no function of `{file_name}` ran in the profile `{}`", path.display()));
    }

    drop(index);
    drop(spellings);
    let entries = functions.into_iter().zip(names).zip(choices);
    let entries = entries.map(|((function, name), choice)| PlannedFunction { function, name, choice }).collect();
    let plan = Plan { file_name, options: config.options.clone(), labels: labels.into_iter().collect(), entries };
    Ok(Selection { plan, matched: matched.iter().map(Term::subject).collect(), misses, warnings })
}

/// Labels come before `functions`, so that the first pattern to match is the one that decides.
fn given_patterns(settings: &Settings) -> Vec<(&str, Role<'_>)> {
    let excluded = settings.exclude.iter().flatten().map(|pattern| (pattern.as_str(), Role::Exclude));
    let labelled = settings
        .labels
        .iter()
        .flatten()
        .flat_map(|label| label.patterns.iter().map(|pattern| (pattern.as_str(), Role::Label(&label.name))));
    let plain = settings.functions.iter().flatten().map(|pattern| (pattern.as_str(), Role::Functions));
    excluded.chain(labelled).chain(plain).collect()
}

fn choose(function: &Function, findings: Findings, settings: &Settings, labels: &mut IndexSet<String>) -> Choice {
    let unselected = |why: String| Choice::Unselected { why };
    let (label, by) = match (findings.patterns.first(), findings.listed, findings.by_default) {
        (Some((pattern, Role::Exclude)), ..) => return unselected(format!("excluded by `{pattern}`")),
        (_, Some(Listed { label: Some(label), place }), _) => (Some(label.as_str()), format!("listed in {place}")),
        (Some((pattern, Role::Label(label))), ..) => (Some(*label), format!("matches `{pattern}`")),
        (Some((pattern, Role::Functions)), ..) => (None, format!("matches `{pattern}`")),
        (None, Some(Listed { place, .. }), _) => (None, format!("listed in {place}")),
        (None, None, Some(by)) => (None, by),
        (None, None, None) => {
            return unselected(match (&settings.functions, &settings.function_list) {
                (Some(_), _) => "no pattern matches".to_owned(),
                (None, Some(_)) => "not in the list of functions".to_owned(),
                (None, None) => "not the workspace's own, and no pattern matches".to_owned(),
            });
        }
    };
    if names::is_erratum_patch(function.symbol.as_bytes()) {
        return unselected("the linker's patch of another function".to_owned());
    }
    if findings.cold {
        return unselected("did not run in the hot-only profile".to_owned());
    }
    if let Some(least) = settings.min_size.filter(|&least| function.size < least) {
        return unselected(format!("smaller than the min-size of {least} bytes"));
    }
    let label = label.or(findings.root).unwrap_or(UNLABELED);
    let place = labels.get_index_of(label).unwrap_or_else(|| labels.insert_full(label.to_owned()).0);
    Choice::Selected { label: LabelId(place as u32), by }
}

fn pattern_terms(given: &[(&str, Role)], matches: &[Vec<usize>]) -> Vec<Term> {
    let mut matched = vec![false; given.len()];
    matches.iter().flatten().for_each(|&pattern| matched[pattern] = true);
    let term = |(&(pattern, role), matches): (&(&str, Role), bool)| {
        let place = match role {
            Role::Functions => "`functions`".to_owned(),
            Role::Exclude => "`exclude`".to_owned(),
            Role::Label(label) => format!("the label `{label}`"),
        };
        Term { text: pattern.to_owned(), place, is_pattern: true, matches }
    };
    given.iter().zip(matched).map(term).collect()
}
