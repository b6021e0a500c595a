//! Emits a trace's checkpoints.

use std::ops::Range;

use anyhow::{Context, Result};
use iced_x86::code_asm::qword_ptr;
use iced_x86::{Code, Instruction as Raw};

use super::CONVENTIONS;
use super::asm::{self, Asm, operand};
use super::detour::Detour;
use super::thunks::Thunks;
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::checkpoints::Emitter;
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::graph::{Graph, NodeId};
use crate::rewrite::native::instruction::Instruction;
use crate::rewrite::native::job::{Identity, Site};
use crate::rewrite::native::tail_calls::destination;

pub struct Checkpoints<'a, 't, 'i> {
    pub asm: &'a mut Asm<'t>,
    pub image: &'a mut Image<'i>,
    pub thunks: &'a Thunks,
}

impl Checkpoints<'_, '_, '_> {
    /// Puts a branch at `at`, and a one-byte `filler` in the rest of the range.
    fn overwrite(&mut self, range: Range<Address>, filler: Code, branch: Code, at: Address, to: Address) -> Result<()> {
        let filler = self.asm.encode(&Raw::with(filler), at)?.repeat((range.end - range.start) as usize);
        self.image.patch(range.start, &filler)?;
        self.image.patch(at, self.asm.encode(&Raw::with_branch(branch, to.0)?, at)?)
    }
}

impl Emitter for Checkpoints<'_, '_, '_> {
    const JUMP: u64 = asm::JUMP;

    fn image(&self) -> &Image<'_> {
        self.image
    }

    fn is_near(&self, _: Address) -> bool {
        true
    }

    fn can_move(&self, _: &Instruction) -> bool {
        true
    }

    fn detour(&mut self, body: &Body, graph: &Graph, run: Range<NodeId>, argument: u32) -> Result<()> {
        let range = graph.nodes[run.start].instruction.address..graph.nodes[run.end - 1].instruction.end();
        let moved = &NodeId::each(run.clone()).collect();
        let detour = Detour { body, graph, unpatched_targets: Vec::new(), probes: None, flags_outlive: true };
        let emitted = detour.emit(moved, self.asm, self.image)?;
        let (start, identity) = (self.asm.here(), &Identity::nameless(argument));
        self.thunks.exit(self.asm, Site { identity, row: graph.row(run.start), shown: range.start, exit: None })?;
        self.asm.jump(emitted.nodes[&run.start])?;
        self.asm.text.end_routine(b"__instrument_checkpoint", start);
        self.overwrite(range.clone(), Code::Int3, Code::Jmp_rel32_64, range.start, start)
    }

    fn stub(&mut self, call: &Instruction, argument: u32) -> Result<Address> {
        let (start, to) = (self.asm.here(), destination(call).context("the call has no fixed destination")?);
        let identity = &Identity::nameless(argument);
        self.thunks.exit(self.asm, Site { identity, row: Some(&CONVENTIONS.entry_row()), shown: to, exit: None })?;
        match call.target() {
            Some(target) => self.asm.jump(target)?,
            None => self.asm.emit_at(to, |a| a.jmp(qword_ptr(operand())))?,
        }
        self.asm.text.end_routine(b"__instrument_checkpoint", start);
        Ok(start)
    }

    fn redirect(&mut self, call: &Instruction, stub: Address) -> Result<()> {
        self.overwrite(call.range(), Code::Nopd, Code::Call_rel32_64, call.end().offset(-(asm::JUMP as i64)), stub)
    }
}
