//! Marks the instructions that must stay where they are, because something else knows them by their addresses.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::{Graph, NodeId};
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::program::Program;
use crate::rewrite::native::survey::FixedKind;

impl Graph {
    /// Keeps the instructions in a range where they are.
    pub(super) fn hold(&mut self, range: Range<Address>) {
        let first = self.first_where(|instruction| instruction.end() > range.start);
        for node in self.nodes[first..].iter_mut().take_while(|node| node.instruction.address < range.end) {
            (node.fixed, node.instruction.movable) = (true, false);
        }
    }

    /// Applies what tables say about the function.
    pub(super) fn hold_fixed_code(&mut self, program: &Program, body: &Body) -> Result<()> {
        let mut held_up_to = Address(0);
        for fixed in program.survey.fixed.in_function(body) {
            let Range { start, end } = fixed.range;
            if start.max(held_up_to) < end {
                self.hold(start.max(held_up_to)..end);
                held_up_to = end;
            }
            if fixed.kind != FixedKind::Bytes {
                self.enter(program, start)?;
            }
            if fixed.kind == FixedKind::Sled && fixed.range.contains(&self.nodes[self.start].instruction.address) {
                self.start_after_sled(end)?;
            }
        }
        Ok(())
    }

    fn start_after_sled(&mut self, end: Address) -> Result<()> {
        let Some(after) = self.node_at(end) else { return Ok(()) };
        let skipped = self.nodes[self.entry].instruction.address..end;
        let loops = self.nodes.iter().map(|node| &node.instruction).any(|instruction| {
            !instruction.is_call() && instruction.target().is_some_and(|target| skipped.contains(&target))
        });
        ensure!(!loops, "it loops back to the code at its entry");
        self.start = after;
        Ok(())
    }

    /// In a function without indirect jumps, an address that is held as a value serves something else. If it is that
    /// of a load, a signal handler may look for it. If it is that of a no-op or a jump, the program may patch it.
    pub(super) fn hold_labelled(&mut self, n: NodeId) {
        let instruction = self.nodes[n].instruction;
        let is_patchable = instruction.length >= 4 && matches!(instruction.flow, Flow::Filler | Flow::Jump(_));
        if is_patchable || (instruction.may_trap && instruction.flow == Flow::Next) {
            self.hold(instruction.range());
        }
    }
}
