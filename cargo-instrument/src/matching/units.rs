//! Pairs the source files and codegen units that local symbols belong to. A Rust unit's name, such as
//! `game.5d1f0c2a-cgu.3`, changes with the crate's hash.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::pairing::Pairing;
use super::side::Side::{self, New, Old};
use super::symbol_table::{Symbol, SymbolTable};

/// The new unit for each old one, both by file name.
pub struct Units<'a>(HashMap<&'a str, &'a str>);

impl<'a> Units<'a> {
    pub fn learn(pairing: &Pairing<'a>) -> Self {
        let [old, new] = &pairing.builds;
        let mut votes = HashMap::<&str, BTreeMap<&str, usize>>::new();
        for (symbol, partner) in old.symbols.iter().zip(&pairing.partners[Old]) {
            if let Some(partner) = partner
                && let ([from], [to]) = (&units_of(old, symbol)[..], &units_of(new, &new.symbols[*partner])[..])
            {
                *votes.entry(from).or_default().entry(to).or_default() += 1;
            }
        }
        let all = |side: Side| -> BTreeSet<&str> {
            let build = &pairing.builds[side];
            build.symbols.iter().flat_map(|symbol| units_of(build, symbol)).collect()
        };
        let new_units = all(New);
        let successor = |unit: &'a str| {
            let by_majority = || {
                let votes = votes.get(unit)?;
                let total: usize = votes.values().sum();
                // Link-time optimisation leaves one unit's name on the functions of every crate.
                let plausible = |other: &str| crate_of(unit) == crate_of(other);
                votes.iter().find(|&(other, count)| 2 * count > total && plausible(other)).map(|(other, _)| *other)
            };
            let by_number = || {
                let key = numbered(unit)?;
                let mut same = new_units.iter().filter(|other| numbered(other) == Some(key));
                same.next().copied().filter(|_| same.next().is_none())
            };
            new_units.get(unit).copied().or_else(by_majority).or_else(by_number)
        };
        Self(all(Old).into_iter().filter_map(|unit| Some((unit, successor(unit)?))).collect())
    }

    pub fn successor(&self, unit: &str) -> Option<&'a str> {
        self.0.get(file_name(unit)).copied()
    }
}

/// An `STT_FILE` symbol has no folders, while a profile has the path that the compiler was given.
pub fn file_name(unit: &str) -> &str {
    unit.rsplit(['/', '\\']).next().unwrap_or(unit)
}

/// The crate that a Rust unit is of.
pub fn crate_of(unit: &str) -> Option<&str> {
    numbered(unit).map(|(name, _)| name)
}

fn numbered(unit: &str) -> Option<(&str, u32)> {
    let (rest, number) = unit.rsplit_once("-cgu.")?;
    Some((rest.split('.').next()?, number.parse().ok()?))
}

fn units_of<'a>(build: &SymbolTable<'a>, symbol: &Symbol<'a>) -> Vec<&'a str> {
    let in_profile = symbol.profile_names.iter().map(|name| &name.unit);
    let in_file = symbol.functions().map(|function| &build.functions[function].unit);
    let units: BTreeSet<_> = in_profile.chain(in_file).flatten().map(|unit| file_name(unit)).collect();
    Vec::from_iter(units)
}
