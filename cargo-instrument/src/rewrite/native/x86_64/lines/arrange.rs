//! Decides which instructions stay behind when a whole function moves, and finds room for the jumps that lead from
//! them to the copy.
//!
//! Calls stay, so that return addresses do. Control therefore comes back to the input's code after each call, and
//! needs a patch site there, as it does at the entry, at landing pads and at the targets of jump tables. The bytes
//! that the other instructions leave are free for trampolines. Where a patch site has no room, one more instruction
//! stays, and the patch site moves on to the next.

use std::ops::Range;

use crate::model::function::Address;
use crate::rewrite::native::graph::{Graph, Node, NodeId, PerNode, Role};
use crate::rewrite::native::instruction::Flow;
use crate::rewrite::native::space::Space;
use crate::rewrite::native::x86_64::asm::{JUMP, SHORT_JUMP, short_reach};
use crate::rewrite::native::x86_64::patch_sites::can_retarget;

/// Each round looks at the whole function, and nearly all functions need two or three.
const MOST_ROUNDS: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub moves: bool,
    /// Control can come to its old address.
    pub is_entered: bool,
    /// It is the target of a jump table, and has no patch site for that. Indirect jumps look for it instead.
    pub is_looked_up: bool,
    /// It is a call that must not be moved to make room, or not again.
    is_settled: bool,
}

pub struct PatchSite {
    pub node: NodeId,
    pub trampoline: Option<Address>,
}

pub struct Arrangement {
    pub placements: PerNode<Placement>,
    /// In order of address.
    pub sites: Vec<PatchSite>,
    /// The function's own bytes that are still free.
    pub spare: Space,
}

/// A patch site without room, and the node that is in its way.
type Cramped = (NodeId, Option<NodeId>);

struct Arranger<'a> {
    graph: &'a Graph,
    /// The padding after each part of the function.
    padding: &'a [Range<Address>],
    placements: PerNode<Placement>,
    /// Whether some jump of the function goes to a node.
    is_target: PerNode<bool>,
    /// Whether all of its indirect jumps move.
    can_look_up: bool,
}

/// The nodes in `kept` stay. `neighbours` has the spare bytes of other functions. `None` if the entry has no room, or if a loop
/// back to it cannot move.
pub fn arrange(
    graph: &Graph,
    kept: Range<NodeId>,
    padding: &[Range<Address>],
    neighbours: &Space,
) -> Option<Arrangement> {
    let mut arranger = Arranger::new(graph, padding);
    NodeId::each(kept).for_each(|n| arranger.placements[n] = Placement { is_settled: true, ..Placement::default() });
    for round in 0..MOST_ROUNDS {
        arranger.find_entered();
        let loops_in_place =
            !arranger.can_look_up && (graph.nodes[graph.start].table_target || !graph.table_loops.is_empty());
        if !arranger.placements[graph.start].moves || loops_in_place {
            return None;
        }
        if round == 0 && arranger.leave_short_runs_to_their_calls() {
            arranger.find_entered();
        }
        let (sites, spare, cramped) = arranger.assign_trampolines(neighbours);
        if cramped.is_empty() {
            return Some(Arrangement { placements: arranger.placements, sites, spare });
        }
        cramped.into_iter().for_each(|(site, blocker)| arranger.give_way(site, blocker));
    }
    None
}

impl<'a> Arranger<'a> {
    fn new(graph: &'a Graph, padding: &'a [Range<Address>]) -> Self {
        let mut is_target: PerNode<bool> = graph.nodes.iter().map(|node| node.table_target).collect();
        let first_choice = |(n, node): (NodeId, &Node)| {
            node.role.inner_target().into_iter().for_each(|target| is_target[target] = true);
            let moves = node.reachable && node.instruction.movable && (!node.instruction.is_call() || n == graph.start);
            // A jump to the start's patch site would count as a call.
            let is_looked_up = node.table_target && (graph.may_jump_anywhere || n == graph.start);
            Placement { moves, is_entered: false, is_looked_up, is_settled: false }
        };
        let placements = graph.nodes.iter_enumerated().map(first_choice).collect();
        Self { graph, padding, placements, is_target, can_look_up: true }
    }

    fn is_site(&self, n: NodeId) -> bool {
        self.placements[n].moves && self.placements[n].is_entered
    }

    /// Whether a patch may cover it: it has moved, or it is padding that never runs.
    fn is_vacant(&self, n: NodeId) -> bool {
        let node = &self.graph.nodes[n];
        self.placements[n].moves
            || (!node.reachable && !node.fixed && node.instruction.is_filler() && !self.placements[n].is_entered)
    }

    fn find_entered(&mut self) {
        let graph = self.graph;
        let is_open = |n: NodeId| matches!(graph.nodes[n].role, Role::Dispatch | Role::MaybeExit);
        self.can_look_up = graph.nodes.indices().all(|n| !is_open(n) || self.placements[n].moves);
        for (node, placement) in graph.nodes.iter().zip(&mut self.placements) {
            placement.is_looked_up &= self.can_look_up;
            placement.is_entered = node.pinned
                || node.is_entered_midway
                || (node.table_target && !(placement.is_looked_up && placement.moves));
        }
        self.placements[graph.start].is_entered = true;
        for (n, node) in graph.nodes.iter_enumerated() {
            // Code that nothing is known to reach is left as it is, and must still work if it does run.
            let runs_in_place = !self.placements[n].moves && !self.is_vacant(n);
            let returns = node.instruction.is_call();
            let goes_on = node.instruction.falls_through() || node.fixed;
            if let Some(next) = graph.next(n).filter(|_| goes_on && (runs_in_place || returns)) {
                self.placements[next].is_entered |= !returns || !node.reachable || graph.follows_call(next);
            }
            match node.role {
                Role::Inner(target) if runs_in_place && target != graph.start => {
                    self.placements[target].is_entered = true
                }
                // In place, it would go through the entry's probe and count as a call.
                Role::Inner(_) if runs_in_place && n > graph.start => self.placements[graph.start].moves = false,
                Role::Loop if runs_in_place => self.placements[graph.start].moves = false,
                _ => {}
            }
        }
    }

    /// Between two calls there is often only a move of a register, too short for a jump. That can stay where it is,
    /// because the second call can count the block on its way. Returns whether any does.
    fn leave_short_runs_to_their_calls(&mut self) -> bool {
        let (graph, mut any) = (self.graph, false);
        for site in graph.nodes.indices() {
            let (true, true) = (self.is_site(site), site != graph.start) else { continue };
            let (..JUMP, Some(call)) = self.room(site) else { continue };
            let is_plain = |n: NodeId| {
                let instruction = &graph.nodes[n].instruction;
                matches!(instruction.flow, Flow::Next | Flow::Filler) && !instruction.may_trap
            };
            let is_inside = |n: NodeId| !self.is_target[n] && !self.placements[n].is_entered;
            let end = &graph.nodes[call].instruction;
            if end.is_call() && can_retarget(end) && NodeId::each(site..call).all(|n| is_plain(n) && is_inside(n + 1)) {
                NodeId::each(site..call).for_each(|n| self.placements[n].moves = false);
                any = true;
            }
        }
        any
    }

    /// The bytes that a patch site may cover, and the node that stops it from covering more.
    fn room(&self, site: NodeId) -> (u64, Option<NodeId>) {
        let (start, mut last) = (self.graph.nodes[site].instruction.address, site);
        loop {
            let end = self.graph.nodes[last].instruction.end();
            match self.graph.next(last) {
                _ if end - start >= JUMP => return (end - start, None),
                Some(next) if self.is_vacant(next) && !self.placements[next].is_entered => last = next,
                Some(next) => return (end - start, Some(next)),
                None => {
                    let padding = self.padding.iter().find(|padding| padding.start == end);
                    return (padding.map_or(end, |padding| padding.end) - start, None);
                }
            }
        }
    }

    /// Returns the patch sites that have room, the bytes that are left, and the other sites with what is in their way.
    fn assign_trampolines(&self, neighbours: &Space) -> (Vec<PatchSite>, Space, Vec<Cramped>) {
        let graph = self.graph;
        let rooms: Vec<_> = graph.nodes.indices().filter(|&n| self.is_site(n)).map(|n| (n, self.room(n))).collect();
        let mut spare = self.free_bytes(&rooms);
        let mut taken_from_neighbours = Vec::new();
        let (mut sites, mut cramped) = (Vec::new(), Vec::new());
        for (node, (room, blocker)) in rooms {
            let reach = short_reach(graph.nodes[node].instruction.address);
            let mut borrow = || {
                let mut borrowed = Space::default();
                neighbours.near(reach.clone()).for_each(|free| borrowed.add(free));
                taken_from_neighbours.iter().for_each(|&at: &Address| borrowed.remove(&(at..at + JUMP)));
                borrowed.take(JUMP, reach.clone()).inspect(|&at| taken_from_neighbours.push(at))
            };
            let trampoline =
                (SHORT_JUMP..JUMP).contains(&room).then(|| spare.take_lowest(JUMP, reach.clone()).or_else(&mut borrow));
            match trampoline.flatten() {
                None if room < JUMP => cramped.push((node, blocker)),
                trampoline => sites.push(PatchSite { node, trampoline }),
            }
        }
        (sites, spare, cramped)
    }

    /// The vacant bytes that no patch site covers.
    fn free_bytes(&self, rooms: &[(NodeId, (u64, Option<NodeId>))]) -> Space {
        let mut free: Vec<Range<Address>> = Vec::new();
        let (mut rooms, mut covered) = (rooms.iter().peekable(), Address(0));
        let mut add = |range: Range<Address>| match free.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => free.push(range),
        };
        for (n, node) in self.graph.nodes.iter_enumerated() {
            let instruction = &node.instruction;
            if let Some((_, (room, _))) = rooms.next_if(|(site, _)| *site == n) {
                covered = instruction.address + if *room >= JUMP { JUMP } else { SHORT_JUMP };
            }
            // An unwinder looks up the last byte of a call, so no trampoline's row may cover it.
            if self.is_vacant(n) {
                add(instruction.address.max(covered)..instruction.end().offset(-i64::from(instruction.is_call())));
            }
            let padding = self.padding.iter().find(|padding| padding.start == instruction.end());
            padding.into_iter().for_each(|padding| add(padding.start.max(covered)..padding.end));
        }
        let mut space = Space::default();
        free.into_iter().filter(|range| range.end - range.start >= JUMP).for_each(|range| space.add(range));
        space
    }

    /// Takes the cheapest step towards doing without room at a patch site, or towards making some.
    fn give_way(&mut self, site: NodeId, blocker: Option<NodeId>) {
        let graph = self.graph;
        let can_be_looked_up = |n: &NodeId| {
            let Placement { moves, is_looked_up, .. } = self.placements[*n];
            graph.nodes[*n].table_target && moves && !is_looked_up && self.can_look_up
        };
        let can_move = |n: &NodeId| {
            let (instruction, placement) = (&graph.nodes[*n].instruction, self.placements[*n]);
            instruction.is_call() && instruction.movable && !placement.moves && !placement.is_settled
        };
        if let Some(n) = [Some(site), blocker].into_iter().flatten().find(can_be_looked_up) {
            self.placements[n].is_looked_up = true;
        } else if let Some(call) = blocker.filter(can_move) {
            (self.placements[call].moves, self.placements[call].is_settled) = (true, true);
        } else {
            self.placements[site].moves = false;
        }
    }
}
