//! Pairs the symbols of two builds: by name where that settles it, and else by evidence.

use std::collections::{HashMap, HashSet};

use super::build::{Build, Mangling};
use super::evidence::{self, Clue, Graph};
use super::groups::{self, Both, Group, NEW, OLD, Tier};
use super::inventory::Inventory;
use super::rules::Rules;

/// Each round of evidence reaches one call further from what is paired. ripgrep needs about a dozen.
const MAX_ROUNDS: usize = 200;

pub struct Pairing<'a> {
    pub builds: Both<Build<'a>>,
    /// For each symbol, its counterpart. Only rules give several old symbols the same one.
    pub partners: Both<Vec<Option<usize>>>,
    /// For each symbol that its name did not settle, the group in which it has candidates.
    pub homes: Both<Vec<Option<usize>>>,
    pub groups: Vec<Group>,
    /// For each old symbol, whether its partner is the same symbol or the one that a rule names.
    pub stated: Vec<bool>,
}

impl<'a> Pairing<'a> {
    pub fn new(old: &'a Inventory, new: &'a Inventory, rules: &mut Rules) -> Self {
        let mut builds = [Build::new(old), Build::new(new)];
        for arguments in builds[OLD].symbols.iter_mut().filter_map(|symbol| symbol.arguments.as_mut()) {
            if let Some(renamed) = rules.rename(arguments) {
                *arguments = renamed;
            }
        }
        let nothing = builds.each_ref().map(|build| vec![None; build.symbols.len()]);
        let stated = vec![false; builds[OLD].symbols.len()];
        let mut pairing = Self { builds, partners: nothing.clone(), homes: nothing, groups: Vec::new(), stated };
        pairing.pair_by_name(rules);
        pairing.pair_by_evidence();
        pairing
    }

    fn pair_by_name(&mut self, rules: &mut Rules) {
        const NAME_TIERS: [Tier; 4] = [Tier::Name, Tier::Spelled, Tier::Generic, Tier::Member];
        self.pair_texts(|text| rules.successor(text).map(str::to_owned));
        let renamed: Vec<_> = self.builds[OLD].symbols.iter().map(|symbol| rules.rename(&symbol.name)).collect();
        let unchanged = |pairing: &mut Self| pairing.pair_texts(|text| Some(text.to_owned()));
        if renamed.iter().any(Option::is_some) {
            // A symbol that no rule touches is itself, whatever moves in beside it.
            let symbols = self.builds[OLD].symbols.iter().zip(&renamed);
            let touched: HashSet<_> =
                symbols.filter(|(_, renamed)| renamed.is_some()).map(|(symbol, _)| symbol.text).collect();
            self.pair_texts(|text| (!touched.contains(text)).then(|| text.to_owned()));
            NAME_TIERS.into_iter().for_each(|tier| self.group(tier, Some(&renamed), rules));
        }
        unchanged(self);
        for tier in [Tier::Equivalent, Tier::Renumbered, Tier::Rehashed].into_iter().chain(NAME_TIERS) {
            self.group(tier, None, rules);
        }
    }

    /// Pairs each free old symbol with the new one that is spelled as `successor` says.
    fn pair_texts(&mut self, successor: impl Fn(&str) -> Option<String>) {
        let named =
            self.builds[NEW].symbols.iter().enumerate().filter(|(_, new)| new.mangling != Mangling::Placeholder);
        let places: HashMap<_, _> = named.map(|(place, symbol)| (symbol.text, place)).collect();
        for old in 0..self.builds[OLD].symbols.len() {
            let text = self.builds[OLD].symbols[old].text;
            if self.is_free(OLD, old)
                && let Some(&new) = successor(text).and_then(|text| places.get(text.as_str()))
            {
                self.join(old, new);
                self.stated[old] = true;
            }
        }
    }

    fn group(&mut self, tier: Tier, renamed: Option<&[Option<String>]>, rules: &mut Rules) {
        if !(0..self.homes[OLD].len()).any(|old| self.is_free(OLD, old)) {
            return;
        }
        for group in groups::gather(tier, self.builds.each_ref().map(|build| &build.symbols[..]), renamed, rules) {
            let free = [OLD, NEW].map(|side| Vec::from_iter(group[side].iter().filter(|&&s| self.is_free(side, s))));
            let mangling = |side: usize, place: usize| self.builds[side].symbols[place].mangling;
            let pairs = match (tier, &group[OLD][..], &group[NEW][..], &free[OLD][..], &free[NEW][..]) {
                (Tier::Equivalent | Tier::Renumbered, _, &[new], olds, _) => {
                    olds.iter().for_each(|&&old| self.stated[old] = true);
                    olds.iter().map(|&&old| (old, new)).collect()
                }
                (.., [], _) | (.., []) => continue,
                (Tier::Name, _, _, &[&old], &[&new]) if self.arguments_differ(old, new) => continue,
                // The only one of its name in both builds.
                (_, [_], [_], &[&old], &[&new]) if mangling(OLD, old) != Mangling::Placeholder => vec![(old, new)],
                // A v0 name is the whole instance, so any other of that name is a copy in another crate.
                (Tier::Name, _, _, &[&old], &[&new])
                    if [mangling(OLD, old), mangling(NEW, new)] == [Mangling::V0; 2] =>
                {
                    vec![(old, new)]
                }
                _ => {
                    for side in [OLD, NEW] {
                        free[side].iter().for_each(|&&symbol| self.homes[side][symbol] = Some(self.groups.len()));
                    }
                    self.groups.push(group);
                    continue;
                }
            };
            pairs.into_iter().for_each(|(old, new)| self.join(old, new));
        }
    }

    /// Every new pair is evidence about its callers and callees, so the strongest clue is tried again after each.
    fn pair_by_evidence(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let graph = Graph::new(self);
            let mut by_clue = Clue::STRONGEST_FIRST.into_iter().map(|clue| {
                let groups = (0..self.groups.len()).flat_map(|group| self.pairs_in(group, clue, &graph));
                groups.collect::<Vec<_>>()
            });
            let Some(pairs) = by_clue.find(|pairs| !pairs.is_empty()) else { return };
            pairs.into_iter().for_each(|(old, new)| self.join(old, new));
        }
    }

    fn pairs_in(&self, group: usize, clue: Clue, graph: &Graph) -> Vec<(usize, usize)> {
        if [OLD, NEW].into_iter().any(|side| self.open(side, group).next().is_none()) {
            return Vec::new();
        }
        let features = [OLD, NEW].map(|side| {
            // A weak clue must set a symbol apart from all of its name, or it would pair whatever two are left over.
            let rivals = self.groups[group][side].iter().filter(|&&s| clue.is_weak() || self.is_open(side, s, group));
            rivals.flat_map(|&s| graph.of_symbol(clue, side, s).into_iter().map(move |feature| (feature, s))).collect()
        });
        let mut pairs = evidence::exclusive_pairs(features);
        pairs.retain(|&(old, new)| self.is_open(OLD, old, group) && self.is_open(NEW, new, group));
        pairs.retain(|&(old, new)| !self.arguments_differ(old, new));
        pairs
    }

    /// Of instances with the same code, the compiler may keep only one, and not the same one in each build.
    fn arguments_differ(&self, old: usize, new: usize) -> bool {
        let [old, new] = [(OLD, old), (NEW, new)].map(|(side, symbol)| &self.builds[side].symbols[symbol].arguments);
        old.is_some() && new.is_some() && old != new
    }

    fn join(&mut self, old: usize, new: usize) {
        self.partners[OLD][old] = Some(new);
        self.partners[NEW][new] = Some(old);
    }

    fn is_free(&self, side: usize, symbol: usize) -> bool {
        self.partners[side][symbol].is_none() && self.homes[side][symbol].is_none()
    }

    fn is_open(&self, side: usize, symbol: usize, group: usize) -> bool {
        self.partners[side][symbol].is_none() && self.homes[side][symbol] == Some(group)
    }

    /// A group's symbols that are still to be paired in it.
    pub fn open(&self, side: usize, group: usize) -> impl Iterator<Item = usize> {
        self.groups[group][side].iter().copied().filter(move |&symbol| self.is_open(side, symbol, group))
    }

    /// Whether an unpaired old symbol has candidates left.
    pub fn is_ambiguous(&self, old: usize) -> bool {
        self.homes[OLD][old]
            .is_some_and(|group| self.is_open(OLD, old, group) && self.open(NEW, group).next().is_some())
    }
}
