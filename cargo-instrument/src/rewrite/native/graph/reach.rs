//! Finds the instructions of a function that can run, how control arrives at each, and which must stay in place.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::{Graph, Node, NodeId, Role, is_open_jump, tables};
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::instruction::{Flow, Instruction, Reference};
use crate::rewrite::native::program::Program;
use crate::rewrite::native::survey::Mention;
use crate::rewrite::native::unwind::Cfa;

impl Graph {
    pub(super) fn follow_all(&mut self, program: &Program, body: &Body) -> Result<()> {
        self.enter(program, body.entry)?;
        self.hold_fixed_code(program, body)?;
        for pad in self.description.landing_pads.clone() {
            self.enter(program, pad)?;
        }
        let (mut named, mut stored) = (Vec::new(), Vec::new());
        for &(address, mention) in body.parts.iter().flat_map(|part| program.survey.mentions_in(part.clone())) {
            match (mention, self.node_at(address).filter(|&n| self.nodes[n].instruction.flow != Flow::Data)) {
                (Mention::Entered, _) => self.enter(program, address)?,
                (Mention::Named, Some(n)) => {
                    // A label may end a range that a signal handler tests for, such as a system call that can be cancelled.
                    let before = n.previous().map(|before| self.nodes[before].instruction);
                    if let Some(before) = before.filter(|before| before.may_trap && before.flow == Flow::Next) {
                        self.hold(before.range());
                    }
                    named.push(n);
                    self.enter(program, address)?;
                }
                (Mention::Stored, Some(n)) => stored.push(n),
                (Mention::Read, _) => self.hold(address..address + 8),
                // A number that only looks like an address.
                (Mention::Named | Mention::Stored, None) => {}
            }
        }
        // Code that only data leads to is a handler. The same data may name the entry, as the address of its fault.
        let has_handler = stored.iter().any(|&n| !self.nodes[n].reachable && !self.nodes[n].instruction.is_filler());
        named.extend(has_handler.then_some(self.entry));
        for &n in &stored {
            self.follow(program, n)?;
        }
        let dispatches = self.find(|node| is_open_jump(program, &node.instruction)).next().is_some();
        if !dispatches {
            named.iter().chain(&stored).for_each(|&n| self.hold_labelled(n));
        }
        for n in stored {
            self.nodes[n].table_target = dispatches;
            self.nodes[n].pinned |= !dispatches;
        }
        if dispatches { self.follow_tables(program, body) } else { Ok(()) }
    }

    fn follow_tables(&mut self, program: &Program, body: &Body) -> Result<()> {
        let found = tables::targets(&program.code, body, self.nodes.iter().map(|node| &node.instruction));
        if !found.looping.is_empty() {
            let jumps: Vec<NodeId> =
                self.nodes.indices().filter(|&n| is_open_jump(program, &self.nodes[n].instruction)).collect();
            let reads_table = |n: &NodeId| {
                self.nodes[*n].instruction.reference.address().is_some_and(|table| found.looping.contains(&table))
            };
            self.table_loops = jumps.iter().copied().filter(|n| jumps.len() == 1 || reads_table(n)).collect();
            ensure!(
                !self.table_loops.is_empty(),
                "a jump table leads back to its entry, and that cannot be told from a tail call to itself"
            );
        }
        for n in found.targets.into_iter().filter_map(|target| self.node_at(target)).collect::<Vec<_>>() {
            self.nodes[n].table_target = true;
            self.follow(program, n)?;
        }
        // Code that computes a target from one of its labels, or that no table explains, may jump anywhere.
        let is_code = |node: &Node| !matches!(node.instruction.flow, Flow::Data | Flow::TrapFiller);
        let unexplained = self.nodes.iter().any(|node| {
            let unreached =
                !node.reachable && is_code(node) && !matches!(node.instruction.flow, Flow::Filler | Flow::Stop);
            unreached || matches!(node.instruction.reference, Reference::Takes(label) if body.contains(label))
        });
        self.may_jump_anywhere = unexplained;
        if unexplained {
            let jumps = self.nodes.indices().filter(|&n| is_open_jump(program, &self.nodes[n].instruction));
            let mut frames: Vec<Option<Cfa>> = jumps.map(|n| self.cfa(n).cloned()).collect();
            frames.dedup();
            for n in self.nodes.indices() {
                if is_code(&self.nodes[n]) && n != self.entry {
                    // A jump leaves the stack as it is, so it can only go where the frame is the same.
                    self.nodes[n].table_target |= frames.iter().any(|frame| frame.as_ref() == self.cfa(n));
                    self.follow(program, n)?;
                }
            }
        }
        Ok(())
    }

    /// Such code is left as it is, so if it does run after all, its jumps must still work.
    pub(super) fn pin_targets_of_unreached_code(&mut self) {
        for n in self.nodes.indices() {
            let target = self.nodes[n].instruction.target().filter(|_| !self.nodes[n].reachable);
            if let Some(target) = target.and_then(|target| self.node_at(target)) {
                self.nodes[target].pinned = true;
            }
        }
    }

    /// Notes that control comes to an address from outside.
    pub(super) fn enter(&mut self, program: &Program, address: Address) -> Result<()> {
        let Some(n) = self.landing(program, address)? else { return Ok(()) };
        self.nodes[n].pinned = true;
        self.follow(program, n)
    }

    /// The node that a jump to `address` runs, if that is in the function.
    fn landing(&mut self, program: &Program, address: Address) -> Result<Option<NodeId>> {
        let Some(n) = self.node_around(address) else { return Ok(None) };
        let around = &mut self.nodes[n].instruction;
        if around.address != address {
            // glibc jumps over a `lock` prefix. The rest is then the same operation, and must stay where it is.
            let rest = program.code.instructions(address..around.end());
            let rejoins = around.flow == Flow::Next && matches!(rest[..], [Instruction { flow: Flow::Next, .. }]);
            ensure!(rejoins, "a jump leads into the middle of its instruction at {}", around.address);
            around.movable = false;
            self.nodes[n].is_entered_midway = true;
        }
        Ok(Some(n))
    }

    fn follow(&mut self, program: &Program, first: NodeId) -> Result<()> {
        let mut pending = vec![first];
        while let Some(n) = pending.pop() {
            let instruction = self.nodes[n].instruction;
            if self.nodes[n].reachable || instruction.flow == Flow::Data {
                continue;
            }
            let at = instruction.address;
            ensure!(instruction.flow != Flow::Invalid, "it holds data or an unknown instruction at {at}");
            self.nodes[n].reachable = true;
            if let Some(target) =
                instruction.target().map(|target| self.landing(program, target)).transpose()?.flatten()
            {
                if instruction.is_call() {
                    self.nodes[target].pinned = true;
                } else {
                    self.nodes[n].role = Role::Inner(target);
                }
                pending.push(target);
            }
            // A debugger's breakpoint goes on to the next instruction, unlike the traps that fill gaps.
            let resumes = instruction.flow == Flow::TrapFiller
                && self.next(n).is_some_and(|next| self.nodes[next].instruction.flow != Flow::Invalid);
            if let Some(next) = self.next(n).filter(|_| instruction.falls_through() || resumes) {
                self.nodes[next].pinned |= resumes;
                pending.push(next);
            }
        }
        Ok(())
    }

    /// A call made with a frame cannot return to a branch's target that has none.
    pub(super) fn find_last_calls(&mut self, program: &Program) {
        let frameless = program.code.isa.conventions().entry_cfa();
        for source in self.nodes.indices() {
            let Role::Inner(n) = self.nodes[source].role else { continue };
            let Some(before) = n.previous() else { continue };
            self.nodes[n].follows_last_call = self.nodes[before].instruction.is_call()
                && self.cfa(n) == Some(&frameless)
                && self.cfa(before).is_some_and(|cfa| *cfa != frameless);
        }
    }

    /// With `-fnon-call-exceptions` a load can throw, and the exception table knows it by its address. The sign of
    /// that flag is a range with a landing pad and no call.
    pub(super) fn hold_trapping_instructions(&mut self) {
        if self.guarded().any(|range| !self.has_call(range)) {
            self.hold_guarded_loads();
        }
    }

    /// Whether some range with a landing pad can throw only by a trap.
    pub fn guards_a_lone_load(&self) -> bool {
        let may_trap = |range| NodeId::each(range).any(|n| self.nodes[n].instruction.may_trap);
        self.guarded().any(|range| !self.has_call(range.clone()) && may_trap(range))
    }

    pub fn hold_guarded_loads(&mut self) {
        for n in self.guarded().flat_map(NodeId::each).collect::<Vec<_>>() {
            let instruction = &mut self.nodes[n].instruction;
            instruction.movable &= !instruction.may_trap || instruction.is_call();
        }
    }

    fn guarded(&self) -> impl Iterator<Item = Range<NodeId>> {
        let from = |address| self.first_where(|instruction| instruction.address >= address);
        self.description.guarded.iter().map(move |range| from(range.start)..from(range.end.max(range.start)))
    }

    fn has_call(&self, nodes: Range<NodeId>) -> bool {
        self.nodes[nodes].iter().any(|node| node.instruction.is_call())
    }
}
