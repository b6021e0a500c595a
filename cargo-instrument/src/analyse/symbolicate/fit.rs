//! Decides from the offsets of a module's frames which build they were taken on.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::frame::{Offset, Target};
use super::symbols::{ModuleSymbols, Symbols};
use crate::model::function::WasmIndex;

/// A function and a place that the input gives for it.
pub type Sighting = (WasmIndex, Offset);

pub struct Fit<'a> {
    pub build: &'a ModuleSymbols,
    /// How much further on the code was in the module that ran.
    pub shift: i64,
    /// Why the user should not be sure of the result.
    pub doubt: Option<String>,
}

impl<'a> Fit<'a> {
    /// Takes the file's first build on trust.
    pub fn assumed(symbols: &'a Symbols) -> Self {
        Self { build: &symbols.builds[0], shift: 0, doubt: None }
    }

    /// Finds the build that explains every sighting, or says what speaks against the file.
    pub fn find(symbols: &'a Symbols, url: &str, sightings: &[Sighting]) -> Result<Self> {
        let fits = |build: &ModuleSymbols, shift: i64| {
            sightings.iter().all(|&(index, offset)| build.agrees(index, unshifted(offset, shift)))
        };
        let Some(code) = &symbols.code else {
            if symbols.builds[0].bodies.is_empty() {
                let doubt = "this map has no offsets, so nothing confirms that it is of the build that ran".to_owned();
                return Ok(Self { doubt: Some(doubt), ..Self::assumed(symbols) });
            }
            let fitting: Vec<&ModuleSymbols> = symbols.builds.iter().filter(|build| fits(build, 0)).collect();
            let Some(&first) = fitting.first() else { bail!(objection(symbols, sightings)) };
            let by_size = fitting.iter().copied().find(|build| Some(build.file_size) == size_in_url(url));
            let differ =
                |other: &&ModuleSymbols| sightings.iter().any(|(n, _)| other.names.get(n) != first.names.get(n));
            let doubt = (by_size.is_none() && fitting.iter().any(differ)).then(|| {
                "the offsets fit both the instrumented and the original module, and the names are the instrumented \
                 one's; if the original ran, give that module instead of the map"
                    .to_owned()
            });
            return Ok(Self { build: by_size.unwrap_or(first), shift: 0, doubt });
        };

        let build = &symbols.builds[0];
        let mut stops: HashMap<WasmIndex, Vec<u64>> = HashMap::new();
        let mut astray = |shift: i64| {
            sightings.iter().find(|&&(index, offset)| {
                offset.target == Target::Instruction && {
                    let stops = stops.entry(index).or_insert_with(|| code.stops(&build.bodies[&index]));
                    stops.binary_search(&unshifted(offset, shift).bytes).is_err()
                }
            })
        };
        if let Some(&shift) = code.shifts.iter().find(|&&shift| fits(build, shift) && astray(shift).is_none()) {
            return Ok(Self { build, shift, doubt: None });
        }
        if !fits(build, 0) {
            bail!(objection(symbols, sightings));
        }
        let doubt = astray(0).map(|(WasmIndex(index), offset)| {
            format!(
                "{:#x} is inside function {index}, but at no call or instruction that can trap; if this is another \
                 build, source lines are wrong",
                offset.bytes
            )
        });
        Ok(Self { build, shift: 0, doubt })
    }
}

/// Where `offset` is in the module at hand.
pub fn unshifted(offset: Offset, shift: i64) -> Offset {
    Offset { bytes: offset.bytes.saturating_add_signed(-shift), ..offset }
}

/// V8 ends a `wasm://` URL with a string hash, which for 16 KiB or more is the length above two flag bits.
pub fn size_in_url(url: &str) -> Option<u64> {
    let hash = url.strip_prefix("wasm://")?.rsplit(['/', '-']).next()?;
    Some(u64::from_str_radix(hash, 16).ok()? >> 2)
}

fn objection(symbols: &Symbols, sightings: &[Sighting]) -> String {
    let build = &symbols.builds[0];
    let wrong: Vec<_> = sightings.iter().filter(|&&(index, offset)| !build.agrees(index, offset)).collect();
    let &&(index, offset) = wrong.first().expect("a build that does not fit has a frame against it");
    let there = build.bodies.get(&index).map_or_else(
        || "has no code for it".to_owned(),
        |body| format!("has it from {:#x} to {:#x}", body.start, body.end),
    );
    let instrumented = if symbols.code.is_some() {
        "; if it was instrumented or shrunk, give its `.symbols.json` or the rewritten file"
    } else {
        ""
    };
    format!(
        "the input has function {} at {:#x}, and this file {there} ({} of {} offsets disagree)\n  \
         = help: give the build that ran{instrumented}\n  \
         = help: if a tool moved the code but kept every function's index, pass `--ignore-offsets`",
        index.0,
        offset.bytes,
        wrong.len(),
        sightings.len(),
    )
}
