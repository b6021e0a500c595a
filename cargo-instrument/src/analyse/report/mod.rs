//! Sums profiles and shows them. A [`Summary`] has a row for each function, a [`View`] filters and groups the rows,
//! one replay of any traces times the groups, and a [`Format`] writes the resulting [`Report`].

mod diff;
mod formats;
mod gates;
mod groups;
mod notes;
mod replay;
mod shorten;
mod summary;
mod table;
mod text;
mod timing;
mod tree;
mod view;

use std::collections::HashSet;
use std::io::Write;

use anyhow::{Result, ensure};

use diff::Diff;
pub use formats::Format;
pub use gates::Gates;
use groups::{Group, Grouping, Sort};
use replay::Thread;
pub use summary::Summary;
use table::Printer;
pub use text::Screen;
use tree::CallTree;
use view::By;
pub use view::View;

pub struct Report<'a> {
    summary: &'a Summary,
    view: &'a View,
    format: Format,
    threads: Vec<Thread<'a>>,
    functions: Grouping,
    labels: Grouping,
    /// The crates or folded functions, if the view asks for them.
    other: Option<Grouping>,
    /// Every function, whatever the filters.
    whole: Group,
    /// The functions in the rows that pass the filters.
    shown: Group,
    /// Over [`Self::chosen`]. It is empty where the format has no use for it.
    tree: CallTree,
}

impl<'a> Report<'a> {
    pub fn new(summary: &'a Summary, view: &'a View, format: Format) -> Result<Self> {
        let timed = view.tree || matches!(view.sort, Some(Sort::Total | Sort::SelfTime));
        ensure!(
            summary.is_traced() || !(timed || matches!(format, Format::Chrome | Format::Firefox)),
            "this report needs a trace, and the profiles hold only counts: record one with `--probe trace`"
        );
        let shown = &view.shown(summary)?;
        let threads = replay::threads(summary)?;
        let mut functions = view.by_status(Grouping::each(summary, shown));
        let labels = Grouping::by(summary, shown, |row| row.function.label.clone());
        let mut labels = if view.by() == By::Label {
            view.by_status(labels)
        } else {
            let used: HashSet<_> = functions.groups.iter().map(|function| labels.group_of[function.first]).collect();
            labels.keeping(|label, _| used.contains(&Some(label)))
        };
        let mut other = view.other_grouping(summary, shown);
        // In a terminal, a chain of recursive calls would crowd out everything else.
        let mut tree = CallTree::new(view.folds_calls() || format == Format::Table);
        let mut groupings =
            if view.by() == By::Label { vec![&mut functions, &mut labels] } else { vec![&mut labels, &mut functions] };
        groupings.extend(&mut other);
        let time = timing::measure(&threads, &mut groupings, format.shows_tree().then_some(&mut tree))?;
        let shown = groupings.last().map(|chosen| chosen.sum(summary)).unwrap_or_default();
        let whole = Group { time, ..Group::of(summary.rows()) };
        Ok(Self { summary, view, format, threads, functions, labels, other, whole, shown, tree })
    }

    fn thread_count(&self) -> usize {
        replay::count(&self.threads)
    }

    /// The rows that the view asks for.
    fn chosen(&self) -> &Grouping {
        self.other.as_ref().unwrap_or(if self.view.by() == By::Label { &self.labels } else { &self.functions })
    }

    fn sort(&self) -> Sort {
        self.view.sort.unwrap_or(if self.summary.is_traced() { Sort::SelfTime } else { Sort::Calls })
    }

    /// Groups in the view's order, up to its limit.
    fn listed<'g>(&self, grouping: &'g Grouping) -> Vec<&'g Group> {
        let mut groups = grouping.sorted(self.sort());
        groups.truncate(self.view.limit().unwrap_or(usize::MAX));
        groups
    }

    /// What the reader must be told apart from the report, because its format has no room for it.
    pub fn warnings(&self, old: Option<&Report>) -> Vec<String> {
        let traces = [Some(self), old].into_iter().flatten().flat_map(|report| &report.summary.traces);
        let damage = traces.filter_map(|traced| traced.damage.get());
        let mut warnings = Vec::from_iter(damage.map(|damage| format!("{damage}; its later events are left out")));
        if !self.format.shows_notes() {
            warnings.extend(self.dropped_detail().into_iter().chain(self.pruned_paths()));
        }
        let old_dropped = old.and_then(Report::dropped_detail);
        warnings.extend(old_dropped.map(|dropped| format!("the old run is not timed in full. {dropped}")));
        if self.format == Format::Chrome {
            warnings.extend(formats::chrome::size_warning(self));
        }
        warnings
    }

    /// The same for what is no fault: that the report is filtered.
    pub fn aside(&self) -> Option<String> {
        let filter = self.filter_note().filter(|_| !self.format.shows_notes())?;
        Some(format!("{filter} In all, {}.", Self::totals(&self.whole, Screen::PLAIN)))
    }

    /// Writes the few tables that `run` and `test` end with.
    pub fn write_short(&self, screen: Screen, out: &mut dyn Write) -> Result<()> {
        Ok(Printer { report: self, screen, out }.print_short()?)
    }

    /// Writes the report, or with `old`, how this run differs from that one.
    pub fn write(&self, old: Option<&Report>, screen: Screen, out: &mut dyn Write) -> Result<()> {
        let diff = old.map(|old| Diff::new(old, self));
        match (self.format, &diff) {
            (Format::Table, None) => Ok(Printer { report: self, screen, out }.print()?),
            (Format::Table, Some(diff)) => Ok(diff.print(&mut Printer { report: self, screen, out })?),
            (Format::Json, diff) => formats::json::write(self, diff.as_ref(), out),
            (Format::Csv, None) => formats::csv::write(self, out),
            (Format::Csv, Some(diff)) => formats::csv::write_diff(diff, out),
            (Format::Html, _) => formats::html::write(self, out),
            (Format::Chrome, _) => formats::chrome::write(self, out),
            (Format::Firefox, _) => formats::firefox::write(self, out),
            (Format::Folded, _) => formats::folded::write(self, out),
            (Format::Flamegraph, _) => formats::folded::write_flame_graph(self, out),
            (Format::Functions, _) => formats::functions::write(self, out),
        }
    }
}
