//! Explains a pattern that matches nothing: the names that it may have meant, or that its function was inlined.

use std::collections::HashMap;
use std::fmt::{self, Display};

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Term, polls};
use crate::model::names::polls::Poll;
use crate::model::names::{self, path};
use crate::model::patterns::{self, Patterns, Spellings};
use crate::model::plan::Plan;

/// A stale list can miss thousands of names, and each search reads all of the artifact's.
const EXPLAINED: usize = 20;
const NEAR_NAMES: usize = 3;
const LONG_NAME: usize = 60;

/// A pattern or listed name that matches no function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unmatched {
    /// The pattern and where it was given.
    pub subject: String,
    hints: Vec<String>,
}

impl Display for Unmatched {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} matches no function", self.subject)?;
        self.hints.iter().try_for_each(|hint| write!(f, "\n  = {hint}"))
    }
}

/// What the artifact's debug information shows.
pub struct Evidence {
    /// The symbols of the functions that were inlined somewhere, with what each polls.
    pub inlined: Vec<(String, Option<Poll>)>,
    /// Whether it describes each of the plan's entries.
    pub described: Vec<bool>,
}

pub fn explain(misses: &[Term], plan: &Plan, evidence: &Evidence) -> Result<Vec<Unmatched>> {
    let explained = &misses[..misses.len().min(EXPLAINED)];
    let patterns = Patterns::new(explained.iter().map(|miss| miss.text.as_str()))?;
    let inlined = evidence.inlined.par_iter().flat_map_iter(|&(ref symbol, poll)| {
        let name = names::demangle(symbol);
        let matching = patterns.matching(Spellings::new(symbol, &name, &[]).polling(poll).all());
        let name = poll.map(|poll| poll.rename(&name)).unwrap_or(name);
        matching.into_iter().map(move |miss| (miss, (name.clone(), poll)))
    });
    // The first of each is kept, and a poll function before the function that makes its future.
    let mut inlined: Vec<_> = inlined.collect();
    inlined.sort_by_key(|(_, (_, poll))| poll.is_none());
    let inlined: HashMap<usize, _> = inlined.into_iter().rev().collect();
    let plain_names: Vec<_> = plan.entries.par_iter().map(|entry| plain(&entry.name)).collect();
    let unmatched = misses.par_iter().enumerate().map(|(place, miss)| {
        let hints =
            if place < EXPLAINED { hints(miss, inlined.get(&place), plan, &plain_names, evidence) } else { Vec::new() };
        Unmatched { subject: miss.subject(), hints }
    });
    Ok(unmatched.collect())
}

fn hints(
    miss: &Term,
    inlined: Option<&(String, Option<Poll>)>,
    plan: &Plan,
    plain_names: &[String],
    evidence: &Evidence,
) -> Vec<String> {
    const KEEP: &str = "help: `#[inline(never)]` or `__attribute__((noinline))` keeps a function apart";
    const KEEP_ASYNC: &str = "help: an `async fn` is part of the future that awaits it: select that one. It stays apart \
        if it is spawned, or awaited as a `Pin<Box<dyn Future>>` that passed through `std::hint::black_box`";
    if let Some((name, poll)) = inlined {
        return vec![
            format!("note: `{name}` was inlined into all its callers, and has no code of its own"),
            "help: `--probe lines` follows a function to wherever it was inlined".into(),
            if poll.is_some() { KEEP_ASYNC } else { KEEP }.into(),
        ];
    }
    let mut hints = Vec::new();
    if !miss.is_pattern && miss.text.ends_with('*') {
        hints.push("note: this list holds exact names; patterns go in `functions`".to_owned());
    } else if let Err(error) = patterns::glob(&miss.text)
        && miss.is_pattern
    {
        hints.push(format!("note: it is not a valid glob ({}), so its brackets were taken as text", error.kind()));
    }
    let near = near_names(&miss.text, plan, plain_names);
    if !near.is_empty() {
        let names: IndexSet<_> = near.iter().map(|&place| suggestion(&plan.entries[place].name)).collect();
        hints.push(format!("help: did you mean `{}`?", Vec::from_iter(names).join("`, `")));
    }
    if plan.entries.iter().filter(|entry| crate::model::names::is_placeholder(&entry.name)).count() * 2
        > plan.entries.len()
    {
        hints.push(
            "help: the file has no names; give a debug file, an unstripped copy or a symbol map with `--names`"
                .to_owned(),
        );
    } else if near.is_empty() {
        // No attribute keeps an `async fn` apart, and nothing here tells whether this is one.
        let keep = if polls::has_async(plan.entries.iter().map(|entry| &entry.function)) { KEEP_ASYNC } else { KEEP };
        hints.extend(["note: it was probably inlined into its callers, or removed as unused".to_owned(), keep.into()]);
    } else if !near.iter().any(|&place| evidence.described[place]) {
        hints.push("note: if the name is right, the function was probably inlined, or removed as unused".to_owned());
    }
    hints
}

/// A name's paths without arguments, whose types would otherwise be near to anything.
fn plain(name: &str) -> String {
    let mut forms = path::plain_forms(name);
    forms.retain(|form| !form.contains('<') && !form.ends_with(')'));
    if forms.is_empty() { name.to_owned() } else { forms.join(" ") }
}

/// The places of the functions that have a word near to each of the pattern's, or its last word in another module.
fn near_names(pattern: &str, plan: &Plan, plain_names: &[String]) -> Vec<usize> {
    const MOVED: usize = 8;
    let pattern = plain(pattern).to_lowercase();
    let mut wanted: Vec<_> = words(&pattern).take(16).map(|word| Word::of(word, &pattern)).collect();
    let Some(last) = wanted.last().map(|word| word.text) else { return Vec::new() };
    let mut scored = Vec::new();
    for (place, (entry, plain)) in plan.entries.iter().zip(plain_names).enumerate() {
        let distance: Option<usize> = wanted.iter_mut().rev().map(|word| word.distance_to(plain)).sum();
        let is_moved =
            || plain.rsplit("::").next() == Some(last) && !words(plain).next().is_some_and(path::is_standard_crate);
        if let Some(distance) = distance.or_else(|| is_moved().then_some(MOVED)) {
            scored.push((distance, entry.name.len(), &entry.name, place));
        }
    }
    scored.sort_unstable();
    scored.dedup_by_key(|&mut (_, _, name, _)| name);
    let (best, shortest) = scored.first().map_or((0, 0), |&(distance, length, ..)| (distance, length));
    let near = scored.into_iter().filter(|&(distance, length, ..)| distance <= best + 1 && length <= shortest.max(80));
    near.take(NEAR_NAMES).map(|(.., place)| place).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// A word of a pattern, with its distance to the words of names that it has met.
struct Word<'a> {
    text: &'a str,
    /// Whether a `*` before or after it lets it be only a part of a word.
    open_start: bool,
    open_end: bool,
    distances: HashMap<&'a str, Option<usize>>,
}

impl<'a> Word<'a> {
    fn of(text: &'a str, pattern: &str) -> Self {
        let (open_start, open_end) = (pattern.contains(&format!("*{text}")), pattern.contains(&format!("{text}*")));
        Self { text, open_start, open_end, distances: HashMap::new() }
    }

    /// The edits to the nearest word of `name`, if they are few enough to be a slip.
    fn distance_to(&mut self, name: &'a str) -> Option<usize> {
        let (text, open_start, open_end) = (self.text, self.open_start, self.open_end);
        let allowed = text.len().div_ceil(4).min(4);
        let measure = |word: &str| {
            let word = word.to_lowercase();
            let start = word.get(..text.len()).filter(|_| open_end);
            let end = word.len().checked_sub(text.len()).and_then(|from| word.get(from..)).filter(|_| open_start);
            let parts = [Some(word.as_str()), start, end].into_iter().flatten();
            let parts = parts.filter(|part| part.len().abs_diff(text.len()) <= allowed);
            let edits = parts.map(|part| strsim::osa_distance(part, text)).filter(|&edits| edits <= allowed).min();
            edits.or((text.len() > 3 && word.contains(text)).then_some(allowed + 1))
        };
        words(name).filter_map(|word| *self.distances.entry(word).or_insert_with(|| measure(word))).min()
    }
}

/// A long name gives way to a plain form of it, which selects the function too.
fn suggestion(name: &str) -> String {
    if name.len() <= LONG_NAME {
        return name.to_owned();
    }
    let mut forms = path::plain_forms(name);
    let fitting = forms.iter().position(|form| form.len() <= LONG_NAME);
    fitting
        .map(|place| forms.swap_remove(place))
        .or_else(|| forms.into_iter().min_by_key(String::len))
        .unwrap_or(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_names_lose_their_arguments() {
        assert_eq!(suggestion("game::step::<f32>"), "game::step::<f32>");
        let arguments = "alloc::vec::Vec<u8>, ".repeat(9);
        assert_eq!(suggestion(&format!("<game::Body<{arguments}> as game::Unit>::mass")), "game::Body::mass");
    }
}
