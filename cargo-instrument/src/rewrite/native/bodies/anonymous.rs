//! Finds the functions of a stripped file that no symbol names, and tells them from split-off parts.
//!
//! The unwind table bounds nearly every function. The code that it leaves out is cut up by [`super::undescribed`].

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;
use rayon::prelude::*;

use super::links::Links;
use super::parts::{Owner, Owners};
use super::undescribed::{self, Starts};
use super::{Bodies, Body};
use crate::model::function::{Address, FunctionId};
use crate::model::names;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::elf::ADDED_CODE;
use crate::rewrite::native::unwind::Frames;

/// Adds a body for each function or part that `bodies` lacks, and says which are parts of what.
pub(super) fn add(code: &Code, frames: &Frames, bodies: &mut Bodies) -> Owners {
    let is_own = |range: &Range<Address>| {
        let section = code.elf.code_sections().find(|section| section.range().contains(&range.start));
        let holds =
            section.is_some_and(|section| range.end <= section.range().end && section.name != ADDED_CODE.as_bytes());
        holds && !code.is_in_plt(range.start)
    };
    let described: Vec<Range<Address>> = frames.in_table_order().into_iter().filter(is_own).collect();
    let named: HashSet<Address> = bodies.iter().flat_map(|body| &body.parts).map(|part| part.start).collect();
    add_ranges(
        bodies,
        described.iter().filter(|range| !named.contains(&range.start)).map(|range| (range.clone(), None)).collect(),
    );

    let links_of = |body: &Body| (body.entry, Links::of(code, frames, body));
    let mut links: HashMap<Address, Links> = bodies.raw.par_iter().map(links_of).collect();
    let mut starts = Starts::from_outside_code(code);
    links.values().for_each(|links| starts.add(links));
    let mut rest = super::gaps(code, bodies);
    rest.retain(is_own);
    add_ranges(bodies, undescribed::cut_up(code, &rest, &mut starts));

    let links = bodies.iter().map(|body| links.remove(&body.entry).unwrap_or_else(|| links_of(body).1)).collect();
    let previous = described.windows(2).map(|pair| (pair[1].start, pair[0].start)).collect();
    Relations::new(bodies, links, previous).owners(&starts)
}

/// Adds bodies with their flaws, and keeps the order by address. A symbol's bounds win over any others.
fn add_ranges(bodies: &mut Bodies, mut ranges: Vec<(Range<Address>, Option<&'static str>)>) {
    ranges.sort_by_key(|(range, _)| range.start);
    let (mut added, mut taken_up_to) = (Vec::new(), Address(0));
    for (range, flaw) in ranges {
        let (before, after) = bodies.raw.split_at(bodies.raw.partition_point(|body| body.entry <= range.start));
        if range.start >= taken_up_to && !before.last().is_some_and(|body| body.contains(range.start)) {
            taken_up_to = after.first().map_or(range.end, |next| next.entry.min(range.end));
            let name = names::for_address(range.start).into_bytes();
            added.push(Body { flaw, ..Body::new(range.start..taken_up_to, vec![name.into()]) });
        }
    }
    bodies.extend(added);
    bodies.sort_by_key(|body| body.entry);
}

struct Relations<'a> {
    bodies: &'a Bodies<'a>,
    links: IndexVec<FunctionId, Links>,
    /// For each body, the others that jump into it.
    sources: IndexVec<FunctionId, Vec<FunctionId>>,
    /// The bodies that another jumps into the middle of.
    entered_midway: HashSet<FunctionId>,
    /// By entry, the entry of the body that comes just before in the unwind table. A compiler writes a part's
    /// description right after its function's, and the linker keeps that order.
    previous: HashMap<Address, Address>,
}

impl<'a> Relations<'a> {
    fn new(bodies: &'a Bodies, links: IndexVec<FunctionId, Links>, previous: HashMap<Address, Address>) -> Self {
        let mut sources: IndexVec<FunctionId, Vec<FunctionId>> = bodies.iter().map(|_| Vec::new()).collect();
        let mut entered_midway = HashSet::default();
        for (from, links) in links.iter_enumerated() {
            for (target, to) in links.leads_to().filter_map(|target| Some((target, around(bodies, target)?))) {
                if sources[to].last() != Some(&from) {
                    sources[to].push(from);
                }
                entered_midway.extend((target != bodies[to].entry).then_some(to));
            }
        }
        Self { bodies, links, sources, entered_midway, previous }
    }

    fn owners(&self, starts: &Starts) -> Owners {
        let owner = |(id, body): (FunctionId, &Body)| {
            if names::address_in(&names::from_bytes(&body.names[0])).is_none() || starts.is_called(body.entry) {
                Owner::Itself
            } else if self.links[id].starts_in_frame {
                self.owner_of_part(id).map_or(Owner::Unknown, Owner::Is)
            } else {
                let is_part = |&owner: &FunctionId| !starts.is_pointed_to(body.entry) && self.serves_only(id, owner);
                self.sources[id].first().copied().filter(is_part).map_or(Owner::Itself, Owner::Is)
            }
        };
        self.bodies.iter_enumerated().map(owner).collect()
    }

    fn previous(&self, id: FunctionId) -> Option<FunctionId> {
        super::starting_at(self.bodies, *self.previous.get(&self.bodies[id].entry)?)
    }

    /// For a body that starts inside a stack frame, and so is no function.
    fn owner_of_part(&self, part: FunctionId) -> Option<FunctionId> {
        let (sources, previous) = (&self.sources[part], self.previous(part));
        let mut functions = sources.iter().copied().filter(|&source| !self.links[source].starts_in_frame);
        match (previous.filter(|previous| sources.contains(previous)), functions.next(), functions.next()) {
            (Some(previous), ..) if !self.links[previous].starts_in_frame => Some(previous),
            (_, Some(function), None) => Some(function),
            (previous @ Some(_), ..) => previous,
            _ if sources.len() == 1 => Some(sources[0]),
            // Only a jump table leads to it.
            _ => previous.filter(|&previous| sources.is_empty() && self.links[previous].has_indirect_jump),
        }
    }

    /// Whether a body that starts without a frame is a part of `owner`, rather than the target of its tail call. If
    /// that is not clear, it is safe to take it for a function.
    fn serves_only(&self, id: FunctionId, owner: FunctionId) -> bool {
        let (body, function) = (&self.bodies[id], &self.bodies[owner]);
        let jumps_back = self.links[id].leads_to().any(|target| target != function.entry && function.contains(target));
        // Linkers put cold code in front of the rest. A function that comes next in the table comes next in memory.
        let is_cold = self.previous(id) == Some(owner) && body.entry < function.entry;
        // A function that only its own part jumps back into is still a function.
        let is_from_part =
            self.links[owner].starts_in_frame || self.previous(owner) == Some(id) && self.sources[owner] == [id];
        self.sources[id] == [owner]
            && !is_from_part
            && (jumps_back
                || (is_cold && (self.entered_midway.contains(&id) || self.links[owner].branches.contains(&body.entry))))
    }
}

fn around(bodies: &Bodies, address: Address) -> Option<FunctionId> {
    let before = bodies.raw.partition_point(|body| body.entry <= address).checked_sub(1)?;
    bodies[before].contains(address).then_some(FunctionId(before as u32))
}
