//! Opens an artifact, and gives a stripped wasm module the names of the `names` file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use wasmparser::FunctionBody;

use crate::formats::kind::Format;
use crate::formats::maps::emscripten;
use crate::formats::wasm::Outline;
use crate::instrument::config::Config;
use crate::io::files;
use crate::model::function::{Function, Location};
use crate::rewrite::Artifact;

pub(super) struct Input {
    pub bytes: Mmap,
    pub format: Format,
    names: Option<Names>,
}

/// The name of each function index.
struct Names {
    by_index: BTreeMap<u32, String>,
    /// An unstripped copy of the input, and where the functions are in it.
    copy: Option<(Mmap, Vec<Location>)>,
}

impl Input {
    pub fn open(path: &Path, config: &Config) -> Result<Self> {
        let bytes = files::map(path)?;
        let format = Format::of(&bytes).with_context(|| format!("cannot instrument `{}`", path.display()))?;
        let names = config.settings.names.as_deref().map(|names| {
            Names::read(names, &bytes, format)
                .with_context(|| format!("cannot take the names for `{}` from `{}`", path.display(), names.display()))
        });
        Ok(Self { names: names.transpose()?, bytes, format })
    }

    pub fn functions(&self, artifact: &Artifact) -> Result<Vec<Function>> {
        let mut functions = artifact.functions()?;
        let Some(names) = &self.names else { return Ok(functions) };
        for function in &mut functions {
            let Some(name) = names.by_index.get(&function.id.0) else { continue };
            let earlier = std::mem::replace(&mut function.symbol, name.clone());
            if !crate::model::names::is_placeholder(&earlier) {
                function.aliases.insert(0, earlier);
            }
            function.aliases.retain(|alias| alias != name);
        }
        Ok(functions)
    }

    /// The file whose DWARF describes the functions, and where they are in it.
    pub fn with_debug_info(&self, functions: &[Function]) -> (&[u8], Vec<Location>) {
        match self.names.as_ref().and_then(|names| names.copy.as_ref()) {
            Some((copy, locations)) => (copy, locations.clone()),
            None => (&self.bytes, functions.iter().map(|function| function.location).collect()),
        }
    }
}

impl Names {
    fn read(path: &Path, module: &[u8], format: Format) -> Result<Self> {
        ensure!(format == Format::Wasm, "`names` is for wasm modules; rewrite the unstripped ELF file and strip that");
        let module = Outline::read(module)?;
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
