//! The direct callers and callees of some functions, with the calls and the time between them.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::groups::{GroupId, Grouping};
use super::totals::Functions;
use super::view::{View, matcher};
use crate::model::timings::{PathId, Timings, Tour};

pub struct Neighbours {
    /// Every function, since a filter must not change who calls whom.
    pub grouping: Grouping,
    /// The groups whose callers are asked for, and those whose callees are.
    subjects: [Vec<bool>; 2],
    /// By caller and callee. A thread's outermost call has no caller.
    edges: HashMap<(Option<GroupId>, GroupId), Edge>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Callers,
    Callees,
}

/// The calls from one function to another.
#[derive(Clone, Copy, Default)]
pub struct Edge {
    pub calls: u64,
    pub calls_estimated: bool,
    /// With their callees. A call within another of the same edge is not counted again.
    pub total_ns: u64,
    pub estimated: bool,
}

/// A function, and its neighbours on one side with the most time first.
pub struct Neighbourhood {
    pub subject: GroupId,
    pub edges: Vec<(Option<GroupId>, Edge)>,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Callers, Self::Callees];

    pub fn noun(self) -> &'static str {
        if self == Self::Callers { "caller" } else { "callee" }
    }
}

impl Neighbours {
    /// `None` unless the view asks for any.
    pub fn new(view: &View, functions: &Functions) -> Result<Option<Self>> {
        if !view.shows_neighbours() {
            return Ok(None);
        }
        let all = functions.iter().map(|_| true).collect();
        let grouping = view.named_grouping(functions, &all).unwrap_or_else(|| Grouping::each(functions, &all));
        let subjects = |patterns: &[String]| {
            let (matches, mut subjects) = (matcher(patterns)?, vec![false; grouping.groups.len()]);
            let matching = functions.iter().zip(&grouping.group_of).filter(|(function, _)| matches(function));
            matching.flat_map(|(_, group)| group).for_each(|group| subjects[group.index()] = true);
            ensure!(
                patterns.is_empty() || subjects.contains(&true),
                "`{}` matches no function in the profiles",
                patterns.join("` or `")
            );
            Ok(subjects)
        };
        let subjects = [subjects(&view.callers)?, subjects(&view.callees)?];
        Ok(Some(Self { grouping, subjects, edges: HashMap::default() }))
    }

    pub fn take(&mut self, timings: &Timings, tour: &Tour) {
        let group = |path: PathId| self.grouping.group_of[timings.paths[path].function];
        let key = |path: PathId| {
            let (caller, callee) = (timings.paths[path].parent.and_then(group), group(path)?);
            let [of_callers, of_callees] = &self.subjects;
            let is_wanted = of_callers[callee.index()] || caller.is_some_and(|caller| of_callees[caller.index()]);
            is_wanted.then_some((caller, callee))
        };
        for (key, path) in timings.paths.iter_enumerated().filter_map(|(id, path)| Some((key(id)?, path))) {
            let edge = self.edges.entry(key).or_default();
            edge.calls = edge.calls.saturating_add(path.calls);
            edge.calls_estimated |= path.calls_estimated && path.calls > 0;
            edge.estimated |= path.is_estimated();
        }
        for (key, path) in tour.outermost(key) {
            let edge = self.edges.entry(key).or_default();
            edge.total_ns = edge.total_ns.saturating_add(tour.totals[path]);
        }
    }

    /// The functions that were asked for, with the most time first.
    pub fn on(&self, side: Side) -> Vec<Neighbourhood> {
        let groups = &self.grouping.groups;
        let mut edges = HashMap::<GroupId, Vec<_>>::default();
        for (&(caller, callee), &edge) in self.edges.iter().filter(|(_, edge)| edge.calls > 0 || edge.total_ns > 0) {
            let (subject, other) = if side == Side::Callers { (Some(callee), caller) } else { (caller, Some(callee)) };
            subject.iter().for_each(|&subject| edges.entry(subject).or_default().push((other, edge)));
        }
        let subjects = groups.indices().filter(|subject| self.subjects[side as usize][subject.index()]);
        let mut all = Vec::from_iter(subjects.map(|subject| {
            let mut edges = edges.remove(&subject).unwrap_or_default();
            edges.sort_by_key(|&(other, edge)| (Reverse((edge.total_ns, edge.calls)), other));
            Neighbourhood { subject, edges }
        }));
        all.sort_by_key(|it| Reverse((groups[it.subject].total_ns, groups[it.subject].calls)));
        all
    }
}
