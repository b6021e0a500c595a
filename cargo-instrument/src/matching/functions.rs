//! Pairs addresses once symbols are paired: the copies of a local symbol, and functions with several symbols.

use std::collections::{BTreeMap, BTreeSet};

use index_vec::{IndexVec, index_vec};

use super::evidence::{self, Clue, Graph};
use super::inventory::CandidateId;
use super::pairing::Pairing;
use super::side::Both;
use super::side::Side::{self, New, Old};
use super::symbol_table::SymbolId;
use super::units::{Units, file_name};

/// The functions of two builds, paired.
pub struct Matching<Id> {
    /// `(old, new)`, in the old order. No function is in two pairs.
    pub pairs: Vec<(Id, Id)>,
    /// Old functions for which the evidence leaves several candidates.
    pub ambiguous: Vec<Id>,
}

type Candidates = Both<BTreeSet<CandidateId>>;

pub fn pair(pairing: &Pairing, units: &Units) -> Matching<CandidateId> {
    let graph = Graph::new(pairing);
    let mut matching = Matching { pairs: Vec::new(), ambiguous: Vec::new() };
    let mut seen = pairing.builds.each_ref().map(|build| index_vec![false; build.functions.len()]);
    let mut settle = |mut candidates: Candidates, one_symbol: bool| {
        if one_symbol && let [Some(old), Some(new)] = candidates.each_ref().map(sole) {
            return matching.pairs.push((old, new));
        }
        let mut choose = |features: &dyn Fn(Side, CandidateId) -> Vec<u64>| {
            let of =
                |side: Side, function: CandidateId| features(side, function).into_iter().map(move |f| (f, function));
            let all = [Old, New].map(|side| candidates[side].iter().flat_map(|&function| of(side, function)).collect());
            for (old, new) in evidence::exclusive_pairs(all) {
                candidates[Old].remove(&old);
                candidates[New].remove(&new);
                matching.pairs.push((old, new));
            }
        };
        if one_symbol {
            choose(&|side, function| {
                let unit = pairing.builds[side].functions[function].unit.as_deref();
                let unit =
                    unit.and_then(|unit| if side == Old { units.successor(unit) } else { Some(file_name(unit)) });
                Vec::from_iter(unit.map(evidence::hash))
            });
        }
        // `Body` comes again at the end, since the pairs made by callers may leave one function with each body.
        for clue in [Clue::Body, Clue::BodyAndCallers, Clue::BodyAndCaller, Clue::Body] {
            choose(&|side, function| graph.of_function(clue, side, function));
        }
        if one_symbol {
            choose(&|side, function| graph.of_function(Clue::Callers, side, function));
        }
        matching.pairs.extend(take_identical_copies(pairing, &mut candidates));
        if !candidates[New].is_empty() {
            matching.ambiguous.extend(&candidates[Old]);
        }
    };
    for function in pairing.builds[Old].functions.indices() {
        let symbols = &pairing.builds[Old].symbols_of[function];
        if !seen[Old][function] && symbols.iter().any(|&symbol| pairing.partners[Old][symbol].is_some()) {
            settle(connected(pairing, function, &mut seen), true);
        }
    }
    // Two instances that the compiler merged cannot be told apart, but their one address can.
    for group in pairing.groups.indices() {
        let candidates = [Old, New].map(|side| {
            let functions =
                pairing.open(side, group).flat_map(|symbol| pairing.builds[side].symbols[symbol].functions());
            functions.filter(|&function| !std::mem::replace(&mut seen[side][function], true)).collect()
        });
        settle(candidates, false);
    }
    matching.pairs.sort_unstable();
    matching.ambiguous.sort_unstable();
    matching
}

/// Copies of one Rust instance with the same code are one function, so it does not matter which is paired with which.
fn take_identical_copies(pairing: &Pairing, candidates: &mut Candidates) -> Vec<(CandidateId, CandidateId)> {
    let mut copies = BTreeMap::<_, Both<Vec<CandidateId>>>::new();
    for side in [Old, New] {
        let build = &pairing.builds[side];
        let in_new = |&symbol: &SymbolId| {
            let partner = pairing.partners[side][symbol].filter(|_| build.symbols[symbol].is_rust())?;
            Some(if side == Old { partner } else { symbol })
        };
        for &function in &candidates[side] {
            let symbols: Option<BTreeSet<_>> = build.symbols_of[function].iter().map(in_new).collect();
            if let Some(key) = symbols.zip(build.functions[function].code) {
                copies.entry(key).or_default()[side].push(function);
            }
        }
    }
    let pairs: Vec<_> = copies.into_values().flat_map(|[olds, news]| olds.into_iter().zip(news)).collect();
    for (old, new) in &pairs {
        candidates[Old].remove(old);
        candidates[New].remove(new);
    }
    pairs
}

fn sole(functions: &BTreeSet<CandidateId>) -> Option<CandidateId> {
    functions.first().copied().filter(|_| functions.len() == 1)
}

/// All the functions that paired symbols link to this old one.
fn connected(pairing: &Pairing, function: CandidateId, seen: &mut Both<IndexVec<CandidateId, bool>>) -> Candidates {
    let mut found = Candidates::default();
    let mut followed = BTreeSet::new();
    let mut pending = vec![(Old, function)];
    while let Some((side, function)) = pending.pop() {
        if std::mem::replace(&mut seen[side][function], true) {
            continue;
        }
        found[side].insert(function);
        let other = side.other();
        for &symbol in &pairing.builds[side].symbols_of[function] {
            if let Some(partner) = pairing.partners[side][symbol].filter(|_| followed.insert((side, symbol))) {
                pending.extend(pairing.builds[other].symbols[partner].functions().map(|function| (other, function)));
            }
        }
    }
    found
}
