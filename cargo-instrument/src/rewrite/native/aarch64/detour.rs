//! Emits the instructions that a probe displaces, with the probe among them.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};

use super::CONVENTIONS;
use super::asm::*;
use super::blocks::BlockProbes;
use super::decode::{self, Relative};
use super::thunks::Thunks;
use super::veneers::PUSHED;
use crate::model::function::Address;
use crate::rewrite::native::graph::{Graph, NodeId, PerNode, Role};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::job::{Site, Target};

/// A run of instructions that moves.
pub struct Window {
    pub nodes: Range<NodeId>,
    /// Where its veneer goes, if the added code is out of reach.
    pub veneer: Option<Address>,
    /// A register that is free for a far jump back.
    pub scratch: Option<X>,
}

pub struct Detour<'a, 't> {
    pub asm: &'a mut Asm<'t>,
    pub thunks: &'a Thunks,
    pub target: &'a Target<'a>,
    pub graph: &'a Graph,
    /// Each node's instruction.
    pub words: &'a PerNode<u32>,
    pub exits: bool,
    pub blocks: &'a BTreeMap<NodeId, BlockProbes>,
    /// Whether indirect branches must land on `bti`.
    pub guarded_pages: bool,
    /// Just past the entry probe. The entry's window is emitted first.
    pub past_probe: Address,
}

impl Detour<'_, '_> {
    /// Returns the address to jump to.
    pub fn emit(&mut self, window: &Window) -> Result<Address> {
        let (graph, begin) = (self.graph, self.asm.here());
        self.asm.text.stand_for(&graph.nodes[window.nodes.start].instruction);
        if window.veneer.is_some() {
            self.asm.text.describe(graph.row(window.nodes.start), PUSHED);
            self.asm.emit([BTI_C, pop(IP0, IP1, PUSHED)]);
        }
        for n in NodeId::each(window.nodes.clone()) {
            if n == graph.start {
                self.thunks.entry(self.asm, Site::entry(&self.target.identity, graph))?;
                self.past_probe = self.asm.here();
            }
            if let Some(counter) = self.blocks.get(&n).and_then(|probes| probes.before) {
                self.thunks.count_block(self.asm, graph.row(n), counter)?;
            }
            self.asm.text.describe(graph.row(n), 0);
            self.asm.text.stand_for(&graph.nodes[n].instruction);
            self.translate(n, window)?;
        }
        let last = window.nodes.end - 1;
        let instruction = graph.nodes[last].instruction;
        if matches!(instruction.flow, Flow::Next | Flow::Filler | Flow::Marker | Flow::Stop) {
            self.asm.text.describe(graph.row(graph.next(last).unwrap_or(last)), 0);
            self.jump(instruction.end(), window)?;
        }
        Ok(begin)
    }

    fn jump(&mut self, target: Address, window: &Window) -> Result<()> {
        if self.asm.branch(B, target).is_err() {
            let scratch = window.scratch.context("no register is free for a far jump")?;
            self.asm.address(scratch, target)?;
            // `ret` is the one indirect branch that needs no `bti` at its target.
            self.asm.emit([if self.guarded_pages { ret(scratch) } else { br(scratch) }]);
        }
        Ok(())
    }

    fn translate(&mut self, n: NodeId, window: &Window) -> Result<()> {
        let (node, word) = (self.graph.nodes[n], self.words[n]);
        match node.instruction.flow {
            Flow::Jump(target) => self.take_branch(n, target, window),
            Flow::Branch(target) => {
                let taken = self.asm.forward(word);
                if let Some(counter) = self.blocks.get(&n).and_then(|probes| probes.not_taken) {
                    self.thunks.count_block(self.asm, self.graph.row(n), counter)?;
                }
                self.jump(node.instruction.end(), window)?;
                self.asm.bind(taken)?;
                self.take_branch(n, target, window)
            }
            // The callee must see the old return address, for backtraces and exception tables.
            Flow::Call(target) => {
                self.asm.address(LR, node.instruction.end())?;
                match target {
                    Some(target) => self.jump(target, window)?,
                    None => self.asm.emit([ret(decode::base(word))]),
                }
                Ok(())
            }
            Flow::IndirectJump => self.indirect_jump(n),
            Flow::Return => self.exit(n).map(|()| self.asm.emit([word])),
            _ => self.relocate(n),
        }
    }

    fn exit(&mut self, n: NodeId) -> Result<()> {
        self.thunks.exit(self.asm, Site::exit(&self.target.identity, self.graph, n, CONVENTIONS))
    }

    fn take_branch(&mut self, n: NodeId, target: Address, window: &Window) -> Result<()> {
        match self.graph.nodes[n].role {
            Role::Loop => return self.loop_to(target),
            Role::Exit => self.exit(n)?,
            _ => {}
        }
        self.jump(target, window)
    }

    fn loop_to(&mut self, target: Address) -> Result<()> {
        // The marker before the probe may sign the return address.
        if self.graph.start != self.graph.entry && target == self.target.body.entry {
            self.asm.emit([self.words[self.graph.entry]]);
            self.asm.text.describe(self.graph.row(self.graph.start), 0);
        }
        self.asm.branch(B, self.past_probe)
    }

    fn relocate(&mut self, n: NodeId) -> Result<()> {
        let (word, row) = (self.words[n], self.graph.row(n));
        match decode::relative(word, self.graph.nodes[n].instruction.address) {
            None => self.asm.emit([word]),
            Some(Relative::Address(ZERO, _) | Relative::Page(ZERO, _)) => {}
            Some(Relative::Address(to, address) | Relative::Page(to, address)) => self.asm.address(to, address)?,
            Some(Relative::Literal(address)) if decode::is_vector_literal(word) => {
                self.asm.emit([push(IP0, IP1, 16)]);
                self.asm.text.describe(row, 16);
                self.asm.address(IP0, address)?;
                self.asm.emit(load_like(word, IP0).into_iter().chain([pop(IP0, IP1, 16)]));
            }
            Some(Relative::Literal(address)) => {
                let to = decode::destination(word);
                if let Some(load) = load_like(word, to).filter(|_| to != ZERO) {
                    self.asm.address(to, address)?;
                    self.asm.emit([load]);
                }
            }
        }
        Ok(())
    }

    /// Looks at the target before jumping: it may be the function's start, or outside the function.
    fn indirect_jump(&mut self, n: NodeId) -> Result<()> {
        let (graph, body, jump) = (self.graph, self.target.body, self.words[n]);
        let aimed = decode::base(jump);
        let (offset, other) = if aimed.0 < 2 { (X(2), X(3)) } else { (X(0), X(1)) };
        let restore = |asm: &mut Asm| {
            asm.text.describe(graph.row(n), 16);
            asm.emit([pop(offset, other, 16)]);
            asm.text.describe(graph.row(n), 0);
        };
        self.asm.emit([push(offset, other, 16)]);
        self.asm.text.describe(graph.row(n), 16);
        let mut loops = Vec::new();
        for head in loop_heads(graph, self.words, n) {
            self.asm.address(offset, head)?;
            self.asm.emit([sub(offset, aimed, offset)]);
            loops.push((self.asm.forward(cbz(offset)), head));
        }
        if self.exits && graph.nodes[n].role != Role::Dispatch {
            let mut inside = Vec::new();
            for part in &body.parts {
                // A jump to the entry is a tail call to the function itself.
                let start = part.start + u64::from(part.start == body.entry);
                self.asm.address(offset, start)?;
                self.asm.address(other, part.end)?;
                // Negative if the target is below the end and not below the start. The flags stay as they are.
                self.asm.emit([sub(offset, aimed, offset), sub(other, aimed, other), bic(other, other, offset)]);
                inside.push(self.asm.forward(if_negative(other)));
            }
            restore(self.asm);
            self.exit(n)?;
            self.asm.emit([jump]);
            inside.into_iter().try_for_each(|branch| self.asm.bind(branch))?;
        }
        restore(self.asm);
        self.asm.emit([jump]);
        for (branch, head) in loops {
            self.asm.bind(branch)?;
            restore(self.asm);
            self.loop_to(head)?;
        }
        Ok(())
    }
}

/// The addresses at the function's start that an indirect jump may go to without that being a call.
pub fn loop_heads(graph: &Graph, words: &PerNode<u32>, jump: NodeId) -> Vec<Address> {
    // A target that was just added up comes from a jump table, and is no function pointer.
    let aimed = decode::base(words[jump]);
    let last_write = words[..jump].iter().rev().take(4).find(|&&word| decode::destination(word) == aimed);
    let is_table = last_write.is_some_and(|&word| decode::is_register_add(word));
    let frameless = graph.row(jump).map(|row| &row.cfa) == graph.row(graph.entry).map(|row| &row.cfa);
    let entry = (graph.table_loops.contains(&jump) || (is_table && frameless)).then_some(graph.entry);
    let start = graph.nodes[graph.start].table_target.then_some(graph.start);
    entry.into_iter().chain(start).map(|n| graph.nodes[n].instruction.address).collect()
}
