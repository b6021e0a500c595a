//! Chooses where the probes of `lines` go. One instruction of each block is enough to hold the jump to its probe.

use std::collections::BTreeMap;

use super::decode::exclusive_load;
use crate::model::blocks::CounterId;
use crate::rewrite::native::graph::{Graph, NodeId, Partition, PerNode};
use crate::rewrite::native::instruction::Flow;

/// The instructions after an exclusive load within which its store is looked for.
const EXCLUSIVE_RUN: usize = 32;

/// The counters at one instruction.
#[derive(Clone, Copy, Default)]
pub struct BlockProbes {
    pub before: Option<CounterId>,
    pub not_taken: Option<CounterId>,
}

impl BlockProbes {
    pub fn counters(&self) -> impl Iterator<Item = CounterId> + use<> {
        self.before.into_iter().chain(self.not_taken)
    }
}

/// A counter that has no good instruction is left out.
pub fn choose(graph: &Graph, words: &PerNode<u32>, partition: &Partition) -> BTreeMap<NodeId, BlockProbes> {
    let exclusive = exclusive_runs(graph, words);
    // Signal handlers and debuggers know a trap by its address.
    let is_free = |&n: &NodeId| {
        let instruction = &graph.nodes[n].instruction;
        instruction.movable
            && instruction.flow != Flow::Stop
            && !exclusive[n]
            && !(graph.entry..graph.start).contains(&n)
    };
    let mut probes: BTreeMap<NodeId, BlockProbes> = BTreeMap::new();
    for block in &partition.blocks {
        let counter = block.counter.filter(|&counter| counter != partition.calls);
        if let Some(n) = counter.and_then(|_| graph.certain_nodes(block).find(is_free)) {
            probes.entry(n).or_default().before = counter;
        }
        if block.edge.is_some() && is_free(&block.last()) {
            probes.entry(block.last()).or_default().not_taken = block.edge;
        }
    }
    probes
}

/// The instructions that can run between an exclusive load and its store. A probe among them would make the store
/// fail every time, and the loop around them would never end.
fn exclusive_runs(graph: &Graph, words: &PerNode<u32>) -> PerNode<bool> {
    let mut within: PerNode<bool> = words.iter().map(|_| false).collect();
    for load in words.indices().filter(|&n| exclusive_load(words[n]) == Some(true)) {
        mark_ways_to_store(graph, words, load + 1, EXCLUSIVE_RUN, &mut within, &mut Vec::new());
    }
    within
}

/// Returns whether a path from `n` comes to an exclusive store before another exclusive load.
fn mark_ways_to_store(
    graph: &Graph,
    words: &PerNode<u32>,
    n: NodeId,
    steps: usize,
    within: &mut PerNode<bool>,
    visited: &mut Vec<NodeId>,
) -> bool {
    let Some(node) = graph.nodes.get(n).filter(|_| steps != 0) else { return false };
    if visited.contains(&n) {
        return within[n];
    }
    visited.push(n);
    let leads_there = exclusive_load(words[n]).map(|is_load| !is_load).unwrap_or_else(|| {
        let next = graph.next(n).filter(|_| node.instruction.falls_through() && !node.instruction.is_call());
        let ways = next.into_iter().chain(node.role.inner_target());
        ways.filter(|&way| mark_ways_to_store(graph, words, way, steps - 1, within, visited)).count() != 0
    });
    within[n] |= leads_there;
    leads_there
}
