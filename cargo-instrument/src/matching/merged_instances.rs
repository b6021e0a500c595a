//! Recognises a legacy Rust symbol that may stand for another generic instance in each build.
//!
//! When local functions have the same code, LLVM merges them and keeps the symbol that sorts first. Legacy symbols of
//! one name sort by their hashes, so each build may keep the symbol of another instance. The code and the callers are
//! then the same in both builds, and only DWARF shows the difference.

use std::collections::{HashMap, HashSet};

use super::inventory::CandidateId;
use super::pairing::Pairing;
use super::rust_names::{has_type_parameter, may_be_default_method, names_its_instance};
use super::side::Both;
use super::side::Side::{self, New, Old};
use super::symbol_table::{Mangling, Symbol, SymbolId, SymbolTable};
use crate::model::names::path::is_standard_crate;

pub struct MergedInstances<'a> {
    builds: &'a Both<SymbolTable<'a>>,
    /// For each build, the number of symbols of each name.
    namesakes: Both<HashMap<&'a str, usize>>,
    /// The crates that have symbols which did not change. If a symbol of such a crate did change, it must be
    /// generic, and instantiated by another crate.
    unchanged_crates: HashSet<&'a str>,
    /// Whether each build is a whole Rust program, with its call graph. Only there does a lack of callers tell anything.
    is_whole: Both<bool>,
}

impl<'a> MergedInstances<'a> {
    pub fn new(pairing: &'a Pairing<'a>) -> Self {
        let builds = &pairing.builds;
        let namesakes = builds.each_ref().map(|build| {
            let mut counts = HashMap::new();
            build.symbols.iter().for_each(|symbol| *counts.entry(symbol.name.as_str()).or_default() += 1);
            counts
        });
        let unchanged = builds[Old].symbols.iter().zip(&pairing.partners[Old]).filter(|(symbol, partner)| {
            symbol.is_rust() && partner.is_some_and(|partner| builds[New].symbols[partner].text == symbol.text)
        });
        let unchanged_crates = unchanged.filter_map(|(symbol, _)| crate_of(symbol)).collect();
        let has_library = |build: &SymbolTable| build.symbols.iter().filter_map(crate_of).any(is_standard_crate);
        let is_whole = builds.each_ref().map(|build| build.has_every_call && has_library(build));
        Self { builds, namesakes, unchanged_crates, is_whole }
    }

    /// Whether two symbols with the same code in the same place may yet be different instances.
    pub fn may_differ(&self, pair: Both<SymbolId>) -> bool {
        let symbols = [Old, New].map(|side| &self.builds[side].symbols[pair[side]]);
        // LLVM's counters are placed before it merges functions, so its profiles name every instance.
        symbols.iter().all(|symbol| symbol.profile_names.is_empty())
            && [Old, New].into_iter().any(|side| self.may_be_merged(side, symbols[side]))
    }

    /// The signs of a merged function are that several instances of one function call it, or that only tables, such as vtables, lead to it.
    fn may_be_merged(&self, side: Side, symbol: &Symbol) -> bool {
        let build = &self.builds[side];
        let symbols_at = |function: CandidateId| build.symbols_of[function].iter().map(|&id| &build.symbols[id]);
        if symbol.mangling != Mangling::Legacy
            || !self.is_whole[side]
            || names_its_instance(&symbol.name)
            || symbol.functions().flat_map(symbols_at).any(|alias| alias.has_debug_name)
        {
            return false;
        }
        let calls = symbol.functions().flat_map(|own| build.callers[own].iter().filter(move |&&caller| caller != own));
        let callers: HashMap<_, _> =
            calls.flat_map(|&caller| symbols_at(caller)).map(|caller| (caller.text, caller.name.as_str())).collect();
        match callers.len() {
            0 => self.is_generic(side, symbol) || may_be_default_method(&symbol.name),
            all => self.is_generic(side, symbol) && HashSet::<&&str>::from_iter(callers.values()).len() < all,
        }
    }

    fn is_generic(&self, side: Side, symbol: &Symbol) -> bool {
        self.namesakes[side][symbol.name.as_str()] > 1
            || has_type_parameter(&symbol.name)
            || crate_of(symbol).is_some_and(|name| self.unchanged_crates.contains(name))
    }
}

/// `None` for the method of an `impl`, which may be in any crate.
fn crate_of<'a>(symbol: &'a Symbol) -> Option<&'a str> {
    Some(symbol.name.split_once("::")?.0).filter(|root| !root.starts_with('<'))
}
