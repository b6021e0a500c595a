//! A debugger puts its breakpoint on a function at the end of the prologue, so that address must still run.

use std::ops::Range;

use crate::rewrite::native::graph::{Graph, NodeId, Partition};
use crate::rewrite::native::instruction::Flow;

/// Returns the nodes that are to stay where they are. A plain prologue stays whole, and the function's `start` moves
/// past it, which costs nothing. Otherwise the copy goes back to the input's code for the one instruction.
pub fn keep_breakpoint(graph: &mut Graph, partition: &Partition, breakpoint: NodeId) -> Range<NodeId> {
    let (prologue, node) = (graph.start..breakpoint, &graph.nodes[breakpoint]);
    let holds_prologue = |nodes: &Range<NodeId>| nodes.start == graph.entry && nodes.end >= breakpoint;
    let is_one_block =
        partition.blocks.iter().any(|block| holds_prologue(&block.nodes) && block.counter == Some(partition.calls));
    let is_plain = graph.nodes[breakpoint - 1].instruction.flow == Flow::Next;
    let can_start = node.instruction.movable && !node.instruction.is_call() && !node.pinned && !node.table_target;
    if !(is_one_block && is_plain && can_start) {
        return breakpoint..breakpoint + 1;
    }
    graph.start = breakpoint;
    prologue
}
