//! The sum of any number of profiles, read one at a time: a row for each function, and the traces to replay.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use index_vec::IndexVec;

use super::text::printable;
use crate::formats::profile::catalog::CatalogFunction;
use crate::formats::profile::trace::Trace;
use crate::formats::profile::{self, Reader, Record};
use crate::matching::{Registry, RowId, RowsOf};
use crate::model::suggest;

#[derive(Default)]
pub struct Summary {
    pub registry: Registry,
    tallies: IndexVec<RowId, Tally>,
    pub traces: Vec<Traced>,
    /// The number of files that held counts.
    pub profiles: usize,
    pub modules: BTreeSet<String>,
    files: BTreeSet<PathBuf>,
    saturated: bool,
}

#[derive(Clone, Default)]
struct Tally {
    calls: u64,
    /// Why some profile has no count for it.
    skipped: Option<String>,
    inlined: bool,
}

/// A trace, and the row of each function that its events name.
pub struct Traced {
    pub trace: Trace,
    pub module: String,
    pub rows: RowsOf,
}

/// One function's totals over all the profiles.
#[derive(Clone, Copy)]
pub struct FunctionTotals<'a> {
    pub function: &'a CatalogFunction,
    pub module: &'a str,
    /// `None` if it is unknown: no call was counted, but in some profile the function had no probe.
    pub calls: Option<u64>,
    pub skipped: Option<&'a str>,
    pub inlined: bool,
}

impl Summary {
    /// Sums profiles and folders of them.
    pub fn read(paths: &[PathBuf], warnings: &mut Vec<String>) -> Result<Self> {
        let mut summary = Self::default();
        let mut reader = Reader::default();
        for path in paths {
            let files = profile::find(path)?;
            ensure!(
                !files.is_empty(),
                "there is no profile in `{}`: an instrumented program writes `*.iprof` into $INSTRUMENT_PROFILE_DIR, \
                 else into its current folder",
                path.display()
            );
            for file in files {
                if !summary.files.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                    warnings.push(format!("`{}` is given twice, and counts once", file.display()));
                    continue;
                }
                let profile::Profile { records, warnings: found } = reader.read(&file)?;
                warnings.extend(found);
                summary.profiles += usize::from(!records.is_empty());
                records.into_iter().for_each(|record| summary.add(record));
            }
        }
        ensure!(summary.profiles > 0, "no profile holds any counts");
        if summary.saturated {
            warnings.push(format!("some counts are too large to sum, and stop at {}", u64::MAX));
        }
        Ok(summary)
    }

    fn add(&mut self, record: Record) {
        let rows = self.registry.add(&record.catalog);
        self.tallies.resize(self.registry.len(), Tally::default());
        for ((function, calls), &row) in record.functions().zip(rows.iter()) {
            let tally = &mut self.tallies[row];
            let sum = tally.calls.checked_add(calls.unwrap_or(0));
            self.saturated |= sum.is_none();
            tally.calls = sum.unwrap_or(u64::MAX);
            tally.inlined |= function.inlined;
            if tally.skipped.is_none() {
                tally.skipped.clone_from(&function.skipped);
            }
        }
        let module = record.catalog.module.clone();
        self.modules.insert(module.clone());
        self.traces.extend(record.trace.map(|trace| Traced { trace, module, rows }));
    }

    pub fn row(&self, row: RowId) -> FunctionTotals<'_> {
        let tally = &self.tallies[row];
        FunctionTotals {
            function: self.registry.function(row),
            module: self.registry.module(row),
            calls: (tally.calls > 0 || tally.skipped.is_none()).then_some(tally.calls),
            skipped: tally.skipped.as_deref(),
            inlined: tally.inlined,
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = FunctionTotals<'_>> {
        self.tallies.indices().map(|row| self.row(row))
    }

    /// Whether this file is one of those read.
    pub fn includes(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| self.files.contains(&file))
    }

    /// Refuses a label that no function has, so that a typing error cannot pass for an answer.
    pub fn check_label(&self, label: &str) -> Result<()> {
        let labels: BTreeSet<&str> = self.rows().map(|row| row.function.label.as_str()).collect();
        if labels.contains(label) {
            return Ok(());
        }
        let help = match suggest::nearest(label, labels) {
            Some(nearest) => format!("did you mean `{}`?", printable(nearest)),
            None => "`report --by label` lists the labels".to_owned(),
        };
        bail!("no function in the profiles has the label `{label}`\n  = help: {help}")
    }

    pub fn is_traced(&self) -> bool {
        !self.traces.is_empty()
    }

    /// What the report is about, such as `rg` or `app, libm.so and 3 more`.
    pub fn title(&self) -> String {
        let modules: BTreeSet<_> = self.modules.iter().map(|module| without_cargo_hash(module)).collect();
        let named: Vec<_> = modules.iter().take(2).copied().collect();
        match modules.len() - named.len() {
            0 => named.join(" and "),
            more => format!("{} and {more} more", named.join(", ")),
        }
    }
}

/// Cargo names a test binary `<target>-<16 hexadecimal digits>`.
fn without_cargo_hash(module: &str) -> &str {
    let is_hash = |hash: &str| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    module.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map_or(module, |(target, _)| target)
}
