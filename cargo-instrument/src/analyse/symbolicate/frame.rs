//! A wasm frame, in terms that hold for every profile format.

use std::borrow::Cow;

use crate::model::function::WasmIndex;

/// What engines put before the index of a function that has no name.
pub const UNNAMED: &str = "wasm-function[";

pub struct Frame<'a> {
    /// How the engine calls the module. Empty where it does not say.
    pub url: Cow<'a, str>,
    pub index: WasmIndex,
    pub offset: Option<Offset>,
}

/// A place in the file of the module that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offset {
    pub bytes: u64,
    pub target: Target,
}

/// What an [`Offset`] points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// The first byte of the function's body.
    Start,
    /// That byte or the next: a column that may count from 0 or from 1.
    StartColumn,
    /// The instruction that was running.
    Instruction,
}

impl Offset {
    /// Formats write 0, 1 or -1 for an unknown place, and no code lies in a module's 8-byte header.
    pub fn new(bytes: i64, target: Target) -> Option<Self> {
        (bytes >= 8).then_some(Self { bytes: bytes.cast_unsigned(), target })
    }
}

/// Splits a leading `wasm-function[N]` off `text`.
pub fn split_unnamed(text: &str) -> Option<(WasmIndex, &str)> {
    let (digits, rest) = text.strip_prefix(UNNAMED)?.split_once(']')?;
    Some((WasmIndex(digits.parse().ok()?), rest))
}

/// The index in a name that is just `wasm-function[N]`.
pub fn unnamed_index(name: &str) -> Option<WasmIndex> {
    split_unnamed(name).and_then(|(index, rest)| rest.is_empty().then_some(index))
}
