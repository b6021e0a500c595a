//! The control flow of one function: which instructions run, how control can arrive at each, and which ones loop
//! back to the entry or leave. What cannot be established is an error, whose text is the reason for skipping.

mod blocks;
mod exits;
mod fixed;
mod opening;
mod reach;
mod tables;
mod transfers;

use std::ops::Range;

use anyhow::{Context, Result, ensure};

pub use self::blocks::{BasicBlock, Partition};
use self::opening::Opening;
use super::bodies::Body;
use super::instruction::{Flow, Instruction, Reference};
use super::program::Program;
use super::unwind::{Cfa, Description, Row};
use crate::model::function::Address;

index_vec::define_index_type! {
    /// An instruction's rank by address in its function.
    pub struct NodeId = u32;
}

/// A value for each instruction of a function.
pub type PerNode<T> = index_vec::IndexVec<NodeId, T>;

impl NodeId {
    pub fn previous(self) -> Option<Self> {
        (self > 0).then(|| self - 1)
    }

    pub fn each(range: Range<Self>) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (range.start.index()..range.end.index()).map(Self::new)
    }
}

pub struct Graph {
    /// The instructions of every part, in order of address.
    pub nodes: PerNode<Node>,
    pub entry: NodeId,
    /// The instruction that the entry probe goes before: the entry, or the first after its landing marker and any
    /// room that the compiler left for a tracer.
    pub start: NodeId,
    /// The indirect jumps for which going to the entry is a loop. For any other it is a tail call to the function.
    pub table_loops: Vec<NodeId>,
    /// Whether jump tables do not explain all of its code, so that nearly every instruction is taken for a target.
    pub may_jump_anywhere: bool,
    pub description: Description,
    /// Where a debugger puts a breakpoint on the function, if that is after `start`. It should still run there.
    pub breakpoint: Option<NodeId>,
    /// A `push` just before `start`, which has run by the time that the entry probe is reached.
    pub pushed_first: Option<NodeId>,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub instruction: Instruction,
    pub reachable: bool,
    /// Control can arrive at its address from code that cannot be changed.
    pub pinned: bool,
    /// Something knows it by its address, so it must neither move nor change, even if it seems never to run.
    pub fixed: bool,
    /// A jump leads past its prefix.
    pub is_entered_midway: bool,
    /// One of the function's own indirect jumps may go to it.
    pub table_target: bool,
    pub role: Role,
    /// The call before it never returns.
    follows_last_call: bool,
    /// The position among the description's rows of the only one that may cover it.
    row: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A direct jump to this node of the function.
    Inner(NodeId),
    /// A direct jump back to the entry, which is no call.
    Loop,
    /// An indirect jump that stays in the function.
    Dispatch,
    /// An indirect jump whose target shows, at run time, whether it is a tail call.
    MaybeExit,
    /// A return or a tail call.
    Exit,
}

impl Role {
    pub fn inner_target(self) -> Option<NodeId> {
        if let Self::Inner(target) = self { Some(target) } else { None }
    }
}

impl Graph {
    pub fn build(program: &Program, body: &Body, exits: bool) -> Result<Self> {
        let graph = Self::up_to(program, body, None)?;
        if exits {
            graph.check_exits(program, body)?;
        }
        Ok(graph)
    }

    /// As much as an entry probe is likely to need.
    pub fn for_entry(program: &Program, body: &Body) -> Result<Self> {
        Self::up_to(program, body, opening::find(program, body))
    }

    fn up_to(program: &Program, body: &Body, opening: Option<Opening>) -> Result<Self> {
        let unvisited = |instruction| Node {
            instruction,
            reachable: false,
            pinned: false,
            fixed: false,
            is_entered_midway: false,
            table_target: false,
            role: Role::Plain,
            follows_last_call: false,
            row: 0,
        };
        let instructions = program.survey.listings[body.id].instructions();
        let mut nodes: PerNode<Node> = match &opening {
            Some(opening) => instructions.take_while(|next| next.address < opening.end).map(unvisited).collect(),
            None => instructions.map(unvisited).collect(),
        };
        if body.parts[0].start != body.entry {
            nodes.sort_by_key(|node| node.instruction.address);
        }
        // Moving it would take the row of the instruction after it.
        nodes.last_mut().filter(|_| opening.is_some()).into_iter().for_each(|last| last.instruction.movable = false);
        let end = nodes.last().map_or(body.entry, |last| last.instruction.end());
        let description =
            program.frames.describe(&program.code.elf, &body.parts, end).context("its unwind table is damaged")?;
        ensure!(!description.is_signal_frame, "it returns from signal handlers, and unwinders know it by its bytes");
        let mut row = 0;
        for node in &mut nodes {
            let later = description.rows[row..].iter().skip(1);
            row += later.take_while(|(range, _)| range.start <= node.instruction.address).count();
            node.row = row as u32;
        }
        let mut graph = Self {
            nodes,
            entry: NodeId::new(0),
            start: NodeId::new(0),
            table_loops: Vec::new(),
            breakpoint: None,
            pushed_first: None,
            may_jump_anywhere: false,
            description,
        };
        graph.entry = graph.node_at(body.entry).context("it has no code")?;
        let marked = graph.nodes[graph.entry].instruction.flow == Flow::Marker;
        graph.start = graph.next(graph.entry).filter(|_| marked).unwrap_or(graph.entry);
        graph.follow_all(program, body)?;
        opening.iter().flat_map(|opening| &opening.entered).try_for_each(|&at| graph.enter(program, at))?;
        graph.pin_targets_of_unreached_code();
        graph.classify(program, body);
        graph.hold_trapping_instructions();
        graph.find_last_calls(program);
        let prologue_end = program.prologue_ends.get(&body.entry).and_then(|&address| graph.node_at(address));
        graph.breakpoint = prologue_end.filter(|&n| n > graph.start && graph.nodes[n].reachable);
        Ok(graph)
    }

    pub fn node_at(&self, address: Address) -> Option<NodeId> {
        self.nodes.binary_search_by_key(&address, |node| node.instruction.address).ok()
    }

    /// The first node that passes a test which all later ones pass too, or one past the last node.
    pub fn first_where(&self, test: impl Fn(&Instruction) -> bool) -> NodeId {
        NodeId::new(self.nodes.raw.partition_point(|node| !test(&node.instruction)))
    }

    fn node_around(&self, address: Address) -> Option<NodeId> {
        let after = self.first_where(|instruction| instruction.address > address);
        after.previous().filter(|&n| self.nodes[n].instruction.range().contains(&address))
    }

    /// The node that starts where this one ends.
    pub fn next(&self, n: NodeId) -> Option<NodeId> {
        let end = self.nodes[n].instruction.end();
        self.nodes.get(n + 1).filter(|next| next.instruction.address == end).map(|_| n + 1)
    }

    /// The node that runs on into this one.
    pub fn falls_from(&self, n: NodeId) -> Option<NodeId> {
        n.previous().filter(|&before| {
            let Node { instruction, reachable, .. } = &self.nodes[before];
            *reachable && instruction.falls_through() && self.next(before).is_some() && !self.nodes[n].follows_last_call
        })
    }

    /// Whether a call returns to it.
    pub fn follows_call(&self, n: NodeId) -> bool {
        self.falls_from(n).is_some_and(|before| self.nodes[before].instruction.is_call())
    }

    pub fn row(&self, n: NodeId) -> Option<&Row> {
        let (range, row) = self.description.rows.get(self.nodes[n].row as usize)?;
        range.contains(&self.nodes[n].instruction.address).then_some(row)
    }

    fn cfa(&self, n: NodeId) -> Option<&Cfa> {
        self.row(n).map(|row| &row.cfa)
    }

    /// The nodes that can run and fit a test.
    pub fn find(&self, wanted: impl Fn(&Node) -> bool) -> impl Iterator<Item = NodeId> {
        self.nodes.indices().filter(move |&n| self.nodes[n].reachable && wanted(&self.nodes[n]))
    }
}

/// Whether it is an indirect jump that might stay in its function. One through the GOT goes to a function's entry.
fn is_open_jump(program: &Program, instruction: &Instruction) -> bool {
    instruction.flow == Flow::IndirectJump
        && !matches!(instruction.reference, Reference::Accesses(slot) if program.code.is_in_got(slot))
}
