//! The sum of any number of profiles, read one at a time: a row for each function, and the traces to replay.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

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
    /// The number of files that could not be read.
    pub unread: usize,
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
    /// Whether its file was found in a folder, where damage to one must not spoil the others.
    in_folder: bool,
    /// Why some of its events could not be read.
    pub damage: OnceCell<String>,
}

impl Traced {
    /// Passes on what was read of the trace. Damage in a folder's profile reads as the end of the events.
    pub fn tolerating<T: Default>(&self, read: Result<T>) -> Result<T> {
        match read {
            Err(error) if self.in_folder => {
                self.damage.get_or_init(|| format!("{error:#}"));
                Ok(T::default())
            }
            read => read,
        }
    }

    pub fn has_lost_events(&self) -> bool {
        self.trace.header.events_dropped != 0 || self.trace.cut_short || self.damage.get().is_some()
    }
}

/// Whether some code ran. That of several pieces together is the greatest of theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    NeverRan,
    Unknown,
    Ran,
}

impl Status {
    pub fn of(count: Option<u64>) -> Self {
        match count {
            Some(0) => Self::NeverRan,
            Some(_) => Self::Ran,
            None => Self::Unknown,
        }
    }

    /// Its spelling for other programs.
    pub fn key(self) -> &'static str {
        match self {
            Self::NeverRan => "never_ran",
            Self::Unknown => "unknown",
            Self::Ran => "ran",
        }
    }
}

/// One function's totals over all the profiles.
#[derive(Clone, Copy)]
pub struct FunctionTotals<'a> {
    pub function: &'a CatalogFunction,
    pub module: &'a str,
    /// `None` if it is unknown: no call was counted, but in some profile the function had no probe.
    pub calls: Option<u64>,
    pub status: Status,
    /// The bytes of it that are known never to have run.
    pub unused_size: u64,
    pub skipped: Option<&'a str>,
    pub inlined: bool,
}

impl Summary {
    /// Sums profiles and folders of them.
    pub fn read(paths: &[PathBuf], warnings: &mut Vec<String>) -> Result<Self> {
        let mut summary = Self::default();
        let mut reader = Reader::default();
        for path in paths {
            let files = profile::find(path, warnings)?;
            ensure!(
                !files.is_empty(),
                "there is no profile in `{}`: an instrumented program writes `*.iprof` into $INSTRUMENT_PROFILE_DIR, \
                 else into its current folder",
                path.display()
            );
            for found in files {
                let file = &found.path;
                if !summary.files.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                    warnings.push(format!("`{}` is given twice, and counts once", file.display()));
                    continue;
                }
                let Some(records) = reader.read_found(&found, warnings)? else {
                    summary.unread += 1;
                    continue;
                };
                summary.profiles += usize::from(!records.is_empty());
                records.into_iter().for_each(|record| summary.add(record, found.in_folder));
            }
        }
        ensure!(summary.profiles > 0, "no profile holds any counts");
        if summary.saturated {
            warnings.push(format!("some counts are too large to sum, and stop at {}", u64::MAX));
        }
        Ok(summary)
    }

    fn add(&mut self, record: Record, in_folder: bool) {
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
        self.traces.extend(record.trace.map(|trace| Traced {
            trace,
            module,
            rows,
            in_folder,
            damage: OnceCell::new(),
        }));
    }

    pub fn row(&self, row: RowId) -> FunctionTotals<'_> {
        let tally = &self.tallies[row];
        let function = self.registry.function(row);
        let calls = (tally.calls > 0 || tally.skipped.is_none()).then_some(tally.calls);
        FunctionTotals {
            function,
            module: self.registry.module(row),
            calls,
            status: Status::of(calls),
            unused_size: if calls == Some(0) { function.size } else { 0 },
            skipped: tally.skipped.as_deref(),
            inlined: tally.inlined,
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = FunctionTotals<'_>> {
        self.tallies.indices().map(|row| self.row(row))
    }

    /// The profiles that were read.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter()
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
