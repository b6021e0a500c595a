//! Keeps a debugger's breakpoint on a function working. It overwrites the first byte after the prologue, which must
//! therefore start an instruction that still runs there, and not lie inside a jump.
//!
//! After a prologue of two bytes or more, the entry has room for a short jump. A prologue of one byte is a `push`, and
//! is left in place: the patch site follows it, and the added code takes the `push` back while the probe runs.

use crate::rewrite::native::code::Code;
use crate::rewrite::native::graph::{Graph, Node, Role};

use super::decode::decoder;

/// Moves the function's start past a prologue of one `push`, if control can arrive there in no other way.
pub fn start_after_push(mut graph: Graph, code: &Code) -> Graph {
    let (push, Some(after)) = (graph.nodes[graph.start], graph.breakpoint) else { return graph };
    let decoded =
        code.elf.read(push.instruction.range()).map(|bytes| decoder(bytes, push.instruction.address).decode());
    let is_push = decoded.is_some_and(|raw| raw.code() == iced_x86::Code::Push_r64 && raw.len() == 1);
    let loops = !graph.table_loops.is_empty() || graph.find(|node| node.role == Role::Loop).next().is_some();
    let Node { pinned, table_target, .. } = graph.nodes[after];
    if !is_push || graph.next(graph.start) != Some(after) || loops || push.table_target || pinned || table_target {
        return graph;
    }
    for node in graph.nodes.iter_mut().filter(|node| node.role == Role::Inner(after)) {
        node.role = Role::Loop;
    }
    (graph.pushed_first, graph.start) = (Some(graph.start), after);
    graph
}
