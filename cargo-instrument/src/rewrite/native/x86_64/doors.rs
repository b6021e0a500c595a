//! Decides which of a function's instructions move to the added code.
//!
//! The instructions with probes must move. Wherever control can still arrive at the old address of a moved
//! instruction there must be a *door*: a jump to its new place. A door needs five bytes that nothing else arrives
//! at, or two bytes for a short jump to an *island* of five. More instructions move until every door has its room.

use std::collections::BTreeSet;
use std::ops::Range;

use super::asm::{JUMP, SHORT_JUMP, short_reach};
use crate::model::function::Address;
use crate::rewrite::native::graph::{Graph, Role};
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
    pub moved: BTreeSet<usize>,
    /// Each door's node, and its island if it has one.
    pub doors: Vec<(usize, Option<Address>)>,
    /// The function's own bytes that are still free.
    pub spare: Space,
}

/// Why there is no arrangement.
pub enum Stuck {
    /// An island near this address would do.
    NoIsland(Address),
    NoRoom(Address),
    Immovable(Address),
}

pub struct Solver<'a> {
    graph: &'a Graph,
    allowed: Allowed<'a>,
    moved: BTreeSet<usize>,
    /// Each branch that is too short to be pointed at the added code, after the node that it goes to.
    short_branches: Vec<(usize, usize)>,
    indirect_jumps: Vec<usize>,
}

/// Whether a direct jump can be pointed at the added code where it stands.
pub fn can_retarget(jump: &Instruction) -> bool {
    jump.movable && u64::from(jump.length) >= JUMP
}

impl<'a> Solver<'a> {
    pub fn new(graph: &'a Graph, allowed: Allowed<'a>) -> Self {
        let (mut short_branches, mut indirect_jumps) = (Vec::new(), Vec::new());
        for (n, node) in graph.nodes.iter().enumerate() {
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
        let mut required: Vec<usize> = graph
            .find(|node| match node.role {
                Role::Loop => !can_retarget(&node.instruction),
                Role::Exit | Role::MaybeExit => exits,
                _ => false,
            })
            .collect();
        // A loop through a table must not take the entry's door, which leads to the probe.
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
            let cramped: Vec<usize> = self.doors().filter(|&door| self.room(door).0 < JUMP).collect();
            let mut grew = false;
            for &door in &cramped {
                grew |= self.grow_freely(door);
            }
            if grew {
                continue;
            }
            let (arrangement, homeless) = self.place_islands();
            let Some(&first) = homeless.first() else { return Ok(arrangement) };
            let before = self.moved.len();
            homeless.iter().for_each(|&door| self.grow_at_a_cost(door));
            if self.moved.len() == before {
                let at = self.instruction(first).address;
                return Err(if self.room(first).0 >= SHORT_JUMP { Stuck::NoIsland(at) } else { Stuck::NoRoom(at) });
            }
        }
    }

    fn instruction(&self, n: usize) -> &'a Instruction {
        &self.graph.nodes[n].instruction
    }

    fn is_call(&self, n: usize) -> bool {
        self.instruction(n).is_call() && self.instruction(n).movable
    }

    fn can_move(&self, n: usize) -> bool {
        self.graph.nodes[n].reachable && self.instruction(n).movable && !self.instruction(n).is_call()
    }

    /// A small loop at the entry moves whole, or each round would jump out to its head and back.
    fn move_tight_loops(&mut self) {
        let start = self.graph.start;
        for end in self.graph.find(|node| node.role == Role::Loop).filter(|&end| (start..start + 24).contains(&end)) {
            if (start..=end).all(|n| self.can_move(n) && !self.graph.nodes[n].pinned || n == start) {
                self.moved.extend(start..=end);
            }
        }
    }

    /// The branches and indirect jumps that still go to a node's old address.
    fn sources(&self, n: usize) -> impl Iterator<Item = usize> {
        let first = self.short_branches.partition_point(|&(target, _)| target < n);
        let short =
            self.short_branches[first..].iter().take_while(move |(target, _)| *target == n).map(|(_, source)| source);
        let indirect = if self.graph.nodes[n].table_target { &self.indirect_jumps[..] } else { &[] };
        short.chain(indirect).copied().filter(|source| !self.moved.contains(source))
    }

    /// Whether control comes to a node's old address in a way that no moving can stop.
    fn is_anchored(&self, n: usize) -> bool {
        self.graph.nodes[n].pinned
            || n == self.graph.start
            || self.graph.falls_from(n).is_some_and(|before| !self.can_move(before))
    }

    fn needs_door(&self, n: usize) -> bool {
        self.is_anchored(n)
            || self.graph.falls_from(n).is_some_and(|before| !self.moved.contains(&before))
            || self.sources(n).next().is_some()
    }

    fn doors(&self) -> impl Iterator<Item = usize> {
        self.moved.iter().copied().filter(|&n| self.needs_door(n))
    }

    fn is_dead_filler(&self, n: usize) -> bool {
        !self.graph.nodes[n].reachable && self.instruction(n).is_filler()
    }

    /// The bytes that a door may cover, and the node that stops it from covering more.
    fn room(&self, door: usize) -> (u64, Option<usize>) {
        let (start, mut last) = (self.instruction(door).address, door);
        loop {
            let end = self.instruction(last).end();
            match self.graph.next(last) {
                _ if end - start >= JUMP => return (end - start, None),
                Some(next) if self.is_dead_filler(next) || (self.moved.contains(&next) && !self.needs_door(next)) => {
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

    /// Moves one more instruction next to a door, if that needs no further door.
    fn grow_freely(&mut self, door: usize) -> bool {
        let (room, blocker) = self.room(door);
        if room >= JUMP || !self.needs_door(door) {
            return false;
        }
        let is_open = |n| !self.is_anchored(n) && self.sources(n).next().is_none();
        let after = blocker.filter(|&n| self.can_move(n) && is_open(n));
        let before = self.graph.falls_from(door).filter(|_| is_open(door));
        after.or(before).is_some_and(|n| self.moved.insert(n))
    }

    fn grow_at_a_cost(&mut self, door: usize) {
        let (room, blocker) = self.room(door);
        if room >= JUMP || !self.needs_door(door) {
            return;
        }
        // Do without the door, or without the one that is in its way.
        let mut plans = [Some(door), blocker].into_iter().flatten().filter(|&n| !self.is_anchored(n)).map(|n| {
            self.sources(n)
                .chain(self.graph.falls_from(n))
                .chain([n])
                .filter(|n| !self.moved.contains(n))
                .collect::<Vec<_>>()
        });
        let mut more = plans.find(|plan| plan.iter().all(|&n| self.can_move(n))).unwrap_or_default();
        if more.is_empty() && room >= SHORT_JUMP {
            let moved = |n| self.moved.contains(&n);
            more.extend(self.run_to_vacate(self.instruction(door).address, &moved).into_iter().flatten());
        }
        if more.is_empty() && self.allowed.moving_calls {
            let call = blocker.filter(|&n| self.is_call(n) && !self.is_anchored(n) && !self.moved.contains(&n));
            more.extend(
                call.into_iter().flat_map(|n| self.sources(n).filter(|&source| self.can_move(source)).chain([n])),
            );
        }
        self.moved.extend(more);
    }

    /// Plain instructions that can move with one door, and so leave an island in reach of a short jump at `from`.
    pub fn run_to_vacate(&self, from: Address, is_taken: &dyn Fn(usize) -> bool) -> Option<Range<usize>> {
        let reach = short_reach(from);
        let entered: BTreeSet<usize> = (self.graph.nodes.iter())
            .filter_map(|node| if let Role::Inner(target) = node.role { Some(target) } else { None })
            .collect();
        let is_plain = |n: usize| {
            let stays_inside = matches!(self.graph.nodes[n].role, Role::Plain | Role::Inner(_));
            self.can_move(n) && !is_taken(n) && stays_inside && self.instruction(n).falls_through()
        };
        let is_joined = |n: usize| {
            let node = &self.graph.nodes[n];
            !node.pinned && !node.table_target && n != self.graph.start && !entered.contains(&n)
        };
        let first = self.graph.nodes.partition_point(|node| node.instruction.address + JUMP < reach.start);
        let starts = (first..self.graph.nodes.len()).take_while(|&n| self.instruction(n).address + JUMP < reach.end);
        starts.filter(|&start| is_plain(start)).find_map(|start| {
            let mut last = start;
            while self.instruction(last).end() - self.instruction(start).address < 2 * JUMP {
                last = self.graph.next(last).filter(|&next| is_plain(next) && is_joined(next))?;
            }
            Some(start..last + 1)
        })
    }

    /// Finds an island for each door that needs one. Also returns the doors that are left without room.
    fn place_islands(&self) -> (Arrangement, Vec<usize>) {
        let mut spare = Space::default();
        for n in self.moved.iter().copied().chain((0..self.graph.nodes.len()).filter(|&n| self.is_dead_filler(n))) {
            // An unwinder looks up the last byte of a call, so no island's row may cover it.
            let instruction = self.instruction(n);
            spare.add(instruction.address..instruction.end().offset(-i64::from(instruction.is_call())));
        }
        self.allowed.padding.iter().for_each(|padding| spare.add(padding.clone()));
        let doors: Vec<(usize, Address, u64)> =
            self.doors().map(|door| (door, self.instruction(door).address, self.room(door).0)).collect();
        for &(_, at, room) in &doors {
            spare.remove(&(at..at + if room >= JUMP { JUMP } else { room.min(SHORT_JUMP) }));
        }
        let mut neighbours = Space::default();
        let cramped = doors.iter().filter(|(_, _, room)| *room < JUMP);
        let near: BTreeSet<_> = cramped
            .flat_map(|&(_, at, _)| self.allowed.neighbours.near(short_reach(at)))
            .map(|free| (free.start, free.end))
            .collect();
        near.into_iter().for_each(|(start, end)| neighbours.add(start..end));

        let (mut placed, mut homeless) = (Vec::new(), Vec::new());
        for (door, at, room) in doors {
            let mut island = || spare.take(JUMP, short_reach(at)).or_else(|| neighbours.take(JUMP, short_reach(at)));
            if room >= JUMP {
                placed.push((door, None));
            } else if let Some(island) = (room >= SHORT_JUMP).then(&mut island).flatten() {
                placed.push((door, Some(island)));
            } else {
                homeless.push(door);
            }
        }
        (Arrangement { moved: self.moved.clone(), doors: placed, spare }, homeless)
    }
}
