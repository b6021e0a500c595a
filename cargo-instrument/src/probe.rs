//! What instrumented functions do, and what a rewriter is given and gives back.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::function::{FunctionId, Location, Shape};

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

/// Makes the compressed catalog that profiles carry, once the rewriter knows what it skips and each
/// function's shape.
/// Counter `n` belongs to the `n`th entry of [`crate::plan::Plan::selected`], skipped ones included.
pub type CatalogSource<'a> = &'a (dyn Fn(&[Skip], &[Shape]) -> Vec<u8> + Sync);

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

/// An output's bytes. Its middle is a range of the input, so that debug information is not copied in memory.
#[derive(Debug, Default)]
pub struct Contents {
    pub head: Vec<u8>,
    pub kept: Range<usize>,
    pub tail: Vec<u8>,
}

impl Contents {
    pub fn pieces<'a>(&'a self, input: &'a [u8]) -> [&'a [u8]; 3] {
        [&self.head, &input[self.kept.clone()], &self.tail]
    }
}
