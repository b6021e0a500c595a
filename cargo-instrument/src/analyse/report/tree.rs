//! The call tree: the calls and time of each path from a thread's outermost frame. Its size is bounded, and the time
//! of a path that does not fit goes to the longest part of it that does.

use std::cmp::Reverse;

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::groups::{GroupId, Grouping};
use crate::model::timings::{PathId, Timings, Tour};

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
    /// Whether its time is scaled up from some of its calls, whether its calls are, and whether a child's time is.
    pub estimated: bool,
    pub calls_estimated: bool,
    pub callees_estimated: bool,
}

/// Where a frame's time goes.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub node: NodeId,
    /// Whether its path did not fit, so that its callees stay in the same node.
    overflowed: bool,
}

pub struct CallTree {
    pub nodes: IndexVec<NodeId, Node>,
    /// Whether some paths did not fit.
    pub pruned: bool,
    fold_recursion: bool,
    children: HashMap<(NodeId, GroupId), NodeId>,
}

impl CallTree {
    /// With `fold_recursion`, a direct call from a group to itself stays in its node.
    pub fn new(fold_recursion: bool) -> Self {
        Self { nodes: index_vec![Node::default()], pruned: false, fold_recursion, children: HashMap::default() }
    }

    /// Adds paths whose functions are numbered by their rows.
    pub fn take(&mut self, timings: &Timings, tour: &Tour, grouping: &Grouping) {
        // In a window, most paths may have nothing left.
        let mut is_used: IndexVec<PathId, _> = tour.totals.iter().map(|&total| total > 0).collect();
        for (id, path) in timings.paths.iter_enumerated().rev() {
            is_used[id] |= path.calls > 0;
            if let Some(parent) = path.parent {
                is_used[parent] |= is_used[id];
            }
        }
        let mut places: IndexVec<PathId, Place> = IndexVec::with_capacity(timings.paths.len());
        for (path, is_used) in timings.paths.iter().zip(is_used) {
            let group = grouping.group_of[path.function].filter(|_| is_used);
            let caller = path.parent.map(|parent| places[parent]).unwrap_or_default();
            let place = self.place(caller, group);
            places.push(place);
            let node = &mut self.nodes[place.node];
            node.self_ns = node.self_ns.saturating_add(path.self_ns);
            if group.is_some() && !place.overflowed {
                node.calls = node.calls.saturating_add(path.calls);
                node.estimated |= path.is_estimated();
                node.calls_estimated |= path.calls_estimated && path.calls > 0;
                self.nodes[caller.node].callees_estimated |= path.is_estimated();
            }
        }
    }

    /// The place of a call from `caller`. A function outside every group counts as part of its caller.
    #[inline]
    pub fn place(&mut self, caller: Place, group: Option<GroupId>) -> Place {
        let Some(group) = group.filter(|_| !caller.overflowed) else { return caller };
        let (parent, depth) = (caller.node, self.nodes[caller.node].depth);
        if self.fold_recursion && parent != ROOT && self.nodes[parent].group == group {
            self.nodes[parent].recursive = true;
            return caller;
        }
        let node = match self.children.get(&(parent, group)) {
            Some(&child) => child,
            None if self.nodes.len() > MAX_NODES || depth == MAX_DEPTH => {
                self.pruned = true;
                return Place { overflowed: true, ..caller };
            }
            None => {
                let child = self.nodes.push(Node { parent, group, depth: depth + 1, ..Node::default() });
                self.children.insert((parent, group), child);
                child
            }
        };
        Place { node, overflowed: false }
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
