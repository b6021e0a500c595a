//! Gives a stripped wasm module the names of the `names` file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use memmap2::Mmap;
use wasmparser::FunctionBody;

use super::input::Input;
use crate::formats::kind::Format;
use crate::formats::maps::emscripten;
use crate::formats::wasm::Outline;
use crate::io::files;
use crate::model::function::{Function, Location};
use crate::model::names::is_placeholder;

/// The name of each function index.
pub struct Names {
    by_index: BTreeMap<u32, String>,
    /// An unstripped copy of the input, and where the functions are in it.
    copy: Option<(Mmap, Vec<Location>)>,
}

impl Names {
    pub fn apply(&self, functions: &mut [Function]) {
        for function in functions {
            let Some(name) = self.by_index.get(&function.id.0) else { continue };
            let earlier = std::mem::replace(&mut function.symbol, name.clone());
            if !is_placeholder(&earlier) {
                function.aliases.insert(0, earlier);
            }
            function.aliases.retain(|alias| alias != name);
        }
    }

    /// The module that the names came from, which may have DWARF too, and where the functions are in it.
    pub fn unstripped_copy(&self) -> Option<(&[u8], Vec<Location>)> {
        self.copy.as_ref().map(|(bytes, locations)| (&bytes[..], locations.clone()))
    }

    pub fn read(path: &Path, input: &Input) -> Result<Self> {
        ensure!(
            input.format == Format::Wasm,
            "`names` is for wasm modules; rewrite the unstripped ELF file and strip that"
        );
        let module = Outline::read(&input.bytes)?;
        let functions = module.functions();
        let bytes = files::map(path)?;
        if Format::of(&bytes).is_ok_and(|format| format == Format::Wasm) {
            let copy = Outline::read(&bytes)?;
            let named = copy.functions();
            let ids = |functions: &[Function]| functions.iter().map(|function| function.id).collect::<Vec<_>>();
            ensure!(ids(&named) == ids(&functions), "it is not the same build: it has another number of functions");
            for ((one, other), function) in module.bodies.iter().zip(&copy.bodies).zip(&named) {
                ensure!(same_code(one, other)?, "it is not the same build: the code of `{}` differs", function.symbol);
            }
            let by_index = copy.function_names().into_iter().map(|(index, name)| (index.0, name.to_owned()));
            let by_index: BTreeMap<_, _> = by_index.collect();
            ensure!(!by_index.is_empty(), "it has no name section either");
            let locations = named.iter().map(|function| function.location).collect();
            return Ok(Self { by_index, copy: Some((bytes, locations)) });
        }
        let by_index = emscripten::parse(&files::decode(&bytes)?)?;
        let (mapped, actual) = (by_index.keys().last().copied(), functions.last().map(|function| function.id.0));
        match (mapped, actual) {
            (None, _) => bail!("it is empty"),
            (Some(mapped), Some(actual)) if mapped != actual => {
                bail!("it is not of the same build: its last function is {mapped}, and the module's is {actual}")
            }
            _ => Ok(Self { by_index, copy: None }),
        }
    }
}

/// A tool that strips a module may also shorten the numbers that the linker padded.
fn same_code(one: &FunctionBody, other: &FunctionBody) -> Result<bool> {
    if one.as_bytes() == other.as_bytes() {
        return Ok(true);
    }
    let (mut one, mut other) = (one.get_operators_reader()?, other.get_operators_reader()?);
    while !one.eof() && !other.eof() {
        let same = match (one.read()?, other.read()?) {
            (wasmparser::Operator::BrTable { targets: one }, wasmparser::Operator::BrTable { targets: other }) => {
                one.default() == other.default() && one.targets().flatten().eq(other.targets().flatten())
            }
            (one, other) => one == other,
        };
        if !same {
            return Ok(false);
        }
    }
    Ok(one.eof() && other.eof())
}
