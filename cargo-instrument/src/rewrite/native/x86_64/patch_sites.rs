//! Decides which of a function's instructions move to the added code.
//!
//! The instructions with probes must move. If control can still arrive at the old address of a moved instruction, that
//! address is a *patch site*: it gets a jump to the new address. The jump needs five bytes that nothing else arrives
//! at. Failing that, two bytes hold a short jump to a *trampoline*: five spare bytes nearby, which hold the long jump.
//! More instructions move until every patch site has its room.

use std::collections::BTreeSet;
use std::ops::Range;

use super::asm::{JUMP, SHORT_JUMP, short_reach};
use crate::model::function::Address;
use crate::rewrite::native::graph::{Graph, NodeId, Role};
use crate::rewrite::native::instruction::Instruction;
use crate::rewrite::native::space::Space;

/// What may be done to make room.
#[derive(Clone, Copy)]
pub struct Allowed<'a> {
    /// A moved call stores its old return address by hand, which costs a mispredicted return.
    pub moving_calls: bool,
    /// The function's own trailing padding.
    pub padding: &'a [Range<Address>],
    /// Other functions' spare bytes.
    pub neighbours: &'a Space,
}

pub struct Arrangement {
    pub moved: BTreeSet<NodeId>,
    /// Each patch site's node, and its trampoline if it has one.
    pub sites: Vec<(NodeId, Option<Address>)>,
    /// The function's own bytes that are still free.
    pub spare: Space,
}

/// Why there is no arrangement.
pub enum Stuck {
    /// A trampoline near this address would do.
    NoTrampoline(Address),
    NoRoom(Address),
    Immovable(Address),
}

pub struct Solver<'a> {
    graph: &'a Graph,
    allowed: Allowed<'a>,
    moved: BTreeSet<NodeId>,
    /// Each branch that is too short to be pointed at the added code, after the node that it goes to.
    short_branches: Vec<(NodeId, NodeId)>,
    indirect_jumps: Vec<NodeId>,
}

/// Whether a direct jump can be pointed at the added code where it stands.
pub fn can_retarget(jump: &Instruction) -> bool {
    jump.movable && u64::from(jump.length) >= JUMP
}

impl<'a> Solver<'a> {
    pub fn new(graph: &'a Graph, allowed: Allowed<'a>) -> Self {
        let (mut short_branches, mut indirect_jumps) = (Vec::new(), Vec::new());
        for (n, node) in graph.nodes.iter_enumerated() {
            match node.role {
                Role::Inner(target) if !can_retarget(&node.instruction) => short_branches.push((target, n)),
                Role::Dispatch | Role::MaybeExit => indirect_jumps.push(n),
                _ => {}
            }
        }
        short_branches.sort_unstable();
        Self { graph, allowed, moved: BTreeSet::new(), short_branches, indirect_jumps }
    }

    /// Arranges for an entry probe and, if wanted, exit probes.
    pub fn solve(mut self, exits: bool) -> Result<Arrangement, Stuck> {
        let graph = self.graph;
        let mut required: Vec<NodeId> = graph
            .find(|node| match node.role {
                Role::Loop => !can_retarget(&node.instruction),
                Role::Exit | Role::MaybeExit => exits,
                _ => false,
            })
            .collect();
        // A loop through a table must not take the entry's patch site, which leads to the probe.
        required.extend(&graph.table_loops);
        if graph.nodes[graph.start].table_target {
            required.extend(&self.indirect_jumps);
        }
        required.push(graph.start);
        let may_move = |n| self.can_move(n) || (self.allowed.moving_calls && self.is_call(n));
        if let Some(&n) = required.iter().find(|&&n| !may_move(n)) {
            return Err(Stuck::Immovable(self.instruction(n).address));
        }
        self.moved.extend(required);
        self.move_tight_loops();
        loop {
            let cramped: Vec<NodeId> = self.sites().filter(|&site| self.room(site).0 < JUMP).collect();
            let mut grew = false;
            for &site in &cramped {
                grew |= self.grow_freely(site);
            }
            if grew {
                continue;
            }
            let (arrangement, without_room) = self.assign_trampolines();
            let Some(&first) = without_room.first() else { return Ok(arrangement) };
            let before = self.moved.len();
            without_room.iter().for_each(|&site| self.grow_at_a_cost(site));
            if self.moved.len() == before {
                let at = self.instruction(first).address;
                return Err(if self.room(first).0 >= SHORT_JUMP { Stuck::NoTrampoline(at) } else { Stuck::NoRoom(at) });
            }
        }
    }

    fn instruction(&self, n: NodeId) -> &'a Instruction {
        &self.graph.nodes[n].instruction
    }

    fn is_call(&self, n: NodeId) -> bool {
        self.instruction(n).is_call() && self.instruction(n).movable
    }

    fn can_move(&self, n: NodeId) -> bool {
        self.graph.nodes[n].reachable && self.instruction(n).movable && !self.instruction(n).is_call()
    }

    /// A small loop at the entry moves whole, or each round would jump out to its head and back.
    fn move_tight_loops(&mut self) {
        let start = self.graph.start;
        for end in self.graph.find(|node| node.role == Role::Loop).filter(|&end| (start..start + 24).contains(&end)) {
            let body = NodeId::each(start..end + 1);
            if body.clone().all(|n| self.can_move(n) && !self.graph.nodes[n].pinned || n == start) {
                self.moved.extend(body);
            }
        }
    }

    /// The branches and indirect jumps that still go to a node's old address.
    fn sources(&self, n: NodeId) -> impl Iterator<Item = NodeId> {
        let first = self.short_branches.partition_point(|&(target, _)| target < n);
        let short =
            self.short_branches[first..].iter().take_while(move |(target, _)| *target == n).map(|(_, source)| source);
        let indirect = if self.graph.nodes[n].table_target { &self.indirect_jumps[..] } else { &[] };
        short.chain(indirect).copied().filter(|source| !self.moved.contains(source))
    }

    /// Whether control will come to a node's old address, whichever other instructions move.
    fn is_anchored(&self, n: NodeId) -> bool {
        self.graph.nodes[n].pinned
            || n == self.graph.start
            || Some(n) == self.graph.breakpoint
            || self.graph.falls_from(n).is_some_and(|before| !self.can_move(before))
    }

    fn needs_patch(&self, n: NodeId) -> bool {
        self.is_anchored(n)
            || self.graph.falls_from(n).is_some_and(|before| !self.moved.contains(&before))
            || self.sources(n).next().is_some()
    }

    fn sites(&self) -> impl Iterator<Item = NodeId> {
        self.moved.iter().copied().filter(|&n| self.needs_patch(n))
    }

    fn is_dead_filler(&self, n: NodeId) -> bool {
        !self.graph.nodes[n].reachable && !self.graph.nodes[n].fixed && self.instruction(n).is_filler()
    }

    /// The bytes that a patch site may cover, and the node that stops it from covering more.
    fn room(&self, site: NodeId) -> (u64, Option<NodeId>) {
        let (start, mut last) = (self.instruction(site).address, site);
        loop {
            let end = self.instruction(last).end();
            match self.graph.next(last) {
                _ if end - start >= JUMP => return (end - start, None),
                Some(next) if self.is_dead_filler(next) || (self.moved.contains(&next) && !self.needs_patch(next)) => {
                    last = next
                }
                Some(next) => return (end - start, Some(next)),
                None => {
                    let padding = self.allowed.padding.iter().find(|padding| padding.start == end);
                    return (padding.map_or(end, |padding| padding.end) - start, None);
                }
            }
        }
    }

    /// Moves one more instruction next to a patch site, if that needs no further patch site.
    fn grow_freely(&mut self, site: NodeId) -> bool {
        let (room, blocker) = self.room(site);
        if room >= JUMP || !self.needs_patch(site) {
            return false;
        }
        let is_open = |n| !self.is_anchored(n) && self.sources(n).next().is_none();
        let after = blocker.filter(|&n| self.can_move(n) && is_open(n));
        let before = self.graph.falls_from(site).filter(|_| is_open(site));
        after.or(before).is_some_and(|n| self.moved.insert(n))
    }

    /// Makes room for a cramped patch site by means that cost time when the code runs, cheapest first.
    fn grow_at_a_cost(&mut self, site: NodeId) {
        let (room, blocker) = self.room(site);
        if room >= JUMP || !self.needs_patch(site) {
            return;
        }
        // Do without the patch site, or without the one that is in its way.
        let mut plans = [Some(site), blocker].into_iter().flatten().filter(|&n| !self.is_anchored(n)).map(|n| {
            self.sources(n)
                .chain(self.graph.falls_from(n))
                .chain([n])
                .filter(|n| !self.moved.contains(n))
                .collect::<Vec<_>>()
        });
        let mut more = plans.find(|plan| plan.iter().all(|&n| self.can_move(n))).unwrap_or_default();
        if more.is_empty() && room >= SHORT_JUMP {
            let moved = |n| self.moved.contains(&n);
            more.extend(self.run_to_vacate(self.instruction(site).address, &moved).into_iter().flat_map(NodeId::each));
        }
        if more.is_empty() && self.allowed.moving_calls {
            let call = blocker.filter(|&n| self.is_call(n) && !self.is_anchored(n) && !self.moved.contains(&n));
            more.extend(
                call.into_iter().flat_map(|n| self.sources(n).filter(|&source| self.can_move(source)).chain([n])),
            );
        }
        self.moved.extend(more);
    }

    /// Plain instructions that can move with one patch site, and so leave a trampoline in reach of a short jump at `from`.
    pub fn run_to_vacate(&self, from: Address, is_taken: &dyn Fn(NodeId) -> bool) -> Option<Range<NodeId>> {
        let reach = short_reach(from);
        let entered: BTreeSet<NodeId> = (self.graph.nodes.iter())
            .filter_map(|node| if let Role::Inner(target) = node.role { Some(target) } else { None })
            .collect();
        let is_plain = |n: NodeId| {
            let stays_inside = matches!(self.graph.nodes[n].role, Role::Plain | Role::Inner(_));
            self.can_move(n) && !is_taken(n) && stays_inside && self.instruction(n).falls_through()
        };
        let is_joined = |n: NodeId| {
            let node = &self.graph.nodes[n];
            !node.pinned
                && !node.table_target
                && Some(n) != self.graph.breakpoint
                && n != self.graph.start
                && !entered.contains(&n)
        };
        let first = self.graph.first_where(|instruction| instruction.address + JUMP >= reach.start);
        let starts = NodeId::each(first..self.graph.nodes.len_idx())
            .take_while(|&n| self.instruction(n).address + JUMP < reach.end);
        starts.filter(|&start| is_plain(start)).find_map(|start| {
            let mut last = start;
            while self.instruction(last).end() - self.instruction(start).address < 2 * JUMP {
                last = self.graph.next(last).filter(|&next| is_plain(next) && is_joined(next))?;
            }
            Some(start..last + 1)
        })
    }

    /// Finds a trampoline for each patch site that needs one. Also returns the patch sites that are left without room.
    fn assign_trampolines(&self) -> (Arrangement, Vec<NodeId>) {
        let mut spare = Space::default();
        for n in self.moved.iter().copied().chain(self.graph.nodes.indices().filter(|&n| self.is_dead_filler(n))) {
            // An unwinder looks up the last byte of a call, so no trampoline's row may cover it.
            let instruction = self.instruction(n);
            spare.add(instruction.address..instruction.end().offset(-i64::from(instruction.is_call())));
        }
        self.allowed.padding.iter().for_each(|padding| spare.add(padding.clone()));
        let sites: Vec<(NodeId, Address, u64)> =
            self.sites().map(|site| (site, self.instruction(site).address, self.room(site).0)).collect();
        for &(_, at, room) in &sites {
            spare.remove(&(at..at + if room >= JUMP { JUMP } else { room.min(SHORT_JUMP) }));
        }
        let mut neighbours = Space::default();
        let cramped = sites.iter().filter(|(_, _, room)| *room < JUMP);
        let near: BTreeSet<_> = cramped
            .flat_map(|&(_, at, _)| self.allowed.neighbours.near(short_reach(at)))
            .map(|free| (free.start, free.end))
            .collect();
        near.into_iter().for_each(|(start, end)| neighbours.add(start..end));

        let (mut placed, mut without_room) = (Vec::new(), Vec::new());
        for (site, at, room) in sites {
            let mut trampoline =
                || spare.take(JUMP, short_reach(at)).or_else(|| neighbours.take(JUMP, short_reach(at)));
            if room >= JUMP {
                placed.push((site, None));
            } else if let Some(trampoline) = (room >= SHORT_JUMP).then(&mut trampoline).flatten() {
                placed.push((site, Some(trampoline)));
            } else {
                without_room.push(site);
            }
        }
        (Arrangement { moved: self.moved.clone(), sites: placed, spare }, without_room)
    }
}
