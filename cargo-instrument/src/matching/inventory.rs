//! What is known of one build's functions, whichever kind of file it came from.

use std::collections::{BTreeSet, HashMap};

use index_vec::IndexVec;

use super::profile_names::ProfileName;
use crate::formats::llvm;
use crate::formats::maps::{MappedFunction, SymbolMap};
use crate::formats::profile;
use crate::formats::profile::catalog::CatalogFunction;
use crate::io::lines::Lines;
use crate::model::function::{Function, FunctionId, Shape};
use crate::model::names::{self, is_placeholder};

index_vec::define_index_type! {
    /// A function of an [`Inventory`].
    pub struct CandidateId = u32;
}

#[derive(Default)]
pub struct Inventory {
    pub functions: IndexVec<CandidateId, Candidate>,
    /// The names in an LLVM profile of the build, which include functions that were inlined everywhere.
    pub profile_names: Vec<ProfileName>,
    /// By symbol, the names that DWARF gives, such as `push<u8>`.
    pub debug_names: HashMap<String, String>,
    /// Whether it lists all of the build's functions with their callees, as an artifact and its symbol map do.
    pub has_every_call: bool,
}

/// A function, reduced to the evidence that matching goes by.
#[derive(Default)]
pub struct Candidate {
    /// Raw symbols.
    pub symbols: Vec<String>,
    /// The source file or codegen unit of a local symbol.
    pub unit: Option<String>,
    /// The hash of its shape, or else its size.
    pub code: Option<u64>,
    /// In code order.
    pub callees: Vec<CandidateId>,
}

impl Candidate {
    /// Without its callees, which only the whole inventory can number.
    fn new(symbol: &String, aliases: &[String], unit: &Option<String>, code: u64) -> Self {
        let symbols = [symbol].into_iter().chain(aliases.iter().filter(|alias| !is_placeholder(alias)));
        let unit = unit.clone().filter(|unit| !unit.is_empty());
        Self { symbols: symbols.cloned().collect(), unit, code: Some(code), callees: Vec::new() }
    }

    pub fn of_catalog(CatalogFunction { symbol, aliases, file, size, shape, .. }: &CatalogFunction) -> Self {
        Self::new(symbol, aliases, file, shape.as_ref().map_or(*size, |shape| shape.hash))
    }
}

impl Inventory {
    /// The functions of a wasm module or an ELF file, each with its shape.
    pub fn of_artifact(functions: &[Function], shapes: &[Shape]) -> Self {
        let mut inventory = Self { has_every_call: true, ..Self::default() };
        inventory.extend(functions.iter().zip(shapes).map(|(Function { id, symbol, aliases, unit, .. }, shape)| {
            (*id, Candidate::new(symbol, aliases, unit, shape.hash), Some(shape))
        }));
        inventory
    }

    pub fn of_map(map: &SymbolMap) -> Self {
        let instances = map.functions.iter().filter_map(|function| {
            Some((names::without_llvm_suffix(&function.symbol).to_owned(), function.instance.clone()?))
        });
        let mut inventory = Self { has_every_call: true, debug_names: instances.collect(), ..Self::default() };
        inventory.extend(map.functions.iter().map(|MappedFunction { id, symbol, aliases, unit, shape, .. }| {
            (*id, Candidate::new(symbol, aliases, unit, shape.hash), Some(shape))
        }));
        inventory
    }

    /// Every function that its DWARF names, with no code.
    pub(super) fn of_debug_names(&self) -> Self {
        let mut inventory = Self { debug_names: self.debug_names.clone(), ..Self::default() };
        BTreeSet::from_iter(self.debug_names.keys()).into_iter().for_each(|symbol| inventory.add_symbol(symbol, None));
        inventory
    }

    pub fn of_profile(profile: &profile::Profile) -> Self {
        let mut inventory = Self::default();
        for record in &profile.records {
            inventory.extend(record.catalog.functions.iter().map(|function| {
                // A catalog's source files are not the prefixes that LLVM's profiles use.
                (function.id, Candidate { unit: None, ..Candidate::of_catalog(function) }, function.shape.as_ref())
            }));
        }
        inventory
    }

    /// Adds one module's functions, each with the callees that its shape names.
    fn extend<'a>(&mut self, functions: impl Iterator<Item = (FunctionId, Candidate, Option<&'a Shape>)>) {
        let added = Vec::from_iter(functions.map(|(id, function, shape)| (id, self.functions.push(function), shape)));
        let by_id: HashMap<_, _> = added.iter().map(|&(id, candidate, _)| (id, candidate)).collect();
        for (_, candidate, shape) in added {
            let callees = shape.iter().flat_map(|shape| &shape.callees);
            self.functions[candidate].callees = callees.filter_map(|id| by_id.get(id).copied()).collect();
        }
    }

    fn add_symbol(&mut self, symbol: &str, code: Option<u64>) {
        self.functions.push(Candidate { symbols: vec![symbol.to_owned()], code, ..Candidate::default() });
    }

    pub fn of_llvm_profile(profile: &llvm::Profile) -> Self {
        let mut inventory = Self::default();
        for (name, flow) in profile.functions() {
            match names::without_llvm_suffix(name) == name {
                true => inventory.profile_names.push(ProfileName::new(name, flow)),
                // Only the linked file's symbol table has such a name, so that is where the profile took it from.
                false => inventory.add_symbol(name, None),
            }
        }
        inventory
    }

    /// A symbol on each line, alone or as `nm` prints it.
    pub fn of_list(lines: Lines) -> Self {
        let mut inventory = Self::default();
        for (symbol, code) in lines.filter_map(listed) {
            match ProfileName::new(symbol, None) {
                name @ ProfileName { unit: Some(_), .. } => inventory.profile_names.push(name),
                _ => inventory.add_symbol(symbol, code),
            }
        }
        inventory
    }
}

/// The symbol that a line defines, and its size if `nm -S` gave one.
fn listed(line: &str) -> Option<(&str, Option<u64>)> {
    fn column(text: &str) -> Option<(u64, &str)> {
        let (number, rest) = text.split_once(' ').filter(|(number, _)| number.len() >= 8)?;
        Some((u64::from_str_radix(number, 16).ok()?, rest))
    }
    let Some((_, rest)) = column(line) else {
        return (!matches!(line.as_bytes(), [b'U' | b'w' | b'v', b' ', ..])).then_some((line, None));
    };
    let (size, rest) = column(rest).map_or((None, rest), |(size, rest)| (Some(size), rest));
    Some((rest.split_once(' ')?.1, size))
}
