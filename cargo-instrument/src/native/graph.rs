//! The control flow of one function: which instructions run, how control can arrive at each, and which ones loop
//! back to the entry or leave. What cannot be established is an error, whose text is the reason for skipping.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::bodies::{self, Body};
use super::instruction::{Flow, Instruction, Reference};
use super::program::Program;
use super::survey::Mention;
use super::tables;
use super::unwind::{Cfa, Description, Row, Rule};
use crate::function::Address;

pub struct Graph {
    /// The instructions of every part, in order of address.
    pub nodes: Vec<Node>,
    pub entry: usize,
    /// The instruction that the entry probe goes before: the entry, or the one after its landing marker.
    pub start: usize,
    /// Whether an indirect jump to the entry is a loop. Otherwise it is a tail call to the function itself.
    pub table_loops: bool,
    pub description: Description,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub instruction: Instruction,
    pub reachable: bool,
    /// Control can arrive at its address from code that cannot be changed.
    pub pinned: bool,
    /// One of the function's own indirect jumps may go to it.
    pub table_target: bool,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A direct jump to this node of the function.
    Inner(usize),
    /// A direct jump back to the entry, which is no call.
    Loop,
    /// An indirect jump that stays in the function.
    Dispatch,
    /// An indirect jump whose target shows, at run time, whether it is a tail call.
    MaybeExit,
    /// A return or a tail call.
    Exit,
}

impl Graph {
    pub fn build(program: &Program, body: &Body, exits: bool) -> Result<Self> {
        let mut nodes = Vec::new();
        for part in &body.parts {
            program.code.for_each(part.clone(), |instruction| {
                nodes.push(Node {
                    instruction,
                    reachable: false,
                    pinned: false,
                    table_target: false,
                    role: Role::Plain,
                });
            });
        }
        let description =
            program.frames.describe(program.code.elf, &body.parts).context("its unwind table is damaged")?;
        ensure!(!description.is_signal_frame, "it returns from signal handlers, and unwinders know it by its bytes");
        let mut graph = Self { nodes, entry: 0, start: 0, table_loops: false, description };
        graph.entry = graph.node_at(body.entry).context("it has no code")?;
        let marked = graph.nodes[graph.entry].instruction.flow == Flow::Marker;
        graph.start = graph.next(graph.entry).filter(|_| marked).unwrap_or(graph.entry);
        graph.follow_all(program, body)?;
        graph.classify(program, body);
        graph.hold_trapping_instructions();
        if exits {
            graph.check_exits(program, body)?;
        }
        Ok(graph)
    }

    pub fn node_at(&self, address: Address) -> Option<usize> {
        self.nodes.binary_search_by_key(&address, |node| node.instruction.address).ok()
    }

    fn node_around(&self, address: Address) -> Option<usize> {
        let after = self.nodes.partition_point(|node| node.instruction.address <= address);
        after.checked_sub(1).filter(|&n| self.nodes[n].instruction.range().contains(&address))
    }

    /// The node that starts where this one ends.
    pub fn next(&self, n: usize) -> Option<usize> {
        let end = self.nodes[n].instruction.end();
        self.nodes.get(n + 1).filter(|next| next.instruction.address == end).map(|_| n + 1)
    }

    /// The node that runs on into this one.
    pub fn falls_from(&self, n: usize) -> Option<usize> {
        n.checked_sub(1).filter(|&before| {
            self.nodes[before].reachable
                && self.nodes[before].instruction.falls_through()
                && self.next(before).is_some()
        })
    }

    pub fn row(&self, n: usize) -> Option<&Row> {
        self.description.row_at(self.nodes[n].instruction.address)
    }

    fn cfa(&self, n: usize) -> Option<&Cfa> {
        self.row(n).map(|row| &row.cfa)
    }

    /// The nodes that can run and fit a test.
    pub fn find(&self, wanted: impl Fn(&Node) -> bool) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(move |&n| self.nodes[n].reachable && wanted(&self.nodes[n]))
    }

    fn follow_all(&mut self, program: &Program, body: &Body) -> Result<()> {
        self.enter(program, body.entry)?;
        for pad in self.description.landing_pads.clone() {
            self.enter(program, pad)?;
        }
        let mut stored = Vec::new();
        for &(address, mention) in body.parts.iter().flat_map(|part| program.survey.mentions_in(part.clone())) {
            match (mention, self.node_at(address).filter(|&n| self.nodes[n].instruction.flow != Flow::Data)) {
                (Mention::Entered, _) => self.enter(program, address)?,
                (Mention::Named, Some(n)) => {
                    // A label may end a range that a signal handler tests for, such as a system call that can be cancelled.
                    if n.checked_sub(1).is_some_and(|before| self.nodes[before].instruction.may_trap) {
                        self.nodes[n - 1].instruction.movable &= self.nodes[n - 1].instruction.flow != Flow::Next;
                    }
                    self.enter(program, address)?;
                }
                (Mention::Stored, Some(n)) => stored.push(n),
                (Mention::Read, _) => self.hold(address..address + 8),
                // A number that only looks like an address.
                (Mention::Named | Mention::Stored, None) => {}
            }
        }
        for &n in &stored {
            self.follow(program, n)?;
        }
        let dispatches = self.find(|node| is_open_jump(program, &node.instruction)).next().is_some();
        for n in stored {
            self.nodes[n].table_target = dispatches;
            self.nodes[n].pinned |= !dispatches;
        }
        if dispatches { self.follow_tables(program, body) } else { Ok(()) }
    }

    fn follow_tables(&mut self, program: &Program, body: &Body) -> Result<()> {
        let found = tables::targets(&program.code, body, self.nodes.iter().map(|node| &node.instruction));
        self.table_loops = found.loops;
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
        if unexplained {
            let jumps = (0..self.nodes.len()).filter(|&n| is_open_jump(program, &self.nodes[n].instruction));
            let mut frames: Vec<Option<Cfa>> = jumps.map(|n| self.cfa(n).cloned()).collect();
            frames.dedup();
            for n in 0..self.nodes.len() {
                if is_code(&self.nodes[n]) && n != self.entry {
                    // A jump leaves the stack as it is, so it can only go where the frame is the same.
                    self.nodes[n].table_target |= frames.iter().any(|frame| frame.as_ref() == self.cfa(n));
                    self.follow(program, n)?;
                }
            }
        }
        Ok(())
    }

    /// Notes that control comes to an address from outside.
    fn enter(&mut self, program: &Program, address: Address) -> Result<()> {
        let Some(n) = self.landing(program, address)? else { return Ok(()) };
        self.nodes[n].pinned = true;
        self.follow(program, n)
    }

    /// The node that a jump to `address` runs, if that is in the function.
    fn landing(&mut self, program: &Program, address: Address) -> Result<Option<usize>> {
        let Some(n) = self.node_around(address) else { return Ok(None) };
        let around = &mut self.nodes[n].instruction;
        if around.address != address {
            // glibc jumps over a `lock` prefix. The rest is then the same operation, and must stay where it is.
            let rest = program.code.instructions(address..around.end());
            let rejoins = around.flow == Flow::Next && matches!(rest[..], [Instruction { flow: Flow::Next, .. }]);
            ensure!(rejoins, "a jump leads into the middle of its instruction at {}", around.address);
            around.movable = false;
        }
        Ok(Some(n))
    }

    fn follow(&mut self, program: &Program, first: usize) -> Result<()> {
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

    /// Keeps the instructions in a range where they are.
    pub fn hold(&mut self, range: Range<Address>) {
        let first = self.nodes.partition_point(|node| node.instruction.end() <= range.start);
        let within = self.nodes[first..].iter_mut().take_while(|node| node.instruction.address < range.end);
        within.for_each(|node| node.instruction.movable = false);
    }

    /// With `-fnon-call-exceptions` a load can throw, and the exception table knows it by its address.
    fn hold_trapping_instructions(&mut self) {
        let nodes_in = |nodes: &[Node], range: &Range<Address>| {
            let from = |address| nodes.partition_point(|node| node.instruction.address < address);
            from(range.start)..from(range.end.max(range.start))
        };
        let guarded: Vec<Range<usize>> =
            self.description.guarded.iter().map(|range| nodes_in(&self.nodes, range)).collect();
        let has_call = |range: &Range<usize>| self.nodes[range.clone()].iter().any(|node| node.instruction.is_call());
        if !guarded.iter().all(has_call) {
            for n in guarded.into_iter().flatten() {
                let instruction = &mut self.nodes[n].instruction;
                instruction.movable &= !instruction.may_trap || instruction.is_call();
            }
        }
    }

    fn classify(&mut self, program: &Program, body: &Body) {
        let frameless = program.code.isa.conventions().entry_cfa();
        let has_frame = |graph: &Self, n| graph.cfa(n).is_some_and(|cfa| *cfa != frameless);
        // Some compilers leave epilogues undescribed. Only a table that describes them tells a tail call by its frame.
        let describes_epilogues =
            self.description.rows.windows(2).any(|pair| {
                pair[0].0.end == pair[1].0.start && pair[0].1.cfa != frameless && pair[1].1.cfa == frameless
            }) && !self.find(|node| node.instruction.flow == Flow::Return).any(|n| has_frame(self, n));
        for n in 0..self.nodes.len() {
            let Node { instruction, role, reachable: true, .. } = self.nodes[n] else { continue };
            self.nodes[n].role = match (instruction.flow, role) {
                (_, Role::Inner(target)) if target == self.entry || target == self.start => Role::Loop,
                (_, Role::Inner(_)) => role,
                (Flow::Return, _) => Role::Exit,
                (Flow::IndirectJump, _) if !is_open_jump(program, &instruction) => Role::Exit,
                (Flow::IndirectJump, _) if describes_epilogues && has_frame(self, n) => Role::Dispatch,
                (Flow::IndirectJump, _) => Role::MaybeExit,
                (Flow::Jump(target) | Flow::Branch(target), _) => {
                    let is_function =
                        bodies::starting_at(&program.bodies, target).is_some() || is_stub(program, target);
                    // Compilers send paths that cannot be taken to the function's end.
                    let is_end = body.parts.iter().any(|part| part.end == target);
                    let leaves = !has_frame(self, n)
                        || (is_function && !describes_epilogues && !(is_end && n != self.last_of(target)));
                    if leaves { Role::Exit } else { Role::Plain }
                }
                _ => Role::Plain,
            };
        }
    }

    /// The last node before an address.
    fn last_of(&self, end: Address) -> usize {
        self.nodes.partition_point(|node| node.instruction.address < end).saturating_sub(1)
    }

    /// Makes sure that each entry is matched by one exit.
    fn check_exits(&self, program: &Program, body: &Body) -> Result<()> {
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
            let own =
                (0..=self.last_of(part.end)).rev().take_while(|&n| part.contains(&self.nodes[n].instruction.address));
            let last = own.into_iter().find(|&n| self.nodes[n].instruction.flow != Flow::Filler);
            let runs_on = last.is_none_or(|n| {
                let Node { instruction, reachable, .. } = self.nodes[n];
                let frameless = self.cfa(n).is_none_or(|cfa| *cfa == conventions.entry_cfa());
                reachable && frameless && instruction.falls_through() && !instruction.is_call()
            });
            ensure!(!runs_on || body.contains(part.end), "it runs on past its end at {}, without a return", part.end);
        }
        for n in self.find(|node| node.role == Role::Plain) {
            let Instruction { address, flow, .. } = self.nodes[n].instruction;
            match flow {
                Flow::Call(Some(target)) if target != body.entry && body.contains(target) => {
                    bail!("it calls into itself at {address}, so a return may be no exit")
                }
                Flow::Jump(target) | Flow::Branch(target) if body.parts.iter().all(|part| part.end != target) => {
                    bail!("it jumps to other code at {address} with its stack frame still open")
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether it is an indirect jump that might stay in its function. One through the GOT goes to a function's entry.
fn is_open_jump(program: &Program, instruction: &Instruction) -> bool {
    instruction.flow == Flow::IndirectJump
        && !matches!(instruction.reference, Reference::Accesses(slot) if program.code.is_in_got(slot))
}

fn is_stub(program: &Program, address: Address) -> bool {
    program
        .code
        .elf
        .section_at(address)
        .is_some_and(|section| matches!(section.name, b".plt" | b".plt.sec" | b".plt.got" | b".iplt"))
}
