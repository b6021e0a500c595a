//! The call tree: the calls and time of each path from a thread's outermost frame. Its size is bounded, and the time
//! of a path that does not fit goes to the longest part of it that does.

use std::cmp::Reverse;
use std::collections::HashMap;

use index_vec::{IndexVec, index_vec};

use super::groups::{GroupId, Grouping};
use super::replay::Step;
use crate::formats::profile::trace::EventKind;

pub const MAX_NODES: usize = 500_000;
pub const MAX_DEPTH: usize = 1_000;
/// Stands for no frame at all.
pub const ROOT: NodeId = NodeId::from_raw_unchecked(0);

index_vec::define_index_type! {
    /// A call path among those of one [`CallTree`].
    pub struct NodeId = u32;
    DEFAULT = ROOT;
}

#[derive(Clone, Copy, Default)]
pub struct Node {
    /// Its id is always below the node's own.
    pub parent: NodeId,
    pub group: GroupId,
    /// 0 for the root.
    pub depth: usize,
    pub calls: u64,
    pub self_ns: u64,
    /// Whether calls to itself were folded into it.
    pub recursive: bool,
    /// The child that was entered last, which a loop is likely to enter again. It saves a look-up.
    recent: NodeId,
}

pub struct CallTree {
    pub nodes: IndexVec<NodeId, Node>,
    /// Whether some paths did not fit.
    pub pruned: bool,
    fold_recursion: bool,
    children: HashMap<(NodeId, GroupId), NodeId>,
    /// The node of each open frame, up to the first that did not fit.
    stack: Vec<NodeId>,
    /// The number of open frames that are not in `stack`.
    excess: usize,
    now_ns: u64,
}

impl CallTree {
    /// With `fold_recursion`, a direct call from a group to itself stays in its node.
    pub fn new(fold_recursion: bool) -> Self {
        let (nodes, children) = (index_vec![Node::default()], HashMap::new());
        Self { nodes, pruned: false, fold_recursion, children, stack: Vec::new(), excess: 0, now_ns: 0 }
    }

    /// The node of the innermost open frame.
    pub fn current(&self) -> NodeId {
        self.stack.last().copied().unwrap_or(ROOT)
    }

    /// Takes a thread's next step. A function outside every group counts as part of its caller.
    #[inline]
    pub fn step(&mut self, step: Step, grouping: &Grouping) {
        let current = self.current();
        if current != ROOT {
            let node = &mut self.nodes[current];
            node.self_ns = node.self_ns.saturating_add(step.ns - self.now_ns);
        }
        self.now_ns = step.ns;
        if self.excess > 0 {
            self.excess = if step.opens() { self.excess + 1 } else { self.excess - 1 };
        } else if !step.opens() {
            self.stack.pop();
        } else if let Some(group) = grouping.group_of[step.row] {
            let Some(child) = self.child(current, group) else {
                (self.pruned, self.excess) = (true, 1);
                return;
            };
            self.nodes[child].calls += u64::from(step.kind == EventKind::Enter);
            self.stack.push(child);
        } else {
            self.stack.push(current);
        }
    }

    fn child(&mut self, parent: NodeId, group: GroupId) -> Option<NodeId> {
        let Node { recent, depth, .. } = self.nodes[parent];
        if recent != ROOT && self.nodes[recent].group == group {
            return Some(recent);
        }
        if self.fold_recursion && parent != ROOT && self.nodes[parent].group == group {
            self.nodes[parent].recursive = true;
            return Some(parent);
        }
        let key = (parent, group);
        let child = match self.children.get(&key) {
            Some(&child) => child,
            None if self.nodes.len() > MAX_NODES || depth == MAX_DEPTH => return None,
            None => {
                let child = self.nodes.push(Node { parent, group, depth: depth + 1, ..Node::default() });
                self.children.insert(key, child);
                child
            }
        };
        self.nodes[parent].recent = child;
        Some(child)
    }

    /// Each node's time with its descendants'.
    pub fn totals(&self) -> IndexVec<NodeId, u64> {
        let mut totals: IndexVec<NodeId, u64> = self.nodes.iter().map(|node| node.self_ns).collect();
        for (index, node) in self.nodes.iter_enumerated().skip(1).rev() {
            totals[node.parent] = totals[node.parent].saturating_add(totals[index]);
        }
        totals
    }

    /// The `limit` nodes with the most time, with their totals. They are in depth-first order, heavier siblings first.
    pub fn heaviest(&self, limit: usize) -> Vec<(NodeId, u64)> {
        let totals = self.totals();
        // A parent has no less time than its child and a lower index, so it is kept whenever the child is.
        let mut kept: Vec<NodeId> = self.nodes.indices().skip(1).collect();
        kept.sort_by_key(|&index| Reverse(totals[index]));
        kept.truncate(limit);
        let mut children: IndexVec<NodeId, _> = index_vec![Vec::new(); self.nodes.len()];
        kept.iter().rev().for_each(|&index| children[self.nodes[index].parent].push(index));
        let mut pending = std::mem::take(&mut children[ROOT]);
        let mut ordered = Vec::with_capacity(kept.len());
        while let Some(index) = pending.pop() {
            ordered.push((index, totals[index]));
            pending.append(&mut children[index]);
        }
        ordered
    }
}
