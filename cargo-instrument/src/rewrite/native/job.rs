//! What an instruction set is asked to do: the functions to instrument, and what their probes call.

use anyhow::Result;
use foldhash::HashSet;
use rayon::prelude::*;

use super::bodies::Body;
use super::callees::Callee;
use super::graph::{Graph, NodeId};
use super::hazards::Hazards;
use super::lines::Numbering;
use super::program::Program;
use super::tail_calls::TailCalls;
use super::unwind::{Conventions, Row};
use crate::io::threads;
use crate::model::blocks::Block;
use crate::model::function::{Address, FunctionId};
use crate::rewrite::interface::Skip;

pub struct Job<'a> {
    pub program: &'a Program<'a>,
    /// In order of entry.
    pub targets: Vec<Target<'a>>,
    pub probes: Probes,
    pub hazards: Hazards,
    /// Under `lines`.
    pub numbering: Option<&'a Numbering>,
}

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub body: &'a Body<'a>,
    pub identity: Identity,
}

/// What a probe says about its function.
#[derive(Clone, Copy)]
pub struct Identity {
    pub id: FunctionId,
    /// The function's address as the program sees it.
    pub address: Address,
    /// The number of the counter of its calls.
    pub counter: u32,
    pub label: Label,
}

impl Identity {
    /// For a probe that belongs to no function of the input, and passes `counter` to the runtime.
    pub fn nameless(counter: u32) -> Self {
        Self { id: FunctionId(0), address: Address(0), counter, label: Label::Id(0) }
    }
}

#[derive(Clone, Copy)]
pub enum Label {
    Id(u32),
    Text(Address),
}

/// A point in the input at which a probe fires.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub identity: &'a Identity,
    pub row: Option<&'a Row>,
    /// The instruction that a backtrace from inside a hook shows the function at.
    pub shown: Address,
    /// The return or jump, if the probe is at an exit.
    pub exit: Option<Address>,
}

impl<'a> Site<'a> {
    pub fn entry(identity: &'a Identity, graph: &'a Graph) -> Self {
        Self::at(identity, graph, graph.pushed_first.unwrap_or(graph.start))
    }

    /// If the unwind table does not describe the epilogue, the entry's row is the one that is true there.
    pub fn exit(identity: &'a Identity, graph: &'a Graph, node: NodeId, conventions: Conventions) -> Self {
        let described = graph.row(node).is_some_and(|row| row.cfa == conventions.entry_cfa());
        let exit = Some(graph.nodes[node].instruction.address);
        Self { exit, ..Self::at(identity, graph, if described { node } else { graph.entry }) }
    }

    fn at(identity: &'a Identity, graph: &'a Graph, node: NodeId) -> Self {
        Self { identity, row: graph.row(node), shown: graph.nodes[node].instruction.address, exit: None }
    }
}

pub struct Probes {
    pub counting: Option<Counting>,
    pub enter: Option<Call>,
    pub exit: Option<Call>,
    /// A 32-bit word that is 0 until calls may be made.
    pub ready: Address,
    /// A 32-bit word: the bytes that the processor's full vector state takes, or 0 for the baseline's.
    pub vector_state: Address,
    /// Empty functions to emit with these probes, so that the runtime can time them.
    pub empty_functions: Vec<Identity>,
    /// For `trace` and `time`, which get checkpoints.
    pub tail_calls: Option<TailCalls>,
    /// For `time`.
    pub leaves: Option<Leaves>,
}

/// The functions inside which no other probe fires, and the calls that they make in place of the usual ones.
pub struct Leaves {
    pub counters: HashSet<u32>,
    pub enter: Call,
    pub exit: Call,
    /// The runtime's costs, marks and gates.
    pub memory: Address,
}

pub struct Counting {
    /// A pointer to counters, or null, for each region of stack.
    pub shards: Address,
    /// Takes a region's number and returns its counters.
    pub attach: Callee,
    /// If each thread has a shard of its own: the spare shard, and the function that gives a thread its own.
    pub own: Option<(Address, Callee)>,
}

pub struct Call {
    pub callee: Callee,
    pub arguments: Arguments,
    /// Guards a hook against recursion. It returns null to leave the call out, or else a 32-bit word to clear after it.
    pub guard: Option<Callee>,
    pub is_exit: bool,
    pub recording: Option<Recording>,
    /// The runtime's hash table of threads. With it an instruction set may record the usual call itself.
    pub threads: Option<Address>,
}

/// What the runtime does with a call.
#[derive(Clone, Copy)]
pub enum Recording {
    /// `takes_back` says that the events of short calls are erased again.
    Events { takes_back: bool },
    /// At an exit, the runtime returns an empty function for the probe to call, or 0. At a leaf's entry it returns
    /// null, or where the probe may store the processor's counter.
    Timings { memory: Address, is_leaf: bool },
}

impl Recording {
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Timings { is_leaf: true, .. })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arguments {
    /// The function's address and its return address.
    Hook,
    /// Its id and label.
    Log,
    /// Its counter's number, the stack pointer, and the link register if there is one.
    Trace,
}

#[derive(Default)]
pub struct Outcome {
    pub skipped: Vec<Skip>,
    pub warnings: Vec<String>,
    /// The functions that now have another address.
    pub moved: Vec<(FunctionId, Address)>,
    pub empty_functions: Vec<Address>,
    /// Under `lines`, in any order.
    pub blocks: Vec<Block>,
    /// The return addresses from which every path soon passes a checkpoint or another probe.
    pub return_sites: Vec<Address>,
}

impl Outcome {
    pub fn skip(&mut self, target: &Target, reason: impl std::fmt::Display) {
        self.skipped.push(Skip { function: target.identity.id, reason: format!("{reason:#}") });
    }
}

impl<'a> Job<'a> {
    pub fn graph(&self, target: &Target) -> Result<Graph> {
        Graph::build(self.program, target.body, self.probes.exit.is_some())
    }

    /// Whether a function's instructions may move, to make room for another's probe.
    pub fn may_change(&self, body: &Body) -> bool {
        self.hazards.reason(body).is_none()
    }

    /// Visits each target with its graph, in order. Graphs are built in parallel, just a batch ahead to keep memory small.
    pub fn for_each_graph<G: Send>(
        &'a self,
        graph: impl Fn(&Target) -> Result<G> + Sync,
        mut visit: impl FnMut(&'a Target<'a>, Result<G>) -> Result<()>,
    ) -> Result<()> {
        let pool = threads::all_but_one()?;
        std::thread::scope(|threads| {
            let (sender, batches) = std::sync::mpsc::sync_channel::<Vec<_>>(1);
            let graph = &graph;
            threads.spawn(move || {
                let build = |batch: &'a [Target]| batch.par_iter().map(|target| (target, graph(target))).collect();
                // The receiver is gone only if a visit failed.
                self.targets.chunks(128).try_for_each(|batch| sender.send(pool.install(|| build(batch)))).is_ok()
            });
            batches.into_iter().flatten().try_for_each(|(target, graph)| visit(target, graph))
        })
    }
}
