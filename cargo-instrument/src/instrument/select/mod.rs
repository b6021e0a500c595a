//! Decides which functions get a probe, and under which label.

mod decision;
mod hints;
mod hot;
mod index;
mod inlined;
mod list;
pub mod polls;
mod scope;

use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::formats::dwarf::FunctionOrigin;
use crate::instrument::config::{Config, Settings};
use crate::model::function::{Function, Shape};
use crate::model::names;
use crate::model::names::polls::Poll;
use crate::model::patterns::{Patterns, Spellings};
use crate::model::plan::{Choice, LabelId, Plan, PlannedFunction};
use crate::model::source::Source;
use crate::model::wording::counted;
use decision::{Decision, Findings, Role, given_patterns};
pub use hints::{Evidence, Unmatched, explain};
pub use hot::Heat;
use index::Index;
pub use inlined::{LabelledSource, SelectedSource};
pub use scope::Scope;

/// The artifact, apart from its functions. What is slow to find out is asked for only if it is needed.
pub struct Subject<'a> {
    /// The output's name.
    pub file_name: String,
    pub hash: &'a dyn Fn() -> &'a str,
    pub shapes: &'a dyn Fn() -> Result<Vec<Shape>>,
    pub origins: &'a dyn Fn() -> &'a [FunctionOrigin],
    /// Given if the selection is to go by source function.
    pub source: Option<Source>,
}

pub struct Selection {
    pub plan: Plan,
    pub source: Option<LabelledSource>,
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

/// Makes the plan for an artifact's functions.
pub fn select(functions: Vec<Function>, subject: Subject, config: &Config, scope: &Scope) -> Result<Selection> {
    let settings = &config.settings;
    // The rules see the artifact's functions, and after them the instances of its source functions.
    let instances = subject.source.as_ref().map_or(&[][..], |source| &source.instances.raw);
    let names: Vec<String> = functions.par_iter().map(|function| names::demangle(&function.symbol)).collect();
    let instance_names: Vec<_> = instances.par_iter().map(inlined::name).collect();
    let given = given_patterns(settings);
    // The name of an `async fn` also takes the function that polls it, which is slow to find out.
    let mut polls = vec![None; functions.len()];
    if (!given.is_empty() || settings.function_list.is_some()) && polls::has_async(&functions) {
        let named = Vec::from_iter(functions.iter().zip(names.iter().map(String::as_str)));
        polls = polls::find(&named, &(subject.shapes)()?, (subject.origins)());
    }
    let of_functions =
        (&functions, &names, polls).into_par_iter().map(|(it, name, poll)| Spellings::of(it, name).polling(poll));
    let of_instances = (instances, &instance_names)
        .into_par_iter()
        .map(|(it, name)| Spellings::new(&it.symbol, name, &[]).polling(Poll::of_source_name(&it.name)));
    let spellings: Vec<_> = of_functions.chain(of_instances).collect();
    let index = Index::new(&functions, &spellings);

    let list = settings.function_list.as_ref().map(|list| list::read(list, &index)).transpose()?;
    let mut warnings = Vec::new();
    let heat = settings.hot_only.as_ref().map(|path| hot::read(path, &index, &subject, &mut warnings)).transpose()?;
    let patterns = Patterns::new(given.iter().map(|&(pattern, _)| pattern))?;
    let matches: Vec<Vec<usize>> = spellings.par_iter().map(|spellings| patterns.matching(spellings.all())).collect();
    let default = (settings.functions.is_none() && list.is_none()).then(|| scope.prepare(&config.options));
    let decisions = spellings.par_iter().enumerate().map(|(position, spellings)| {
        let is_exported = functions.get(position).is_some_and(|function| function.exported);
        let findings = Findings {
            pattern: matches[position].first().map(|&pattern| given[pattern]),
            listed: list.as_ref().and_then(|list| list.listed.get(&position)),
            by_default: default.as_ref().and_then(|default| default.takes(is_exported, spellings)),
            root: spellings.root(),
        };
        findings.decide()
    });
    let mut decisions: Vec<_> = decisions.collect();

    let (own, of_instances) = decisions.split_at_mut(functions.len());
    // Where everything is taken, some of the code in any function is. Excluding one must still leave it alone.
    let takes_everything = default.is_some() && matches!(scope, Scope::Everything);
    let may_host = |decision: &Decision| match decision {
        Decision::Taken { .. } => false,
        Decision::Excluded { .. } => !takes_everything,
        Decision::Unmatched => true,
    };
    let mut is_host = vec![false; functions.len()];
    if let Some(source) = &subject.source {
        inlined::take_hosts(source, own, of_instances, may_host).into_iter().for_each(|host| is_host[host] = true);
    }

    // Labels that were written down come first, so that their ids do not change with the artifact.
    let mut labels = list.as_ref().map(|list| list.labels.clone()).unwrap_or_default();
    labels.extend(settings.labels.iter().flatten().map(|label| label.name.clone()));
    let choices = functions.iter().zip(&*own).enumerate().map(|(position, (function, decision))| {
        // A profile under another probe does not list a host, whatever ran in it.
        let heat = heat.as_ref().map(|heat| heat[position]).filter(|&it| !(is_host[position] && it == Heat::Unlisted));
        choose(function, decision, heat, settings, &mut labels)
    });
    let choices: Vec<_> = choices.collect();
    if let (Some(path), Some(heat)) = (&settings.hot_only, &heat) {
        warnings.extend(hot_only_warning(&subject.file_name, path, heat, &choices));
    }

    let taken = inlined::Taken::all(of_instances);
    drop(decisions);
    drop(index);
    drop(spellings);
    drop(instance_names);
    let terms = pattern_terms(&given, &matches).into_iter().chain(list.into_iter().flat_map(|list| list.terms));
    let (matched, misses): (Vec<_>, _) = terms.partition(|term| term.matches);
    let entries = functions.into_iter().zip(names).zip(choices).zip(is_host);
    let entries =
        entries.map(|(((function, name), choice), is_host)| PlannedFunction { function, name, choice, is_host });
    let (file_name, options) = (subject.file_name, config.options.clone());
    let plan = Plan { file_name, options, labels: labels.into_iter().collect(), entries: entries.collect() };
    let hosts = plan.selected().map(|(entry, _)| entry.function.id).collect();
    let source = subject.source.map(|source| LabelledSource { source, taken, hosts });
    Ok(Selection { plan, source, matched: matched.iter().map(Term::subject).collect(), misses, warnings })
}

const NOT_IN_PROFILE: &str = "not in the hot-only profile";

/// Applies what removes a function of the artifact after it was taken.
fn choose(
    function: &Function,
    decision: &Decision,
    heat: Option<Heat>,
    settings: &Settings,
    labels: &mut IndexSet<String>,
) -> Choice {
    let why = match (decision, heat, settings.min_size) {
        (Decision::Excluded { pattern }, ..) => format!("excluded by `{pattern}`"),
        (Decision::Unmatched, ..) => match (&settings.functions, &settings.function_list) {
            (Some(_), _) => "no pattern matches".to_owned(),
            (None, Some(_)) => "not in the list of functions".to_owned(),
            (None, None) => "not the workspace's own, and no pattern matches".to_owned(),
        },
        _ if names::is_erratum_patch(function.symbol.as_bytes()) => "the linker's patch of another function".to_owned(),
        (_, Some(Heat::Cold), _) => "did not run in the hot-only profile".to_owned(),
        (_, _, Some(least)) if function.size < least => format!("smaller than the min-size of {least} bytes"),
        (_, Some(Heat::Unlisted), _) => NOT_IN_PROFILE.to_owned(),
        (Decision::Taken { label, by }, ..) => {
            let position = labels.get_index_of(*label).unwrap_or_else(|| labels.insert_full((*label).to_owned()).0);
            return Choice::Selected { label: LabelId(position as u32), by: by.clone() };
        }
    };
    Choice::Unselected { why }
}

fn hot_only_warning(file: &str, profile: &Path, heat: &[Heat], choices: &[Choice]) -> Option<String> {
    let profile = profile.display();
    if !heat.contains(&Heat::Ran) {
        return Some(format!("no function of `{file}` ran in the profile `{profile}`"));
    }
    let unlisted =
        choices.iter().filter(|it| matches!(it, Choice::Unselected { why } if why == NOT_IN_PROFILE)).count();
    (unlisted > 0).then(|| {
        format!(
            "`hot-only` leaves out {} of `{file}` that may have run, as the profile `{profile}` has no record of them\n  \
             = help: record the profile with the same selection, on this build",
            counted(unlisted, "function")
        )
    })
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
