//! Finds the calls that end without passing an exit probe: by a tail call into code without probes, or by a throw.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::bodies::Body;
use super::graph::{Graph, Role};
use super::instruction::{Flow, Instruction, Reference};
use super::program::Program;
use crate::model::function::Address;

/// Each set of destinations holds the entries of its functions, and the slots of the GOT that point to them.
pub struct TailCalls {
    /// The destinations that have probes.
    pub probed: HashSet<Address>,
    /// The jumps by which a function with probes may leave for code without.
    pub unprobed_jumps: HashSet<Address>,
    /// The destinations that lead to such a jump, at once or by way of other tail calls.
    pub end_at_caller: HashSet<Address>,
}

/// Where a call or a jump goes, or the word that it takes its target from.
pub fn destination(instruction: &Instruction) -> Option<Address> {
    match (instruction.flow, instruction.reference) {
        (Flow::Call(None) | Flow::IndirectJump, Reference::Accesses(slot)) => Some(slot),
        _ => instruction.target(),
    }
}

impl TailCalls {
    pub fn find<'a>(program: &Program, selected: impl Iterator<Item = &'a Body<'a>>) -> Self {
        let slots: Vec<(Address, Address)> =
            program.code.got_slots().filter_map(|slot| Some((slot, program.code.elf.pointer_at(slot)?))).collect();
        let mut probed: HashSet<Address> = selected.map(|body| body.entry).collect();
        let probed_slots: Vec<Address> =
            slots.iter().filter(|(_, entry)| probed.contains(entry)).map(|&(slot, _)| slot).collect();
        probed.extend(probed_slots);

        let jumps: Vec<_> =
            program.bodies.raw.par_iter().map(|body| jumps_out(program, body, probed.contains(&body.entry))).collect();
        // For each destination, those that lead to it without a call.
        let mut sources: HashMap<Address, Vec<Address>> = HashMap::default();
        slots.iter().for_each(|&(slot, entry)| sources.entry(entry).or_default().push(slot));
        let (mut unprobed_jumps, mut pending) = (HashSet::default(), Vec::new());
        for (body, jump) in program.bodies.iter().zip(&jumps).flat_map(|(body, all)| all.iter().map(move |j| (body, j)))
        {
            let to = destination(jump);
            to.into_iter().for_each(|to| sources.entry(to).or_default().push(body.entry));
            if probed.contains(&body.entry) && to.is_none_or(|to| !probed.contains(&to)) {
                unprobed_jumps.insert(jump.address);
                pending.push(body.entry);
            }
        }
        let mut end_at_caller = HashSet::default();
        while let Some(next) = pending.pop() {
            if end_at_caller.insert(next) {
                pending.extend(sources.get(&next).into_iter().flatten());
            }
        }
        Self { probed, unprobed_jumps, end_at_caller }
    }
}

/// The jumps that may leave a function. Telling the indirect ones from jump tables takes its graph, and matters only
/// if it has probes.
fn jumps_out(program: &Program, body: &Body, has_probes: bool) -> Vec<Instruction> {
    let may_leave = |instruction: &Instruction| match instruction.flow {
        Flow::Jump(target) | Flow::Branch(target) => !body.contains(target),
        flow => flow == Flow::IndirectJump,
    };
    let mut jumps: Vec<Instruction> = program.survey.listings[body.id].instructions().filter(may_leave).collect();
    if has_probes
        && jumps.iter().any(|jump| destination(jump).is_none())
        && let Ok(graph) = Graph::build(program, body, false)
    {
        jumps.retain(|jump| graph.node_at(jump.address).is_none_or(|n| graph.nodes[n].role != Role::Dispatch));
    }
    jumps
}

/// The destinations of the calls that leave their caller's frame, and perhaps others, without a return.
pub fn non_local_exits(program: &Program) -> HashSet<Address> {
    let elf = &program.code.elf;
    let defined = program.bodies.iter().filter(|body| body.names.iter().any(|name| is_non_local_exit(name)));
    let mut found: HashSet<Address> = defined.map(|body| body.entry).collect();
    let is_imported = |slot| {
        let symbol = elf.dynamic.relocation_at(slot).and_then(|relocation| elf.dynamic.symbols.get(relocation.symbol));
        symbol.is_some_and(|symbol| is_non_local_exit(symbol.name))
    };
    let leads_there = |&slot: &Address| is_imported(slot) || elf.pointer_at(slot).is_some_and(|to| found.contains(&to));
    let slots: HashSet<Address> = program.code.got_slots().filter(leads_there).collect();
    // An entry of the PLT is a run of instructions that ends in a jump through a slot.
    for section in elf.code_sections().filter(|section| section.name.starts_with(b".plt")) {
        let instructions = program.code.instructions(section.range());
        let uses_slot =
            |instruction: &Instruction| instruction.reference.address().is_some_and(|at| slots.contains(&at));
        for entry in instructions.split_inclusive(|instruction| !instruction.falls_through()) {
            found.extend(entry.iter().map(|instruction| instruction.address).filter(|_| entry.iter().any(uses_slot)));
        }
    }
    found.extend(slots);
    found
}

fn is_non_local_exit(symbol: &[u8]) -> bool {
    const NAMES: [&str; 13] = [
        "__cxa_throw",
        "__cxa_rethrow",
        "_Unwind_RaiseException",
        "_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE",
        "longjmp",
        "_longjmp",
        "siglongjmp",
        "__longjmp_chk",
        "setcontext",
        "swapcontext",
        "pthread_exit",
        "exit",
        "quick_exit",
    ];
    // libstdc++ throws from helpers such as `std::__throw_length_error`.
    let in_std = symbol.strip_prefix(b"_ZSt").and_then(|rest| rest.get(2..));
    NAMES.iter().any(|name| name.as_bytes() == symbol) || in_std.is_some_and(|name| name.starts_with(b"__throw_"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn throws_are_known_by_their_whole_names() {
        let symbols = ["__cxa_throw", "_ZSt20__throw_length_errorPKc", "exit", "atexit", "_ZSt4sortIPiEvT_S1_", "_ZSt"];
        let found = symbols.map(|symbol| super::is_non_local_exit(symbol.as_bytes()));
        assert_eq!(found, [true, true, true, false, false, false]);
    }
}
