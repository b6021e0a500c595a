//! Pairs the symbols of two builds: by name where that settles it, and else by evidence.

use std::collections::{HashMap, HashSet};

use index_vec::{IndexVec, index_vec};

use super::evidence::{self, Clue, Graph};
use super::groups::{self, GroupId, Tier};
use super::inventory::Inventory;
use super::pairing::Pairing;
use super::rules::Rules;
use super::side::Side::{self, New, Old};
use super::symbol_table::{Mangling, SymbolId, SymbolTable};

/// Each round of evidence reaches one call further from what is paired. ripgrep needs about a dozen.
const MAX_ROUNDS: usize = 200;

impl<'a> Pairing<'a> {
    pub fn new(old: &'a Inventory, new: &'a Inventory, rules: &mut Rules) -> Self {
        let mut builds = [SymbolTable::new(old), SymbolTable::new(new)];
        for arguments in builds[Old].symbols.iter_mut().filter_map(|symbol| symbol.arguments.as_mut()) {
            if let Some(renamed) = rules.rename(arguments) {
                *arguments = renamed;
            }
        }
        let partners = builds.each_ref().map(|build| index_vec![None; build.symbols.len()]);
        let group_of = builds.each_ref().map(|build| index_vec![None; build.symbols.len()]);
        let stated = index_vec![false; builds[Old].symbols.len()];
        let mut pairing = Self { builds, partners, group_of, groups: IndexVec::new(), stated };
        pairing.pair_by_name(rules);
        pairing.pair_by_evidence();
        pairing
    }

    fn pair_by_name(&mut self, rules: &mut Rules) {
        const NAME_TIERS: [Tier; 4] = [Tier::Name, Tier::Spelled, Tier::Generic, Tier::Member];
        self.pair_texts(|text| rules.successor(text).map(str::to_owned));
        let renamed: IndexVec<SymbolId, _> =
            self.builds[Old].symbols.iter().map(|symbol| rules.rename(&symbol.name)).collect();
        let unchanged = |pairing: &mut Self| pairing.pair_texts(|text| Some(text.to_owned()));
        if renamed.iter().any(Option::is_some) {
            // A symbol that no rule touches is itself, whatever moves in beside it.
            let symbols = self.builds[Old].symbols.iter().zip(&renamed);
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
        let named = self.builds[New].symbols.iter_enumerated().filter(|(_, new)| new.mangling != Mangling::Placeholder);
        let by_text: HashMap<_, _> = named.map(|(id, symbol)| (symbol.text, id)).collect();
        for old in self.builds[Old].symbols.indices() {
            let text = self.builds[Old].symbols[old].text;
            if self.is_free(Old, old)
                && let Some(&new) = successor(text).and_then(|text| by_text.get(text.as_str()))
            {
                self.join(old, new);
                self.stated[old] = true;
            }
        }
    }

    fn group(&mut self, tier: Tier, renamed: Option<&IndexVec<SymbolId, Option<String>>>, rules: &mut Rules) {
        if !self.group_of[Old].indices().any(|old| self.is_free(Old, old)) {
            return;
        }
        for group in groups::gather(tier, self.builds.each_ref().map(|build| &build.symbols), renamed, rules) {
            let free = [Old, New].map(|side| Vec::from_iter(group[side].iter().filter(|&&s| self.is_free(side, s))));
            let mangling = |side: Side, id: SymbolId| self.builds[side].symbols[id].mangling;
            let pairs = match (tier, &group[Old][..], &group[New][..], &free[Old][..], &free[New][..]) {
                (Tier::Equivalent | Tier::Renumbered, _, &[new], olds, _) => {
                    olds.iter().for_each(|&&old| self.stated[old] = true);
                    olds.iter().map(|&&old| (old, new)).collect()
                }
                (.., [], _) | (.., []) => continue,
                (Tier::Name, _, _, &[&old], &[&new]) if self.arguments_differ(old, new) => continue,
                // The only one of its name in both builds.
                (_, [_], [_], &[&old], &[&new]) if mangling(Old, old) != Mangling::Placeholder => vec![(old, new)],
                // A v0 name is the whole instance, so any other of that name is a copy in another crate.
                (Tier::Name, _, _, &[&old], &[&new])
                    if [mangling(Old, old), mangling(New, new)] == [Mangling::V0; 2] =>
                {
                    vec![(old, new)]
                }
                _ => {
                    for side in [Old, New] {
                        free[side]
                            .iter()
                            .for_each(|&&symbol| self.group_of[side][symbol] = Some(self.groups.next_idx()));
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
                let groups = self.groups.indices().flat_map(|group| self.pairs_in(group, clue, &graph));
                groups.collect::<Vec<_>>()
            });
            let Some(pairs) = by_clue.find(|pairs| !pairs.is_empty()) else { return };
            pairs.into_iter().for_each(|(old, new)| self.join(old, new));
        }
    }

    fn pairs_in(&self, group: GroupId, clue: Clue, graph: &Graph) -> Vec<(SymbolId, SymbolId)> {
        if [Old, New].into_iter().any(|side| self.open(side, group).next().is_none()) {
            return Vec::new();
        }
        let features = [Old, New].map(|side| {
            // A weak clue must set a symbol apart from all of its name, or it would pair whatever two are left over.
            let rivals = self.groups[group][side].iter().filter(|&&s| clue.is_weak() || self.is_open(side, s, group));
            rivals.flat_map(|&s| graph.of_symbol(clue, side, s).into_iter().map(move |feature| (feature, s))).collect()
        });
        let mut pairs = evidence::exclusive_pairs(features);
        pairs.retain(|&(old, new)| self.is_open(Old, old, group) && self.is_open(New, new, group));
        pairs.retain(|&(old, new)| !self.arguments_differ(old, new));
        pairs
    }

    /// Of instances with the same code, the compiler may keep only one, and not the same one in each build.
    fn arguments_differ(&self, old: SymbolId, new: SymbolId) -> bool {
        let [old, new] = [(Old, old), (New, new)].map(|(side, symbol)| &self.builds[side].symbols[symbol].arguments);
        old.is_some() && new.is_some() && old != new
    }
}
