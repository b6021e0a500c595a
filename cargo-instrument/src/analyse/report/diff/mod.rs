//! Compares two runs, of one build or of two: what newly ran, what no longer runs, and what changed most.

mod limits;
mod lines;

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::io;

use index_vec::{IndexVec, index_vec};
use serde::Serialize;

use super::Report;
use super::groups::Group;
use super::table::{OVERVIEW_ROWS, Printer};
use super::text::{Column, HEADING, Row, Table, duration};
use super::totals::Status;
use crate::matching::RowId;
pub use limits::Limits;
use lines::LineChanges;

/// A row may sum any number of instances.
const IDS_SHOWN: usize = 3;

#[derive(Default, Serialize)]
pub struct Diff<'a> {
    pub newly_ran: Vec<Change<'a>>,
    pub no_longer_runs: Vec<Change<'a>>,
    pub changed: Vec<Change<'a>>,
    /// The rows that ran on one side at least, and whose figures on one side are not known.
    pub unknown: Vec<Change<'a>>,
    /// The rows that have no count on one side at least, and are not known to have run on the other.
    #[serde(skip)]
    uncounted: Vec<Change<'a>>,
    /// The rows with the same calls and self time. Their callees may still have changed.
    #[serde(skip)]
    steady: Vec<Change<'a>>,
    /// `None` unless both runs have lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<LineChanges<'a>>,
    /// Whether both runs have times to compare.
    #[serde(skip)]
    timed: bool,
}

#[derive(Serialize)]
pub struct Change<'a> {
    pub name: &'a str,
    /// That of a source function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<&'a str>,
    /// `None` where that run's profiles do not list it.
    pub old: Option<Figures>,
    pub new: Option<Figures>,
    /// If another row has its name, the ids of its functions: those of the new run, unless it lacks them.
    #[serde(skip)]
    ids: Vec<u32>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub calls: Option<u64>,
    /// Whether its self time is an estimate, or without times its calls.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// `None` unless both runs have times.
    #[serde(flatten)]
    pub times: Option<Times>,
    #[serde(skip)]
    status: Status,
}

/// A time that covers only some of the calls is unknown here: beside a whole one, it would read as a speed-up.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Times {
    pub total_ns: Option<u64>,
    pub self_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
}

impl Figures {
    fn of(group: &Group, timed: bool) -> Self {
        let times = group.known_times().filter(|_| !group.is_partly_timed());
        let [total_ns, self_ns] = times.map_or([None; 2], |times| times.map(Some));
        let [p50_ns, p90_ns, p99_ns, max_ns] = group.percentiles.map(|figure| times.and(figure)?.known());
        let times = Times { total_ns, self_ns, p50_ns, p90_ns, p99_ns, max_ns };
        Self {
            calls: group.known_calls(),
            estimated: if timed { group.is_self_estimated() } else { group.estimated },
            times: timed.then_some(times),
            status: if group.is_unused() { Status::NeverRan } else { group.status },
        }
    }

    fn plus(self, other: Self) -> Self {
        let sum = |one: Option<u64>, other: Option<u64>| Some(one?.saturating_add(other?));
        let times = self.times.zip(other.times).map(|(one, other)| Times {
            total_ns: sum(one.total_ns, other.total_ns),
            self_ns: sum(one.self_ns, other.self_ns),
            // Percentiles do not add up.
            ..Times::default()
        });
        Self {
            calls: sum(self.calls, other.calls),
            estimated: self.estimated || other.estimated,
            times,
            status: self.status.max(other.status),
        }
    }

    pub fn self_ns(self) -> Option<u64> {
        self.times?.self_ns
    }
}

impl Change<'_> {
    pub fn is_estimated(&self) -> bool {
        [self.old, self.new].iter().flatten().any(|side| side.estimated)
    }

    /// A figure of the old run and of the new. A run that does not list the row spent nothing in it.
    fn both(&self, figure: impl Fn(Figures) -> Option<u64>) -> [Option<u64>; 2] {
        [self.old, self.new].map(|side| side.map_or(Some(0), &figure))
    }

    /// How far its self time and its calls are known to have moved.
    fn size(&self) -> (u64, u64) {
        let moved = |[old, new]: [Option<u64>; 2]| old.zip(new).map_or(0, |(old, new)| old.abs_diff(new));
        (moved(self.both(Figures::self_ns)), moved(self.both(|side| side.calls)))
    }
}

impl<'a> Diff<'a> {
    pub fn new(old: &'a Report, new: &'a Report) -> Self {
        let timed = old.summary.is_timed() && new.summary.is_timed();
        // For each old row, and for each new one, the new row that both stand for.
        let mut old_pairs = index_vec![None; old.subject.len()];
        let mut new_pairs: IndexVec<RowId, _> = index_vec![None; new.subject.len()];
        if new.view.lists_functions() && !new.is_of_source() {
            old_pairs = new.summary.registry.counterparts(&old.summary.registry);
            old_pairs.iter().flatten().for_each(|&row| new_pairs[row] = Some(row));
        }
        // Instances that cannot be paired one to one are compared as a sum under their name, so none seems to come or go.
        let mut changes = BTreeMap::new();
        for (report, pairs, is_new) in [(old, &old_pairs, false), (new, &new_pairs, true)] {
            for group in &report.chosen().groups {
                let pair = pairs[group.first];
                let name = pair.map_or(group.name.as_str(), |row| &new.subject[row].name);
                let is_source_function = report.is_of_source() && report.view.lists_functions();
                let file = report.first(group).file.as_deref().filter(|_| is_source_function);
                let change = changes.entry((name, file, pair)).or_insert(Change {
                    name,
                    file,
                    old: None,
                    new: None,
                    ids: Vec::new(),
                });
                if is_new && change.new.is_none() {
                    change.ids.clear();
                }
                change.ids.extend(report.first(group).id.map(|id| id.0));
                let (side, figures) =
                    (if is_new { &mut change.new } else { &mut change.old }, Figures::of(group, timed));
                *side = Some(side.map_or(figures, |sum| sum.plus(figures)));
            }
        }
        let mut changes = Vec::from_iter(changes.into_values());
        for namesakes in changes.chunk_by_mut(|one, other| one.name == other.name) {
            if let [only] = namesakes {
                only.ids.clear();
            }
        }
        let mut diff = Self { timed, lines: new.is_of_source().then(|| LineChanges::new(old, new)), ..Self::default() };
        for change in changes {
            use Status::{NeverRan, Ran, Unknown};
            let is_untimed = timed && change.both(Figures::self_ns).contains(&None);
            match [change.old, change.new].map(|side| side.unwrap_or_default().status) {
                [NeverRan, NeverRan] => {}
                [NeverRan | Unknown, NeverRan | Unknown] => diff.uncounted.push(change),
                [NeverRan, Ran] => diff.newly_ran.push(change),
                [Ran, NeverRan] => diff.no_longer_runs.push(change),
                [Ran, Ran] if change.size() != (0, 0) => diff.changed.push(change),
                [Ran, Ran] if !is_untimed => diff.steady.push(change),
                _ => diff.unknown.push(change),
            }
        }
        for changes in [&mut diff.newly_ran, &mut diff.no_longer_runs, &mut diff.changed, &mut diff.unknown] {
            changes.sort_by_key(|change| Reverse(change.size()));
        }
        diff
    }

    pub fn has_estimates(&self) -> bool {
        [&self.newly_ran, &self.no_longer_runs, &self.changed, &self.unknown]
            .into_iter()
            .flatten()
            .any(Change::is_estimated)
    }

    pub fn print(&self, printer: &mut Printer) -> io::Result<()> {
        let (screen, view) = (printer.screen, printer.report.view);
        let row = |change: &Change| {
            let mut cells = Vec::from(compared(change.both(|side| side.calls), |calls| screen.count(calls)));
            if self.timed {
                cells.extend(compared(change.both(Figures::self_ns), duration));
            }
            // The last three cells are the times, or else the calls.
            let [old, new] = [change.old, change.new].map(|side| side.is_some_and(|side| side.estimated));
            for (cell, _) in cells.iter_mut().rev().zip([new, old, old || new]).filter(|(cell, is)| *is && *cell != "?")
            {
                cell.insert(0, '~');
            }
            let mut remarks = Vec::from_iter(change.ids.iter().take(IDS_SHOWN).map(|id| format!("#{id}")));
            remarks.extend((change.ids.len() > IDS_SHOWN).then(|| "…".to_owned()));
            remarks.extend(change.file.map(str::to_owned));
            remarks.extend(change.old.is_none().then(|| "not in the old profile".to_owned()));
            remarks.extend(change.new.is_none().then(|| "not in the new profile".to_owned()));
            Row { cells, name: change.name.to_owned(), remarks, ..Row::default() }
        };
        printer.headline()?;
        let sections = [
            ("Newly ran", &self.newly_ran),
            ("No longer runs", &self.no_longer_runs),
            ("Changed most", &self.changed),
            ("Cannot be compared: not counted or not timed in full", &self.unknown),
        ];
        for (title, changes) in sections {
            let mut columns = vec![Column::figure("calls"), Column::figure("old"), Column::figure("new")];
            if self.timed {
                columns.extend([Column::figure("self"), Column::detail("old self"), Column::detail("new self")]);
            }
            let rows = changes.iter().take(view.limit().unwrap_or(OVERVIEW_ROWS)).map(row).collect();
            printer.section(Some(title), &Table { columns, name_heading: view.by().noun(), rows }, changes.len())?;
        }
        self.lines.iter().try_for_each(|lines| lines.print(printer))?;
        if sections.iter().all(|(_, changes)| changes.is_empty()) && self.lines.iter().all(LineChanges::is_empty) {
            screen.paragraph(printer.out, HEADING, "No difference from the old run.")?;
        }
        printer.notes()
    }
}

/// The difference, the old figure and the new.
fn compared([old, new]: [Option<u64>; 2], show: impl Fn(u64) -> String) -> [String; 3] {
    let difference = old.zip(new).map(|(old, new)| match new.cmp(&old) {
        Ordering::Less => format!("-{}", show(old - new)),
        Ordering::Equal => "0".to_owned(),
        Ordering::Greater => format!("+{}", show(new - old)),
    });
    [difference, old.map(&show), new.map(&show)].map(|cell| cell.unwrap_or_else(|| "?".to_owned()))
}
