//! Applies labels, `by` and `keep` to what the profiles say.

use std::collections::HashSet;

use anyhow::Result;
use rayon::prelude::*;

use super::usage::{Subject, Usage};
use crate::instrument::config::Settings;
use crate::instrument::select::polls;
use crate::model::patterns::{Patterns, Spellings};
use crate::model::plan::UNLABELED;
use crate::model::shrink::{By, Reason};

pub struct Choice {
    /// For each of the plan's functions.
    pub reasons: Vec<Reason>,
    pub labels: Vec<String>,
    /// The patterns of `keep` that match no function.
    pub unmatched: Vec<String>,
}

pub fn choose(subject: &Subject, usage: Vec<Usage>, settings: &Settings) -> Result<Choice> {
    let plan = subject.plan;
    let (mut reasons, mut labels): (Vec<_>, Vec<_>) = usage.into_iter().map(|it| (it.reason, it.label)).unzip();
    // Labels that are written down now win over those that the profiles were recorded with.
    if settings.labels.is_some() || settings.function_list.is_some() {
        for (label, entry) in labels.iter_mut().zip(&plan.entries) {
            *label = plan.label_of(entry).map(str::to_owned).or(label.take());
        }
    }
    if settings.shrink.by == Some(By::Label) {
        let in_use = labels.iter().zip(&reasons).filter(|(_, reason)| reason.stays());
        let in_use: HashSet<_> = in_use.filter_map(|(label, _)| label.as_ref()).collect();
        for (reason, label) in reasons.iter_mut().zip(&labels).filter(|(reason, _)| !reason.stays()) {
            if label.as_ref().is_none_or(|label| in_use.contains(label)) {
                *reason = Reason::LabelInUse;
            }
        }
    }

    let keep = Vec::from_iter(settings.shrink.keep.iter().flatten().filter(|pattern| !pattern.is_empty()));
    let patterns = Patterns::new(keep.iter().map(|pattern| pattern.as_str()))?;
    // The name of an `async fn` also takes the function that polls it.
    let has_polls = !keep.is_empty() && polls::has_async(plan.entries.iter().map(|entry| &entry.function));
    let polls = if has_polls { polls::in_plan(plan, &(subject.shapes)()?, &[]) } else { vec![None; labels.len()] };
    let described = (&plan.entries, labels, polls).into_par_iter().map(|(entry, label, poll)| {
        let spellings = Spellings::of(&entry.function, &entry.name).polling(poll);
        let label = label.unwrap_or_else(|| spellings.root().unwrap_or(UNLABELED).to_owned());
        (patterns.matching(spellings.all()), label)
    });
    let (matches, labels): (Vec<_>, _) = described.unzip();
    for (reason, _) in reasons.iter_mut().zip(&matches).filter(|(_, matches)| !matches.is_empty()) {
        *reason = Reason::Keep;
    }
    let matched: HashSet<_> = matches.into_iter().flatten().collect();
    let unmatched = keep.into_iter().enumerate().filter(|(position, _)| !matched.contains(position));
    Ok(Choice { reasons, labels, unmatched: unmatched.map(|(_, pattern)| pattern.clone()).collect() })
}
