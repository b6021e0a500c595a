//! What is known of one build's functions, whichever kind of file it came from.

use std::collections::HashMap;

use super::profile_names::ProfileName;
use crate::formats::llvm;
use crate::formats::maps::SymbolMap;
use crate::formats::profile;
use crate::formats::profile::catalog::CatalogFunction;
use crate::io::lines::Lines;
use crate::model;
use crate::model::function::{FunctionId, Shape};
use crate::model::names::{self, is_placeholder};

#[derive(Default)]
pub struct Inventory {
    pub functions: Vec<Function>,
    /// The names in an LLVM profile of the build, which include functions that were inlined everywhere.
    pub profile_names: Vec<ProfileName>,
    /// By symbol, the names that DWARF gives, such as `push<u8>`.
    pub debug_names: HashMap<String, String>,
    /// Whether it lists all of the build's functions with their callees, as an artifact and its symbol map do.
    pub has_every_call: bool,
}

#[derive(Default)]
pub struct Function {
    /// Raw symbols.
    pub symbols: Vec<String>,
    /// The source file or codegen unit of a local symbol.
    pub unit: Option<String>,
    /// The hash of its shape, or else its size.
    pub code: Option<u64>,
    /// Places in the inventory, in code order.
    pub callees: Vec<usize>,
}

/// A function as artifacts, maps and catalogs all describe it.
struct Described<'a> {
    id: FunctionId,
    symbol: &'a String,
    aliases: &'a [String],
    unit: &'a Option<String>,
    size: u64,
    shape: Option<&'a Shape>,
}

impl Inventory {
    /// The functions of a wasm module or an ELF file, each with its shape.
    pub fn of_artifact(functions: &[model::function::Function], shapes: &[Shape]) -> Self {
        let inventory = Self::of(functions.iter().zip(shapes).map(|(function, shape)| {
            let model::function::Function { id, symbol, aliases, unit, size, .. } = function;
            Described { id: *id, symbol, aliases, unit, size: *size, shape: Some(shape) }
        }));
        Self { has_every_call: true, ..inventory }
    }

    pub fn of_map(map: &SymbolMap) -> Self {
        let inventory = Self::of(map.functions.iter().map(|function| {
            let crate::formats::maps::MappedFunction { id, symbol, aliases, unit, size, shape, .. } = function;
            Described { id: *id, symbol, aliases, unit, size: *size, shape: Some(shape) }
        }));
        let instances = map.functions.iter().filter_map(|function| {
            Some((crate::model::names::without_llvm_suffix(&function.symbol).to_owned(), function.instance.clone()?))
        });
        Self { has_every_call: true, debug_names: instances.collect(), ..inventory }
    }

    pub fn of_catalog(functions: &[CatalogFunction]) -> Self {
        Self::of(functions.iter().map(|CatalogFunction { id, symbol, aliases, file, size, shape, .. }| Described {
            id: *id,
            symbol,
            aliases,
            unit: file,
            size: *size,
            shape: shape.as_ref(),
        }))
    }

    fn of<'a>(described: impl Iterator<Item = Described<'a>> + Clone) -> Self {
        let places: HashMap<_, _> =
            described.clone().enumerate().map(|(place, function)| (function.id, place)).collect();
        let functions = described.map(|Described { symbol, aliases, unit, size, shape, .. }| {
            let callees = shape.iter().flat_map(|shape| &shape.callees).filter_map(|id| places.get(id).copied());
            Function {
                symbols: [symbol].into_iter().chain(aliases.iter().filter(|a| !is_placeholder(a))).cloned().collect(),
                unit: unit.clone().filter(|unit| !unit.is_empty()),
                code: Some(shape.map_or(size, |shape| shape.hash)),
                callees: callees.collect(),
            }
        });
        Self { functions: functions.collect(), ..Self::default() }
    }

    pub fn of_profile(profile: &profile::Profile) -> Self {
        let mut all = Self::default();
        for record in &profile.records {
            let first = all.functions.len();
            for mut function in Self::of_catalog(&record.catalog.functions).functions {
                function.callees.iter_mut().for_each(|callee| *callee += first);
                // A catalog's source files are not the prefixes that LLVM's profiles use.
                all.functions.push(Function { unit: None, ..function });
            }
        }
        all
    }

    pub fn of_llvm_profile(profile: &llvm::Profile) -> Self {
        let mut inventory = Self::default();
        for (name, flow) in profile.functions() {
            match names::without_llvm_suffix(name) == name {
                true => inventory.profile_names.push(ProfileName::new(name, flow)),
                // Only the linked file's symbol table has such a name, so that is where the profile took it from.
                false => inventory.functions.push(Function { symbols: vec![name.to_owned()], ..Function::default() }),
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
                _ => {
                    inventory.functions.push(Function { symbols: vec![symbol.to_owned()], code, ..Function::default() })
                }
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
