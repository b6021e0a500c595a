//! Finds the functions inside which no other probe fires. The `time` probe needs no frame for their untimed calls.
//!
//! A call that cannot return does not count, or any function with a bounds check would be ruled out. Neither does a
//! call into another file, unless the caller also takes the address of a function with probes, as for `qsort`.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::bodies::{self, Body};
use super::instruction::{Flow, Instruction, Reference};
use super::job::Target;
use super::program::Program;
use super::tail_calls::TailCalls;
use crate::model::function::{Address, FunctionId};

/// The longest entry of a PLT.
const STUB_SIZE: u64 = 24;

/// The code that a function runs inside its own call.
#[derive(Default)]
struct Callees {
    known: Vec<FunctionId>,
    has_unknown: bool,
}

/// The counters of the targets that are leaves.
pub fn find(program: &Program, targets: &[Target], tail_calls: &TailCalls) -> HashSet<u32> {
    let returns: Vec<bool> = program.bodies.raw.par_iter().map(|body| may_return(program, body)).collect();
    let callees: Vec<Callees> = program.bodies.raw.par_iter().map(|body| callees(program, body, tail_calls)).collect();
    let mut callers: HashMap<FunctionId, Vec<FunctionId>> = HashMap::default();
    for (body, callees) in program.bodies.iter().zip(&callees) {
        for &callee in callees.known.iter().filter(|callee| returns[callee.0 as usize]) {
            callers.entry(callee).or_default().push(body.id);
        }
    }
    let unknown = program.bodies.iter().zip(&callees).filter(|(_, callees)| callees.has_unknown);
    let mut pending: Vec<FunctionId> = unknown.map(|(body, _)| body.id).collect();
    pending.extend(targets.iter().filter_map(|target| callers.get(&target.body.id)).flatten());
    let mut reach_probes = HashSet::default();
    while let Some(next) = pending.pop() {
        if reach_probes.insert(next) {
            pending.extend(callers.get(&next).into_iter().flatten());
        }
    }
    // One that never calls anything but functions that do not return, as `main` may, is no use as a leaf.
    let is_leaf = |id: FunctionId| returns[id.0 as usize] && !reach_probes.contains(&id);
    targets.iter().filter(|target| is_leaf(target.body.id)).map(|target| target.identity.counter).collect()
}

fn leaves_by_jump(body: &Body, instruction: &Instruction) -> bool {
    match instruction.flow {
        Flow::Jump(target) | Flow::Branch(target) => !body.contains(target),
        flow => flow == Flow::IndirectJump,
    }
}

fn may_return(program: &Program, body: &Body) -> bool {
    let mut instructions = program.survey.listings[body.id].instructions();
    instructions.any(|instruction| instruction.flow == Flow::Return || leaves_by_jump(body, &instruction))
}

fn callees(program: &Program, body: &Body, tail_calls: &TailCalls) -> Callees {
    let has_probes = tail_calls.probed.contains(&body.entry);
    let (mut found, mut imports, mut takes_probed) = (Callees::default(), false, false);
    for instruction in program.survey.listings[body.id].instructions() {
        if let Reference::Takes(address) | Reference::MayTake(address) = instruction.reference {
            takes_probed |= tail_calls.probed.contains(&address);
        }
        // A jump to other probes ends the call of a function that has them, and a jump table stays inside it.
        let goes_on = !has_probes || tail_calls.unprobed_jumps.contains(&instruction.address);
        if !(instruction.is_call() || goes_on && leaves_by_jump(body, &instruction)) {
            continue;
        }
        match destination(program, &instruction) {
            Destination::Imported => imports = true,
            Destination::Function(id) => found.known.push(id),
            Destination::Unknown => found.has_unknown = true,
        }
    }
    found.has_unknown |= imports && takes_probed;
    found
}

enum Destination {
    Function(FunctionId),
    Imported,
    Unknown,
}

fn destination(program: &Program, instruction: &Instruction) -> Destination {
    let code = &program.code;
    let function = |at| bodies::starting_at(&program.bodies, at).map_or(Destination::Unknown, Destination::Function);
    let slot = |instruction: &Instruction| match instruction.reference {
        Reference::Accesses(slot) if code.is_in_got(slot) => Some(slot),
        _ => None,
    };
    let through = |slot: Option<Address>| match slot.map(|slot| code.elf.definition_at(slot)) {
        Some(Some(definition)) => function(definition),
        // In a static program it is an ifunc, which may choose a function with probes.
        Some(None) if !code.elf.is_static() => Destination::Imported,
        _ => Destination::Unknown,
    };
    match instruction.target() {
        Some(stub) if code.is_in_plt(stub) => {
            let end = code.elf.section_at(stub).map_or(stub, |section| section.range().end.min(stub + STUB_SIZE));
            through(code.instructions(stub..end).iter().find_map(slot))
        }
        Some(target) => function(target),
        None => through(slot(instruction)),
    }
}
