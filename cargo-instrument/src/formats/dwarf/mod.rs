//! What DWARF says about an artifact's functions: where they were written, and which of them were inlined. It also
//! writes the DWARF for instructions that a rewriter moves.
//!
//! This only adds detail. A unit that cannot be read gives what came before the fault, and no error.

mod appended;
mod calls;
mod code;
mod elf_section;
mod entries;
mod moved;
mod origins;
mod prologues;
mod related;
pub mod relocate;
mod scan;
mod sections;
mod source;
mod units;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use gimli::SectionId;

use crate::formats::wasm::component::{CoreModule, core_modules, is_component};
use crate::model::function::{Address, Function, Location};
use crate::model::moved::{Extension, MovedCode};
use crate::model::names;
use crate::model::names::polls::Poll;
use crate::model::source::builder::Builder;
pub use prologues::prologue_ends;
use scan::{Described, Scan};
pub use sections::{DwarfFile, Sections};
use units::{Budget, Units};

pub struct DebugInfo<'a> {
    sections: Option<Sections<'a>>,
    /// For a component, that of each of its modules.
    modules: Vec<Self>,
    /// For each function.
    pub sources: Arc<[FunctionOrigin]>,
    /// Why nothing or only a part is known, although there is DWARF.
    pub problem: Option<anyhow::Error>,
}

/// Where one function of the artifact was written.
#[derive(Clone, Debug, Default)]
pub struct FunctionOrigin {
    /// Relative to the compiler's working folder, if it is below that.
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Whether copies of it were inlined elsewhere.
    pub inlined: bool,
    pub poll: Option<Poll>,
    /// A legacy Rust symbol that it has, and that symbol's plain name, which holds the generic arguments.
    instance: Option<(String, String)>,
    /// The position of its unit among [`Units::headers`], and the offset of the entry for its code.
    unit: Option<usize>,
    entry: Option<usize>,
}

impl FunctionOrigin {
    /// The plain name of the instance that a legacy Rust symbol stands for.
    pub fn instance(&self, symbol: &str) -> Option<&str> {
        self.instance.as_ref().filter(|(own, _)| own == names::without_llvm_suffix(symbol)).map(|(_, name)| &name[..])
    }
}

impl<'a> DebugInfo<'a> {
    /// Finds the source of the function at each of the locations.
    pub fn read(file: DwarfFile<'a>, locations: &[Location]) -> Self {
        Self::read_any(file, locations, None).0
    }

    /// Also finds the source of each byte of those functions, which takes much longer.
    pub fn read_with_code(file: DwarfFile<'a>, locations: &[Location], functions: &[Function]) -> (Self, CodeOrigins) {
        Self::read_any(file, locations, Some(functions))
    }

    fn read_any(file: DwarfFile<'a>, locations: &[Location], functions: Option<&[Function]>) -> (Self, CodeOrigins) {
        if let Some(modules) = modules_of(file.bytes, locations.len()) {
            let read = |(file, own): (_, Range<usize>)| {
                Self::read_any(file, &locations[own.clone()], functions.map(|functions| &functions[own]))
            };
            let (mut modules, code): (Vec<_>, Vec<_>) = modules.into_iter().map(read).unzip();
            let sources = modules.iter().flat_map(|module| module.sources.iter().cloned()).collect();
            let problem = modules.iter_mut().find_map(|module| module.problem.take());
            let code = code.into_iter().fold(CodeOrigins::default(), CodeOrigins::followed_by);
            return (Self { sections: None, modules, sources, problem }, code);
        }
        let sections = load(file);
        let code_start = sections.as_ref().map_or(0, |sections| sections.code_start);
        let starts: Vec<_> = locations.iter().map(|&location| address(location, code_start)).collect();
        let found = sections.and_then(|sections| Ok((origins(&sections, &starts, functions)?, sections)));
        let ((sources, (builder, folder)), problem, sections) = match found {
            Ok((origins, sections)) => (origins, incomplete(&sections), Some(sections)),
            Err(error) => {
                ((vec![FunctionOrigin::default(); starts.len()], Default::default()), Some(unreadable(error)), None)
            }
        };
        (
            Self { sections, modules: Vec::new(), sources: sources.into(), problem },
            CodeOrigins { builder, starts, folder },
        )
    }

    /// The symbols, or else the plain names, of the functions that were inlined somewhere, with what each polls.
    pub fn inlined_symbols(&self) -> Vec<(String, Option<Poll>)> {
        let mut symbols: Vec<_> = from_scan(self.sections.as_ref(), |scan, budget| {
            let mut seen = HashSet::default();
            let describe = |function: Described| {
                let symbol = function.symbol.or(function.name).filter(|symbol| seen.insert(symbol.address()))?;
                Some((symbol.decode(budget), function.name.and_then(|name| Poll::of_debug_name(name.bytes(budget)))))
            };
            scan.inlined().filter_map(describe).collect()
        });
        symbols.extend(self.modules.iter().flat_map(Self::inlined_symbols));
        symbols.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        symbols.dedup();
        symbols
    }

    /// What gives moved instructions the functions and lines that they had.
    pub fn describe(&self, moved: &[MovedCode]) -> Result<Vec<Extension<'_>>> {
        self.sections.as_ref().map_or(Ok(Vec::new()), |sections| moved::describe(sections, &self.sources, moved))
    }
}

/// Which source function and line each byte of code came from.
#[derive(Default)]
pub struct CodeOrigins {
    /// It is empty if there is no DWARF, or if it cannot be read.
    pub builder: Builder,
    /// The address at which each function starts.
    pub starts: Vec<Address>,
    /// The compiler's working folder, for the first unit that has code.
    pub folder: Option<String>,
}

impl CodeOrigins {
    fn followed_by(mut self, next: Self) -> Self {
        self.builder.append(next.builder);
        self.starts.extend(next.starts);
        Self { folder: self.folder.or(next.folder), ..self }
    }
}

/// If the file is a component with so many functions, each of its modules and the positions of that one's functions.
/// Each module has DWARF of its own.
fn modules_of(file: &[u8], functions: usize) -> Option<Vec<(DwarfFile<'_>, Range<usize>)>> {
    let (modules, mut end) = (is_component(file).then(|| core_modules(file))?.ok()?, 0);
    let modules = Vec::from_iter(modules.into_iter().map(|CoreModule { outline, .. }| {
        end += outline.bodies.len();
        (DwarfFile::alone(outline.bytes), end - outline.bodies.len()..end)
    }));
    (end == functions).then_some(modules)
}

fn incomplete(sections: &Sections) -> Option<anyhow::Error> {
    let (first, others) = sections.related.missing.split_first()?;
    let more = if others.is_empty() { String::new() } else { format!(", like {} more files", others.len()) };
    Some(anyhow::anyhow!(
        "inlined functions are unknown in part, because the DWARF in `{}` is absent or of another build{more}",
        first.display()
    ))
}

fn unreadable(error: anyhow::Error) -> anyhow::Error {
    error.context("source lines are missing, because the DWARF cannot be read")
}

fn address(location: Location, code_start: u64) -> Address {
    match location {
        Location::Wasm { body, .. } => Address(body.wrapping_sub(code_start)),
        Location::Native { address } => address,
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
    if is_component(bytes) {
        return core_modules(bytes).iter().flatten().flat_map(|module| plain_names(module.outline.bytes)).collect();
    }
    from_scan(load(DwarfFile::alone(bytes)).ok().as_ref(), |scan, budget| {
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

fn load(file: DwarfFile<'_>) -> Result<Sections<'_>> {
    use SectionId::{DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let unread = [DebugAranges, DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes];
    Sections::load_only(file.bytes, |id| !unread.contains(&id))?.with_related(file)
}

/// One scan serves both the functions' origins and, if `functions` are given, those of their code.
fn origins(
    sections: &Sections,
    starts: &[Address],
    functions: Option<&[Function]>,
) -> Result<(Vec<FunctionOrigin>, source::Found)> {
    let units = Units::of(sections);
    let by_start = starts.iter().map(|start| start.0).zip(0..).collect();
    let scan = if functions.is_some() { Scan::with_scopes(&units, &by_start) } else { Scan::of(&units, &by_start) };
    let code = || functions.map(|functions| source::read(&units, &scan, functions, starts, by_start));
    let (code, sources) = rayon::join(code, || sources(&units, &scan, starts.len()));
    units.budget.check()?;
    Ok((sources, code.unwrap_or_default()))
}

fn sources(units: &Units, scan: &Scan, functions: usize) -> Vec<FunctionOrigin> {
    let mut sources = vec![FunctionOrigin::default(); functions];
    let mut identities: HashMap<_, Vec<usize>> = HashMap::default();
    for (n, unit) in scan.units.iter().enumerate() {
        for &(position, offset) in &unit.instances {
            let Some(function) = scan.resolve(unit, offset) else { continue };
            let source = &mut sources[position];
            identities.entry(function.identity(&units.budget)).or_default().push(position);
            if source.file.is_none() {
                (source.file, source.line) = (function.file.cloned(), function.line);
                (source.unit, source.entry) = (units.all[n].own, (unit.base == 0).then_some(offset));
                source.poll = function.name.and_then(|name| Poll::of_debug_name(name.bytes(&units.budget)));
                let symbol = function.symbol.map(|symbol| symbol.decode(&units.budget));
                let symbol = symbol.filter(|symbol| names::is_legacy_rust(symbol));
                source.instance = symbol.and_then(|symbol| Some((symbol, function.name?.decode(&units.budget))));
            }
        }
        for (position, file, line) in &unit.first_lines {
            let source = &mut sources[*position];
            if source.file.is_none() {
                (source.file, source.line) = (file.clone(), Some(*line));
                source.unit = source.unit.or(units.all[n].own);
            }
        }
    }
    for function in scan.inlined() {
        let positions = identities.remove(&function.identity(&units.budget)).unwrap_or_default();
        positions.into_iter().for_each(|position| sources[position].inlined = true);
    }
    sources
}
