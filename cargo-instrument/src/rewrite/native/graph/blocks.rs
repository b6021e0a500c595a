//! Divides a function into basic blocks, and gives each a counter.

use std::ops::Range;

use super::{Graph, Node, NodeId, PerNode, Role};
use crate::model::blocks::{Block, Branch, CounterId};
use crate::model::function::FunctionId;
use crate::rewrite::native::instruction::Flow;

pub struct BasicBlock {
    pub nodes: Range<NodeId>,
    /// `None` for code that nothing is known to reach.
    pub counter: Option<CounterId>,
    /// A counter of its own for not taking its branch, if both ways lead to blocks with other ways in.
    pub edge: Option<CounterId>,
    branch: Option<Branch>,
}

/// A function's blocks, in order of address.
pub struct Partition {
    pub blocks: Vec<BasicBlock>,
    /// The counter of the function's calls. It serves the first block too, unless a loop leads back there.
    pub calls: CounterId,
    /// One past the last counter that the blocks took.
    pub end: CounterId,
}

/// How control can come to an instruction, other than from the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WaysIn {
    None,
    OneJump,
    Many,
}

impl BasicBlock {
    pub fn last(&self) -> NodeId {
        self.nodes.end - 1
    }
}

impl Partition {
    /// Numbers the counters from `first`.
    pub fn of(graph: &Graph, calls: CounterId, first: CounterId) -> Self {
        let ways_in = ways_in(graph);
        let mut partition = Self { blocks: Vec::new(), calls, end: first };
        let mut start = NodeId::new(0);
        for (n, node) in graph.nodes.iter_enumerated() {
            let goes_on = graph.next(n).is_some_and(|next| {
                let alike = graph.nodes[next].reachable == node.reachable;
                // The program may turn fixed code into a jump while it runs.
                let may_be_patched = node.fixed && !graph.nodes[next].fixed && next != graph.start;
                alike && !may_be_patched && ways_in[next] == WaysIn::None && !ends_block(node)
            });
            if !goes_on {
                partition.add(graph, start..n + 1, ways_in[start]);
                start = n + 1;
            }
        }
        for index in 0..partition.blocks.len() {
            partition.add_branch(graph, index, &ways_in);
        }
        partition
    }

    fn take_counter(&mut self) -> CounterId {
        self.end += 1;
        self.end - 1
    }

    fn add(&mut self, graph: &Graph, nodes: Range<NodeId>, ways_in: WaysIn) {
        let is_reachable = graph.nodes[nodes.start].reachable;
        // Compilers put a trap or padding after a call that does not return. That is no code of the source's.
        if is_padding(graph, nodes.clone())
            && (!is_reachable || (graph.follows_call(nodes.start) && ways_in == WaysIn::None))
        {
            return;
        }
        let only_calls_enter = nodes.start == graph.entry && (graph.start != graph.entry || !loops_to_start(graph));
        let counter = is_reachable.then(|| if only_calls_enter { self.calls } else { self.take_counter() });
        self.blocks.push(BasicBlock { nodes, counter, edge: None, branch: None });
    }

    fn add_branch(&mut self, graph: &Graph, index: usize, ways_in: &PerNode<WaysIn>) {
        let last = self.blocks[index].last();
        let Node { instruction, role, reachable, .. } = graph.nodes[last];
        if !reachable || !matches!(instruction.flow, Flow::Branch(_)) {
            return;
        }
        let counter_at = |n: NodeId| {
            let index = self.blocks.binary_search_by_key(&n, |block| block.nodes.start).ok()?;
            self.blocks[index].counter
        };
        let taken = match role {
            Role::Inner(n) if ways_in[n] == WaysIn::OneJump && graph.falls_from(n).is_none() => counter_at(n),
            _ => None,
        };
        let not_taken = graph.next(last).filter(|&n| ways_in[n] == WaysIn::None).and_then(counter_at);
        let edge = (taken.is_none() && not_taken.is_none()).then(|| self.take_counter());
        (self.blocks[index].edge, self.blocks[index].branch) =
            (edge, Some(Branch { taken, not_taken: not_taken.or(edge) }));
    }

    /// The blocks as a profile lists them, given the counters that got no probe.
    pub fn describe(&self, graph: &Graph, function: FunctionId, is_missing: impl Fn(CounterId) -> bool) -> Vec<Block> {
        let placed = |counter: Option<CounterId>| counter.filter(|&counter| !is_missing(counter));
        let describe = |block: &BasicBlock| {
            let range = graph.nodes[block.nodes.start].instruction.address..graph.nodes[block.last()].instruction.end();
            let branch =
                block.branch.map(|both| Branch { taken: placed(both.taken), not_taken: placed(both.not_taken) });
            Block { counter: placed(block.counter), branch, ..Block::uncounted(function, range) }
        };
        // A trap must stay where it is, so it can seldom be counted. Most mark what cannot happen, and as an unknown
        // block each would cast doubt on its whole function.
        let is_listed =
            |block: &&BasicBlock| placed(block.counter).is_some() || !is_padding(graph, block.nodes.clone());
        self.blocks.iter().filter(is_listed).map(describe).collect()
    }
}

fn is_padding(graph: &Graph, nodes: Range<NodeId>) -> bool {
    graph.nodes[nodes].iter().all(|Node { instruction, .. }| {
        instruction.is_filler() || matches!(instruction.flow, Flow::Stop | Flow::Data | Flow::Invalid)
    })
}

fn ends_block(Node { instruction, is_entered_midway, .. }: &Node) -> bool {
    *is_entered_midway
        || instruction.is_system_call
        || !matches!(instruction.flow, Flow::Next | Flow::Marker | Flow::Filler)
}

/// Whether the function's own jumps may lead back to its start.
fn loops_to_start(graph: &Graph) -> bool {
    let by_table = graph.may_jump_anywhere || graph.nodes[graph.start].table_target || !graph.table_loops.is_empty();
    by_table || graph.find(|node| node.role == Role::Loop).next().is_some()
}

fn ways_in(graph: &Graph) -> PerNode<WaysIn> {
    let from_elsewhere = |node: &Node| if node.pinned || node.table_target { WaysIn::Many } else { WaysIn::None };
    let mut ways: PerNode<WaysIn> = graph.nodes.iter().map(from_elsewhere).collect();
    for n in graph.find(|_| true) {
        if let Role::Inner(target) = graph.nodes[n].role {
            ways[target] = if ways[target] == WaysIn::None { WaysIn::OneJump } else { WaysIn::Many };
        }
    }
    if loops_to_start(graph) {
        ways[graph.start] = WaysIn::Many;
    }
    ways
}

impl Graph {
    /// The instructions of a block that are sure to run once it is entered: all up to the first that may trap. A probe
    /// before any of them counts the block.
    pub fn certain_nodes(&self, block: &BasicBlock) -> impl Iterator<Item = NodeId> + Clone + use<> {
        let trap = NodeId::each(block.nodes.clone()).find(|&n| self.nodes[n].instruction.may_trap);
        NodeId::each(block.nodes.start..trap.map_or(block.nodes.end, |n| n + 1))
    }
}
