//! Takes functions out of a module, into rest files or for good. Every index of a function changes, but the code is
//! otherwise copied as it is, which takes a fraction of the time that decoding it into a tree does.
//!
//! `division` settles what leaves, `link` how the files reach each other, and `first` and `rest` write them.

mod customs;
mod division;
mod entities;
mod file;
mod first;
mod link;
mod loader;
mod original;
mod recode;
mod rest;
mod uses;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use self::customs::Customs;
use self::division::Division;
use self::file::{File, Hints};
use self::first::First;
use self::link::Link;
use self::original::Original;
use super::limits::{self, Totals};
use super::signatures::Signatures;
use super::validate::{INVALID, validate};
use super::{accessor, bindgen, budget};
use crate::formats::maps;
use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;
use crate::model::shrink::{Body, Fate, Reason, Unused};

/// What the name of the loader's import starts with.
const MARKER_PREFIX: &str = "__rest_";

pub struct Shrunk {
    /// The first download, and then the rest files.
    pub files: Vec<Vec<u8>>,
    pub loader: Option<Vec<u8>>,
    /// For each function that has code.
    pub fates: Vec<Fate>,
    /// The functions that were added to the first download, other than stubs.
    pub helpers: Vec<Body>,
    /// The debug information that is left out, in words, and its bytes in all.
    pub dropped: Vec<&'static str>,
    pub dropped_size: u64,
}

/// A module that has been found fit to shrink.
pub struct Shrinkable<'a>(Original<'a>);

impl<'a> Shrinkable<'a> {
    pub fn read(module: &'a Outline<'a>) -> Result<Self> {
        ensure!(
            module.exports.iter().all(|export| export.name != accessor::CALLS),
            "it is instrumented\n  = help: give the module that `rewrite` was given"
        );
        ensure!(
            module.imported_functions.iter().all(|import| !import.name.starts_with(MARKER_PREFIX)),
            "it is already shrunk\n  = help: give the module that `shrink` was given"
        );
        ensure!(
            !bindgen::is_pending(module),
            "wasm-bindgen has yet to process it, and needs all of its code and names\n  \
             = help: run wasm-bindgen first and give its `_bg.wasm`, or under cargo add `--wasm-bindgen web`"
        );
        limits::check_input(module)?;
        let signatures = Signatures::read(module).context(INVALID)?;
        budget::check(module, &signatures, false)?;
        validate(module.bytes)?;
        Original::read(module, signatures).map(Self)
    }

    /// `reasons` has one for each function with code. `output` is the first download's file name, and `input_hash`
    /// identifies the module.
    pub fn shrink(&self, reasons: Vec<Reason>, unused: Unused, output: &str, input_hash: &str) -> Result<Shrunk> {
        let original = &self.0;
        let division = Division::new(original, reasons, unused);
        // Whatever can change how the files link.
        let identity = (env!("CARGO_PKG_VERSION"), input_hash, unused, &division.leaving);
        let build = blake3::hash(&serde_json::to_vec(&identity)?);
        let marker = format!("{MARKER_PREFIX}{}", &build.to_hex()[..16]);
        let namespace = loader::url(output, maps::LOADER);
        let (customs, hints) = (Customs::choose(original.outline, &build), file::read_hints(original.outline));

        let deferred = (unused == Unused::Defer).then(|| defer(original, &division, &marker, &namespace, &hints));
        let (link, rest) = deferred.transpose()?.unzip();
        let rest = rest.unwrap_or_default();
        let first = First::new(original, &division, link.as_ref()).write(&customs, &hints).context(INVALID)?;
        limits::check_output(&Totals::of(original.outline), &Totals::of(&Outline::read(&first.bytes)?))?;

        let (staying, added) = first.bodies.split_at(division.staying.len());
        let (stubs, helpers) = added.split_at(division.stubs.len());
        let by_function = |functions: &[WasmIndex], bodies: &[Body]| {
            HashMap::<_, _>::from_iter(functions.iter().copied().zip(bodies.iter().copied()))
        };
        let (mut bodies, stubs) = (by_function(&division.staying, staying), by_function(&division.stubs, stubs));
        for (part, file) in link.iter().flat_map(|link| &link.parts).zip(&rest) {
            bodies.extend(by_function(&part.functions, &file.bodies));
        }
        let fates = original.outline.indexed_bodies().zip(&division.reasons).map(|((function, _), &reason)| Fate {
            reason,
            after: bodies.get(&function).copied(),
            stub: stubs.get(&function).copied(),
        });
        Ok(Shrunk {
            loader: link.map(|_| loader::generate(output, &marker, rest.len(), original.outline.has_shared_memory)),
            fates: fates.collect(),
            helpers: helpers.to_vec(),
            files: [first].into_iter().chain(rest).map(|file| file.bytes).collect(),
            dropped: customs.dropped.into_iter().collect(),
            dropped_size: customs.dropped_size,
        })
    }
}

/// Writes as few rest files as a page's main thread can take. A file's size is known only once it is written.
fn defer<'a>(
    original: &Original,
    division: &Division,
    marker: &'a str,
    namespace: &'a str,
    hints: &Hints,
) -> Result<(Link<'a>, Vec<File>)> {
    for budget in [1, 2, 4, 8].map(|divisor| rest::USUAL_CODE_SIZE / divisor) {
        let link = Link::new(original, division, rest::group(original, &division.leaving, budget), marker, namespace);
        let files = (1..=link.parts.len()).map(|number| rest::write(original, &link, number, hints));
        let files = files.collect::<Result<Vec<_>, _>>().context(INVALID)?;
        if files.iter().all(rest::fits) {
            return Ok((link, files));
        }
    }
    anyhow::bail!(
        "its unused code cannot be divided into files that a page can link at once, of at most 8 MiB and 100,000 imports\n  \
         = help: `--keep` its largest functions, or use `--unused trap`"
    )
}
