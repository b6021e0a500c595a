//! Gives a stripped wasm module the names of the `names` file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use memmap2::Mmap;

use super::input::Input;
use crate::formats::kind::Format;
use crate::formats::maps::emscripten;
use crate::formats::wasm::component::{CoreModule, core_modules};
use crate::formats::wasm::{copies, location};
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
        let modules = core_modules(&input.bytes)?;
        let bytes = files::map_module(path)?;
        if Format::of(&bytes).is_ok_and(|format| format == Format::Wasm) {
            let copies = core_modules(&bytes)?;
            ensure!(copies.len() == modules.len(), "it is not the same build: it has another number of core modules");
            let (mut by_index, mut locations) = (BTreeMap::new(), Vec::new());
            for (module, CoreModule { outline: copy, .. }) in modules.iter().zip(&copies) {
                copies::check_same_code(&module.outline, copy)?;
                let names = copy.function_names().into_iter().filter(|&(index, _)| copy.body(index).is_some());
                by_index.extend(names.map(|(index, name)| (module.id(index).0, name.to_owned())));
                locations.extend(copy.indexed_bodies().map(|(index, body)| location(index, body)));
            }
            ensure!(!by_index.is_empty(), "it has no name section either");
            let has_dwarf = copies.iter().any(|copy| copy.outline.has_dwarf());
            return Ok(Self { by_index, copy: has_dwarf.then_some((bytes, locations)) });
        }
        let by_index = emscripten::parse(&files::decode(&bytes)?)?;
        let functions = modules.first().map(CoreModule::functions).unwrap_or_default();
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
