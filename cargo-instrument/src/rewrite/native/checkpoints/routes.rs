//! Finds room for checkpoints so that every path from a call's return soon passes one.

use std::ops::Range;

use foldhash::HashSet;

use super::{Emitter, can_redirect, is_untouched};
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::graph::{Graph, Node, NodeId, Role};
use crate::rewrite::native::instruction::{Flow, Instruction};
use crate::rewrite::native::job::Job;
use crate::rewrite::native::tail_calls::destination;

/// The most instructions between a return and its checkpoint. Their time goes to the callee.
const MOST_STEPS: u32 = 8;

pub struct Router<'a> {
    job: &'a Job<'a>,
    /// The destinations that have probes.
    probed: &'a HashSet<Address>,
    graph: &'a Graph,
    has_probes: bool,
    branch_targets: HashSet<NodeId>,
    /// The nodes that run just after a checkpoint.
    covered: HashSet<NodeId>,
}

impl<'a> Router<'a> {
    pub fn new(job: &'a Job, probed: &'a HashSet<Address>, body: &Body, graph: &'a Graph) -> Self {
        let targets = graph.nodes.iter().filter_map(|node| graph.node_at(node.instruction.target()?));
        let has_probes = probed.contains(&body.entry);
        Self { job, probed, graph, has_probes, branch_targets: targets.collect(), covered: HashSet::default() }
    }

    /// The runs of instructions that need a checkpoint before them, or `None` if some path has no room. A run is
    /// either one call to redirect, or holds no call.
    pub fn after(&mut self, call: &Instruction, emitter: &impl Emitter) -> Option<Vec<Range<NodeId>>> {
        let first = self.graph.next(self.graph.node_at(call.address)?).filter(|&n| self.graph.nodes[n].reachable)?;
        let mut runs = Vec::new();
        // Other probes may already lie on every path.
        if self.follow(first, MOST_STEPS, &mut runs, &|_| None).is_none() {
            self.follow(first, MOST_STEPS, &mut runs, &|n| self.room_at(n, emitter))?;
        }
        self.covered.extend(runs.iter().cloned().flat_map(NodeId::each));
        Some(runs)
    }

    fn follow(
        &self,
        n: NodeId,
        steps: u32,
        runs: &mut Vec<Range<NodeId>>,
        room_at: &dyn Fn(NodeId) -> Option<Range<NodeId>>,
    ) -> Option<()> {
        let node = &self.graph.nodes[n];
        let enters_probe = destination(&node.instruction).is_some_and(|to| self.probed.contains(&to));
        let is_probed = match node.role {
            Role::Exit => self.has_probes || (enters_probe && !node.instruction.falls_through()),
            _ => node.instruction.is_call() && enters_probe,
        };
        if self.covered.contains(&n) || runs.iter().any(|run| run.contains(&n)) {
            return Some(());
        }
        if is_probed && (node.instruction.is_call() || !node.instruction.falls_through()) {
            return Some(());
        }
        if let Some(run) = room_at(n).filter(|new| runs.iter().all(|run| run.end <= new.start || new.end <= run.start))
        {
            runs.push(run);
            return Some(());
        }
        let mut go_to = |next: Option<NodeId>| self.follow(next?, steps.checked_sub(1)?, runs, room_at);
        match (node.instruction.flow, node.role) {
            (Flow::Next | Flow::Filler | Flow::Marker, _) => go_to(self.graph.next(n)),
            (Flow::Jump(_), Role::Inner(target)) => go_to(Some(target)),
            (Flow::Branch(_), Role::Inner(target)) => go_to(Some(target)).and_then(|()| go_to(self.graph.next(n))),
            (Flow::Branch(_), Role::Exit) if is_probed => go_to(self.graph.next(n)),
            _ => None,
        }
    }

    /// The instructions from this one on that make room for a jump, if nothing else arrives among them.
    fn room_at<E: Emitter>(&self, first: NodeId, emitter: &E) -> Option<Range<NodeId>> {
        let nodes = &self.graph.nodes;
        if nodes[first].instruction.is_call() {
            return can_redirect(self.job, emitter, &nodes[first].instruction).then_some(first..first + 1);
        }
        let can_move = |n: NodeId| {
            let instruction = &nodes[n].instruction;
            matches!(instruction.flow, Flow::Next | Flow::Filler | Flow::Jump(_) | Flow::Branch(_) | Flow::Return)
                && nodes[n].role != Role::Loop
                && Some(n) != self.graph.breakpoint
                && instruction.movable
                && instruction.target().into_iter().chain([instruction.address]).all(|at| emitter.is_near(at))
                && emitter.can_move(instruction)
                && is_untouched(self.job, emitter, instruction.range())
        };
        let is_joined = |n: NodeId| nodes[n].pinned || nodes[n].table_target || self.branch_targets.contains(&n);
        let mut last = Some(first).filter(|&n| can_move(n))?;
        let jump = nodes[first].instruction.address..nodes[first].instruction.address + E::JUMP;
        while nodes[last].instruction.end() < jump.end {
            if !nodes[last].instruction.falls_through() {
                let is_free = self.padding_after(last) >= jump.end && is_untouched(self.job, emitter, jump);
                return is_free.then_some(first..last + 1);
            }
            last = self.graph.next(last).filter(|&n| can_move(n) && !is_joined(n))?;
        }
        Some(first..last + 1)
    }

    /// The end of the bytes after an instruction that never run.
    fn padding_after(&self, mut last: NodeId) -> Address {
        let is_dead = |node: &Node| !node.reachable && !node.fixed && node.instruction.is_filler();
        while let Some(next) = self.graph.next(last).filter(|&next| is_dead(&self.graph.nodes[next])) {
            last = next;
        }
        let end = self.graph.nodes[last].instruction.end();
        self.job.program.survey.padding.get(&end).copied().unwrap_or(end)
    }
}
