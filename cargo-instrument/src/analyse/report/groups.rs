//! Gathers functions into the rows that a report shows: one each, or by label, crate or generic function.

use std::cmp::Reverse;

use foldhash::HashMap;
use index_vec::IndexVec;
use indexmap::IndexMap;

use super::times::{Figure, Mark, Percentiles, Time};
use super::totals::{Count, FunctionTotals, Functions, Share, Status, greater};
use crate::matching::RowId;
use crate::model::source::Line;
use crate::model::timings::Histogram;

index_vec::define_index_type! {
    /// A group among those of one [`Grouping`].
    pub struct GroupId = u32;
    DEFAULT = GroupId::new(0);
}

/// Whether each function passes the filters on names and labels.
pub type Shown = IndexVec<RowId, bool>;

/// The sums of some functions that pass the filters on names and labels.
#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    /// The row of its first function.
    pub first: RowId,
    pub functions: usize,
    pub called: usize,
    /// Functions with no count.
    pub skipped: usize,
    /// Its further functions, which the filters left out of the sums.
    pub filtered_out: usize,
    /// Of all its functions, so no filter changes it.
    pub status: Status,
    pub inlined: bool,
    pub size: u64,
    pub bytes: Share,
    lines: HashMap<Line, Count>,
    pub calls: u64,
    pub estimated: bool,
    pub time: Time,
    /// The time with any of its functions on the stack.
    pub total_ns: u64,
    /// Of the calls to any of its functions.
    pub lengths: Histogram,
    pub percentiles: Percentiles,
    /// Those of its functions that poll a future.
    polls: usize,
}

impl Group {
    /// The sum of some functions. It has no name and no times.
    pub fn of<'a>(functions: impl IntoIterator<Item = &'a FunctionTotals>) -> Self {
        let mut sum = Self::default();
        functions.into_iter().for_each(|function| sum.add(function));
        sum
    }

    pub fn timed(self, time: Time) -> Self {
        Self { time, ..self }
    }

    pub fn is_unused(&self) -> bool {
        self.status.is_unused()
    }

    /// Whether its figures mean anything: none do when all of it was skipped.
    pub fn is_counted(&self) -> bool {
        self.skipped < self.functions
    }

    pub fn known_calls(&self) -> Option<u64> {
        self.is_counted().then_some(self.calls)
    }

    /// Its total and self time, unless none of its calls was timed.
    pub fn known_times(&self) -> Option<[u64; 2]> {
        let is_known = self.time.timed_calls > 0 || self.total_ns > 0 || self.known_calls() == Some(0);
        is_known.then_some([self.total_ns, self.time.self_ns])
    }

    /// The same with their marks.
    pub fn times(&self) -> Option<[Figure; 2]> {
        self.known_times().map(|[total, own]| {
            let total = Mark::new(self.is_partly_timed(), self.time.is_estimated()).on(total);
            // What is left for its own code is no lower bound if the callees' time may be too low as well.
            let is_bound = self.is_partly_timed() && !self.time.callees_estimated;
            [total, Mark::new(is_bound, self.is_self_estimated()).on(own)]
        })
    }

    pub fn is_self_estimated(&self) -> bool {
        self.time.is_estimated() || self.time.callees_estimated
    }

    pub fn is_async(&self) -> bool {
        self.polls > 0 && self.polls == self.functions
    }

    pub fn call_noun(&self) -> &'static str {
        if self.is_async() { "poll" } else { "call" }
    }

    pub fn poll_remark(&self) -> Option<String> {
        self.is_async().then(|| "polls".to_owned())
    }

    /// Whether it took longer than its times say.
    pub fn is_partly_timed(&self) -> bool {
        self.time.calls < self.calls || self.time.lost_end
    }

    pub fn lines(&self) -> Share {
        Share::of_counts(self.lines.values().copied())
    }

    fn add(&mut self, function: &FunctionTotals) {
        self.functions += 1;
        self.polls += usize::from(function.is_async);
        self.status = self.status.max(function.status);
        self.inlined |= function.inlined;
        self.size = self.size.saturating_add(function.size);
        self.bytes = self.bytes.plus(function.bytes);
        for &(line, count) in &function.lines {
            self.lines.entry(line).and_modify(|known| *known = greater(*known, count)).or_insert(count);
        }
        self.estimated |= function.estimated;
        self.calls = self.calls.saturating_add(function.calls.unwrap_or(0));
        self.called += usize::from(function.status == Status::Ran);
        self.skipped += usize::from(function.status == Status::Unknown);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    /// Most calls first
    Calls,
    /// Most time with callees first
    Total,
    /// Most time without callees first
    #[value(name = "self")]
    SelfTime,
    /// Longest median call first
    P50,
    /// Longest 90th percentile first
    P90,
    /// Longest 99th percentile first
    P99,
    /// Longest call first
    Max,
    /// Most bytes first
    Size,
    /// Most bytes that never ran first
    Unused,
    /// Alphabetical
    Name,
}

impl Sort {
    pub fn needs_times(self) -> bool {
        !matches!(self, Self::Calls | Self::Size | Self::Unused | Self::Name)
    }

    /// Its position among the percentiles, if it is one.
    pub fn percentile(self) -> Option<usize> {
        [Self::P50, Self::P90, Self::P99, Self::Max].iter().position(|&sort| sort == self)
    }
}

#[derive(Clone, Default)]
pub struct Grouping {
    pub groups: IndexVec<GroupId, Group>,
    /// The group of each function, unless it is filtered out.
    pub group_of: IndexVec<RowId, Option<GroupId>>,
}

impl Grouping {
    /// One group for each shown function.
    pub fn each(functions: &Functions, shown: &Shown) -> Self {
        Self::new(functions, shown, |id, function| (Some(id), function.name.clone()))
    }

    /// One group for each name that `name` gives.
    pub fn by(functions: &Functions, shown: &Shown, name: impl Fn(&FunctionTotals) -> String) -> Self {
        Self::new(functions, shown, |_, function| (None, name(function)))
    }

    fn new(
        functions: &Functions,
        shown: &Shown,
        key: impl Fn(RowId, &FunctionTotals) -> (Option<RowId>, String),
    ) -> Self {
        let mut groups = IndexMap::<_, Group>::new();
        let group = |(id, &is_shown): (RowId, &bool)| {
            let function = &functions[id];
            let entry = groups.entry(key(id, function));
            let group_id = GroupId::new(entry.index());
            let group = entry.or_default();
            if !is_shown {
                group.filtered_out += 1;
                group.status = group.status.max(function.status);
                return None;
            }
            if group.functions == 0 {
                group.first = id;
            }
            group.add(function);
            Some(group_id)
        };
        let group_of = shown.iter_enumerated().map(group).collect();
        let groups = groups.into_iter().map(|((_, name), group)| Group { name, ..group }).collect();
        Self { groups, group_of }.keeping(|_, group| group.functions > 0)
    }

    /// Leaves out the other groups.
    pub fn keeping(self, keep: impl Fn(GroupId, &Group) -> bool) -> Self {
        let mut groups = IndexVec::new();
        let renumbered: IndexVec<GroupId, _> = self
            .groups
            .into_iter_enumerated()
            .map(|(id, group)| keep(id, &group).then(|| groups.push(group)))
            .collect();
        Self { groups, group_of: self.group_of.into_iter().map(|group| renumbered[group?]).collect() }
    }

    /// The functions in the groups.
    pub fn members(&self) -> impl Iterator<Item = RowId> {
        self.group_of.iter_enumerated().filter(|(_, group)| group.is_some()).map(|(id, _)| id)
    }

    pub fn sum(&self, functions: &Functions) -> Group {
        let mut sum = Group::of(self.members().map(|id| &functions[id]));
        self.groups.iter().for_each(|group| sum.time.add(group.time));
        sum
    }

    /// Ties go to the one with more calls, then more bytes.
    pub fn sorted(&self, sort: Sort) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups.iter().collect();
        groups.sort_by_key(|&group| {
            let figures = match sort {
                Sort::Calls => [group.calls, group.calls, group.size],
                Sort::Total => [group.total_ns, group.calls, group.size],
                Sort::SelfTime => [group.time.self_ns, group.calls, group.size],
                Sort::P50 | Sort::P90 | Sort::P99 | Sort::Max => {
                    let figure = sort.percentile().and_then(|position| group.percentiles[position]);
                    [figure.map_or(0, |figure| figure.ns), group.total_ns, group.calls]
                }
                Sort::Size => [group.size, group.calls, 0],
                Sort::Unused => [group.bytes.unused, group.calls, group.size],
                Sort::Name => [0; 3],
            };
            (Reverse(figures), group.name.as_str())
        });
        groups
    }
}
