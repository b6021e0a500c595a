//! Gives a stripped wasm module the names of the `names` file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use memmap2::Mmap;

use super::input::Input;
use crate::formats::kind::Format;
use crate::formats::maps::emscripten;
use crate::formats::wasm::{Outline, copies, location};
use crate::io::files;
use crate::model::function::{Function, Location};
use crate::model::names::is_placeholder;

/// The name of each function index.
pub struct Names {
    by_index: BTreeMap<u32, String>,
    /// An unstripped copy of the input that has DWARF, and where the functions are in it.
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

    /// The module that the names came from, if it has DWARF too, and where the functions are in it.
    pub fn unstripped_copy(&self) -> Option<(&[u8], Vec<Location>)> {
        self.copy.as_ref().map(|(bytes, locations)| (&bytes[..], locations.clone()))
    }

    pub fn read(path: &Path, input: &Input) -> Result<Self> {
        let module = Outline::read(&input.bytes)?;
        let functions = module.functions();
        let bytes = files::map_module(path)?;
        if Format::of(&bytes).is_ok_and(|format| format == Format::Wasm) {
            let copy = Outline::read(&bytes)?;
            copies::check_same_code(&module, &copy)?;
            let by_index = copy.function_names().into_iter().map(|(index, name)| (index.0, name.to_owned()));
            let by_index: BTreeMap<_, _> = by_index.collect();
            ensure!(!by_index.is_empty(), "it has no name section either");
            let locations = copy.indexed_bodies().map(|(index, body)| location(index, body)).collect();
            let has_dwarf = copy.has_dwarf();
            return Ok(Self { by_index, copy: has_dwarf.then_some((bytes, locations)) });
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
