//! The basic blocks that the `lines` probe counts.

use std::ops::Range;

use super::flow::ControlFlow;
use super::function::{Address, FunctionId};

index_vec::define_index_type! {
    /// One of a profile's counters. The first ones count the calls of the selected functions, in the plan's order.
    pub struct CounterId = u32;
}

/// What a rewriter did under `lines`. It is empty under the other probes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blocks {
    /// The blocks of every selected function, by function and then by address. They do not overlap, and they leave out
    /// padding. A function that was skipped has blocks without counters.
    pub list: Vec<Block>,
    /// The number of counters, those of calls included.
    pub counters: u32,
    /// In order of function. Only native code has them.
    pub flows: Vec<ControlFlow>,
}

/// Instructions that run one after the other. A call ends a block, since it may not return or may return twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub function: FunctionId,
    /// In the input, as its DWARF counts: a virtual address, or an offset in a wasm module's code section.
    pub address: Address,
    pub size: u32,
    /// `None` if the block cannot be counted. Blocks may share a counter, also with their function's calls.
    pub counter: Option<CounterId>,
    /// Present if its last instruction is a conditional branch.
    pub branch: Option<Branch>,
}

/// How often a conditional branch went each way. A way without a counter ran as often as its block, less the other way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Branch {
    pub taken: Option<CounterId>,
    pub not_taken: Option<CounterId>,
}

impl Block {
    /// Code whose counts are unknown.
    pub fn uncounted(function: FunctionId, range: Range<Address>) -> Self {
        Self { function, address: range.start, size: (range.end - range.start) as u32, counter: None, branch: None }
    }

    pub fn range(&self) -> Range<Address> {
        self.address..self.address + u64::from(self.size)
    }
}
