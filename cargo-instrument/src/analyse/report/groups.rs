//! Gathers functions into the rows that a report shows: one each, or by label, crate or generic function.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::summary::{Row, Summary};

#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    /// The row of its first function.
    pub first: usize,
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
    /// The time with any of its functions on the stack, and with one of them innermost.
    pub total_ns: u64,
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

    fn add(&mut self, row: &Row) {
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
    pub groups: Vec<Group>,
    /// The group of each row of the summary, unless it is filtered out.
    pub of_row: Vec<Option<usize>>,
}

impl Grouping {
    /// One group for each shown function.
    pub fn each(summary: &Summary, shown: &[bool]) -> Self {
        Self::new(summary, shown, |index, row| (index, row.function.name.clone()))
    }

    /// One group for each name that `name` gives.
    pub fn by(summary: &Summary, shown: &[bool], name: impl Fn(&Row) -> String) -> Self {
        Self::new(summary, shown, |_, row| (0, name(row)))
    }

    fn new(summary: &Summary, shown: &[bool], key: impl Fn(usize, &Row) -> (usize, String)) -> Self {
        let mut groups = IndexMap::new();
        let group = |(index, row): (usize, Row)| {
            shown[index].then(|| {
                let entry = groups.entry(key(index, &row));
                let place = entry.index();
                entry.or_insert_with(|| Group { first: index, ..Group::default() }).add(&row);
                place
            })
        };
        let of_row = summary.rows().enumerate().map(group).collect();
        Self { groups: groups.into_iter().map(|((_, name), group)| Group { name, ..group }).collect(), of_row }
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
