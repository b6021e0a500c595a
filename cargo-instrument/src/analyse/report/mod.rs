//! Sums profiles and shows them. A [`Summary`] has a row for each function, a [`View`] filters and groups the rows,
//! the call paths of timings and traces time the groups, and a [`Format`] writes the resulting [`Report`].

mod coverage;
mod diff;
mod fold;
mod formats;
mod gates;
mod groups;
mod markdown;
mod neighbours;
mod notes;
mod replay;
mod shorten;
mod slowest;
mod summary;
mod table;
pub mod text;
mod time_notes;
mod timed;
mod times;
mod timing;
mod totals;
mod traced;
mod tree;
mod view;
mod window;

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Write;

use anyhow::{Result, ensure};

use coverage::CoveredFile;
use diff::Diff;
pub use diff::Limits;
pub use formats::Format;
pub use gates::Gates;
use groups::{Group, Grouping, Sort};
use neighbours::{Neighbourhood, Neighbours, Side};
use replay::Thread;
use slowest::SlowCall;
pub use summary::Summary;
use table::Printer;
pub use text::Screen;
use timing::Measure;
use totals::{FunctionTotals, Functions};
use tree::CallTree;
use view::By;
pub use view::View;
pub use window::{Snapshot, Start};

const FROM_SUMS: &str = "\n  = help: `--sort max`, `--tree`, `--callers` and the formats `html` and `flamegraph` \
    work from the sums\n  = help: `--trace-keep last` or `--trace-min 1ms` keeps a long trace small";

pub struct Report<'a> {
    summary: &'a Summary,
    view: &'a View,
    format: Format,
    threads: Vec<Thread<'a>>,
    /// What the rows are made of: the source functions under `lines`, else the symbols.
    subject: &'a Functions,
    /// Of the subject, as are the other groupings.
    functions: Grouping,
    labels: Grouping,
    /// The crates, files or folded functions, if the view asks for them.
    other: Option<Grouping>,
    /// Every function, whatever the filters.
    whole: Group,
    /// The functions in the rows that pass the filters.
    shown: Group,
    /// Over [`Self::chosen`]. It is empty where the format has no use for it.
    tree: CallTree,
    /// `None` unless the view asks for callers or callees.
    neighbours: Option<Neighbours>,
    slowest: Vec<SlowCall>,
}

impl<'a> Report<'a> {
    pub fn new(summary: &'a Summary, view: &'a View, format: Format) -> Result<Self> {
        let needs_events = !view.slowest.is_empty() || format.is_timeline();
        ensure!(
            summary.is_traced() || !needs_events,
            "{} needs the events of single calls, and the profiles hold only {}: record them with `--probe trace`{}",
            if format.is_timeline() { "a timeline" } else { "`--slowest`" },
            if summary.is_timed() { "sums" } else { "counts" },
            if summary.is_timed() { FROM_SUMS } else { "" }
        );
        ensure!(
            summary.is_timed() || !view.needs_times(),
            "this report needs times, and the profiles hold only counts: record them with `--probe time` or \
             `--probe trace`"
        );
        let needs_lines = view.unfold || !view.source.is_empty() || matches!(format, Format::Lcov | Format::Cobertura);
        if needs_lines {
            summary.check_has_lines()?;
            ensure!(view.source_functions(summary).is_some(), "lines cannot be shown together with times");
        }
        match format {
            Format::Fdata => summary.check_has_blocks()?,
            Format::LlvmSample => summary.check_has_lines()?,
            _ => {}
        }
        let subject = view.source_functions(summary).unwrap_or(&summary.symbols);
        let shown = &view.shown(subject)?;
        let threads = replay::threads(summary)?;
        let mut functions = view.by_status(Grouping::each(subject, shown));
        let labels = Grouping::by(subject, shown, |function| function.label.clone());
        let mut labels = if view.by() == By::Label {
            view.by_status(labels)
        } else {
            let used: HashSet<_> = functions.groups.iter().map(|function| labels.group_of[function.first]).collect();
            labels.keeping(|label, _| used.contains(&Some(label)))
        };
        let mut other = view.other_grouping(subject, shown);
        // In a terminal, a chain of recursive calls would crowd out everything else.
        let mut tree = CallTree::new(view.folds_calls() || matches!(format, Format::Table | Format::Markdown));
        let mut neighbours = Neighbours::new(view, subject)?;
        let mut groupings =
            if view.by() == By::Label { vec![&mut functions, &mut labels] } else { vec![&mut labels, &mut functions] };
        groupings.extend(&mut other);
        let (grown, related) = (format.shows_tree().then_some(&mut tree), neighbours.as_mut());
        let time = Measure { groupings: &mut groupings, tree: grown, neighbours: related }.run(summary, &threads)?;
        let shown = groupings.last().map(|chosen| chosen.sum(subject)).unwrap_or_default();
        let whole = Group::of(subject).timed(time);
        let slowest = slowest::find(view, subject, &threads, other.as_ref().unwrap_or(&functions))?;
        let report = Self {
            summary,
            view,
            format,
            threads,
            subject,
            functions,
            labels,
            other,
            whole,
            shown,
            tree,
            neighbours,
            slowest,
        };
        ensure!(
            view.source.is_empty() || !report.source_files()?.is_empty(),
            "no source file with counts matches `{}`\n  = help: `report --by file` lists the files",
            view.source.join("` or `")
        );
        Ok(report)
    }

    /// Whether its functions are those of the source.
    fn is_of_source(&self) -> bool {
        self.view.source_functions(self.summary).is_some()
    }

    fn first(&self, group: &Group) -> &FunctionTotals {
        &self.subject[group.first]
    }

    /// One group for each symbol that passes the filters, whatever the subject is.
    fn symbols(&self) -> Result<Cow<'_, Grouping>> {
        if self.is_of_source() {
            self.each_of(&self.summary.symbols).map(Cow::Owned)
        } else {
            Ok(Cow::Borrowed(&self.functions))
        }
    }

    fn each_of(&self, functions: &Functions) -> Result<Grouping> {
        Ok(self.view.by_status(Grouping::each(functions, &self.view.shown(functions)?)))
    }

    /// The files in which the functions that pass the filters have lines.
    fn covered_files(&self) -> Vec<CoveredFile<'_>> {
        let coverage = self.summary.coverage.as_ref().filter(|_| self.is_of_source());
        coverage.map(|coverage| coverage.files_of(self.functions.members())).unwrap_or_default()
    }

    /// The same without the files that no tool on this machine could open.
    fn project_files(&self) -> Vec<CoveredFile<'_>> {
        self.covered_files().into_iter().filter(|covered| !covered.file.is_foreign()).collect()
    }

    /// Those that `--source` asks for.
    fn source_files(&self) -> Result<Vec<CoveredFile<'_>>> {
        let matches = self.view.source_matcher()?;
        let files = if self.view.source == ["*"] { self.project_files() } else { self.covered_files() };
        Ok(files.into_iter().filter(|covered| matches(&covered.file.path)).collect())
    }

    /// `None` if some profile does not say, or if a trace kept no event of any thread.
    fn thread_count(&self) -> Option<usize> {
        let timed = self.summary.timed.as_ref().map(|timed| timed.timings().threads as usize);
        let count = replay::count(&self.threads).saturating_add(timed.unwrap_or(0));
        (timed != Some(0) && count != 0).then_some(count)
    }

    /// The functions whose neighbours the view asks for, with those neighbours that pass the filters.
    fn neighbours_on(&self, side: Side) -> Vec<Neighbourhood> {
        let Some(neighbours) = &self.neighbours else { return Vec::new() };
        let shown: HashSet<_> = self.functions.members().map(|row| neighbours.grouping.group_of[row]).collect();
        let mut all = neighbours.on(side);
        all.iter_mut().for_each(|it| it.edges.retain(|(other, _)| other.is_none() || shown.contains(other)));
        all
    }

    /// The rows that the view asks for.
    fn chosen(&self) -> &Grouping {
        self.other.as_ref().unwrap_or(if self.view.by() == By::Label { &self.labels } else { &self.functions })
    }

    fn sort(&self) -> Sort {
        self.view.sort.unwrap_or(if self.summary.is_timed() { Sort::SelfTime } else { Sort::Calls })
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
            warnings.extend(self.dropped_detail().into_iter().chain(self.calls_only_note()).chain(self.pruned_paths()));
        }
        if self.summary.timed.is_some() && (self.format.is_timeline() || !self.view.slowest.is_empty()) {
            warnings.push("the profiles of `time` hold no single calls, so only the traces are shown".to_owned());
        }
        let old_dropped = old.and_then(Report::dropped_detail);
        warnings.extend(old_dropped.map(|dropped| format!("the old run is not timed in full. {dropped}")));
        if self.format.feeds_an_optimiser() {
            warnings.extend(formats::optimisers::warnings(self));
        }
        if self.format == Format::Chrome {
            warnings.extend(formats::chrome::size_warning(self));
        }
        warnings
    }

    /// The same for what is no fault: what the report leaves out.
    pub fn asides(&self) -> Vec<String> {
        let filter = self.filter_note().filter(|_| !self.format.shows_notes());
        let mut asides = Vec::from_iter(filter.map(|note| format!("{note} In all, {}.", self.totals(Screen::PLAIN))));
        asides.extend(self.window_note().filter(|_| !self.format.shows_notes()));
        if matches!(self.format, Format::Csv | Format::Folded | Format::Flamegraph) {
            asides.extend(self.overhead_note());
        }
        if self.format == Format::Folded {
            asides.extend(self.sampling_note());
        }
        if matches!(self.format, Format::Lcov | Format::Cobertura) {
            asides.extend(self.omissions());
        }
        asides
    }

    /// Writes the few tables that `run` and `test` end with.
    pub fn write_short(&self, screen: Screen, out: &mut dyn Write) -> Result<()> {
        Ok(Printer { report: self, screen, out }.print_short()?)
    }

    /// Writes the report, or with `old`, how this run differs from that one.
    pub fn write(&self, old: Option<&Report>, screen: Screen, out: &mut dyn Write) -> Result<()> {
        let diff = old.map(|old| Diff::new(old, self));
        let screen = if self.format == Format::Markdown { Screen::MARKDOWN } else { screen };
        match (self.format, &diff) {
            (Format::Table, None) if !self.view.source.is_empty() => {
                Printer { report: self, screen, out }.headline()?;
                formats::source::write(&self.source_files()?, screen, out)
            }
            (Format::Table | Format::Markdown, None) => Ok(Printer { report: self, screen, out }.print()?),
            (Format::Table | Format::Markdown, Some(diff)) => {
                Ok(diff.print(&mut Printer { report: self, screen, out })?)
            }
            (Format::Json, diff) => formats::json::write(self, diff.as_ref(), out),
            (Format::Csv, None) if self.view.shows_neighbours() => formats::csv::write_neighbours(self, out),
            (Format::Csv, None) => formats::csv::write(self, out),
            (Format::Csv, Some(diff)) => formats::csv::write_diff(diff, out),
            (Format::Html, diff) => formats::html::write(self, old.zip(diff.as_ref()), out),
            (Format::Chrome, _) => formats::chrome::write(self, out),
            (Format::Firefox, _) => formats::firefox::write(self, out),
            (Format::Folded, _) => formats::folded::write(self, out),
            (Format::Flamegraph, _) => formats::folded::write_flame_graph(self, out),
            (Format::Lcov, _) => formats::lcov::write(self, out),
            (Format::Cobertura, _) => formats::cobertura::write(self, out),
            (Format::Fdata, _) => formats::optimisers::fdata::write(self, out),
            (Format::LlvmSample, _) => formats::optimisers::llvm_sample::write(self, out),
            (Format::Order, _) => formats::optimisers::order::write(self, out),
            (Format::WasmSplit, _) => formats::optimisers::wasm_split::write(self, out),
            (Format::Functions, _) => formats::functions::write(self, out),
        }
    }
}
