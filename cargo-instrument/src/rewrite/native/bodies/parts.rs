//! Joins the parts that a compiler or BOLT split off a function to that function.

use std::cell::OnceCell;

use foldhash::HashMap;
use index_vec::IndexVec;

use super::Bodies;
use super::links::Links;
use crate::model::function::FunctionId;
use crate::model::names::parent_of_part;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::unwind::Frames;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// The body is a function.
    Itself,
    /// This may be another part.
    Is(FunctionId),
    Unknown,
}

pub(super) type Owners = IndexVec<FunctionId, Owner>;

/// Finds the owner of each body that is named as a part.
pub(super) fn owners_by_name(code: &Code, frames: &Frames, bodies: &Bodies) -> Owners {
    let mut owners: Owners = bodies.iter().map(|_| Owner::Itself).collect();
    let parts: Vec<FunctionId> =
        bodies.indices().filter(|&id| parent_of_part(&bodies[id].names[0]).is_some()).collect();
    if parts.is_empty() {
        return owners;
    }
    let mut by_name: HashMap<&[u8], Vec<FunctionId>> = HashMap::default();
    for (id, body) in bodies.iter_enumerated() {
        body.names.iter().for_each(|name| by_name.entry(name).or_default().push(id));
    }
    let named_like = |part: FunctionId| {
        let named = bodies[part].names.iter().filter_map(|name| by_name.get(parent_of_part(name)?));
        named.flatten().copied().collect::<Vec<_>>()
    };
    let evidence = Evidence { code, frames, bodies, links: bodies.iter().map(|_| OnceCell::new()).collect() };
    let mut parts_of: HashMap<FunctionId, Vec<FunctionId>> = HashMap::default();
    // A part may be reached only from another part, so those that are left get a second turn.
    for is_last_turn in [false, true] {
        for &part in &parts {
            if !is_last_turn || owners[part] == Owner::Unknown {
                owners[part] = evidence.owner(part, &named_like(part), &parts_of, is_last_turn);
                if let Owner::Is(owner) = owners[part] {
                    parts_of.entry(owner).or_default().push(part);
                }
            }
        }
    }
    owners
}

struct Evidence<'a> {
    code: &'a Code<'a>,
    frames: &'a Frames<'a>,
    bodies: &'a Bodies<'a>,
    /// Most parts have one candidate, so few bodies need to be decoded.
    links: IndexVec<FunctionId, OnceCell<Links>>,
}

impl Evidence<'_> {
    fn links(&self, id: FunctionId) -> &Links {
        self.links[id].get_or_init(|| Links::of(self.code, self.frames, &self.bodies[id]))
    }

    fn leads_into(&self, from: FunctionId, to: FunctionId) -> bool {
        let to = &self.bodies[to];
        self.links(from).leads_to().any(|target| target == to.entry || to.contains(target))
    }

    /// Picks a part's function among those with the right name. Static functions of several files may share one.
    fn owner(
        &self,
        part: FunctionId,
        candidates: &[FunctionId],
        parts_of: &HashMap<FunctionId, Vec<FunctionId>>,
        is_last_turn: bool,
    ) -> Owner {
        let (bodies, body) = (self.bodies, &self.bodies[part]);
        // LLVM also gives the name `f.cold.N` to real functions.
        let is_numbered = body.names[0].last().is_some_and(u8::is_ascii_digit) && body.size() != 0;
        if is_numbered && candidates.iter().any(|&id| self.links(id).calls.contains(&body.entry)) {
            return Owner::Itself;
        }
        let only = |fits: &dyn Fn(FunctionId) -> bool| {
            let mut fitting = candidates.iter().copied().filter(|&id| fits(id));
            fitting.next().filter(|&first| fitting.all(|other| other == first))
        };
        let pieces = |id| parts_of.get(&id).into_iter().flatten().copied().chain([id]);
        let by_flow = only(&|_| true)
            .or_else(|| only(&|id| pieces(id).any(|piece| self.leads_into(piece, part))))
            .or_else(|| only(&|id| pieces(id).any(|piece| self.leads_into(part, piece))));
        let by_file = || {
            let is_file_unknown = !candidates.iter().any(|&id| bodies[id].unit == body.unit);
            only(&|id| bodies[id].unit == body.unit)
                .or_else(|| only(&|id| is_file_unknown && bodies[id].unit.is_none()))
        };
        by_flow.or_else(|| is_last_turn.then(by_file).flatten()).map_or(Owner::Unknown, Owner::Is)
    }
}

/// Leaves only the functions, each with its parts.
pub(super) fn join(bodies: &mut Bodies, owners: &Owners) {
    /// A part of a part is rare. A longer chain is a loop.
    const LONGEST_CHAIN: usize = 8;
    let owner_of = |&id: &FunctionId| if let Owner::Is(owner) = owners[id] { Some(owner) } else { None };
    for part in bodies.indices().filter(|&id| owners[id] != Owner::Itself) {
        let mut chain = std::iter::successors(Some(part), owner_of).take(LONGEST_CHAIN);
        match (chain.find(|&id| owners[id] == Owner::Itself), bodies[part].size()) {
            (Some(function), 0) => {
                let address = bodies[part].entry;
                bodies[function].empty_parts.push(address);
            }
            (Some(function), _) => {
                let ranges = std::mem::take(&mut bodies[part].parts);
                bodies[function].parts.extend(ranges);
                bodies[function].parts.sort_by_key(|range| range.start);
            }
            (None, _) => bodies[part].flaw = Some("it is a split-off part of a function that cannot be identified"),
        }
    }
    bodies.retain(|body| body.size() != 0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_named_after_its_function() {
        for part in ["f.cold", "f.cold.12", "f.warm", "f.eh", "f.__part.3"] {
            assert_eq!(parent_of_part(part.as_bytes()), Some(&b"f"[..]), "{part}");
        }
        assert_eq!(parent_of_part(b"f.isra.0.cold"), Some(&b"f.isra.0"[..]));
    }

    #[test]
    fn a_clone_is_not_a_part() {
        for function in ["f", "f.part.0", "f.constprop.1", "f.cold.", "f.cold1", "cold", "7"] {
            assert_eq!(parent_of_part(function.as_bytes()), None, "{function}");
        }
    }
}
