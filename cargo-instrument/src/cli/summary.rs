//! Tells the user what a rewrite did.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::shell;
use crate::instrument::config::value_name;
use crate::instrument::pipeline::Summary;
use crate::model::wording::counted;

/// How many warnings of one kind, and names in one warning, are shown without `-v`.
const WARNINGS_SHOWN: usize = 20;
const REASONS_SHOWN: usize = 8;
const NAMES_SHOWN: usize = 3;

/// Prints the warnings and the skipped functions. Unmatched patterns are left to [`review`].
pub fn print_warnings(summary: &Summary) {
    summary.warnings.iter().for_each(shell::warn);
    if !summary.skipped.is_empty() {
        shell::warn(skips(summary));
    }
}

/// Prints what is true only once the outputs are in place.
pub fn print_outcome(summary: &Summary) {
    shell::status("Instrumented", counts(summary));
    summary.notes.iter().for_each(shell::note);
}

/// In a build with several artifacts, some may well have no function of interest.
pub fn note_if_nothing_is_selected(summaries: &[&Summary]) {
    if !summaries.is_empty() && summaries.iter().all(|summary| summary.instrumented == 0 && summary.skipped.is_empty())
    {
        shell::note("no function is selected; `cargo instrument list` says why");
    }
}

pub fn counts(summary: &Summary) -> String {
    let Summary { file, instrumented, functions, probe, blocks, counted_blocks, .. } = summary;
    let blocks = match *blocks {
        0 => String::new(),
        all if all == *counted_blocks => format!(": {}", counted(all, "block")),
        all => format!(": {counted_blocks} of {}", counted(all, "block")),
    };
    format!("{instrumented} of {} in `{file}` with `{}`{blocks}", counted(*functions, "function"), value_name(*probe))
}

fn skips(summary: &Summary) -> String {
    let mut by_reason: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for skipped in &summary.skipped {
        by_reason.entry(&skipped.reason).or_default().push(&skipped.name);
    }
    by_reason.sort_by_cached_key(|_, names| std::cmp::Reverse(names.len()));
    let count = counted(summary.skipped.len(), "function");
    let mut text = format!("skipped {count} of `{}` that cannot be rewritten safely", summary.file);
    let mut shown = 0;
    for (reason, names) in by_reason.iter().take(limit(REASONS_SHOWN)) {
        let (named, others) = names.split_at(names.len().min(limit(NAMES_SHOWN)));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        text += &format!("\n  = `{}`{more}: {reason}", named.join("`, `"));
        shown += named.len();
    }
    if shown < summary.skipped.len() {
        text += "\n  = help: -v names them all";
    }
    text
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
