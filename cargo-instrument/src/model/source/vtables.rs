//! Finds Rust methods that stand in for those of other types.
//!
//! LLVM merges internal functions that compile alike, and erases all names but one. A vtable then gives it away: that
//! of `Circle` holds `<Square as Shape>::sides` beside methods of `Circle`, or one function fills two of its
//! slots. The calls of such a method are those of several source functions.

use foldhash::{HashMap, HashSet};

use super::Source;
use crate::model::function::{Function, FunctionId};
use crate::model::names::path::{self, Impl};
use crate::model::names::{self, legacy};

/// A longer run is the global offset table, or an array. The work for a table is the square of its length.
const LONGEST_VTABLE: usize = 128;

/// A method of a trait's `impl`, without generic arguments.
#[derive(PartialEq, Eq, Hash)]
struct Method {
    of_trait: String,
    for_type: String,
    name: String,
}

impl Method {
    fn of(function: &Function) -> Option<Self> {
        let name = names::demangle(&function.symbol);
        // Under its legacy name, a trait's default method has no type. It is one source function for them all.
        let name = legacy::legacy_name(&function.symbol, &name).unwrap_or(name);
        let Impl { for_type, of_trait, rest, .. } = Impl::of(&name)?;
        let [of_trait, for_type, name] = [of_trait?, for_type, rest].map(path::without_arguments);
        Some(Self { of_trait, for_type, name })
    }
}

impl Source {
    /// Marks as shared each method that a vtable shows to be merged. `tables` are the runs of adjacent pointers
    /// to functions in the artifact's data.
    pub fn mark_merged_methods(&mut self, tables: &[Vec<&Function>]) {
        let mut methods = HashMap::<FunctionId, Option<Method>>::default();
        for function in tables.iter().flatten() {
            methods.entry(function.id).or_insert_with(|| Method::of(function));
        }
        // Each codegen unit may have its own copy of one vtable, so a table is known by its methods' names.
        let mut tables_of = HashMap::<FunctionId, HashSet<Vec<&Method>>>::default();
        let (mut beside_other_types, mut merged) = (HashSet::default(), HashSet::default());
        for table in tables.iter().filter(|table| table.len() <= LONGEST_VTABLE) {
            let slots: Vec<_> = table.iter().filter_map(|it| Some((it.id, methods[&it.id].as_ref()?))).collect();
            // A table without methods is no vtable, and may well name a function twice.
            if !slots.is_empty() {
                let mut seen = HashSet::default();
                merged.extend(table.iter().map(|function| function.id).filter(|&function| !seen.insert(function)));
            }
            for &(function, method) in &slots {
                let of_its_trait = slots.iter().map(|&(_, other)| other).filter(|it| it.of_trait == method.of_trait);
                let of_its_trait: Vec<_> = of_its_trait.collect();
                if of_its_trait.iter().any(|other| other.for_type != method.for_type && other.name != method.name) {
                    beside_other_types.insert(function);
                }
                tables_of.entry(function).or_default().insert(of_its_trait);
            }
        }
        merged.extend(beside_other_types.into_iter().filter(|function| tables_of[function].len() > 1));
        self.copies.iter_mut().for_each(|copy| copy.shared |= merged.contains(&copy.host));
    }
}
