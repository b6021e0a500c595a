//! Gathers functions into the rows that a report shows: one each, or by label, crate or generic function.

use std::cmp::Reverse;

use index_vec::IndexVec;
use indexmap::IndexMap;

use super::summary::{FunctionTotals, Summary};
use crate::matching::RowId;

index_vec::define_index_type! {
    /// A group among those of one [`Grouping`].
    pub struct GroupId = u32;
    DEFAULT = GroupId::new(0);
}

/// Whether each function passes the filters.
pub type Shown = IndexVec<RowId, bool>;

#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    /// The row of its first function.
    pub first: RowId,
    pub functions: usize,
    pub called: usize,
    /// Functions with no count.
    pub skipped: usize,
    pub inlined: bool,
    pub size: u64,
    /// The bytes of its functions that never ran.
    pub unused_size: u64,
    pub calls: u64,
    /// The calls that a trace has events for.
    pub timed_calls: u64,
    /// The time with any of its functions on the stack.
    pub total_ns: u64,
    /// The time with one of them innermost.
    pub self_ns: u64,
}

impl Group {
    /// Whether all of it is known never to have run.
    pub fn is_unused(&self) -> bool {
        self.called == 0 && self.skipped == 0
    }

    /// Whether its figures mean anything: none do when all of it was skipped.
    pub fn is_counted(&self) -> bool {
        self.skipped < self.functions
    }

    /// The number of its functions that never ran.
    pub fn unused(&self) -> usize {
        self.functions - self.called - self.skipped
    }

    fn add(&mut self, row: &FunctionTotals) {
        self.functions += 1;
        self.inlined |= row.inlined;
        self.size = self.size.saturating_add(row.function.size);
        match row.calls {
            None => self.skipped += 1,
            Some(0) => self.unused_size = self.unused_size.saturating_add(row.function.size),
            Some(calls) => {
                self.called += 1;
                self.calls = self.calls.saturating_add(calls);
            }
        }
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
    /// Most bytes first
    Size,
    /// Most bytes that never ran first
    Unused,
    /// Alphabetical
    Name,
}

#[derive(Clone, Default)]
pub struct Grouping {
    pub groups: IndexVec<GroupId, Group>,
    /// The group of each row of the summary, unless it is filtered out.
    pub group_of: IndexVec<RowId, Option<GroupId>>,
}

impl Grouping {
    /// One group for each shown function.
    pub fn each(summary: &Summary, shown: &Shown) -> Self {
        Self::new(summary, shown, |id, row| (Some(id), row.function.name.clone()))
    }

    /// One group for each name that `name` gives.
    pub fn by(summary: &Summary, shown: &Shown, name: impl Fn(&FunctionTotals) -> String) -> Self {
        Self::new(summary, shown, |_, row| (None, name(row)))
    }

    fn new(summary: &Summary, shown: &Shown, key: impl Fn(RowId, &FunctionTotals) -> (Option<RowId>, String)) -> Self {
        let mut groups = IndexMap::new();
        let group = |(id, &is_shown): (RowId, &bool)| {
            is_shown.then(|| {
                let row = summary.row(id);
                let entry = groups.entry(key(id, &row));
                let group = GroupId::new(entry.index());
                entry.or_insert_with(|| Group { first: id, ..Group::default() }).add(&row);
                group
            })
        };
        let group_of = shown.iter_enumerated().map(group).collect();
        Self { groups: groups.into_iter().map(|((_, name), group)| Group { name, ..group }).collect(), group_of }
    }

    /// The sum of the groups. It has no total time, as their frames may enclose each other.
    pub fn whole(&self) -> Group {
        self.groups.iter().fold(Group::default(), |sum, group| Group {
            functions: sum.functions + group.functions,
            called: sum.called + group.called,
            skipped: sum.skipped + group.skipped,
            size: sum.size.saturating_add(group.size),
            unused_size: sum.unused_size.saturating_add(group.unused_size),
            calls: sum.calls.saturating_add(group.calls),
            timed_calls: sum.timed_calls + group.timed_calls,
            self_ns: sum.self_ns.saturating_add(group.self_ns),
            ..sum
        })
    }

    /// Ties go to the one with more calls, then more bytes.
    pub fn sorted(&self, sort: Sort) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups.iter().collect();
        groups.sort_by_key(|&group| {
            let figures = match sort {
                Sort::Calls => [group.calls, group.calls, group.size],
                Sort::Total => [group.total_ns, group.calls, group.size],
                Sort::SelfTime => [group.self_ns, group.calls, group.size],
                Sort::Size => [group.size, group.calls, 0],
                Sort::Unused => [group.unused_size, group.calls, group.size],
                Sort::Name => [0; 3],
            };
            (Reverse(figures), group.name.as_str())
        });
        groups
    }
}
