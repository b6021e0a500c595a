//! The functions of all units, with the references between their entries followed.

use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::entries::{ScopeId, Subprogram, Text, UnitScan};
use super::units::{Budget, Units};

/// An instance refers to its abstract entry, and that to a declaration. Longer chains are loops.
const CHAIN_LIMIT: usize = 8;

/// A subprogram's entry, completed from those that it refers to.
#[derive(Default)]
pub(super) struct Described<'a> {
    /// Identifies the last entry in that chain.
    pub root: usize,
    pub symbol: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
    pub file: Option<&'a Arc<str>>,
    /// What `file` is relative to.
    pub folder: &'a str,
    pub line: Option<u32>,
    /// That of its declaration. A definition may stand outside its class.
    pub scope: Option<(&'a UnitScan<'a>, ScopeId)>,
}

/// Tells whether entries, perhaps of different units, describe one function of the source. The instances of a generic
/// function are one, since its source is in use if any of them runs.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Identity<'a> {
    /// Its name without generic arguments, its file's name and its line. Units spell one folder in different ways.
    Declared(&'a [u8], &'a str, u32),
    Symbol(&'a [u8]),
    Entry(usize),
}

impl<'a> Described<'a> {
    pub fn identity(&self, budget: &Budget) -> Identity<'a> {
        match (self.symbol, self.name, self.file, self.line) {
            (_, Some(name), Some(file), Some(line)) => {
                let name = name.bytes(budget);
                let plain = &name[..memchr::memchr(b'<', name).unwrap_or(name.len())];
                Identity::Declared(plain, file.rsplit('/').next().unwrap_or(file), line)
            }
            (Some(symbol), ..) => Identity::Symbol(symbol.bytes(budget)),
            _ => Identity::Entry(self.root),
        }
    }
}

pub(super) struct Scan<'a> {
    /// In order of offset, as are the subprograms of each.
    pub units: Vec<UnitScan<'a>>,
}

impl<'a> Scan<'a> {
    /// `positions` gives the function that starts at an address.
    pub fn of(units: &Units<'a>, positions: &HashMap<u64, usize>) -> Self {
        Self::read(units, positions, false)
    }

    /// Also records the namespaces and types around each function, which takes longer.
    pub fn with_scopes(units: &Units<'a>, positions: &HashMap<u64, usize>) -> Self {
        Self::read(units, positions, true)
    }

    fn read(units: &Units<'a>, positions: &HashMap<u64, usize>, scopes: bool) -> Self {
        Self { units: units.all.par_iter().map(|any| UnitScan::of(units, any, positions, scopes)).collect() }
    }

    /// The functions that were inlined, once for each unit that did so.
    pub fn inlined(&self) -> impl Iterator<Item = Described<'_>> {
        self.units.iter().flat_map(|unit| unit.inlined.iter().filter_map(|&offset| self.resolve(unit, offset)))
    }

    /// Follows a reference that `unit` makes.
    pub fn resolve<'s>(&'s self, unit: &'s UnitScan, offset: usize) -> Option<Described<'s>> {
        let chain =
            std::iter::successors(self.entry(unit, offset), |(unit, entry)| self.entry(unit, entry.origin?.get()));
        let described = chain.take(CHAIN_LIMIT).map(|(unit, entry)| Described {
            root: std::ptr::from_ref(entry).addr(),
            symbol: entry.symbol,
            name: entry.name,
            file: entry.file.map(|file| &unit.files[file as usize]),
            folder: &unit.folder,
            line: entry.line,
            scope: entry.scope.map(|scope| (unit, scope)),
        });
        described.reduce(|near, far| Described {
            root: far.root,
            symbol: near.symbol.or(far.symbol),
            name: near.name.or(far.name),
            file: near.file.or(far.file),
            folder: if near.file.is_some() { near.folder } else { far.folder },
            line: near.line.or(far.line),
            scope: far.scope.or(near.scope),
        })
    }

    fn entry<'s>(&'s self, near: &'s UnitScan, offset: usize) -> Option<(&'s UnitScan<'s>, &'s Subprogram<'s>)> {
        let find = |unit: &'s UnitScan| Some((unit, &unit.subprograms[unit.offsets.binary_search(&offset).ok()?]));
        find(near).or_else(|| find(self.units[..self.units.partition_point(|unit| unit.offset <= offset)].last()?))
    }
}
