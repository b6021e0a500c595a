//! The formats of a report. Those that other programs read each have a module here.

pub mod chrome;
pub mod cobertura;
pub mod csv;
pub mod firefox;
pub mod folded;
pub mod functions;
pub mod html;
pub mod json;
pub mod lcov;
pub mod optimisers;
pub mod source;

use std::path::Path;

use anyhow::{Result, ensure};

use super::View;
use crate::io::gzip;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Tables for a terminal
    #[value(alias = "text")]
    Table,
    /// The same tables, for a pull request or a job summary
    #[value(alias = "md")]
    Markdown,
    /// Every function and label
    Json,
    /// One table, for a spreadsheet
    Csv,
    /// One page that works offline: a treemap, a searchable table and a flame graph
    Html,
    /// A trace's events, for Perfetto and Chrome
    Chrome,
    /// A trace, for the Firefox Profiler
    Firefox,
    /// Folded stacks, for flame graph tools
    Folded,
    /// A flame graph, as SVG
    Flamegraph,
    /// The symbols that ran, for `functions-file` and BOLT
    Functions,
    /// Coverage of lines, functions and branches, for genhtml and coverage services
    Lcov,
    /// The same as XML, for GitLab, Jenkins and Azure
    Cobertura,
    /// The jumps and calls that were taken, for llvm-bolt
    Fdata,
    /// A sample profile, for clang's -fprofile-sample-use and for rustc
    LlvmSample,
    /// The symbols that ran, in order, for lld's --symbol-ordering-file
    Order,
    /// A wasm module's functions that ran, for Binaryen's wasm-split --profile
    WasmSplit,
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn for_file(path: &Path) -> Option<Self> {
        let path = if gzip::is_asked_for(path) { Path::new(path.file_stem()?) } else { path };
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Json),
            "md" | "markdown" => Some(Self::Markdown),
            "csv" => Some(Self::Csv),
            "html" | "htm" => Some(Self::Html),
            "folded" => Some(Self::Folded),
            "info" | "lcov" => Some(Self::Lcov),
            "xml" => Some(Self::Cobertura),
            "fdata" => Some(Self::Fdata),
            "order" => Some(Self::Order),
            "svg" => Some(Self::Flamegraph),
            _ => None,
        }
    }

    /// Refuses what the format cannot show, rather than ignore it.
    pub fn check(self, view: &View, diff: bool) -> Result<()> {
        let is_tabular = matches!(self, Self::Table | Self::Markdown | Self::Json | Self::Csv);
        ensure!(
            is_tabular || self == Self::Html || !diff,
            "`--diff` works with the formats `table`, `markdown`, `json`, `csv` and `html`"
        );
        ensure!(
            matches!(self, Self::Table | Self::Markdown) || !view.tree,
            "`--tree` works with the format `table`; try `--format folded`"
        );
        ensure!(
            is_tabular || !view.shows_neighbours(),
            "`--callers` and `--callees` work with the formats `table`, `markdown`, `json` and `csv`; `html` has them in \
             each function's details"
        );
        ensure!(
            is_tabular && self != Self::Csv || view.slowest.is_empty(),
            "`--slowest` works with the formats `table`, `markdown` and `json`"
        );
        ensure!(self == Self::Table || view.source.is_empty(), "`--source` works with the format `table`");
        ensure!(is_tabular || !view.unfold, "`--unfold` works with the formats `table`, `markdown`, `json` and `csv`");
        ensure!(
            view.lists_functions() || !matches!(self, Self::Html | Self::Functions | Self::Lcov | Self::Cobertura),
            "the formats `html`, `functions`, `lcov` and `cobertura` list single functions: leave out `--by` and `--fold-generics`"
        );
        ensure!(
            !self.feeds_an_optimiser() || (view.lists_functions() && view.sort.is_none() && !view.unused),
            "the formats `fdata`, `llvm-sample` and `order` hold what ran, in an order of their own: leave out `--by`, \
             `--fold-generics`, `--sort` and `--unused`"
        );
        ensure!(
            !matches!(self, Self::Fdata | Self::LlvmSample) || view.limit().is_none_or(|limit| limit == usize::MAX),
            "`--limit` does not work with the formats `fdata` and `llvm-sample`; try `--filter`"
        );
        ensure!(
            self != Self::WasmSplit || (view.lists_functions() && view.sort.is_none() && view.limit().is_none()),
            "the format `wasm-split` has every function, in the module's order: leave out `--by`, `--fold-generics`, \
             `--sort` and `--limit`"
        );
        Ok(())
    }

    pub(super) fn feeds_an_optimiser(self) -> bool {
        matches!(self, Self::Fdata | Self::LlvmSample | Self::Order)
    }

    /// The format to prepare the old run of a comparison for. Only the page needs its call tree.
    pub fn for_old_run(self) -> Self {
        if self == Self::Html { self } else { Self::Json }
    }

    /// Whether it shows single calls in order, which only a trace has.
    pub(super) fn is_timeline(self) -> bool {
        matches!(self, Self::Chrome | Self::Firefox)
    }

    pub(super) fn shows_tree(self) -> bool {
        matches!(self, Self::Table | Self::Markdown | Self::Html | Self::Folded | Self::Flamegraph)
    }

    pub(super) fn shows_notes(self) -> bool {
        matches!(self, Self::Table | Self::Markdown | Self::Json | Self::Html)
    }
}
