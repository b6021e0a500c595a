//! Finds which function of one build is which function of another, and never guesses.
//!
//! An [`Inventory`] is what is known of a build. `symbols` pairs two builds' symbols: `groups` gathers those whose
//! names allow a pair, and `evidence` chooses within a group. One symbol may stand at several addresses, and one
//! address may have several symbols, so `functions` then pairs the addresses, and `spellings` the lines of the file,
//! without the pairs that `survivors` puts in doubt.

mod build;
mod evidence;
mod functions;
mod groups;
mod inventory;
mod itanium;
mod outcome;
pub mod profile_names;
mod rules;
mod rust_names;
mod spellings;
mod survivors;
mod symbols;
mod units;

use std::collections::HashMap;

use crate::formats::maps::SymbolMap;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use symbols::Pairing;

pub use functions::Matching;
pub use inventory::Inventory;
pub use outcome::{Outcome, describe};
pub use rules::Rules;

pub fn between(old: &Inventory, new: &Inventory, rules: &mut Rules) -> Outcome {
    let pairing = Pairing::new(old, new, rules);
    spellings::pair(&pairing, rules.has_equivalences())
}

/// `OUT.remap`, from the build that `old` describes to that of `new`.
pub fn between_maps(old: &SymbolMap, new: &SymbolMap) -> String {
    between(&Inventory::of_map(old), &Inventory::of_map(new), &mut Rules::default()).to_string()
}

/// Pairs the functions of two profiles' catalogs, which may be of one build.
pub fn between_catalogs(old: &Catalog, new: &Catalog) -> Matching {
    if old.build != new.build {
        return between_functions(&old.functions, &new.functions);
    }
    let mut places: HashMap<_, _> = new.functions.iter().enumerate().map(|(place, new)| (new.id, place)).collect();
    let pairs = old.functions.iter().enumerate().filter_map(|(place, old)| Some((place, places.remove(&old.id)?)));
    Matching { pairs: pairs.collect(), ambiguous: Vec::new() }
}

/// Pairs the functions of two different builds.
pub fn between_functions(old: &[CatalogFunction], new: &[CatalogFunction]) -> Matching {
    let (old, new) = (Inventory::of_catalog(old), Inventory::of_catalog(new));
    let pairing = Pairing::new(&old, &new, &mut Rules::default());
    functions::pair(&pairing, &units::Units::learn(&pairing))
}
