//! Compares two runs, of one build or of two: what newly ran, what no longer runs, and what changed most.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use index_vec::{IndexVec, index_vec};
use serde::Serialize;

use super::Report;
use super::groups::Group;
use super::table::{OVERVIEW_ROWS, Printer};
use super::text::{Column, HEADING, Row, Table, duration};
use crate::matching::RowId;

/// A row may sum any number of instances.
const IDS_SHOWN: usize = 3;

#[derive(Default, Serialize)]
pub struct Diff<'a> {
    pub newly_ran: Vec<Change<'a>>,
    pub no_longer_runs: Vec<Change<'a>>,
    pub changed: Vec<Change<'a>>,
    /// Whether both runs have times to compare.
    #[serde(skip)]
    timed: bool,
}

#[derive(Serialize)]
pub struct Change<'a> {
    pub name: &'a str,
    /// `None` where that run's profiles do not list it.
    pub old: Option<Figures>,
    pub new: Option<Figures>,
    /// If another row has its name, the ids of its functions: those of the new run, unless it lacks them.
    #[serde(skip)]
    ids: Vec<u32>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub calls: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_ns: Option<u64>,
    #[serde(skip)]
    skipped: bool,
}

impl Figures {
    fn add(&mut self, group: &Group, timed: bool) {
        let plus = |sum: Option<u64>, time| timed.then(|| sum.unwrap_or(0).saturating_add(time));
        self.calls = self.calls.saturating_add(group.calls);
        self.total_ns = plus(self.total_ns, group.total_ns);
        self.self_ns = plus(self.self_ns, group.self_ns);
        self.skipped |= group.skipped > 0;
    }
}

impl Change<'_> {
    fn sides(&self) -> [Figures; 2] {
        [self.old, self.new].map(Option::unwrap_or_default)
    }

    /// How far its self time and its calls moved.
    fn size(&self) -> (u64, u64) {
        let [old, new] = self.sides();
        (old.self_ns.unwrap_or(0).abs_diff(new.self_ns.unwrap_or(0)), old.calls.abs_diff(new.calls))
    }
}

impl<'a> Diff<'a> {
    pub fn new(old: &'a Report, new: &'a Report) -> Self {
        let timed = old.summary.is_traced() && new.summary.is_traced();
        // For each old row, and for each new one, the new row that both stand for.
        let mut old_pairs = index_vec![None; old.summary.registry.len()];
        let mut new_pairs: IndexVec<RowId, _> = index_vec![None; new.summary.registry.len()];
        if new.view.lists_functions() {
            old_pairs = new.summary.registry.counterparts(&old.summary.registry);
            old_pairs.iter().flatten().for_each(|&row| new_pairs[row] = Some(row));
        }
        // Instances that cannot be paired one to one are compared as a sum under their name, so none seems to come or go.
        let mut changes = BTreeMap::new();
        for (report, pairs, is_new) in [(old, &old_pairs, false), (new, &new_pairs, true)] {
            for group in &report.chosen().groups {
                let pair = pairs[group.first];
                let name = pair.map_or(group.name.as_str(), |row| &new.summary.registry.function(row).name);
                let change =
                    changes.entry((name, pair)).or_insert(Change { name, old: None, new: None, ids: Vec::new() });
                if is_new && change.new.is_none() {
                    change.ids.clear();
                }
                change.ids.push(report.summary.registry.function(group.first).id.0);
                if is_new { &mut change.new } else { &mut change.old }.get_or_insert_default().add(group, timed);
            }
        }
        let mut changes = Vec::from_iter(changes.into_values());
        for namesakes in changes.chunk_by_mut(|one, other| one.name == other.name) {
            if let [only] = namesakes {
                only.ids.clear();
            }
        }
        let mut diff = Self { timed, ..Self::default() };
        for change in changes.into_iter().filter(|change| change.size() != (0, 0)) {
            let [old, new] = change.sides();
            match (old.calls, new.calls) {
                // Where it had no probe, nothing is known to compare.
                (0, _) if old.skipped => {}
                (_, 0) if new.skipped => {}
                (0, 1..) => diff.newly_ran.push(change),
                (1.., 0) => diff.no_longer_runs.push(change),
                _ => diff.changed.push(change),
            }
        }
        for changes in [&mut diff.newly_ran, &mut diff.no_longer_runs, &mut diff.changed] {
            changes.sort_by_key(|change| Reverse(change.size()));
        }
        diff
    }

    pub fn print(&self, printer: &mut Printer) -> io::Result<()> {
        let (screen, view) = (printer.screen, printer.report.view);
        let row = |change: &Change| {
            let [old, new] = change.sides();
            let count = |number| screen.count(number);
            let mut cells = vec![signed(old.calls, new.calls, count), count(old.calls), count(new.calls)];
            if let (true, old, new) = (self.timed, old.self_ns.unwrap_or(0), new.self_ns.unwrap_or(0)) {
                cells.extend([signed(old, new, duration), duration(old), duration(new)]);
            }
            let mut remarks = Vec::from_iter(change.ids.iter().take(IDS_SHOWN).map(|id| format!("#{id}")));
            remarks.extend((change.ids.len() > IDS_SHOWN).then(|| "…".to_owned()));
            remarks.extend(change.old.is_none().then(|| "not in the old profile".to_owned()));
            remarks.extend(change.new.is_none().then(|| "not in the new profile".to_owned()));
            Row { cells, name: change.name.to_owned(), remarks, ..Row::default() }
        };
        printer.headline()?;
        let sections =
            [("Newly ran", &self.newly_ran), ("No longer runs", &self.no_longer_runs), ("Changed most", &self.changed)];
        for (title, changes) in sections {
            let mut columns = vec![Column::figure("calls"), Column::figure("old"), Column::figure("new")];
            if self.timed {
                columns.extend([Column::figure("self"), Column::detail("old self"), Column::detail("new self")]);
            }
            let rows = changes.iter().take(view.limit().unwrap_or(OVERVIEW_ROWS)).map(row).collect();
            printer.section(Some(title), &Table { columns, name_heading: view.by().noun(), rows }, changes.len())?;
        }
        if sections.iter().all(|(_, changes)| changes.is_empty()) {
            screen.paragraph(printer.out, HEADING, "No difference from the old run.")?;
        }
        printer.notes()
    }
}

fn signed(old: u64, new: u64, show: impl Fn(u64) -> String) -> String {
    match new.cmp(&old) {
        std::cmp::Ordering::Less => format!("-{}", show(old - new)),
        std::cmp::Ordering::Equal => "0".to_owned(),
        std::cmp::Ordering::Greater => format!("+{}", show(new - old)),
    }
}
