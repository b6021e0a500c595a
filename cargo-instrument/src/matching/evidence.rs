//! Tells apart functions that share a name, by their code and their place in the call graph.
//!
//! A clue gives each candidate some features. Two candidates are paired if they alone have a feature, and no other
//! feature says otherwise. Address order is never a clue, because the compiler orders functions by their hashes.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use index_vec::IndexVec;

use super::groups::GroupId;
use super::inventory::CandidateId;
use super::pairing::Pairing;
use super::rust_names::v0_skeleton;
use super::side::Both;
use super::side::Side::{self, New, Old};
use super::symbol_table::{Mangling, SymbolId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clue {
    /// The same generic arguments in DWARF, or the same v0 symbol but for its crates' hashes.
    Instance,
    /// The same code, calling the same functions.
    Body,
    /// The same body, and the same callers.
    BodyAndCallers,
    /// The same body, and one caller in common.
    BodyAndCaller,
    /// The same control-flow hash in an LLVM profile.
    Flow,
    /// The same code, whose callees have other names, and the same callers.
    CodeAndCallers,
    /// Changed code that calls the same functions.
    Callees,
    /// Changed code that the same unchanged functions call.
    Callers,
}

impl Clue {
    pub const STRONGEST_FIRST: [Self; 8] = [
        Self::Instance,
        Self::Body,
        Self::BodyAndCallers,
        Self::BodyAndCaller,
        Self::Flow,
        Self::CodeAndCallers,
        Self::Callees,
        Self::Callers,
    ];

    pub fn is_weak(self) -> bool {
        matches!(self, Self::Flow | Self::Callees | Self::Callers)
    }
}

/// What a function is known as, in terms that mean the same in both builds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Known {
    /// By its symbol in the new build.
    Paired(SymbolId),
    InGroup(GroupId),
    /// By the hash of a name that the other build has no candidate for.
    Alone(u64),
}

/// Both builds' call graphs, as far as they are paired.
pub struct Graph<'a> {
    pairing: &'a Pairing<'a>,
    known: Both<IndexVec<CandidateId, Known>>,
}

impl<'a> Graph<'a> {
    pub fn new(pairing: &'a Pairing<'a>) -> Self {
        let known = [Old, New].map(|side| {
            let build = &pairing.builds[side];
            let symbol = |&symbol: &SymbolId| match (pairing.partners[side][symbol], pairing.group_of[side][symbol]) {
                (Some(partner), _) => Known::Paired(if side == Old { partner } else { symbol }),
                (None, Some(group)) => Known::InGroup(group),
                (None, None) => Known::Alone(hash(&build.symbols[symbol].name)),
            };
            build.symbols_of.iter().map(|all| all.iter().map(symbol).min().unwrap_or(Known::Alone(0))).collect()
        });
        Self { pairing, known }
    }

    pub fn of_symbol(&self, clue: Clue, side: Side, symbol: SymbolId) -> Vec<u64> {
        let symbol = &self.pairing.builds[side].symbols[symbol];
        match clue {
            Clue::Instance if symbol.mangling == Mangling::V0 => vec![hash(v0_skeleton(symbol.text))],
            Clue::Instance => symbol.arguments.iter().map(hash).collect(),
            Clue::Flow => symbol.profile_names.iter().filter_map(|name| name.flow).collect(),
            _ if clue.is_weak() && symbol.mangling == Mangling::Placeholder => Vec::new(),
            _ => symbol.functions().flat_map(|function| self.of_function(clue, side, function)).collect(),
        }
    }

    pub fn of_function(&self, clue: Clue, side: Side, id: CandidateId) -> Vec<u64> {
        let (build, known) = (&self.pairing.builds[side], &self.known[side]);
        let function = &build.functions[id];
        let Some(code) = function.code else { return Vec::new() };
        let callees = || function.callees.iter().map(|&callee| known[callee]);
        let callers = || build.callers[id].iter().copied();
        let body = || hash((code, Vec::from_iter(callees())));
        let is_paired = |known: &Known| matches!(known, Known::Paired(_));
        let paired_callers = || callers().map(|caller| known[caller]).filter(is_paired);
        match clue {
            Clue::Instance | Clue::Flow => Vec::new(),
            Clue::Body => vec![body()],
            Clue::BodyAndCallers => {
                Vec::from_iter(set(callers().map(|caller| known[caller])).map(|set| hash((body(), set))))
            }
            Clue::BodyAndCaller => {
                let body = body();
                paired_callers().map(|caller| hash((body, caller))).collect()
            }
            Clue::CodeAndCallers => Vec::from_iter(set(paired_callers()).map(|callers| hash((code, callers)))),
            Clue::Callees => Vec::from_iter(set(callees().filter(is_paired))),
            Clue::Callers => {
                let callers = callers().filter(|&caller| is_paired(&known[caller]));
                Vec::from_iter(set(callers.map(|caller| (known[caller], build.functions[caller].code))))
            }
        }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The hash of the items as a set, unless there are none.
fn set<T: Hash + Ord>(items: impl Iterator<Item = T>) -> Option<u64> {
    let items: std::collections::BTreeSet<T> = items.collect();
    (!items.is_empty()).then(|| hash(items))
}

/// Takes each build's `(feature, candidate)`s, and pairs the candidates that the features single out for each other.
pub fn exclusive_pairs<T: Copy + Hash + Eq>(features: Both<Vec<(u64, T)>>) -> Vec<(T, T)> {
    let [old, new] = features.map(sole_values);
    let votes: Vec<_> = old.iter().filter_map(|(feature, &old)| Some((old, *new.get(feature)?))).collect();
    let backward = sole_values(votes.iter().map(|&(old, new)| (new, old)));
    sole_values(votes).into_iter().filter(|(_, new)| backward.contains_key(new)).collect()
}

/// The keys that come with one value only.
fn sole_values<K: Hash + Eq, V: Copy + Eq>(entries: impl IntoIterator<Item = (K, V)>) -> HashMap<K, V> {
    let mut values = HashMap::new();
    for (key, value) in entries {
        let sole = values.entry(key).or_insert(Some(value));
        *sole = sole.filter(|&known| known == value);
    }
    values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
