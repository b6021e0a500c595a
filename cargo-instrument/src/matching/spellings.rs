//! Turns paired symbols into lines. A symbol has a spelling for each `.llvm.N`, and a `unit;symbol` for each unit.

use std::collections::{BTreeSet, HashMap};

use super::functions;
use super::inventory::CandidateId;
use super::merged_instances::MergedInstances;
use super::outcome::Outcome;
use super::pairing::Pairing;
use super::side::Side::{New, Old};
use super::symbol_table::{Symbol, SymbolTable};
use super::units::{Units, crate_of, file_name};

/// How a profile names a function: by its unit if it is local.
type Unit<'a> = Option<&'a str>;

/// With `keep_unchanged`, a name that stayed is paired with itself, as llvm-cxxmap pairs it.
pub fn pair(pairing: &Pairing, keep_unchanged: bool) -> Outcome {
    let units = Units::learn(pairing);
    let addresses: HashMap<_, _> = functions::pair(pairing, &units).pairs.into_iter().collect();
    let merged = MergedInstances::new(pairing);
    let mut outcome = Outcome::default();
    for (id, old) in pairing.builds[Old].symbols.iter_enumerated() {
        let found = pairing.partners[Old][id];
        let Some(partner) = found.filter(|&new| pairing.stated[id] || !merged.may_differ([id, new])) else {
            let is_ambiguous = found.is_some() || pairing.is_ambiguous(id);
            let list = if is_ambiguous { &mut outcome.ambiguous } else { &mut outcome.unmatched };
            list.push(old.copies.first().map_or(old.text, |(_, raw)| raw).to_owned());
            continue;
        };
        let new = &pairing.builds[New].symbols[partner];
        let pair = Pair { builds: &pairing.builds, old, new, units: &units, addresses: &addresses };
        let (before, mut changed, mut seen) = (outcome.ambiguous.len(), false, BTreeSet::new());
        for (from, to) in pair.lines().into_iter().filter(|(from, _)| seen.insert(from.clone())) {
            match to {
                Some(to) if to == from && !keep_unchanged => {}
                Some(to) => {
                    changed |= to != from;
                    outcome.pairs.push((from, to));
                }
                None => outcome.ambiguous.push(from),
            }
        }
        outcome.renamed += usize::from(changed);
        outcome.unchanged += usize::from(!changed && outcome.ambiguous.len() == before);
    }
    outcome
}

struct Pair<'a> {
    builds: &'a [SymbolTable<'a>; 2],
    old: &'a Symbol<'a>,
    new: &'a Symbol<'a>,
    units: &'a Units<'a>,
    addresses: &'a HashMap<CandidateId, CandidateId>,
}

impl<'a> Pair<'a> {
    /// Each old spelling, with its new one if that is certain. Of two lines for one spelling, the first holds.
    fn lines(&self) -> Vec<(String, Option<String>)> {
        let spell = |unit: Unit, symbol: &Symbol| {
            unit.map_or_else(|| symbol.text.to_owned(), |u| format!("{u};{}", symbol.text))
        };
        let line = |unit, new_unit: Option<Unit>| (spell(unit, self.old), new_unit.map(|unit| spell(unit, self.new)));
        let mut lines: Vec<_> = (self.old.profile_names.iter())
            .map(|name| line(name.unit.as_deref(), self.unit(name.unit.as_deref(), None)))
            .collect();
        lines.extend(self.old.copies.iter().map(|&(_, raw)| (raw.to_owned(), self.raw(raw).map(str::to_owned))));
        if self.old.profile_names.is_empty() {
            // No profile is known to use these names, so one that stays in doubt is not worth a mention.
            for function in self.old.functions() {
                let unit = self.builds[Old].functions[function].unit.as_deref();
                lines.extend(unit.and_then(|_| self.unit(unit, Some(function))).map(|new| line(unit, Some(new))));
            }
        }
        lines
    }

    /// The new spelling of a symbol-table entry.
    fn raw(&self, raw: &'a str) -> Option<&'a str> {
        let spellings = |symbol: &Symbol<'a>| BTreeSet::from_iter(symbol.copies.iter().map(|&(_, raw)| raw));
        let (olds, news) = (spellings(self.old), spellings(self.new));
        let by_address = || {
            let bearers = self.old.copies.iter().filter(|(_, other)| *other == raw);
            let partners = BTreeSet::from_iter(bearers.filter_map(|(function, _)| self.addresses.get(function)));
            sole(self.new.copies.iter().filter(|(function, _)| partners.contains(function)).map(|&(_, raw)| raw))
        };
        let by_suffix = || {
            let suffixed = raw != self.old.text;
            let alike = |symbol: &Symbol, all: &BTreeSet<&'a str>| {
                sole(all.iter().copied().filter(|other| (*other != symbol.text) == suffixed))
            };
            alike(self.old, &olds).and(alike(self.new, &news))
        };
        // Copies of one Rust instance are the same function, while like-named C functions need not be.
        let only = || sole(news.iter().copied()).filter(|_| olds.len() == 1 || self.old.is_rust());
        match (news.is_empty(), news.get(raw)) {
            (true, _) => Some(self.new.text),
            (_, Some(same)) if self.old.text == self.new.text => Some(same),
            _ if raw == self.old.text && news.contains(self.new.text) => Some(self.new.text),
            _ => by_address().or_else(by_suffix).or_else(only),
        }
    }

    /// The unit under which a profile of the new build names what the old one names under `unit`.
    fn unit(&self, unit: Unit<'a>, function: Option<CandidateId>) -> Option<Unit<'a>> {
        let [old_build, new_build] = self.builds;
        let successor = unit.and_then(|unit| self.units.successor(unit));
        let sources = match self.old.profile_names.len() {
            0 => self.old.functions().filter(|&function| old_build.functions[function].unit.is_some()).count(),
            _ => BTreeSet::from_iter(self.old.profile_names.iter().map(|name| &name.unit)).len(),
        };
        let interchangeable = sources == 1 || self.old.is_rust();

        if !self.new.profile_names.is_empty() {
            let units = self.new.profile_names.iter().map(|name| name.unit.as_deref());
            let same = units.clone().find(|other| *other == unit);
            let moved = || sole(units.clone().filter(|other| successor.is_some() && other.map(file_name) == successor));
            return same.or_else(moved).or_else(|| sole(units.clone()).filter(|_| interchangeable));
        }

        // A symbol table cannot show whether a function was local before the link, so it is taken to be as it was.
        let Some(unit) = unit else { return Some(None) };
        let units = self.new.functions().map(|function| new_build.functions[function].unit.as_deref());
        let in_successor = successor.filter(|_| units.clone().any(|other| other == successor));
        let by_address = || new_build.functions[*self.addresses.get(&function?)?].unit.as_deref();
        let only = || sole(units.clone()).flatten().filter(|_| sources == 1);
        let found = (in_successor.or_else(by_address).or_else(only))
            .filter(|found| self.old.text != self.new.text || crate_of(found) == crate_of(unit))
            .or(successor.filter(|_| self.old.is_rust() || sources == 1));
        match found {
            Some(found) if found != file_name(unit) => Some(Some(found)),
            Some(_) => Some(Some(unit)),
            // A source file keeps its name, and so does the unit of a crate whose symbols did not change.
            None => (crate_of(unit).is_none() && sources == 1 || self.old.text == self.new.text).then_some(Some(unit)),
        }
    }
}

fn sole<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}
