//! The status flags: where a probe must keep them, and how it does.

use anyhow::Result;
use iced_x86::code_asm::*;
use iced_x86::{FlowControl, RflagsBits};

use super::asm::Asm;
use crate::rewrite::native::graph::{Graph, NodeId, Role};

/// The flags that arithmetic sets and conditions test.
pub const STATUS: u32 = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::CF | RflagsBits::PF;

/// After this many instructions, flags that have not been overwritten are taken to be live.
const LOOKAHEAD: usize = 64;

/// Copies the status flags into `ax`. `pushf` and `popf` would take ten times as long.
pub fn to_ax(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.lahf())?;
    asm.emit(|a| a.seto(al))
}

pub fn from_ax(asm: &mut Asm) -> Result<()> {
    // This overflows exactly if `seto` stored a 1.
    asm.emit(|a| a.add(al, 0x7f))?;
    asm.emit(|a| a.sahf())
}

/// Stores the status flags in four bytes of memory, by way of `rax`.
pub fn save(asm: &mut Asm, slot: AsmMemoryOperand) -> Result<()> {
    to_ax(asm)?;
    asm.emit(|a| a.mov(slot, eax))
}

pub fn restore(asm: &mut Asm, slot: AsmMemoryOperand) -> Result<()> {
    asm.emit(|a| a.mov(eax, slot))?;
    from_ax(asm)
}

/// Whether hand-written code may pass status flags into a function or through it, which the ABI does not provide for.
/// `read_by_caller` says whether a caller may read the flags after the function returns.
pub fn are_live_at_start(
    graph: &Graph,
    read_by_caller: bool,
    decode: impl Fn(NodeId) -> Result<iced_x86::Instruction>,
) -> Result<bool> {
    let (mut n, mut unset) = (graph.start, STATUS);
    for _ in 0..LOOKAHEAD {
        let instruction = decode(n)?;
        if instruction.rflags_read() & unset != 0 {
            return Ok(true);
        }
        unset &= !instruction.rflags_modified();
        let next = match (instruction.flow_control(), graph.nodes[n].role) {
            _ if unset == 0 => return Ok(false),
            (FlowControl::Call | FlowControl::IndirectCall | FlowControl::Return, _) => return Ok(read_by_caller),
            (FlowControl::UnconditionalBranch, Role::Inner(target)) => Some(target),
            (FlowControl::Next | FlowControl::ConditionalBranch, _) => graph.next(n),
            _ => None,
        };
        let Some(next) = next else { break };
        n = next;
    }
    Ok(true)
}
