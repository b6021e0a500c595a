//! Finds what refers into the middle of functions. Such an address must go on working when instructions move.
//! References into notes are kept too, since a note that the program reads cannot move.

use std::ops::Range;

use object::elf as abi;

use super::lookup::Lookup;
use crate::model::function::Address;
use crate::rewrite::native::instruction::{Instruction, Reference};

/// How an address in the code is referred to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mention {
    /// Code outside its function jumps to it or calls it.
    Entered,
    /// Code computes the address, or a symbol names it.
    Named,
    /// Data holds it.
    Stored,
    /// Code reads the bytes there.
    Read,
}

/// In order of address.
pub(super) struct Mentions(Vec<(Address, Mention)>);

impl Mentions {
    pub fn new(mut all: Vec<(Address, Mention)>) -> Self {
        all.sort_unstable();
        all.dedup();
        Self(all)
    }

    pub fn within(&self, range: Range<Address>) -> &[(Address, Mention)] {
        let first_from = |address| self.0.partition_point(|(mentioned, _)| *mentioned < address);
        &self.0[first_from(range.start)..first_from(range.end)]
    }
}

/// `leaves_to` is the instruction's target, if that is outside its function.
#[inline]
pub(super) fn by_instruction(
    lookup: &Lookup,
    instruction: &Instruction,
    leaves_to: Option<Address>,
) -> Option<(Address, Mention)> {
    let (address, how) = match (leaves_to, instruction.reference) {
        (Some(target), _) => {
            // The jump back from an erratum's patch only continues the function that it left.
            let replaced = target.offset(-i64::from(instruction.length));
            let continues = lookup.erratum_return(replaced) == Some(instruction.address);
            (target, if continues { Mention::Named } else { Mention::Entered })
        }
        (_, Reference::Takes(address) | Reference::MayTake(address)) => (address, Mention::Named),
        (_, Reference::Accesses(address)) => (address, Mention::Read),
        (_, Reference::None) => return None,
    };
    let matters = lookup.is_watched(address) && (how == Mention::Read || !lookup.is_entry(address));
    matters.then_some((address, how))
}

/// The addresses in code that symbols and data give.
pub(super) fn outside_code(lookup: &Lookup) -> Vec<(Address, Mention)> {
    let elf = &lookup.code.elf;
    // Mapping symbols, such as `$x`, only tell code from data. Nothing jumps to them.
    let labels = elf
        .symbols
        .iter()
        .filter(|symbol| symbol.kind == abi::STT_NOTYPE && symbol.section.is_some() && !symbol.name.starts_with(b"$"));
    (labels.map(|symbol| (symbol.address, Mention::Named)))
        .chain(elf.stored_addresses().map(|address| (address, Mention::Stored)))
        .filter(|&(address, _)| lookup.is_watched(address) && !lookup.is_entry(address))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_each_mention_from_its_start_up_to_its_end_once() {
        let at = |address, how| (Address(address), how);
        let (entered, stored) = (Mention::Entered, Mention::Stored);
        let mentions = Mentions::new(vec![at(9, stored), at(4, stored), at(3, stored), at(4, entered), at(4, stored)]);
        assert_eq!(mentions.within(Address(4)..Address(9)), [at(4, entered), at(4, stored)]);
        assert_eq!(mentions.within(Address(5)..Address(9)), []);
    }
}
