//! Code that a rewriter moved, and the debug information that is added to describe it.

use std::ops::Range;

use super::function::{Address, FunctionId};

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
    pub added: Vec<Vec<u8>>,
}
