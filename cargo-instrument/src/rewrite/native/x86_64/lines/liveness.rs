//! Finds the status flags that are live before each instruction of a function. A probe is cheap where none are.

use std::ops::Range;

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use crate::model::function::Address;
use crate::rewrite::native::bodies::{self, Body};
use crate::rewrite::native::graph::{Graph, NodeId, PerNode, Role};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::program::Program;
use crate::rewrite::native::x86_64::decode::decoder;
use crate::rewrite::native::x86_64::flags::STATUS;

/// The bytes of a callee that are searched for a use of its caller's flags.
const CALLEE_OPENING: usize = 64;

/// The flags that an instruction reads, and those that it is sure to overwrite.
#[derive(Clone, Copy, Default)]
struct Effect {
    reads: u32,
    writes: u32,
}

pub fn live_flags(program: &Program, body: &Body, graph: &Graph) -> PerNode<u32> {
    let after_return = if program.survey.flags_outlive.contains(&body.id) { STATUS } else { 0 };
    let mut effects = PerNode::with_capacity(graph.nodes.len());
    let with_decoder =
        |part: &Range<Address>| Some((part.clone(), decoder(program.code.elf.read(part.clone())?, part.start)));
    let mut parts: Vec<_> = body.parts.iter().filter_map(with_decoder).collect();
    let mut raw = iced_x86::Instruction::default();
    for node in &graph.nodes {
        let at = node.instruction.address;
        let part = parts.iter_mut().find(|(range, _)| range.contains(&at));
        let found = part.and_then(|(range, decoder)| {
            decoder.set_position((at - range.start) as usize).ok()?;
            decoder.decode_out(&mut raw);
            Some(effect(&raw))
        });
        let mut effect = found.unwrap_or(Effect { reads: STATUS, writes: 0 });
        effect.reads |= match (node.role, node.instruction.flow) {
            (Role::Inner(_) | Role::Loop, _) => 0,
            (_, Flow::Call(Some(callee))) => read_on_entry(program, callee),
            (Role::Plain, Flow::Jump(_) | Flow::Branch(_)) => STATUS,
            (Role::Exit, Flow::Jump(target) | Flow::Branch(target)) => after_return | read_on_entry(program, target),
            (Role::Exit | Role::MaybeExit, _) => after_return,
            _ => 0,
        };
        effects.push(effect);
    }
    solve(graph, &effects)
}

/// The usual backward data-flow analysis. A call is taken to leave the flags as they are, as hand-written ones may.
fn solve(graph: &Graph, effects: &PerNode<Effect>) -> PerNode<u32> {
    let mut live: PerNode<u32> = effects.iter().map(|effect| effect.reads).collect();
    let table_targets: Vec<NodeId> = graph.find(|node| node.table_target).collect();
    loop {
        let at_table_targets = table_targets.iter().fold(0, |flags, &n| flags | live[n]);
        let mut changed = false;
        for (n, node) in graph.nodes.iter_enumerated().rev() {
            let jumped = match node.role {
                Role::Inner(target) => live[target],
                Role::Loop => live[graph.start],
                Role::Dispatch | Role::MaybeExit => at_table_targets,
                Role::Plain | Role::Exit => 0,
            };
            let fallen = match graph.next(n) {
                _ if !node.instruction.falls_through() => 0,
                Some(next) => live[next],
                None if node.instruction.is_call() || node.instruction.is_filler() => 0,
                None => STATUS,
            };
            let before = live[n] | (jumped | fallen) & !effects[n].writes;
            changed |= std::mem::replace(&mut live[n], before) != before;
        }
        if !changed {
            return live;
        }
    }
}

fn effect(raw: &iced_x86::Instruction) -> Effect {
    use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
    // A shift by zero and a repetition of zero times change no flag. The kernel gives back the flags that it got.
    let by_cl =
        || raw.op_kind(raw.op_count() - 1) == OpKind::Register && raw.op_register(raw.op_count() - 1) == Register::CL;
    let may_keep = match raw.mnemonic() {
        Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shld | Shr | Shrd => by_cl(),
        Mnemonic::Syscall => true,
        _ => raw.is_string_instruction(),
    };
    Effect { reads: raw.rflags_read() & STATUS, writes: if may_keep { 0 } else { raw.rflags_modified() } }
}

/// The flags that the code at a call's target takes from its caller, which only hand-written code does.
fn read_on_entry(program: &Program, callee: Address) -> u32 {
    let Some(section) = program.code.elf.section_at(callee) else { return 0 };
    let Some(bytes) = section.bytes.get((callee - section.address) as usize..) else { return 0 };
    let (mut read, mut unset) = (0, STATUS);
    for raw in decoder(&bytes[..bytes.len().min(CALLEE_OPENING)], callee) {
        let Effect { reads, writes } = effect(&raw);
        read |= reads & unset;
        unset &= !writes;
        if unset == 0 || !matches!(raw.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch) {
            break;
        }
    }
    // Past the opening of a function, the search says nothing about a jump into the middle of one.
    let is_inside = bodies::starting_at(&program.bodies, callee).is_none() && !section.name.starts_with(b".plt");
    if is_inside { read | unset } else { read }
}
