//! Answers which function an address, a GOT slot or an instruction leads to.

use std::ops::Range;

use foldhash::HashMap;
use object::elf as abi;

use crate::model::function::{Address, FunctionId};
use crate::model::names;
use crate::rewrite::native::bodies::{self, Bodies, Body};
use crate::rewrite::native::code::Code;
use crate::rewrite::native::instruction::{Instruction, Reference};

pub(super) struct Lookup<'a> {
    pub code: &'a Code<'a>,
    bodies: &'a Bodies<'a>,
    entries: HashMap<Address, FunctionId>,
    got_slots: HashMap<Address, FunctionId>,
    /// The parts of all functions, in order of address.
    parts: Vec<Range<Address>>,
    /// From the first note or the interpreter's name to the last.
    notes: Range<Address>,
}

impl<'a> Lookup<'a> {
    pub fn new(code: &'a Code, bodies: &'a Bodies) -> Self {
        let entries: HashMap<_, _> = bodies.iter().map(|body| (body.entry, body.id)).collect();
        let got_slots =
            code.got_slots().filter_map(|slot| Some((slot, *entries.get(&code.elf.pointer_at(slot)?)?))).collect();
        let notes = code
            .elf
            .span(|section| section.is_loaded() && (section.kind == abi::SHT_NOTE || section.name == b".interp"));
        Self { code, bodies, entries, got_slots, parts: bodies::all_parts(bodies), notes }
    }

    /// Whether references to an address are worth keeping: it is in code, or in a section that might have to move.
    #[inline]
    pub fn is_watched(&self, address: Address) -> bool {
        self.code.span.contains(&address) || self.notes.contains(&address)
    }

    pub fn is_entry(&self, address: Address) -> bool {
        self.entries.contains_key(&address)
    }

    /// The function of this file that a slot of the GOT points to.
    pub fn in_got_slot(&self, slot: Address) -> Option<FunctionId> {
        self.got_slots.get(&slot).copied()
    }

    /// The function with the last entry at or before an address, if it holds that address.
    pub fn around(&self, address: Address) -> Option<&Body<'a>> {
        let after = self.bodies.raw.partition_point(|body| body.entry <= address);
        self.bodies.raw[..after].last().filter(|body| body.contains(address))
    }

    pub fn part_around(&self, address: Address) -> Option<Range<Address>> {
        let after = self.parts.partition_point(|part| part.start <= address);
        self.parts[..after].last().filter(|part| part.contains(&address)).cloned()
    }

    pub fn starts_part(&self, address: Address) -> bool {
        self.part_around(address).is_some_and(|part| part.start == address)
    }

    /// The function that an instruction calls, jumps to or takes the address of. `leaves_to` is the instruction's
    /// target, if that is outside its own function.
    #[inline]
    pub fn function_named_by(&self, instruction: &Instruction, leaves_to: Option<Address>) -> Option<FunctionId> {
        let target = if instruction.is_call() { instruction.target() } else { leaves_to };
        match (target, instruction.reference) {
            (None, Reference::Accesses(slot)) => self.in_got_slot(slot),
            (target, reference) => self.entries.get(&target.or(reference.address())?).copied(),
        }
    }

    /// To avoid a processor's erratum, a linker may replace the instruction at `at` with a jump to a copy, which then
    /// jumps back. This gives the address of that second jump. A real function of the same form does not count.
    pub fn erratum_return(&self, at: Address) -> Option<Address> {
        let in_function = |back| self.around(back).is_some_and(|body| !names::is_erratum_patch(&body.names[0]));
        self.code.isa.way_back(&self.code.elf, at).filter(|&back| !in_function(back))
    }
}
