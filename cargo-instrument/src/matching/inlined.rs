//! Pairs the functions that have a symbol only in DWARF, because every call was inlined. A sample profile names them.

use std::collections::HashSet;

use super::inventory::Inventory;
use super::outcome::Outcome;
use super::pairing::Pairing;
use super::rules::Rules;
use super::side::Side::{New, Old};
use crate::model::names::without_llvm_suffix;

/// Adds them to what the symbol tables gave. They have no code of their own, so only their names and generic arguments
/// are evidence, and the many that stay unpaired are not listed.
pub fn pair(old: &Inventory, new: &Inventory, rules: &mut Rules, outcome: &mut Outcome) {
    if old.debug_names.is_empty() || new.debug_names.is_empty() {
        return;
    }
    let symbols = old.functions.iter().flat_map(|function| &function.symbols);
    let with_code: HashSet<_> = symbols.map(|symbol| without_llvm_suffix(symbol)).collect();
    let mut unmatched: HashSet<_> = outcome.unmatched.iter().cloned().collect();
    let is_wanted =
        |symbol: &str, unmatched: &HashSet<String>| !with_code.contains(symbol) || unmatched.contains(symbol);
    if !old.debug_names.keys().any(|symbol| is_wanted(symbol, &unmatched)) {
        return;
    }
    let [old, new] = [old, new].map(Inventory::of_debug_names);
    let pairing = Pairing::new(&old, &new, rules);
    for (symbol, partner) in pairing.builds[Old].symbols.iter().zip(&pairing.partners[Old]) {
        let Some(partner) = partner.map(|partner| pairing.builds[New].symbols[partner].text) else { continue };
        if partner != symbol.text && is_wanted(symbol.text, &unmatched) {
            unmatched.remove(symbol.text);
            outcome.pairs.push((symbol.text.to_owned(), partner.to_owned()));
            outcome.inlined += 1;
        }
    }
    outcome.unmatched.retain(|symbol| unmatched.contains(symbol));
}
