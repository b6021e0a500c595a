//! A catalog's section of basic blocks. docs/profile-format.md has its layout.

use anyhow::{Result, ensure};

use super::numbers::{Decoder, Encoder};
use crate::model::blocks::{Block, Blocks, Branch, CounterId};
use crate::model::function::{Address, FunctionId};

const MOST_COUNTERS: u32 = 1 << 26;

/// The values that differences count from.
#[derive(Default)]
struct Previous {
    function: u64,
    end: u64,
    counter: u64,
}

pub fn encode(blocks: &Blocks) -> Vec<u8> {
    let (mut out, mut previous) = (Encoder::default(), Previous::default());
    out.number(blocks.counters);
    out.length(blocks.list.len());
    for block in &blocks.list {
        let Branch { taken, not_taken } = block.branch.unwrap_or_default();
        out.flags([block.counter.is_some(), block.branch.is_some(), taken.is_some(), not_taken.is_some()]);
        out.after(&mut previous.function, block.function.0);
        out.after(&mut previous.end, block.address.0);
        out.number(block.size);
        previous.end = block.range().end.0;
        for counter in [block.counter, taken, not_taken].into_iter().flatten() {
            out.after(&mut previous.counter, counter.raw());
        }
    }
    out.0
}

pub fn decode(bytes: &[u8]) -> Result<Blocks> {
    Decoder::run(bytes, |input| {
        let counters: u32 = input.number()?;
        ensure!(counters <= MOST_COUNTERS, "it has more than {MOST_COUNTERS} counters");
        let mut previous = Previous::default();
        let list = input.list("block", |input, earlier: &[Block]| {
            let [has_counter, has_branch, has_taken, has_not_taken] = input.flags()?;
            let function = FunctionId(input.after(&mut previous.function)?);
            let (address, size) = (Address(input.after(&mut previous.end)?), input.number::<u32>()?);
            previous.end = address.0.wrapping_add(size.into());
            let follows = |last: &Block| (last.function, last.range().end) <= (function, address);
            ensure!(address.0 <= previous.end && earlier.last().is_none_or(follows), "it is out of order");
            let mut counter = |is_present: bool| -> Result<Option<CounterId>> {
                is_present.then(|| input.index_after(&mut previous.counter, counters as usize)).transpose()
            };
            let (counter, taken, not_taken) = (counter(has_counter)?, counter(has_taken)?, counter(has_not_taken)?);
            Ok(Block { function, address, size, counter, branch: has_branch.then_some(Branch { taken, not_taken }) })
        })?;
        Ok(Blocks { list, counters, flows: Vec::new() })
    })
}
