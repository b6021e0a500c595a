//! Tells a function's exits from its loops and jump tables, and checks that they match its entries.

use anyhow::{Result, bail, ensure};

use super::{Graph, Node, NodeId, Role, is_open_jump};
use crate::model::function::Address;
use crate::rewrite::native::bodies::{self, Body};
use crate::rewrite::native::instruction::{Flow, Instruction};
use crate::rewrite::native::program::Program;
use crate::rewrite::native::survey::Mention;
use crate::rewrite::native::unwind::Rule;

impl Graph {
    pub(super) fn classify(&mut self, program: &Program, body: &Body) {
        let frameless = program.code.isa.conventions().entry_cfa();
        let has_frame = |graph: &Self, n| graph.cfa(n).is_some_and(|cfa| *cfa != frameless);
        // Some compilers leave epilogues undescribed. Only a table that describes them tells a tail call by its frame.
        let describes_epilogues =
            self.description.rows.windows(2).any(|pair| {
                pair[0].0.end == pair[1].0.start && pair[0].1.cfa != frameless && pair[1].1.cfa == frameless
            }) && !self.find(|node| node.instruction.flow == Flow::Return).any(|n| has_frame(self, n));
        for n in self.nodes.indices() {
            let Node { instruction, role, reachable: true, .. } = self.nodes[n] else { continue };
            self.nodes[n].role = match (instruction.flow, role) {
                // A sled at the entry may jump over itself.
                (_, Role::Inner(_)) if (self.entry..self.start).contains(&n) => role,
                (_, Role::Inner(target)) if target == self.entry || target == self.start => Role::Loop,
                (_, Role::Inner(_)) => role,
                (Flow::Return, _) => Role::Exit,
                (Flow::IndirectJump, _) if !is_open_jump(program, &instruction) => Role::Exit,
                (Flow::IndirectJump, _) if describes_epilogues && has_frame(self, n) => Role::Dispatch,
                (Flow::IndirectJump, _) => Role::MaybeExit,
                (Flow::Jump(target) | Flow::Branch(target), _) => {
                    let is_function =
                        bodies::starting_at(&program.bodies, target).is_some() || program.code.is_in_plt(target);
                    let is_end = body.ends_at(target);
                    let leaves = !has_frame(self, n)
                        || (is_function && !describes_epilogues && !(is_end && n != self.last_of(target)));
                    if leaves { Role::Exit } else { Role::Plain }
                }
                _ => Role::Plain,
            };
        }
    }

    /// The last node before an address.
    fn last_of(&self, end: Address) -> NodeId {
        self.first_where(|instruction| instruction.address >= end).previous().unwrap_or(NodeId::new(0))
    }

    /// Makes sure that each entry is matched by one exit.
    pub(super) fn check_exits(&self, program: &Program, body: &Body) -> Result<()> {
        let conventions = program.code.isa.conventions();
        if let Some(row) = self.row(self.entry) {
            ensure!(row.rule(row.return_address) != Some(&Rule::Undefined), "it has no caller to return to");
            ensure!(row.cfa == conventions.entry_cfa(), "it is entered with a stack frame already open");
        }
        for part in &body.parts {
            let entered = program.survey.mentions_in(part.clone()).iter().find(|(_, how)| *how == Mention::Entered);
            if let Some((address, _)) = entered {
                bail!("other code jumps into it at {address}, so its exits would not match its entries");
            }
            let own = NodeId::each(NodeId::new(0)..self.last_of(part.end) + 1)
                .rev()
                .take_while(|&n| part.contains(&self.nodes[n].instruction.address));
            let last = own.into_iter().find(|&n| self.nodes[n].instruction.flow != Flow::Filler);
            let runs_on = last.is_none_or(|n| {
                let Node { instruction, reachable, .. } = self.nodes[n];
                let frameless = self.cfa(n).is_none_or(|cfa| *cfa == conventions.entry_cfa());
                reachable && frameless && instruction.falls_through() && !instruction.is_call()
            });
            ensure!(!runs_on || body.contains(part.end), "it runs on past its end at {}, without a return", part.end);
        }
        let has_labels = || {
            body.parts
                .iter()
                .flat_map(|part| program.survey.mentions_in(part.clone()))
                .any(|&(at, how)| how != Mention::Read && self.node_at(at).is_some())
        };
        let splits_stack = |node: &Node| node.instruction.is_call() && goes_to(program, node, b"__morestack");
        ensure!(
            self.find(splits_stack).next().is_none(),
            "it is built with `-fsplit-stack`, which gives a return another meaning"
        );
        let through_retpoline =
            |node: &Node| node.role == Role::Exit && goes_to(program, node, b"__x86_indirect_thunk");
        ensure!(
            self.find(through_retpoline).next().is_none() || !has_labels(),
            "its computed gotos go through a retpoline, as its tail calls do"
        );
        for n in self.find(|node| node.role == Role::Plain) {
            let Instruction { address, flow, .. } = self.nodes[n].instruction;
            match flow {
                Flow::Call(Some(target)) if target != body.entry && body.contains(target) => {
                    bail!("it calls into itself at {address}, so a return may be no exit")
                }
                Flow::Jump(target) | Flow::Branch(target) if !body.ends_at(target) => {
                    bail!("it jumps to other code at {address} with its stack frame still open")
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether a direct jump or call goes to a function whose name starts so.
fn goes_to(program: &Program, node: &Node, prefix: &[u8]) -> bool {
    let callee = node.instruction.target().and_then(|target| bodies::starting_at(&program.bodies, target));
    callee.is_some_and(|id| program.bodies[id].names[0].starts_with(prefix))
}
