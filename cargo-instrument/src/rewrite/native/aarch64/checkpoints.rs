//! Emits a trace's checkpoints.

use std::ops::Range;

use anyhow::{Context, Result};

use super::asm::{Asm, B, BL, UDF, aim};
use super::thunks::Thunks;
use super::{CONVENTIONS, decode, veneers};
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::checkpoints::Emitter;
use crate::rewrite::native::elf::Image;
use crate::rewrite::native::graph::{Graph, NodeId};
use crate::rewrite::native::instruction::{Flow, Instruction};
use crate::rewrite::native::job::{Identity, Site};

pub struct Checkpoints<'a, 't, 'i> {
    pub asm: &'a mut Asm<'t>,
    pub image: &'a mut Image<'i>,
    pub thunks: &'a Thunks,
}

impl Checkpoints<'_, '_, '_> {
    fn word(&self, instruction: &Instruction) -> Result<u32> {
        Ok(u32::from_le_bytes(self.image.read(instruction.range())?.try_into()?))
    }
}

impl Emitter for Checkpoints<'_, '_, '_> {
    const JUMP: u64 = 4;

    fn image(&self) -> &Image<'_> {
        self.image
    }

    fn is_near(&self, address: Address) -> bool {
        veneers::is_near(address, self.asm.here())
    }

    /// One that computes an address is passed over. The instruction after it does as well.
    fn can_move(&self, instruction: &Instruction) -> bool {
        self.word(instruction).is_ok_and(|word| decode::relative(word, instruction.address).is_none())
    }

    fn detour(&mut self, body: &Body, graph: &Graph, run: Range<NodeId>, argument: u32) -> Result<()> {
        let (instruction, row) = (&graph.nodes[run.start].instruction, graph.row(run.start));
        let (begin, word, at) = (self.asm.here(), self.word(instruction)?, instruction.address);
        self.asm.emit([UDF]);
        let (start, identity) = (self.asm.here(), &Identity::nameless(argument));
        self.thunks.exit(self.asm, Site { identity, row, shown: at, exit: None })?;
        self.asm.text.stand_for(instruction);
        match instruction.flow {
            Flow::Jump(target) => self.asm.branch(B, target)?,
            Flow::Branch(target) => {
                let taken = self.asm.forward(word);
                self.asm.branch(B, instruction.end())?;
                self.asm.bind(taken)?;
                self.asm.branch(B, target)?;
            }
            Flow::Return => self.asm.emit([word]),
            _ => {
                self.asm.emit([word]);
                self.asm.text.describe(graph.next(run.start).map_or(row, |next| graph.row(next)), 0);
                self.asm.branch(B, instruction.end())?;
            }
        }
        self.asm.text.end_detour(body, begin);
        self.image.patch(at, &aim(B, at, start)?.to_le_bytes())
    }

    fn stub(&mut self, call: &Instruction, argument: u32) -> Result<Address> {
        let (start, target) = (self.asm.here(), call.target().context("the call has no fixed destination")?);
        let identity = &Identity::nameless(argument);
        self.thunks
            .exit(self.asm, Site { identity, row: Some(&CONVENTIONS.entry_row()), shown: target, exit: None })?;
        self.asm.branch(B, target)?;
        self.asm.text.end_routine(b"__instrument_checkpoint", start);
        Ok(start)
    }

    fn redirect(&mut self, call: &Instruction, stub: Address) -> Result<()> {
        self.image.patch(call.address, &aim(BL, call.address, stub)?.to_le_bytes())
    }
}
