//! What instrumented functions do, and what a rewriter is given and gives back.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::function::{Address, FunctionId, Location, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    /// Count calls
    Count,
    /// Call a logger on entry
    Log,
    /// Call hooks on entry and exit
    Hooks,
    /// Record timed entries and exits
    Trace,
}

/// The settings that a rewriter needs, with every default filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProbeOptions {
    pub probe: Probe,
    pub labels_in_data: bool,
    pub logger_module: String,
    pub logger_name: String,
    pub hooks_module: String,
    /// `None` when only the other hook is wanted.
    pub enter_hook: Option<String>,
    pub exit_hook: Option<String>,
    /// The most bytes of trace events that one profile holds.
    pub trace_limit: u64,
}

/// A function that was selected but cannot be rewritten safely.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    pub function: FunctionId,
    pub reason: String,
}

/// Makes the compressed catalog that profiles carry, once the rewriter knows what it skips and each function's
/// shape. Counter `n` belongs to the `n`th entry of [`crate::plan::Plan::selected`], skipped ones included.
pub type CatalogSource<'a> = &'a (dyn Fn(&[Skip], &[Shape]) -> Vec<u8> + Sync);

/// A routine that runs some of a native function's instructions at another address.
#[derive(Clone, Debug)]
pub struct MovedCode {
    pub function: FunctionId,
    pub range: Range<Address>,
    /// In order: where each piece starts, and the instruction of the input that it stands for. The bytes before the
    /// first piece never run.
    pub pieces: Vec<(Address, Address)>,
}

/// Bytes to add at the end of a section that is not loaded.
pub struct Extension<'a> {
    pub section: &'static str,
    /// What the section holds so far, decompressed.
    pub original: &'a [u8],
    pub added: Vec<u8>,
}

/// Makes the debug information for moved code.
pub type DebugSource<'a> = &'a (dyn Fn(&[MovedCode]) -> anyhow::Result<Vec<Extension<'a>>> + Sync);

/// What a rewriter produces.
#[derive(Debug, Default)]
pub struct Rewritten {
    pub contents: Contents,
    pub skipped: Vec<Skip>,
    /// Where each of the plan's entries is in the output.
    pub locations: Vec<Location>,
    /// The shape of each of the plan's entries in the input.
    pub shapes: Vec<Shape>,
    pub warnings: Vec<String>,
    /// Further files to write beside the output, by the suffix added to its name, such as `.mjs`.
    pub companions: Vec<(&'static str, Vec<u8>)>,
}

/// An output's bytes. Some are ranges of the input, so that debug information is not copied in memory.
#[derive(Debug, Default)]
pub struct Contents {
    pub head: Vec<u8>,
    pub rest: Vec<Piece>,
}

#[derive(Debug)]
pub enum Piece {
    Kept(Range<usize>),
    New(Vec<u8>),
}

impl Contents {
    pub fn pieces<'a>(&'a self, input: &'a [u8]) -> Vec<&'a [u8]> {
        let rest = self.rest.iter().map(|piece| match piece {
            Piece::Kept(range) => &input[range.clone()],
            Piece::New(bytes) => bytes,
        });
        std::iter::once(&self.head[..]).chain(rest).collect()
    }

    /// Offsets at which the output has the input's bytes.
    pub fn unchanged(&self) -> Range<usize> {
        match self.rest.first() {
            Some(Piece::Kept(range)) if range.start == self.head.len() => range.clone(),
            _ => 0..0,
        }
    }
}
