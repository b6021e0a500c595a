//! What DWARF says about an artifact's functions: where they were written, and which of them were inlined.
//!
//! This only adds detail. A unit that cannot be read gives what came before the fault, and no error.

mod sections;
mod unit;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gimli::SectionId;
use rayon::prelude::*;

use crate::function::Location;
pub use sections::Sections;
use unit::{Subprogram, UnitScan};

/// An instance refers to its abstract entry, and that to a declaration. Longer chains are loops.
const CHAIN_LIMIT: usize = 8;

/// What is known of one function.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Relative to the compiler's working folder, if it is below that.
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Whether copies of it were inlined elsewhere.
    pub inlined: bool,
}

/// The source of the function at each of the locations.
pub fn sources(bytes: &[u8], locations: &[Location]) -> Vec<Source> {
    let mut sources = vec![Source::default(); locations.len()];
    let Ok(sections) = load(bytes) else { return sources };
    let address = |location: &Location| match *location {
        Location::Wasm { body, .. } => body.wrapping_sub(sections.code_start),
        Location::Native(address) => address.0,
    };
    let places: HashMap<u64, usize> = locations.iter().map(address).zip(0..).collect();
    let scan = Scan::of(&sections, &places);
    let inlined: HashSet<Identity> = scan.inlined().map(|function| function.identity()).collect();
    for unit in &scan.units {
        for &(place, offset) in &unit.instances {
            let Some(function) = scan.resolve(offset) else { continue };
            let source = &mut sources[place];
            source.inlined |= inlined.contains(&function.identity());
            if source.file.is_none() {
                (source.file, source.line) = (function.file, function.line);
            }
        }
        for (place, file, line) in &unit.first_lines {
            let source = &mut sources[*place];
            if source.file.is_none() {
                (source.file, source.line) = (file.clone(), Some(*line));
            }
        }
    }
    sources
}

/// The symbols, or else the plain names, of the functions that were inlined somewhere.
pub fn inlined_symbols(bytes: &[u8]) -> Vec<String> {
    let Ok(sections) = load(bytes) else { return Vec::new() };
    let scan = Scan::of(&sections, &HashMap::new());
    let mut symbols: Vec<_> = scan.inlined().filter_map(|function| function.symbol.or(function.name)).collect();
    symbols.sort_unstable();
    symbols.dedup();
    symbols.into_iter().map(|symbol| String::from_utf8_lossy(symbol).into_owned()).collect()
}

fn load(bytes: &[u8]) -> anyhow::Result<Sections<'_>> {
    use SectionId::{DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let unread = [DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes];
    Sections::load_only(bytes, |id| !unread.contains(&id))
}

/// Tells whether entries, perhaps of different units, describe one function.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Symbol(&'a [u8]),
    /// A C function has no linkage name.
    Declared(&'a [u8], Arc<str>, u32),
    Entry(usize),
}

impl<'a> Subprogram<'a> {
    fn identity(&self) -> Identity<'a> {
        match (self.symbol, self.name, &self.file, self.line) {
            (Some(symbol), ..) => Identity::Symbol(symbol),
            (None, Some(name), Some(file), Some(line)) => Identity::Declared(name, Arc::clone(file), line),
            _ => Identity::Entry(self.offset),
        }
    }
}

struct Scan<'a> {
    /// In order of offset, as are the subprograms of each.
    units: Vec<UnitScan<'a>>,
}

impl<'a> Scan<'a> {
    /// `places` gives the function that starts at an address.
    fn of(sections: &'a Sections, places: &HashMap<u64, usize>) -> Self {
        let dwarf = sections.dwarf();
        let mut headers = dwarf.units();
        let headers: Vec<_> = std::iter::from_fn(|| headers.next().ok().flatten()).collect();
        Self { units: headers.into_par_iter().map(|header| UnitScan::of(&dwarf, header, places)).collect() }
    }

    fn inlined(&self) -> impl Iterator<Item = Subprogram<'a>> {
        self.units.iter().flat_map(|unit| &unit.inlined).filter_map(|&offset| self.resolve(offset))
    }

    /// The entry at `offset`, completed from those that it refers to. Its offset becomes that of the last.
    fn resolve(&self, offset: usize) -> Option<Subprogram<'a>> {
        let mut function = self.entry(offset)?.clone();
        for _ in 0..CHAIN_LIMIT {
            let Some(origin) = function.origin.and_then(|origin| self.entry(origin)) else { break };
            function = Subprogram {
                symbol: function.symbol.or(origin.symbol),
                name: function.name.or(origin.name),
                file: function.file.or_else(|| origin.file.clone()),
                line: function.line.or(origin.line),
                ..*origin
            };
        }
        Some(function)
    }

    fn entry(&self, offset: usize) -> Option<&Subprogram<'a>> {
        let unit = self.units.partition_point(|unit| unit.offset <= offset).checked_sub(1)?;
        let subprograms = &self.units[unit].subprograms;
        Some(&subprograms[subprograms.binary_search_by_key(&offset, |entry| entry.offset).ok()?])
    }
}
