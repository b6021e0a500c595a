//! One program over all of its builds, with a member for each function that any of them has.
//!
//! This is the policy by which `report`, `merge` and `hot-only` relate profiles:
//!
//! - Two files are builds of one program if they have the same name or the same hash.
//! - Within one build, functions are paired by id. Between builds they are paired by name and code, and never by id.
//! - Different programs have only library code in common, which [`is_shared`] recognises.

use std::collections::HashMap;
use std::sync::Arc;

use index_vec::{IndexVec, index_vec};
use indexmap::IndexMap;

use super::functions::{self, Matching};
use super::inventory::{Candidate, CandidateId, Inventory};
use super::pairing::Pairing;
use super::rules::Rules;
use super::side::Both;
use super::side::Side::{New, Old};
use super::units::Units;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::model::function::FunctionId;

index_vec::define_index_type! {
    /// A function of a [`Program`]. A catalog's functions become members in their order.
    pub struct MemberId = u32;
}

#[derive(Default)]
pub struct Program {
    pub members: IndexVec<MemberId, Member>,
    /// The names of its files, the latest last.
    files: Vec<String>,
    /// By each build's hash, the member that each of its ids stands for. The latest build is last.
    builds: IndexMap<String, HashMap<FunctionId, MemberId>>,
}

pub struct Member {
    /// As the latest build to have it describes it.
    pub function: Arc<CatalogFunction>,
    pub callees: Vec<MemberId>,
}

impl Program {
    /// The program that has only this build.
    pub fn of(catalog: &Catalog) -> Self {
        let members = catalog.functions.iter().enumerate();
        let ids: HashMap<_, _> = members.map(|(index, function)| (function.id, MemberId::new(index))).collect();
        let member = |function: &CatalogFunction| {
            let callees = function.shape.iter().flat_map(|shape| &shape.callees);
            let callees = callees.filter_map(|id| ids.get(id).copied()).collect();
            Member { function: Arc::new(function.clone()), callees }
        };
        let members = catalog.functions.iter().map(member).collect();
        Self { members, files: vec![catalog.module.clone()], builds: [(catalog.build.clone(), ids)].into() }
    }

    /// The name of its latest file.
    pub fn name(&self) -> &str {
        self.files.last().map_or("", String::as_str)
    }

    /// The hash of the latest build, and the member that each of its ids stands for.
    pub fn latest_build(&self) -> Option<(&String, &HashMap<FunctionId, MemberId>)> {
        self.builds.last()
    }

    /// The position of this same program among others. A common build is surer evidence than a common name.
    pub fn position_among<'a>(&self, mut others: impl Iterator<Item = &'a Self> + Clone) -> Option<usize> {
        let by_build = others.clone().position(|other| self.builds.keys().any(|it| other.builds.contains_key(it)));
        by_build.or_else(|| others.position(|other| self.files.iter().any(|it| other.files.contains(it))))
    }

    /// Pairs the members with those of `new`, taking both for builds of one program.
    pub fn pair(&self, new: &Self) -> Matching<MemberId> {
        let mut pairs = Vec::new();
        let mut is_paired = [self, new].map(|program| index_vec![false; program.members.len()]);
        let mut in_common_build: Both<IndexVec<MemberId, bool>> = is_paired.clone();
        let common = new.builds.iter().filter(|(build, _)| !self.is_numbered_unlike(new, build));
        for ids in common.filter_map(|(build, ids)| Some([self.builds.get(build)?, ids])) {
            for side in [Old, New] {
                ids[side].values().for_each(|&member| in_common_build[side][member] = true);
            }
            for (old, new) in ids[New].iter().filter_map(|(id, &new)| Some((*ids[Old].get(id)?, new))) {
                if !is_paired[Old][old] && !is_paired[New][new] {
                    (is_paired[Old][old], is_paired[New][new]) = (true, true);
                    pairs.push((old, new));
                }
            }
        }
        let mut ambiguous = Vec::new();
        let has_other_builds = in_common_build.iter().any(|members| members.contains(&false));
        if has_other_builds && is_paired.iter().all(|members| members.contains(&false)) {
            let found = self.pair_by_evidence(new);
            // Two functions of one build are different functions, however alike they are.
            pairs.extend(found.pairs.into_iter().filter(|&(old, new)| {
                !(is_paired[Old][old] || is_paired[New][new] || in_common_build[Old][old] && in_common_build[New][new])
            }));
            ambiguous = found.ambiguous.into_iter().filter(|&old| !in_common_build[Old][old]).collect();
        }
        pairs.sort_unstable();
        Matching { pairs, ambiguous }
    }

    /// One file's functions may get other ids when it is read with its debug file and without, or by two releases of the
    /// tool. That shows as an id with both another symbol and other code. Only the latest build's descriptions are kept.
    fn is_numbered_unlike(&self, other: &Self, build: &str) -> bool {
        let latest = [self, other].map(|program| program.latest_build().filter(|(hash, _)| *hash == build));
        let [Some((_, ours)), Some((_, theirs))] = latest else { return false };
        ours.iter().filter_map(|(id, &member)| Some((member, *theirs.get(id)?))).any(|(one, another)| {
            let (one, another) = (&self.members[one].function, &other.members[another].function);
            one.symbol != another.symbol && code_of(one) != code_of(another)
        })
    }

    fn pair_by_evidence(&self, new: &Self) -> Matching<MemberId> {
        let [old, new] = [self, new].map(Self::inventory);
        let pairing = Pairing::new(&old, &new, &mut Rules::default());
        let Matching { pairs, ambiguous } = functions::pair(&pairing, &Units::learn(&pairing));
        let member = |candidate: CandidateId| MemberId::new(candidate.index());
        Matching {
            pairs: pairs.into_iter().map(|(old, new)| (member(old), member(new))).collect(),
            ambiguous: ambiguous.into_iter().map(member).collect(),
        }
    }

    fn inventory(&self) -> Inventory {
        let candidate = |member: &Member| Candidate {
            callees: member.callees.iter().map(|callee| CandidateId::new(callee.index())).collect(),
            ..Candidate::of_catalog(&member.function)
        };
        Inventory { functions: self.members.iter().map(candidate).collect(), ..Inventory::default() }
    }

    /// Takes in a later build, given its [`Self::pair`]s. Returns the member that each of its functions now is.
    pub fn absorb(&mut self, new: Self, pairs: &[(MemberId, MemberId)]) -> IndexVec<MemberId, MemberId> {
        let partners: HashMap<_, _> = pairs.iter().map(|&(old, new)| (new, old)).collect();
        let mut unused = self.members.next_idx().index()..;
        let mut fresh = || MemberId::new(unused.next().expect("the range has no end"));
        let moved: IndexVec<MemberId, MemberId> =
            new.members.indices().map(|member| partners.get(&member).copied().unwrap_or_else(&mut fresh)).collect();
        for (mut member, &target) in new.members.into_iter().zip(&moved) {
            member.callees.iter_mut().for_each(|callee| *callee = moved[*callee]);
            match self.members.get_mut(target) {
                Some(known) => *known = member,
                None => drop(self.members.push(member)),
            }
        }
        self.files.retain(|file| !new.files.contains(file));
        self.files.extend(new.files);
        for (build, ids) in new.builds {
            let mut known = self.builds.shift_remove(&build).unwrap_or_default();
            known.extend(ids.into_iter().map(|(id, member)| (id, moved[member])));
            self.builds.insert(build, known);
        }
        moved
    }
}

/// Whether functions of two different programs are one, as a library's function is in each test binary.
/// A bare C name is no proof: every program has its own `main`.
pub fn is_shared(one: &CatalogFunction, other: &CatalogFunction) -> bool {
    let same_source = match (&one.file, &other.file) {
        (Some(one), Some(other)) => one == other,
        _ => one.name != one.symbol,
    };
    one.name == other.name && (same_source || code_of(one) == code_of(other))
}

fn code_of(function: &CatalogFunction) -> (u64, Option<u64>) {
    (function.size, function.shape.as_ref().map(|shape| shape.hash))
}
