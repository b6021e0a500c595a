//! Finds which function of one build is which function of another, and never guesses.
//!
//! An [`Inventory`] is what is known of a build, and a `SymbolTable` indexes it by symbol. Matching has three steps:
//!
//! 1. `symbols` pairs the two builds' symbols. `groups` gathers those whose names allow a pair, and `evidence` chooses
//!    within a group.
//! 2. `functions` pairs the addresses. This is a step of its own because one symbol may stand at several addresses,
//!    and one address may have several symbols.
//! 3. For a remap file, `spellings` writes out each pair, except those that `merged_instances` puts in doubt.
//!    `inlined` adds the functions that only DWARF names.
//!
//! Our own profiles are related by [`Program`], which `report`, `merge` and `hot-only` all use, and a [`Registry`] of
//! programs gives each function one row.

mod evidence;
mod functions;
mod groups;
mod inlined;
mod inventory;
mod itanium;
mod merged_instances;
mod outcome;
mod pairing;
pub mod profile_names;
mod program;
mod registry;
mod rules;
mod rust_names;
mod side;
mod spellings;
mod symbol_table;
mod symbols;
mod units;

#[cfg(test)]
pub mod tests;

use crate::formats::maps::SymbolMap;
use pairing::Pairing;

pub use inventory::Inventory;
pub use outcome::{Outcome, describe};
pub use program::{Member, MemberId, Program};
pub use registry::{Registry, RowId, RowsOf};
pub use rules::Rules;

pub fn between(old: &Inventory, new: &Inventory, rules: &mut Rules) -> Outcome {
    let pairing = Pairing::new(old, new, rules);
    let mut outcome = spellings::pair(&pairing, rules.has_equivalences());
    inlined::pair(old, new, rules, &mut outcome);
    outcome
}

/// `OUT.remap`, from the build that `old` describes to that of `new`.
pub fn between_maps(old: &SymbolMap, new: &SymbolMap) -> String {
    between(&Inventory::of_map(old), &Inventory::of_map(new), &mut Rules::default()).to_string()
}
