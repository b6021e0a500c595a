//! What the user asks to see: which functions, gathered how, in what order and how many.

use anyhow::Result;

use super::groups::{Grouping, Shown, Sort};
use super::summary::Summary;
use super::totals::{FunctionTotals, Functions, Status};
use crate::model::names::generics;
use crate::model::patterns::{Patterns, Spellings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// A row for each function: under `lines`, as the source has them
    Function,
    /// A row for each function that has code of its own, even under `lines`
    Symbol,
    /// A row for each source file
    File,
    /// A row for each label
    Label,
    /// A row for each crate or top namespace
    Crate,
}

impl By {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Function | Self::Symbol => "function",
            Self::File => "file",
            Self::Label => "label",
            Self::Crate => "crate",
        }
    }
}

/// The arguments that mean nothing for the calls of single functions.
const WHOLE_RUN_VIEWS: [&str; 7] = ["by", "diff", "tree", "unused", "sort", "unfold", "source"];

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "What to show")]
pub struct View {
    /// What a row is [default: function]
    #[arg(long, value_name = "WHAT", visible_alias = "group-by")]
    by: Option<By>,
    /// Show the instances of a generic function or template as one row
    #[arg(long)]
    fold_generics: bool,
    /// Under `lines`, list each function's instances and inlined copies below it
    #[arg(long, conflicts_with_all = ["by", "fold_generics", "diff", "tree", "source"])]
    pub(super) unfold: bool,
    /// Under `lines`, show the source files that match, with a count beside each line [default: all]
    #[arg(long, value_name = "GLOB", num_args = 0..=1, default_missing_value = "*")]
    #[arg(conflicts_with_all = ["by", "fold_generics", "sort", "diff", "tree", "limit"])]
    pub source: Vec<String>,
    /// Leave the text of source files out of an HTML report
    #[arg(long, conflicts_with = "source")]
    pub(super) no_source: bool,
    /// The order of the rows [default: self where there are times, else calls]
    #[arg(long, value_name = "KEY")]
    pub(super) sort: Option<Sort>,
    /// Keep the functions that match this glob, or whose name contains this text
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Leave out the functions that match this glob, or whose name contains this text
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Keep the functions of this label
    #[arg(id = "only-label", long = "label", value_name = "LABEL")]
    label: Vec<String>,
    /// Keep the rows that ran
    #[arg(long, conflicts_with = "unused")]
    used: bool,
    /// Keep the rows of which nothing ran
    #[arg(long)]
    pub(super) unused: bool,
    /// Show only the call tree
    #[arg(long, conflicts_with_all = ["diff", "unused", "sort"])]
    pub(super) tree: bool,
    /// Show who calls the functions that match, with the calls and their time
    #[arg(long, value_name = "GLOB", conflicts_with_all = WHOLE_RUN_VIEWS)]
    pub(super) callers: Vec<String>,
    /// Show what the functions that match call, with the calls and their time
    #[arg(long, value_name = "GLOB", conflicts_with_all = WHOLE_RUN_VIEWS)]
    pub(super) callees: Vec<String>,
    /// Show the call trees of the 5 slowest traced calls to the functions that match, or of --limit many
    #[arg(long, value_name = "GLOB", conflicts_with_all = WHOLE_RUN_VIEWS)]
    pub(super) slowest: Vec<String>,
    /// The most rows in a table [default: 30 in the overview and with --diff, else all]
    #[arg(long, value_name = "N", visible_alias = "top")]
    limit: Option<usize>,
    /// Show every row
    #[arg(id = "all-rows", long = "all", conflicts_with = "limit")]
    pub(super) all: bool,
    /// Set where source functions are not to be had on both sides of a comparison.
    #[arg(skip)]
    only_symbols: bool,
}

impl View {
    pub(super) fn by(&self) -> By {
        self.by.filter(|&by| by != By::Symbol).unwrap_or(By::Function)
    }

    /// Keeps to what both runs of a comparison have.
    pub fn prepare_comparison(&mut self, runs: [&Summary; 2]) {
        self.only_symbols = runs.iter().any(|summary| self.source_functions(summary).is_none());
    }

    /// The source functions, if the rows are made of them and not of symbols. Only symbols have times.
    pub(super) fn source_functions<'a>(&self, summary: &'a Summary) -> Option<&'a Functions> {
        summary.source_functions().filter(|_| !self.only_symbols && self.by != Some(By::Symbol) && !summary.is_timed())
    }

    /// A test of whether `--source` asks for a file.
    pub(super) fn source_matcher(&self) -> Result<impl Fn(&str) -> bool> {
        let globs = Patterns::new(self.source.iter().map(String::as_str))?;
        Ok(move |path: &str| {
            let contains = |text: &String| path.contains(text.trim_start_matches("./"));
            let name = path.rsplit('/').next();
            self.source.iter().any(contains) || !globs.matching([path].into_iter().chain(name)).is_empty()
        })
    }

    pub(super) fn limit(&self) -> Option<usize> {
        self.limit.or(self.all.then_some(usize::MAX))
    }

    pub(super) fn shows_neighbours(&self) -> bool {
        !self.callers.is_empty() || !self.callees.is_empty()
    }

    pub(super) fn filters_tree(&self) -> bool {
        self.tree && !self.filter.is_empty()
    }

    pub(super) fn needs_times(&self) -> bool {
        self.tree || self.shows_neighbours() || self.sort.is_some_and(Sort::needs_times)
    }

    /// Whether each row is one function.
    pub(super) fn lists_functions(&self) -> bool {
        self.by() == By::Function && !self.fold_generics
    }

    /// Whether it asks for one listing rather than the overview.
    pub(super) fn is_particular(&self) -> bool {
        let filtered = !self.filter.is_empty() || !self.label.is_empty() || self.used || self.unused;
        filtered || self.by.is_some() || self.sort.is_some() || self.fold_generics || self.unfold
    }

    /// Whether the call tree ignores a call that stays within one row, as between two functions of one label.
    pub(super) fn folds_calls(&self) -> bool {
        self.by() != By::Function
    }

    /// Refuses a label that the summary lacks, and warns of a pattern that matches nothing in it.
    pub fn check_names(&self, summary: &Summary, warnings: &mut Vec<String>) -> Result<()> {
        self.label.iter().try_for_each(|label| summary.check_label(label))?;
        for pattern in self.filter.iter().chain(&self.hide) {
            let matches = matcher(std::slice::from_ref(pattern))?;
            if !summary.every_function().any(matches) {
                warnings.push(format!("`{pattern}` matches no function in the profiles"));
            }
        }
        Ok(())
    }

    /// Whether each function passes the filters on names and labels.
    pub(super) fn shown(&self, functions: &Functions) -> Result<Shown> {
        let (kept, hidden) = (matcher(&self.filter)?, matcher(&self.hide)?);
        let shown = |function: &FunctionTotals| {
            (self.label.is_empty() || self.label.contains(&function.label))
                && (self.filter.is_empty() || kept(function))
                && (self.hide.is_empty() || !hidden(function))
        };
        Ok(functions.iter().map(shown).collect())
    }

    /// Applies `--used` and `--unused`. They judge whole rows, so a row of which any part ran is not unused.
    pub(super) fn by_status(&self, grouping: Grouping) -> Grouping {
        match (self.used, self.unused) {
            (true, _) => grouping.keeping(|_, group| group.status == Status::Ran),
            (_, true) => grouping.keeping(|_, group| group.is_unused()),
            _ => grouping,
        }
    }

    /// The filters as the user wrote them, if there are any.
    pub(super) fn filters(&self) -> Option<String> {
        let lists = [("--label", &self.label), ("--filter", &self.filter), ("--hide", &self.hide)];
        let lists = lists.into_iter().flat_map(|(flag, values)| values.iter().map(move |it| format!("{flag} {it}")));
        let switches = [("--used", self.used), ("--unused", self.unused)].into_iter().filter(|&(_, is_on)| is_on);
        let flags = Vec::from_iter(lists.chain(switches.map(|(flag, _)| flag.to_owned())));
        (!flags.is_empty()).then(|| flags.join(" "))
    }

    /// The crates, files or folded functions, if it asks for them. Every report has the functions and the labels already.
    pub(super) fn other_grouping(&self, functions: &Functions, shown: &Shown) -> Option<Grouping> {
        self.named_grouping(functions, shown).map(|grouping| self.by_status(grouping))
    }

    /// The same, whether its rows ran or not.
    pub(super) fn named_grouping(&self, functions: &Functions, shown: &Shown) -> Option<Grouping> {
        let name: fn(&FunctionTotals) -> String = match self.by() {
            By::Crate => |function| spellings(function).root().unwrap_or("(none)").to_owned(),
            By::Function if self.fold_generics => |function| generics::fold(&function.name),
            By::File => FunctionTotals::file_or_unknown,
            By::Function | By::Symbol | By::Label => return None,
        };
        Some(Grouping::by(functions, shown, name))
    }
}

fn spellings(function: &FunctionTotals) -> Spellings<'_> {
    Spellings::new(&function.symbol, &function.name, &function.aliases)
}

/// A test of whether any of the patterns takes a function.
pub(super) fn matcher(patterns: &[String]) -> Result<impl Fn(&FunctionTotals) -> bool> {
    let globs = Patterns::new(patterns.iter().map(String::as_str))?;
    Ok(move |function: &FunctionTotals| {
        patterns.iter().any(|text| function.name.contains(text))
            || !globs.matching(spellings(function).all()).is_empty()
    })
}
