//! Emits a function's moved instructions, with its probes among them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use iced_x86::code_asm::*;
use iced_x86::{Code, OpKind, Register};

use super::asm::{Asm, Forward, displacement, operand};
use super::decode::decoder;
use super::flags;
use super::site_frame::move_stack;
use super::thunks::Thunks;
use super::{CONVENTIONS, RED_ZONE};
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::graph::{Graph, NodeId, Role};
use crate::rewrite::native::instruction::{Flow, Reference};
use crate::rewrite::native::job::{Identity, Site};

/// Each moved indirect jump has code to compare its target with each target that has no patch site.
pub const MOST_COMPARISONS: usize = 50_000;

/// What to emit for one function.
pub struct Detour<'a> {
    pub body: &'a Body<'a>,
    pub graph: &'a Graph,
    /// The moved nodes that an indirect jump may aim at, and that have no patch site for it, with the addresses aimed at.
    pub unpatched_targets: Vec<(Address, NodeId)>,
    /// `None` for instructions that only move to make room for a neighbour.
    pub probes: Option<(&'a Thunks, &'a Identity)>,
    /// Whether a caller may read the flags after the function returns.
    pub flags_outlive: bool,
}

/// Where a detour's instructions went.
#[derive(Default)]
pub struct Emitted {
    /// Each moved node's new address. That of the function's start is past the entry probe.
    pub nodes: BTreeMap<NodeId, Address>,
    pub entry_probe: Address,
}

pub struct Emitter<'a, 't> {
    detour: &'a Detour<'a>,
    is_moved: &'a dyn Fn(NodeId) -> bool,
    pub asm: &'a mut Asm<'t>,
    image: &'a Image<'a>,
    pending: Vec<(Forward, NodeId)>,
}

impl Detour<'_> {
    pub fn emit(&self, moved: &BTreeSet<NodeId>, asm: &mut Asm, image: &Image) -> Result<Emitted> {
        Emitter::run(self, &|n| moved.contains(&n), asm, image, |emitter| {
            let (mut emitted, start) = (Emitted::default(), self.graph.start);
            for &n in moved.range(start..).chain(moved.range(..start)) {
                if let Some((thunks, identity)) = self.probes.filter(|_| n == start) {
                    let site = Site::entry(identity, self.graph);
                    let flags_are_live =
                        flags::are_live_at_start(self.graph, self.flags_outlive, |n| emitter.decode(n))?;
                    emitter.asm.text.stand_for(&self.graph.nodes[n].instruction);
                    emitted.entry_probe = match self.graph.pushed_first {
                        Some(push) => emitter.before_push(push, |asm| thunks.entry(asm, site, flags_are_live))?,
                        None => thunks.entry(emitter.asm, site, flags_are_live)?,
                    };
                }
                emitted.nodes.insert(n, emitter.asm.here());
                emitter.asm.text.stand_for(&self.graph.nodes[n].instruction);
                emitter.translate(n)?;
            }
            emitter.bind_branches(|n| emitted.nodes[&n]);
            Ok(emitted)
        })
    }
}

impl<'a, 't> Emitter<'a, 't> {
    /// Makes one routine of what `emit` writes.
    pub fn run<T>(
        detour: &'a Detour,
        is_moved: &'a dyn Fn(NodeId) -> bool,
        asm: &'a mut Asm<'t>,
        image: &'a Image,
        emit: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let begin = asm.here();
        // A debugger puts a second breakpoint for the function here, where it does no harm.
        asm.emit(|a| a.int3())?;
        let mut emitter = Self { detour, is_moved, asm, image, pending: Vec::new() };
        let emitted = emit(&mut emitter)?;
        emitter.asm.text.end_detour(detour.body, begin);
        Ok(emitted)
    }

    /// Aims the branches to moved nodes, once the new address of each is known.
    pub fn bind_branches(&mut self, address_of: impl Fn(NodeId) -> Address) {
        self.pending.drain(..).for_each(|(branch, node)| self.asm.bind_to(branch, address_of(node)));
    }

    /// A node's bytes as they now are: a reference in them may have been redirected.
    fn bytes(&self, n: NodeId) -> Result<&'a [u8]> {
        self.image.read(self.detour.graph.nodes[n].instruction.range())
    }

    fn decode(&self, n: NodeId) -> Result<iced_x86::Instruction> {
        Ok(decoder(self.bytes(n)?, self.detour.graph.nodes[n].instruction.address).decode())
    }

    pub fn translate(&mut self, n: NodeId) -> Result<()> {
        let graph = self.detour.graph;
        let node = graph.nodes[n];
        self.asm.text.describe(graph.row(n), 0);
        match (node.instruction.flow, node.role) {
            (Flow::Call(_), _) => return self.call(n),
            (Flow::IndirectJump, Role::Dispatch | Role::MaybeExit) => self.indirect_jump(n, self.decode(n)?)?,
            (Flow::Jump(_) | Flow::Branch(_), role) => {
                let mut raw = self.decode(n)?;
                raw.as_near_branch();
                match role {
                    Role::Inner(target) if (self.is_moved)(target) => self.branch(raw.code(), target)?,
                    Role::Loop => self.branch(raw.code(), graph.start)?,
                    Role::Exit if self.exit_probe().is_some() => self.tail_call(n, raw)?,
                    _ => self.asm.branch(raw.code(), Address(raw.near_branch_target()))?,
                }
            }
            (_, role) => {
                if role == Role::Exit {
                    self.exit(n)?;
                }
                self.copy(n)?;
            }
        }
        let next = graph.next(n);
        match next.filter(|&next| (self.is_moved)(next)) {
            _ if !node.instruction.falls_through() => Ok(()),
            Some(next) if next != graph.start && Some(next) != graph.breakpoint => Ok(()),
            _ => {
                self.asm.text.describe(next.map_or(graph.row(n), |next| graph.row(next)), 0);
                self.asm.jump(node.instruction.end())
            }
        }
    }

    fn branch(&mut self, code: Code, node: NodeId) -> Result<()> {
        self.pending.push((self.asm.forward(code)?, node));
        Ok(())
    }

    /// Copies an instruction's bytes, so that its prefixes and encoding stay as they are.
    fn copy(&mut self, n: NodeId) -> Result<()> {
        let (bytes, start) = (self.bytes(n)?, self.asm.here());
        let instruction = &self.detour.graph.nodes[n].instruction;
        self.asm.text.bytes.extend_from_slice(bytes);
        if instruction.reference == Reference::None {
            return Ok(());
        }
        let mut decoder = decoder(bytes, instruction.address);
        let raw = decoder.decode();
        if raw.is_ip_rel_memory_operand() {
            let field = decoder.get_constant_offsets(&raw).displacement_offset();
            let adjusted = displacement(self.asm.here(), Address(raw.ip_rel_memory_address()));
            self.asm.text.at_mut(start)[field..field + 4].copy_from_slice(&adjusted);
        }
        Ok(())
    }

    /// Runs a probe with the stack as it was before a `push`. Returns the address to jump to after that `push`.
    fn before_push(&mut self, push: NodeId, probe: impl FnOnce(&mut Asm) -> Result<Address>) -> Result<Address> {
        let (graph, start) = (self.detour.graph, self.asm.here());
        self.asm.text.describe(graph.row(graph.start), 0);
        self.asm.emit(|a| a.lea(rsp, rsp + 8))?;
        self.asm.text.describe(graph.row(push), 0);
        let to_probe = self.asm.forward(Code::Jmp_rel32_64)?;
        let probe = probe(self.asm)?;
        self.asm.bind_to(to_probe, probe);
        self.asm.text.describe(graph.row(push), 0);
        self.copy(push)?;
        Ok(start)
    }

    fn exit_probe(&self) -> Option<(&'a Thunks, &'a Identity)> {
        self.detour.probes.filter(|(thunks, _)| thunks.has_exit())
    }

    fn exit(&mut self, n: NodeId) -> Result<()> {
        let Some((thunks, identity)) = self.exit_probe() else { return Ok(()) };
        thunks.exit(self.asm, Site::exit(identity, self.detour.graph, n, CONVENTIONS))
    }

    fn tail_call(&mut self, n: NodeId, mut jump: iced_x86::Instruction) -> Result<()> {
        let not_taken = if jump.is_jcc_near() {
            jump.negate_condition_code();
            Some(self.asm.forward(jump.code())?)
        } else {
            None
        };
        self.exit(n)?;
        self.asm.jump(Address(jump.near_branch_target()))?;
        not_taken.into_iter().for_each(|branch| self.asm.bind(branch));
        Ok(())
    }

    /// The callee must see the old return address, for backtraces and exception tables. A real call goes first, to
    /// keep the processor's stack of return predictions as deep as it was.
    fn call(&mut self, n: NodeId) -> Result<()> {
        let graph = self.detour.graph;
        let past_trap = self.asm.forward(Code::Call_rel32_64)?;
        self.asm.emit(|a| a.int3())?;
        self.asm.bind(past_trap);
        self.asm.text.describe(graph.row(n), 8);
        self.asm.emit(|a| a.push(rax))?;
        self.asm.text.describe(graph.row(n), 16);
        self.asm.emit_at(graph.nodes[n].instruction.end(), |a| a.lea(rax, operand()))?;
        self.asm.emit(|a| a.mov(rsp + 8, rax))?;
        self.asm.emit(|a| a.pop(rax))?;
        self.asm.text.describe(graph.row(n), 8);
        self.jump_to_callee(n)
    }

    /// Goes where a call would, once its return address is on the stack.
    pub fn jump_to_callee(&mut self, n: NodeId) -> Result<()> {
        let mut call = self.decode(n)?;
        if call.is_call_near() {
            return self.asm.jump(Address(call.near_branch_target()));
        }
        call.set_code(Code::Jmp_rm64);
        self.asm.put(&below_stack(call, 8))
    }

    /// Looks at the target before jumping: it may have moved, or be outside the function.
    fn indirect_jump(&mut self, n: NodeId, jump: iced_x86::Instruction) -> Result<()> {
        const DEPTH: i32 = RED_ZONE + 24;
        const BORROWED: [(AsmRegister64, i32); 3] = [(rax, 0), (rcx, 8), (rdx, 16)];
        let Detour { graph, body, unpatched_targets, .. } = self.detour;
        let row = graph.row(n);
        let may_exit = graph.nodes[n].role == Role::MaybeExit && self.exit_probe().is_some();
        let looping = graph.table_loops.contains(&n).then_some((body.entry, graph.start));
        if unpatched_targets.is_empty() && looping.is_none() && !may_exit {
            return self.copy(n);
        }
        let compare = |asm: &mut Asm, address: Address, code: Code| {
            asm.emit_at(address, |a| a.lea(rdx, operand()))?;
            asm.emit(|a| a.cmp(rcx, rdx))?;
            asm.forward(code)
        };
        let restore = |asm: &mut Asm| {
            asm.text.describe(row, DEPTH);
            flags::from_ax(asm)?;
            BORROWED.into_iter().try_for_each(|(register, slot)| asm.emit(|a| a.mov(register, rsp + slot)))?;
            move_stack(asm, row, DEPTH, 0)
        };
        move_stack(self.asm, row, 0, DEPTH)?;
        BORROWED.into_iter().try_for_each(|(register, slot)| self.asm.emit(|a| a.mov(rsp + slot, register)))?;
        self.asm.put(&load_target(below_stack(jump, DEPTH)))?;
        flags::to_ax(self.asm)?;
        let mut hits = Vec::new();
        let mut sought: Vec<_> = unpatched_targets.iter().copied().chain(looping).collect();
        sought.sort_unstable();
        // A binary search. Each range of targets comes with the branch that leads to its comparisons.
        let (mut ranges, mut misses) = (vec![(&sought[..], None)], Vec::new());
        while let Some((range, way_in)) = ranges.pop() {
            way_in.into_iter().for_each(|branch| self.asm.bind(branch));
            if range.len() > 4 {
                let (below, above) = range.split_at(range.len() / 2);
                ranges.extend([(above, Some(compare(self.asm, above[0].0, Code::Jae_rel32_64)?)), (below, None)]);
                continue;
            }
            for &(address, node) in range {
                hits.push((compare(self.asm, address, Code::Je_rel32_64)?, node));
            }
            misses.extend((!ranges.is_empty()).then(|| self.asm.forward(Code::Jmp_rel32_64)).transpose()?);
        }
        misses.into_iter().for_each(|branch| self.asm.bind(branch));
        if may_exit {
            let mut inside = Vec::new();
            for part in &body.parts {
                // A jump to the entry is a tail call to the function itself.
                let below = compare(self.asm, part.start + u64::from(part.start == body.entry), Code::Jb_rel32_64)?;
                inside.push(compare(self.asm, part.end, Code::Jb_rel32_64)?);
                self.asm.bind(below);
            }
            restore(self.asm)?;
            self.exit(n)?;
            self.copy(n)?;
            inside.into_iter().for_each(|branch| self.asm.bind(branch));
        }
        restore(self.asm)?;
        self.copy(n)?;
        for (hit, node) in hits {
            self.asm.bind(hit);
            restore(self.asm)?;
            self.branch(Code::Jmp_rel32_64, node)?;
        }
        Ok(())
    }
}

/// The same operand, once the stack pointer is lower by some bytes.
fn below_stack(mut instruction: iced_x86::Instruction, bytes: i32) -> iced_x86::Instruction {
    if instruction.op0_kind() == OpKind::Memory && instruction.memory_base() == Register::RSP {
        instruction.set_memory_displacement64(instruction.memory_displacement64().wrapping_add_signed(bytes.into()));
        instruction.set_memory_displ_size(8);
    }
    instruction
}

/// `mov rcx, X` for `jmp X`.
fn load_target(jump: iced_x86::Instruction) -> iced_x86::Instruction {
    let mut load = jump;
    load.set_code(Code::Mov_r64_rm64);
    load.set_op1_kind(jump.op0_kind());
    load.set_op1_register(jump.op0_register());
    load.set_op0_kind(OpKind::Register);
    load.set_op0_register(Register::RCX);
    load.set_has_repne_prefix(false);
    load
}
