//! A function's decoded instructions in a few bytes each, so that those of a whole file can be kept.

use super::instruction::{Flow, Instruction, Reference};
use crate::model::function::Address;

/// It keeps only those facts about an instruction that a graph needs.
#[derive(Default)]
pub struct Listing {
    records: Vec<Record>,
    /// The addresses that records leave out, in the order in which they need them: that of an instruction that does
    /// not start where the last one ended, then its branch target, then its reference.
    addresses: Vec<Address>,
    end: Address,
}

#[derive(Clone, Copy)]
struct Record {
    follows: bool,
    length: u8,
    flow: Flow<()>,
    reference: Reference<()>,
    movable: bool,
    may_trap: bool,
    is_system_call: bool,
}

impl Listing {
    /// With room for the usual number of instructions in so many bytes of code.
    pub fn for_bytes(size: u64) -> Self {
        let (records, addresses) = (size as usize / 4 + 2, size as usize / 12 + 2);
        Self { records: Vec::with_capacity(records), addresses: Vec::with_capacity(addresses), end: Address(0) }
    }

    #[inline]
    pub fn push(&mut self, instruction: &Instruction) {
        let Instruction { address, length, flow, reference, movable, may_trap, is_system_call, .. } = *instruction;
        let follows = std::mem::replace(&mut self.end, instruction.end()) == address;
        if !follows {
            self.addresses.push(address);
        }
        let flow = flow.map(|target| self.addresses.push(target));
        let reference = reference.map(|target| self.addresses.push(target));
        self.records.push(Record { follows, length, flow, reference, movable, may_trap, is_system_call });
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        let (mut end, mut addresses) = (Address(0), self.addresses.iter().copied());
        self.records.iter().map(
            move |&Record { follows, length, flow, reference, movable, may_trap, is_system_call }| {
                let mut take = |()| addresses.next().expect("`push` stored it");
                let address = if follows { end } else { take(()) };
                let (flow, reference) = (flow.map(&mut take), reference.map(&mut take));
                end = address + u64::from(length);
                Instruction { reference, movable, may_trap, is_system_call, ..Instruction::new(address, length, flow) }
            },
        )
    }
}
