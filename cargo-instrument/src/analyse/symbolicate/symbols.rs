//! The names and offsets of a module's functions, from the module or from its symbol map, and the test of whether a
//! profile was taken on that build.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::code::Code;
use super::frame::{Offset, Target, unnamed_index};
use crate::formats::maps::shrunk::{ShrunkMap, ShrunkStatus};
use crate::formats::maps::{MappedFunction, SymbolMap, emscripten};
use crate::formats::wasm::Outline;
use crate::formats::wasm::component::core_modules;
use crate::io::files;
use crate::model::function::{Location, WasmIndex};

/// What one `--wasm` file knows.
#[derive(Default)]
pub struct Symbols<'a> {
    /// A module or an emscripten map describes one build. Our map describes the instrumented build, and then the original.
    pub(super) builds: Vec<ModuleSymbols>,
    pub(super) code: Option<Code<'a>>,
    /// Whether `builds` are rather the files of a shrunk module: its first download, and then the rest.
    pub(super) is_shrunk: bool,
    /// The stubs of a shrunk module that trap, because their functions were removed.
    pub(super) removed: HashSet<WasmIndex>,
}

/// The functions of one build of a module.
#[derive(Default)]
pub struct ModuleSymbols {
    pub names: HashMap<WasmIndex, String>,
    /// File offsets. An emscripten map has none.
    pub bodies: HashMap<WasmIndex, Range<u64>>,
    pub file_size: u64,
    /// In an instrumented build, the last of the program's own functions. The probe's may follow it.
    last_own: Option<WasmIndex>,
}

impl<'a> Symbols<'a> {
    /// Those of each core module, if the file is a component or its map. Engines load those one by one.
    pub fn parse(bytes: &'a [u8]) -> Result<Vec<Self>> {
        let symbols = if bytes.starts_with(b"\0asm") {
            core_modules(bytes)?.iter().map(|module| Self::of_module(&module.outline)).collect()
        } else {
            Self::of_map(bytes)?
        };
        ensure!(
            symbols.iter().any(|module| module.is_shrunk || !module.builds[0].names.is_empty()),
            "it has no function names\n  = help: give a copy of the module that still has its name section"
        );
        Ok(symbols)
    }

    fn of_module(module: &Outline<'a>) -> Self {
        let mut build = ModuleSymbols { file_size: module.bytes.len() as u64, ..ModuleSymbols::default() };
        for (index, name) in module.function_names() {
            build.add_name(index, name);
        }
        for function in module.functions() {
            if let Location::Wasm { index, body } = function.location {
                build.bodies.insert(index, body..body + function.size);
            }
        }
        Self { builds: vec![build], code: Some(Code::of(module)), ..Self::default() }
    }

    fn of_map(bytes: &[u8]) -> Result<Vec<Self>> {
        const UNKNOWN: &str = "it is neither a wasm module nor a symbol map";
        let text = files::decode(bytes).context(UNKNOWN)?;
        if !text.trim_start().starts_with('{') {
            let mut build = ModuleSymbols::default();
            for (index, name) in emscripten::parse(&text).context(UNKNOWN)? {
                build.add_name(WasmIndex(index), &name);
            }
            return Ok(vec![Self { builds: vec![build], ..Self::default() }]);
        }
        if let Some(map) = ShrunkMap::parse(&text) {
            return Ok(vec![Self::of_shrunk(&map?)?]);
        }
        let map = SymbolMap::parse(&text).context("it is not a symbol map that `cargo instrument` can read")?;
        // Within one module, ids and indices differ by the same amount.
        let first_id = |function: &MappedFunction| match function.before {
            Location::Wasm { index, .. } => function.id.0.wrapping_sub(index.0),
            Location::Native { .. } => 0,
        };
        let modules = map.functions.chunk_by(|one, next| first_id(one) == first_id(next));
        modules.map(|functions| Self::of_mapped(&map, functions)).collect()
    }

    fn of_mapped(map: &SymbolMap, functions: &[MappedFunction]) -> Result<Self> {
        let mut original = ModuleSymbols { file_size: map.input.size, ..ModuleSymbols::default() };
        let mut instrumented = ModuleSymbols { file_size: map.output.size, ..ModuleSymbols::default() };
        let mut starts = Vec::new();
        for MappedFunction { symbol, size, before, after, .. } in functions {
            let (&Location::Wasm { index, body: offset }, &Location::Wasm { index: new_index, body: new_offset }) =
                (before, after)
            else {
                bail!("it is the symbol map of a native binary, not of a wasm module");
            };
            original.add_name(index, symbol);
            original.bodies.insert(index, offset..offset.saturating_add(*size));
            instrumented.add_name(new_index, symbol);
            starts.push((new_offset, new_index));
        }
        // The map has no size for an instrumented body, which reaches at most to the next.
        starts.sort_unstable();
        let ends = starts.iter().skip(1).map(|&(start, _)| start).chain([map.output.size]);
        instrumented.bodies = starts.iter().zip(ends).map(|(&(start, index), end)| (index, start..end)).collect();
        instrumented.last_own = starts.last().map(|&(_, index)| index);
        Ok(Self { builds: vec![instrumented, original], ..Self::default() })
    }

    fn of_shrunk(map: &ShrunkMap) -> Result<Self> {
        let files = [&map.output].into_iter().chain(&map.rest);
        let builds = files.map(|file| ModuleSymbols { file_size: file.size, ..ModuleSymbols::default() }).collect();
        let mut symbols = Self { builds, is_shrunk: true, ..Self::default() };
        let own = map.functions.iter().flat_map(|it| it.after.iter().chain(&it.stub).map(move |body| (body, Some(it))));
        for (body, function) in own.chain(map.helpers.iter().map(|body| (body, None))) {
            let file = symbols.builds.get_mut(body.file).context("it is damaged: a function is in no file of its")?;
            file.bodies.insert(body.index, body.offset..body.offset.saturating_add(body.size));
            // Every index has changed, so even `wasm-function[N]` is worth saying: it is the name in reports.
            file.names.extend(function.map(|function| (body.index, function.symbol.clone())));
            if function.is_some_and(|function| function.status == ShrunkStatus::Removed) {
                symbols.removed.insert(body.index);
            }
        }
        Ok(symbols)
    }
}

impl ModuleSymbols {
    fn add_name(&mut self, index: WasmIndex, name: &str) {
        if !name.is_empty() && unnamed_index(name).is_none() {
            self.names.insert(index, name.to_owned());
        }
    }

    /// Whether an engine that ran this build could have reported `offset` for the function.
    pub fn agrees(&self, index: WasmIndex, offset: Offset) -> bool {
        match self.bodies.get(&index) {
            Some(body) => match offset.target {
                Target::Start => offset.bytes == body.start,
                Target::StartColumn => matches!(offset.bytes.checked_sub(body.start), Some(0 | 1)),
                Target::Instruction => body.contains(&offset.bytes),
            },
            None => self.last_own.is_some_and(|last| index > last && self.bodies[&last].contains(&offset.bytes)),
        }
    }
}
