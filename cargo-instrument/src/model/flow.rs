//! Where control goes from each basic block. With the blocks' counts, this gives the counts of jumps and calls.

use std::ops::Range;

use super::function::{Address, FunctionId};

/// That of one native function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControlFlow {
    pub function: FunctionId,
    /// From its entry to the end of that part. Its other parts, such as a `.cold` one, have symbols of their own.
    pub main_part: Range<Address>,
    /// In order of address. A block that returns or traps has none.
    pub transfers: Vec<Transfer>,
}

/// The last instruction of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub address: Address,
    pub kind: TransferKind,
    /// `None` if it is computed, or if the block only runs on into the next.
    pub target: Option<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferKind {
    RunsOn,
    Jump,
    /// A conditional jump.
    Branch,
    Call,
}
