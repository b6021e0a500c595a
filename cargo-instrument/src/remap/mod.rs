//! Finds which function of one build is which function of another.

use std::collections::HashMap;
use std::fmt::Write;

use crate::maps::SymbolMap;
use crate::profile::catalog::Catalog;

/// The functions of two builds, by their places in the lists given.
#[derive(Debug, Default)]
pub struct Matching {
    /// `(old, new)`, in the old order. No function is in two pairs.
    pub pairs: Vec<(usize, usize)>,
    /// Old functions for which the evidence leaves several candidates.
    pub ambiguous: Vec<usize>,
    /// Old functions with no candidate.
    pub unmatched: Vec<usize>,
}

/// The text of a remap file, and how many functions it accounts for.
pub struct Remapping {
    pub text: String,
    /// Functions whose symbol changed, and that the file pairs.
    pub renamed: usize,
    pub ambiguous: usize,
    pub unmatched: usize,
}

/// `OUT.remap`, from the build that `old` describes to that of `new`.
pub fn between_maps(old: &SymbolMap, new: &SymbolMap) -> Remapping {
    let names = |map: &SymbolMap| map.functions.iter().map(|function| function.name.clone()).collect::<Vec<_>>();
    let matching = pair_names(&names(old), &names(new));
    let mut text = String::new();
    for &(from, to) in &matching.pairs {
        let (from, to) = (&old.functions[from].symbol, &new.functions[to].symbol);
        if from != to && !from.contains(' ') && !to.contains(' ') {
            let _ = writeln!(text, "{from} {to}");
        }
    }
    let renamed = text.lines().count();
    Remapping { text, renamed, ambiguous: matching.ambiguous.len(), unmatched: matching.unmatched.len() }
}

/// Pairs the functions of two profiles' catalogs, which may be of one build.
pub fn between_catalogs(old: &Catalog, new: &Catalog) -> Matching {
    let names = |catalog: &Catalog| -> Vec<String> {
        let functions = catalog.functions.iter();
        functions.map(|f| if old.build == new.build { f.id.0.to_string() } else { f.name.clone() }).collect()
    };
    pair_names(&names(old), &names(new))
}

fn pair_names(old: &[String], new: &[String]) -> Matching {
    let mut groups = HashMap::<&str, (usize, Vec<usize>)>::new();
    old.iter().for_each(|name| groups.entry(name).or_default().0 += 1);
    new.iter().enumerate().for_each(|(place, name)| groups.entry(name).or_default().1.push(place));
    let mut matching = Matching::default();
    for (place, name) in old.iter().enumerate() {
        let (count, candidates) = &groups[name.as_str()];
        match (count, candidates.as_slice()) {
            (_, []) => matching.unmatched.push(place),
            (1, &[only]) => matching.pairs.push((place, only)),
            _ => matching.ambiguous.push(place),
        }
    }
    matching
}
