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
use unit::{Subprogram, Text, UnitScan};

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
                (source.file, source.line) = (function.file.cloned(), function.line);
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
    let symbols = scan.inlined().filter_map(|function| function.symbol.or(function.name));
    let mut symbols: Vec<_> = symbols.map(Text::decode).collect();
    symbols.sort_unstable();
    symbols.dedup();
    symbols
}

/// The plain name of each function that has a symbol. That of a generic instance holds its arguments.
pub fn plain_names(bytes: &[u8]) -> HashMap<String, String> {
    let Ok(sections) = load(bytes) else { return HashMap::new() };
    let scan = Scan::of(&sections, &HashMap::new());
    let functions = scan.units.iter().flat_map(|unit| &unit.subprograms);
    functions.filter_map(|function| Some((function.symbol?.decode(), function.name?.decode()))).collect()
}

fn load(bytes: &[u8]) -> anyhow::Result<Sections<'_>> {
    use SectionId::{DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let unread = [DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes];
    Sections::load_only(bytes, |id| !unread.contains(&id))
}

/// A subprogram's entry, completed from those that it refers to.
struct Described<'a> {
    /// The offset of the last entry in that chain.
    root: usize,
    symbol: Option<Text<'a>>,
    name: Option<Text<'a>>,
    file: Option<&'a Arc<str>>,
    line: Option<u32>,
}

/// Tells whether entries, perhaps of different units, describe one function.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Symbol(&'a [u8]),
    /// A C function has no linkage name.
    Declared(&'a [u8], &'a str, u32),
    Entry(usize),
}

impl<'a> Described<'a> {
    fn identity(&self) -> Identity<'a> {
        match (self.symbol, self.name, self.file, self.line) {
            (Some(symbol), ..) => Identity::Symbol(symbol.bytes()),
            (None, Some(name), Some(file), Some(line)) => Identity::Declared(name.bytes(), file, line),
            _ => Identity::Entry(self.root),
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

    fn inlined(&self) -> impl Iterator<Item = Described<'_>> {
        self.units.iter().flat_map(|unit| &unit.inlined).filter_map(|&offset| self.resolve(offset))
    }

    fn resolve(&self, offset: usize) -> Option<Described<'_>> {
        let chain = std::iter::successors(self.entry(offset), |entry| self.entry(entry.origin?));
        let described = chain.take(CHAIN_LIMIT).map(|entry| Described {
            root: entry.offset,
            symbol: entry.symbol,
            name: entry.name,
            file: entry.file.as_ref(),
            line: entry.line,
        });
        described.reduce(|near, far| Described {
            root: far.root,
            symbol: near.symbol.or(far.symbol),
            name: near.name.or(far.name),
            file: near.file.or(far.file),
            line: near.line.or(far.line),
        })
    }

    fn entry(&self, offset: usize) -> Option<&Subprogram<'a>> {
        let unit = self.units.partition_point(|unit| unit.offset <= offset).checked_sub(1)?;
        let subprograms = &self.units[unit].subprograms;
        Some(&subprograms[subprograms.binary_search_by_key(&offset, |entry| entry.offset).ok()?])
    }
}
