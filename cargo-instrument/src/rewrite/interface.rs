//! What a rewriter is given, and what it gives back.

use std::ops::Range;

use crate::formats::wasm::source_map::SourceMap;
use crate::model::blocks::Blocks;
use crate::model::function::{FunctionId, Location, Shape};
use crate::model::moved::{Extension, MovedCode};

/// A function that was selected but cannot be rewritten safely.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    pub function: FunctionId,
    pub reason: String,
}

/// Makes the compressed catalog that profiles carry, once the rewriter knows what it skips, each function's
/// shape, and the blocks. Counter `n` belongs to the `n`th entry of [`crate::model::plan::Plan::selected`], skipped ones included.
pub type CatalogSource<'a> = &'a (dyn Fn(&[Skip], &[Shape], &Blocks) -> Vec<u8> + Sync);

/// Makes the debug information for moved code.
pub type DebugSource<'a> = &'a (dyn Fn(&[MovedCode]) -> anyhow::Result<Vec<Extension<'a>>> + Sync);

/// Hashes the input followed by the given bytes, without reading all of the input again.
pub type HashSource<'a> = &'a (dyn Fn(&[u8]) -> blake3::Hash + Sync);

/// The files that a wasm module links to, if they were found.
#[derive(Default)]
pub struct LinkedFiles<'a> {
    pub source_map: Option<LinkedFile<'a, SourceMap>>,
    /// A module that holds this one's DWARF.
    pub dwarf: Option<LinkedFile<'a, [u8]>>,
}

pub struct LinkedFile<'a, T: ?Sized> {
    pub content: &'a T,
    /// What is added to the output's name to name the rewritten file.
    pub suffix: &'static str,
}

/// What a rewriter produces.
#[derive(Debug, Default)]
pub struct Rewritten {
    pub contents: Contents,
    pub skipped: Vec<Skip>,
    /// Where each of the plan's entries is in the output.
    pub locations: Vec<Location>,
    /// The shape of each of the plan's entries in the input.
    pub shapes: Vec<Shape>,
    pub blocks: Blocks,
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
