//! Cuts code that neither a symbol nor the unwind table describes into functions. Start-up code is like that, and so
//! is a program built without unwind tables. But hand-written assembly also keeps data there, which must not be patched.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use object::elf as abi;

use super::links::Links;
use crate::model::function::Address;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::instruction::{Flow, Instruction, Reference};

const UNBOUNDED: &str = "its bounds are in doubt, since it has neither a symbol nor an unwind table";

/// The addresses at which a function may start, by the evidence for each.
#[derive(Default)]
pub(super) struct Starts {
    /// By an instruction, the loader or the C library.
    called: BTreeSet<Address>,
    /// Code outside it computes the address.
    taken: HashSet<Address>,
    /// Data holds the address, which may also be that of a label.
    stored: HashSet<Address>,
    /// With the addresses of the jumps, or 0 for those in code that is described.
    jumped_to: HashMap<Address, Vec<Address>>,
}

impl Starts {
    pub fn from_outside_code(code: &Code) -> Self {
        let elf = &code.elf;
        let mut called = BTreeSet::from([elf.entry()]);
        called.extend([abi::DT_INIT, abi::DT_FINI].into_iter().filter_map(|tag| elf.dynamic.value(tag)).map(Address));
        called.extend(elf.resolvers());
        let is_array = |kind| matches!(kind, abi::SHT_PREINIT_ARRAY | abi::SHT_INIT_ARRAY | abi::SHT_FINI_ARRAY);
        for array in elf.sections.iter().filter(|section| is_array(section.kind) && section.is_loaded()) {
            called.extend((0..array.size / 8).filter_map(|n| elf.pointer_at(array.address + 8 * n)));
        }
        let stored = elf.stored_addresses().filter(|address| code.span.contains(address)).collect();
        Self { called, stored, ..Self::default() }
    }

    pub fn add(&mut self, links: &Links) {
        self.called.extend(&links.calls);
        self.taken.extend(&links.taken);
        links.leads_to().for_each(|target| self.jumped_to.entry(target).or_default().push(Address(0)));
    }

    pub fn is_called(&self, address: Address) -> bool {
        self.called.contains(&address)
    }

    pub fn is_pointed_to(&self, address: Address) -> bool {
        self.taken.contains(&address) || self.stored.contains(&address)
    }
}

/// The functions in some gaps, each with the reason to skip it if there is one.
pub(super) fn cut_up(
    code: &Code,
    gaps: &[Range<Address>],
    starts: &mut Starts,
) -> Vec<(Range<Address>, Option<&'static str>)> {
    let decoded: Vec<Vec<Instruction>> = gaps.iter().map(|gap| code.instructions(gap.clone())).collect();
    // Data decodes as calls too, so only those count that come from a run of valid instructions with a proper end.
    for run in decoded.iter().flat_map(|gap| gap.split_inclusive(|instruction| !instruction.falls_through())) {
        for instruction in run.iter().filter(|_| is_code(code, run)) {
            match (instruction.flow, instruction.reference) {
                (Flow::Call(target), _) => starts.called.extend(target),
                (Flow::Jump(target), _) => starts.jumped_to.entry(target).or_default().push(instruction.address),
                (_, Reference::Takes(address) | Reference::MayTake(address)) => drop(starts.taken.insert(address)),
                _ => {}
            }
        }
    }
    let mut functions = Vec::new();
    for mut rest in decoded.iter().map(Vec::as_slice) {
        while let Some(first) =
            rest.iter().position(|instruction| !instruction.is_filler() || starts.is_called(instruction.address))
        {
            let (length, holds_pointer) = extent(code, &rest[first..], starts);
            let piece;
            (piece, rest) = rest[first..].split_at(length);
            let entry = piece[0].address;
            let Some(last) = piece.iter().rfind(|instruction| !instruction.is_filler()) else { continue };
            let is_whole = is_code(code, piece) && (!last.falls_through() || last.is_call());
            let is_used = starts.is_pointed_to(entry) || starts.jumped_to.contains_key(&entry);
            if starts.is_called(entry) || (is_used && is_whole) {
                functions.push((entry..last.end(), (!is_whole || holds_pointer).then_some(UNBOUNDED)));
            }
        }
    }
    functions
}

fn is_code(code: &Code, instructions: &[Instruction]) -> bool {
    instructions.iter().all(|instruction| {
        !matches!(instruction.flow, Flow::Invalid | Flow::Data)
            && instruction.target().is_none_or(|target| code.span.contains(&target) || target == Address(0))
    })
}

/// How many of the instructions belong to the function that the first one starts. Also tells whether a pointer leads
/// to something among them that could be either a label or another function.
fn extent(code: &Code, instructions: &[Instruction], starts: &Starts) -> (usize, bool) {
    let entry = instructions[0].address;
    let next_called = starts.called.range(entry + 1..).next().copied().unwrap_or(code.span.end);
    // The furthest address that its own jumps go to.
    let mut reach = entry;
    let (mut may_end, mut dispatches, mut holds_pointer) = (false, false, false);
    let mut own_labels = HashSet::default();
    for (n, instruction) in instructions.iter().enumerate() {
        let at = instruction.address;
        if at >= next_called && n != 0 {
            return (n, holds_pointer);
        }
        if may_end && !instruction.is_filler() {
            let is_taken = starts.taken.contains(&at) && !own_labels.contains(&at);
            let mut jumps = starts.jumped_to.get(&at).into_iter().flatten();
            let is_tail_called = jumps.any(|from| !(entry..next_called).contains(from));
            let is_other = is_taken || is_tail_called || (!dispatches && starts.stored.contains(&at));
            // Without a jump table, nothing of its own lies past a return that none of its jumps goes beyond.
            let is_unreachable =
                !dispatches && !instructions[..n].iter().rfind(|it| !it.is_filler()).is_some_and(Instruction::is_call);
            if at > reach && (is_other || is_unreachable) {
                return (n, holds_pointer);
            }
            holds_pointer |= is_taken || starts.stored.contains(&at);
        }
        match instruction.flow {
            Flow::Jump(target) | Flow::Branch(target) if target < next_called => reach = reach.max(target),
            Flow::IndirectJump => {
                dispatches |= !matches!(instruction.reference, Reference::Accesses(slot) if code.is_in_got(slot));
            }
            _ => own_labels.extend(instruction.reference.address()),
        }
        if !instruction.is_filler() {
            may_end = !instruction.falls_through() || instruction.is_call();
        }
    }
    (instructions.len(), holds_pointer)
}
