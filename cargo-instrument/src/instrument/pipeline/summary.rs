//! What a rewrite did, as the user is told it.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Analysis;
use super::describe::Reasons;
use crate::formats::maps::Status;
use crate::instrument::config::probe_name;
use crate::instrument::select::Unmatched;
use crate::io::shell;
use crate::model::probe::Probe;
use crate::model::wording::counted;
use crate::rewrite::interface::Rewritten;

/// How many warnings of one kind, and names in one warning, are shown without `-v`.
const WARNINGS_SHOWN: usize = 20;
const REASONS_SHOWN: usize = 8;
const NAMES_SHOWN: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    file: String,
    probe: Probe,
    functions: usize,
    pub instrumented: usize,
    pub skipped: Vec<Skipped>,
    /// The patterns and listed names that match here, and so need no warning for another artifact.
    matched: Vec<String>,
    unmatched: Vec<Unmatched>,
    pub(super) warnings: Vec<String>,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    name: String,
    reason: String,
}

impl Summary {
    pub(super) fn new(analysis: &Analysis, rewritten: &Rewritten) -> Self {
        let plan = &analysis.plan;
        let reasons = Reasons::new(&rewritten.skipped);
        let skipped = plan.entries.iter().filter_map(|entry| match reasons.status(entry) {
            (Status::Skipped, Some(reason)) => Some(Skipped { name: entry.name.clone(), reason: reason.to_owned() }),
            _ => None,
        });
        let skipped: Vec<_> = skipped.collect();
        Self {
            file: plan.file_name.clone(),
            probe: plan.options.probe,
            functions: plan.entries.len(),
            instrumented: plan.selected().count() - skipped.len(),
            skipped,
            matched: analysis.matched.clone(),
            unmatched: analysis.unmatched.clone(),
            warnings: [&analysis.warnings[..], &rewritten.warnings].concat(),
            notes: Vec::new(),
        }
    }

    /// Prints the warnings and the skipped functions. Unmatched patterns are left to [`review`].
    pub fn print_warnings(&self) {
        self.warnings.iter().for_each(shell::warn);
        if !self.skipped.is_empty() {
            shell::warn(self.skips());
        }
    }

    /// Prints what is true only if the outputs are put in place.
    pub fn print_outcome(&self) {
        shell::status("Instrumented", self.counts());
        if self.instrumented == 0 && self.skipped.is_empty() {
            shell::note("no function is selected; `cargo instrument list` says why");
        }
    }

    /// Prints what holds only once the outputs are in place.
    pub fn print_notes(&self) {
        self.notes.iter().for_each(shell::note);
    }

    pub(super) fn counts(&self) -> String {
        let Self { file, instrumented, .. } = self;
        format!(
            "{instrumented} of {} in `{file}` with `{}`",
            counted(self.functions, "function"),
            probe_name(self.probe)
        )
    }

    fn skips(&self) -> String {
        let mut by_reason: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for skipped in &self.skipped {
            by_reason.entry(&skipped.reason).or_default().push(&skipped.name);
        }
        by_reason.sort_by_cached_key(|_, names| std::cmp::Reverse(names.len()));
        let count = counted(self.skipped.len(), "function");
        let mut text = format!("skipped {count} of `{}` that cannot be rewritten safely", self.file);
        let mut shown = 0;
        for (reason, names) in by_reason.iter().take(limit(REASONS_SHOWN)) {
            let (named, others) = names.split_at(names.len().min(limit(NAMES_SHOWN)));
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            text += &format!("\n  = `{}`{more}: {reason}", named.join("`, `"));
            shown += named.len();
        }
        if shown < self.skipped.len() {
            text += "\n  = help: -v names them all";
        }
        text
    }
}

/// Warns of each pattern that matches in none of the artifacts. Under `strict`, fails if there is one or a skip.
pub fn review(summaries: &[&Summary], strict: bool) -> Result<()> {
    let matched: HashSet<_> = summaries.iter().flat_map(|summary| &summary.matched).collect();
    let mut seen = HashSet::new();
    let unmatched = summaries.iter().flat_map(|summary| &summary.unmatched);
    let unmatched: Vec<_> = unmatched.filter(|it| !matched.contains(&it.subject) && seen.insert(&it.subject)).collect();
    let (shown, others) = unmatched.split_at(unmatched.len().min(limit(WARNINGS_SHOWN)));
    shown.iter().for_each(shell::warn);
    if !others.is_empty() {
        shell::warn(format!("{} more match no function; -v shows them all", others.len()));
    }
    let skipped: usize = summaries.iter().map(|summary| summary.skipped.len()).sum();
    ensure!(!strict || unmatched.is_empty(), "--strict: {} matches no function", unmatched[0].subject);
    ensure!(!strict || skipped == 0, "--strict: {} had to be skipped", counted(skipped, "function"));
    Ok(())
}

fn limit(usual: usize) -> usize {
    if shell::options().verbose > 0 { usize::MAX } else { usual }
}
