//! What DWARF says about an artifact's functions: where they were written, and which of them were inlined. It also
//! writes the DWARF for instructions that a rewriter moves.
//!
//! This only adds detail. A unit that cannot be read gives what came before the fault, and no error.

mod entries;
mod moved;
mod origins;
mod scan;
mod sections;
mod units;

use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use gimli::SectionId;

use crate::model::function::Location;
use crate::model::moved::{Extension, MovedCode};
use crate::model::names;
use scan::Scan;
pub use sections::Sections;
use units::{Budget, Units};

pub struct DebugInfo<'a> {
    sections: Option<Sections<'a>>,
    /// For each function.
    pub sources: Arc<[Source]>,
    /// Why nothing is known, although there is DWARF.
    pub problem: Option<anyhow::Error>,
}

/// What is known of one function.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Relative to the compiler's working folder, if it is below that.
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Whether copies of it were inlined elsewhere.
    pub inlined: bool,
    /// A legacy Rust symbol that it has, and that symbol's plain name, which holds the generic arguments.
    instance: Option<(String, String)>,
    /// The position of its unit among [`Units::headers`], and the offset of the entry for its code.
    unit: Option<usize>,
    entry: Option<usize>,
}

impl Source {
    /// The plain name of the instance that a legacy Rust symbol stands for.
    pub fn instance(&self, symbol: &str) -> Option<&str> {
        self.instance.as_ref().filter(|(own, _)| own == names::without_llvm_suffix(symbol)).map(|(_, name)| &name[..])
    }
}

impl<'a> DebugInfo<'a> {
    /// Finds the source of the function at each of the locations.
    pub fn read(bytes: &'a [u8], locations: &[Location]) -> Self {
        match load(bytes).and_then(|sections| Ok((sources(&sections, locations)?, sections))) {
            Ok((sources, sections)) => Self { sections: Some(sections), sources: sources.into(), problem: None },
            Err(error) => Self {
                sections: None,
                sources: vec![Source::default(); locations.len()].into(),
                problem: Some(error.context("source lines are missing, because the DWARF cannot be read")),
            },
        }
    }

    /// The symbols, or else the plain names, of the functions that were inlined somewhere.
    pub fn inlined_symbols(&self) -> Vec<String> {
        let mut symbols: Vec<String> = from_scan(self.sections.as_ref(), |scan, budget| {
            let mut seen = HashSet::default();
            let symbols = scan.inlined().filter_map(|function| function.symbol.or(function.name));
            symbols.filter(|symbol| seen.insert(symbol.address())).map(|symbol| symbol.decode(budget)).collect()
        });
        symbols.sort_unstable();
        symbols.dedup();
        symbols
    }

    /// What gives moved instructions the functions and lines that they had.
    pub fn describe(&self, moved: &[MovedCode]) -> Result<Vec<Extension<'_>>> {
        self.sections.as_ref().map_or(Ok(Vec::new()), |sections| moved::describe(sections, &self.sources, moved))
    }
}

/// All the sections, for a reader that keeps no budget of its own.
pub fn load_checked(bytes: &[u8]) -> Result<Sections<'_>> {
    let sections = Sections::load_only(bytes, |_| true)?;
    Units::of(&sections).check_all()?;
    Ok(sections)
}

/// The plain name of each function that has a symbol. That of a generic instance holds its arguments.
pub fn plain_names(bytes: &[u8]) -> std::collections::HashMap<String, String> {
    from_scan(load(bytes).ok().as_ref(), |scan, budget| {
        let functions = scan.units.iter().flat_map(|unit| &unit.subprograms);
        functions
            .filter_map(|function| Some((function.symbol?.decode(budget), function.name?.decode(budget))))
            .collect()
    })
}

fn from_scan<T: Default>(sections: Option<&Sections>, collect: impl FnOnce(&Scan, &Budget) -> T) -> T {
    let Some(units) = sections.map(Units::of) else { return T::default() };
    let found = collect(&Scan::of(&units, &HashMap::default()), &units.budget);
    units.budget.check().map(|()| found).unwrap_or_default()
}

fn load(bytes: &[u8]) -> Result<Sections<'_>> {
    use SectionId::{DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let unread = [DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes];
    Sections::load_only(bytes, |id| !unread.contains(&id))
}

fn sources(sections: &Sections, locations: &[Location]) -> Result<Vec<Source>> {
    let mut sources = vec![Source::default(); locations.len()];
    let address = |location: &Location| match *location {
        Location::Wasm { body, .. } => body.wrapping_sub(sections.code_start),
        Location::Native { address } => address.0,
    };
    let units = Units::of(sections);
    let scan = Scan::of(&units, &locations.iter().map(address).zip(0..).collect());
    let mut identities: HashMap<_, Vec<usize>> = HashMap::default();
    for (n, unit) in scan.units.iter().enumerate() {
        for &(position, offset) in &unit.instances {
            let Some(function) = scan.resolve(unit, offset) else { continue };
            let source = &mut sources[position];
            identities.entry(function.identity(&units.budget)).or_default().push(position);
            if source.file.is_none() {
                (source.file, source.line) = (function.file.cloned(), function.line);
                (source.unit, source.entry) = (Some(n), Some(offset));
                let symbol = function.symbol.map(|symbol| symbol.decode(&units.budget));
                let symbol = symbol.filter(|symbol| names::is_legacy_rust(symbol));
                source.instance = symbol.and_then(|symbol| Some((symbol, function.name?.decode(&units.budget))));
            }
        }
        for (position, file, line) in &unit.first_lines {
            let source = &mut sources[*position];
            if source.file.is_none() {
                (source.file, source.line) = (file.clone(), Some(*line));
                source.unit = source.unit.or(Some(n));
            }
        }
    }
    for function in scan.inlined() {
        let positions = identities.remove(&function.identity(&units.budget)).unwrap_or_default();
        positions.into_iter().for_each(|position| sources[position].inlined = true);
    }
    units.budget.check()?;
    Ok(sources)
}
