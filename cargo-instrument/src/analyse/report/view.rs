//! What the user asks to see: which functions, gathered how, in what order and how many.

use anyhow::Result;

use super::groups::{Grouping, Shown, Sort};
use super::shorten::fold_generics;
use super::summary::{FunctionTotals, Summary};
use crate::model::patterns::{Patterns, Spellings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// A row for each function
    Function,
    /// A row for each label
    Label,
    /// A row for each crate or top namespace
    Crate,
}

impl By {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Label => "label",
            Self::Crate => "crate",
        }
    }
}

#[derive(Default, clap::Args)]
#[command(next_help_heading = "What to show")]
pub struct View {
    /// What a row is [default: function]
    #[arg(long, value_name = "WHAT", visible_alias = "group-by")]
    by: Option<By>,
    /// Show the instances of a generic function or template as one row
    #[arg(long)]
    fold_generics: bool,
    /// The order of the rows [default: self for a trace, else calls]
    #[arg(long, value_name = "KEY")]
    pub(super) sort: Option<Sort>,
    /// Keep the functions that match this glob, or whose name contains this text
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Leave out the functions that match this glob, or whose name contains this text
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Keep the functions of this label
    #[arg(long, value_name = "LABEL")]
    label: Vec<String>,
    /// Keep the functions that ran
    #[arg(long, conflicts_with = "unused")]
    used: bool,
    /// Keep the functions that never ran
    #[arg(long)]
    pub(super) unused: bool,
    /// Show only a trace's call tree
    #[arg(long, conflicts_with_all = ["diff", "unused", "sort"])]
    pub(super) tree: bool,
    /// The most rows in a table [default: 30 in the overview and with --diff, else all]
    #[arg(long, value_name = "N", visible_alias = "top")]
    limit: Option<usize>,
    /// Show every row
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl View {
    pub(super) fn by(&self) -> By {
        self.by.unwrap_or(By::Function)
    }

    pub(super) fn limit(&self) -> Option<usize> {
        self.limit.or(self.all.then_some(usize::MAX))
    }

    /// Whether each row is one function.
    pub(super) fn lists_functions(&self) -> bool {
        self.by() == By::Function && !self.fold_generics
    }

    /// Whether it asks for one listing rather than the overview.
    pub(super) fn is_particular(&self) -> bool {
        let filtered = !self.filter.is_empty() || !self.label.is_empty() || self.used || self.unused;
        filtered || self.by.is_some() || self.sort.is_some() || self.fold_generics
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
            if !summary.rows().any(|row| matches(&row)) {
                warnings.push(format!("`{pattern}` matches no function in the profiles"));
            }
        }
        Ok(())
    }

    /// Whether each row of the summary passes the filters.
    pub(super) fn shown(&self, summary: &Summary) -> Result<Shown> {
        let (kept, hidden) = (matcher(&self.filter)?, matcher(&self.hide)?);
        let shown = |row: FunctionTotals| {
            (self.label.is_empty() || self.label.contains(&row.function.label))
                && (self.filter.is_empty() || kept(&row))
                && (self.hide.is_empty() || !hidden(&row))
                && (!self.used || row.calls > Some(0))
                && (!self.unused || row.calls == Some(0))
        };
        Ok(summary.rows().map(shown).collect())
    }

    /// The crates or the folded functions, if it asks for them. Every report has the functions and the labels already.
    pub(super) fn other_grouping(&self, summary: &Summary, shown: &Shown) -> Option<Grouping> {
        let name: fn(&FunctionTotals) -> String = match self.by() {
            By::Crate => |row| spellings(row).root().unwrap_or("(none)").to_owned(),
            By::Function if self.fold_generics => |row| fold_generics(&row.function.name),
            By::Function | By::Label => return None,
        };
        Some(Grouping::by(summary, shown, name))
    }
}

fn spellings<'a>(row: &FunctionTotals<'a>) -> Spellings<'a> {
    Spellings::new(&row.function.symbol, &row.function.name, &row.function.aliases)
}

/// A test of whether any of the patterns takes a function.
fn matcher(patterns: &[String]) -> Result<impl Fn(&FunctionTotals) -> bool> {
    let globs = Patterns::new(patterns.iter().map(String::as_str))?;
    Ok(move |row: &FunctionTotals| {
        patterns.iter().any(|text| row.function.name.contains(text)) || !globs.matching(spellings(row).all()).is_empty()
    })
}
