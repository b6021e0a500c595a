//! The sum of any number of profiles, read one at a time: a row for each function, and the traces to replay.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::coverage::{ArtifactId, BlockCounts, Coverage};

use super::text::printable;
use super::timed::Timed;
use super::totals::{self, FunctionTotals, Functions, Share, Status};
use super::traced::Traced;
use crate::analyse::late_names::LateNames;
use crate::formats::profile::catalog::Catalog;
use crate::formats::profile::{self, Found, Reader, Record};
use crate::formats::wasm::download::Download;
use crate::matching::{Registry, RowId, RowsOf};
use crate::model::function::FunctionId;
use crate::model::names::generics;
use crate::model::suggest;

#[derive(Default)]
pub struct Summary {
    pub registry: Registry,
    /// The selected functions that have code of their own.
    pub symbols: Functions,
    /// `None` unless some profile is of `lines`.
    pub coverage: Option<Coverage>,
    /// Whether some profile is of another probe.
    pub has_calls_only: bool,
    pub traces: Vec<Traced>,
    /// `None` unless some profile is of `time`.
    pub timed: Option<Timed>,
    /// If it holds only a part of the runs, which one.
    pub window: Option<String>,
    /// A module for each build and kind of record.
    pub(super) sources: BTreeMap<(String, Recorded), String>,
    /// The number of files that held counts.
    pub profiles: usize,
    /// The number of files that could not be read.
    pub unread: usize,
    pub modules: BTreeSet<String>,
    /// The builds of wasm modules by their hashes, in the order in which they came up.
    pub(super) downloads: IndexMap<String, WasmBuild>,
    /// Hashes of their canonical paths, since a folder may hold too many to list.
    pub(super) files: HashSet<u64>,
    /// The same for a snapshot, which may lie in a folder of profiles and is none of them.
    pub(super) snapshot_files: HashSet<u64>,
    saturated: bool,
    /// They become `coverage` once all are read.
    pub(super) artifacts: IndexVec<ArtifactId, Artifact>,
}

/// The records of `lines` that share a catalog, and the row of each selected function in it.
pub(super) struct Artifact {
    pub counts: BlockCounts,
    rows: HashMap<FunctionId, RowId>,
}

pub(super) struct WasmBuild {
    pub module: String,
    pub download: Download,
    /// Of the functions that all of its profiles list.
    pub rows: HashMap<FunctionId, RowId>,
    /// What `rows` was last compared with.
    checked: RowsOf,
}

/// What a record holds beside its calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Recorded {
    Nothing,
    Blocks,
    Timings,
    /// See [`Traced::run`].
    Trace {
        run: [u64; 2],
    },
}

impl Summary {
    /// Sums profiles and folders of them.
    pub fn read(paths: &[PathBuf], names: &mut LateNames, warnings: &mut Vec<String>) -> Result<Self> {
        let mut summary = Self::default();
        summary.add_files(paths, names, warnings)?;
        summary.finish(warnings);
        Ok(summary)
    }

    pub(super) fn add_files(
        &mut self,
        paths: &[PathBuf],
        names: &mut LateNames,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let mut reader = Reader::new(paths, names.maps(), warnings);
        for path in paths {
            let add = |found, warnings: &mut _| self.add_file(&found, &mut reader, names, warnings);
            ensure!(
                profile::walk(path, &|file| profile::has_extension(file, &["iprof"]), warnings, add)? > 0,
                "there is no profile in `{}`: an instrumented program writes `*.iprof` into $INSTRUMENT_PROFILE_DIR, \
                 else into its current folder",
                path.display()
            );
        }
        reader.finish(self.profiles > 0, warnings)?;
        ensure!(self.profiles > 0, "no profile holds any counts");
        Ok(())
    }

    fn add_file(
        &mut self,
        found: &Found,
        reader: &mut Reader,
        names: &mut LateNames,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let file = &found.path;
        let hash = path_hash(&file.canonicalize().unwrap_or_else(|_| file.clone()));
        if found.in_folder && self.snapshot_files.contains(&hash) {
            return Ok(());
        }
        if !self.files.insert(hash) {
            warnings.push(format!("`{}` is given twice, and counts once", file.display()));
            return Ok(());
        }
        let records = reader.read_found(found, warnings)?;
        self.unread += usize::from(records.is_none());
        let records = records.unwrap_or_default();
        self.profiles += usize::from(!records.is_empty());
        for record in records {
            self.add(Record { catalog: names.apply(&record.catalog)?, ..record }, found.in_folder);
        }
        Ok(())
    }

    fn add(&mut self, record: Record, in_folder: bool) {
        let catalog = &record.catalog;
        // A host is in the catalog only for the code that was inlined into it.
        let selected = || record.functions().filter(|(function, _)| !function.host);
        let is_same =
            |known: &Artifact| Arc::ptr_eq(&known.counts.catalog, catalog) || known.counts.catalog == *catalog;
        let artifact = self.artifacts.iter().position(is_same);
        let rows: RowsOf = match artifact {
            Some(known) => selected().map(|(function, _)| self.artifacts[known].rows[&function.id]).collect(),
            None if catalog.functions.iter().any(|function| function.host) => self.registry.add(&Catalog {
                module: catalog.module.clone(),
                build: catalog.build.clone(),
                functions: selected().map(|(function, _)| function.clone()).collect(),
                ..Catalog::default()
            }),
            None => self.registry.add(catalog),
        };
        for row in (self.symbols.len()..self.registry.len()).map(RowId::new) {
            self.symbols.push(FunctionTotals::of_symbol(self.registry.function(row), self.registry.module(row).into()));
        }
        for ((function, calls), &row) in selected().zip(rows.iter()) {
            let symbol = &mut self.symbols[row];
            self.saturated |= symbol.calls.zip(calls).is_some_and(|(sum, calls)| sum.checked_add(calls).is_none());
            symbol.calls = totals::sum(symbol.calls, calls);
            symbol.inlined |= function.inlined;
            if symbol.skipped.is_none() {
                symbol.skipped.clone_from(&function.skipped);
            }
        }
        if let Some(download) = &catalog.wasm {
            let listed = || HashMap::from_iter(selected().map(|(function, _)| function.id).zip(rows.iter().copied()));
            let build = self.downloads.entry(catalog.build.clone()).or_insert_with(|| {
                let (module, download) = (catalog.module.clone(), download.clone());
                WasmBuild { module, download, rows: listed(), checked: Arc::clone(&rows) }
            });
            if std::mem::replace(&mut build.checked, Arc::clone(&rows)) != rows {
                let listed = listed();
                build.rows.retain(|id, _| listed.contains_key(id));
            }
        }
        let artifact = artifact.map(ArtifactId::new).or_else(|| {
            let counts = BlockCounts::new(catalog)?;
            let ids = selected().map(|(function, _)| function.id);
            Some(self.artifacts.push(Artifact { counts, rows: ids.zip(rows.iter().copied()).collect() }))
        });
        match artifact {
            Some(artifact) => self.artifacts[artifact].counts.add(&record),
            None => self.has_calls_only = true,
        }
        let module = record.catalog.module.clone();
        self.modules.insert(module.clone());
        let mut recorded = if artifact.is_some() { Recorded::Blocks } else { Recorded::Nothing };
        // Events and paths name functions by their position, which a host would shift.
        let has_all_rows = rows.len() == catalog.functions.len();
        if let Some(timings) = record.timings.as_ref().filter(|_| has_all_rows) {
            self.timed.get_or_insert_default().add(timings, &record.calls, &rows);
            recorded = Recorded::Timings;
        }
        if let Some(traced) = record.trace.map(|trace| Traced::new(trace, module.clone(), rows, in_folder)) {
            recorded = Recorded::Trace { run: traced.run() };
            self.traces.push(traced);
        }
        self.sources.insert((record.catalog.build.clone(), recorded), module);
    }

    /// The last build of each wasm module.
    pub(super) fn latest_downloads(&self) -> IndexMap<&str, &Download> {
        self.downloads.values().map(|build| (build.module.as_str(), &build.download)).collect()
    }

    /// Works out what needs all the profiles.
    pub(super) fn finish(&mut self, warnings: &mut Vec<String>) {
        if self.saturated {
            warnings.push(format!("some counts are too large to sum, and stop at {}", u64::MAX));
        }
        let artifacts = std::mem::take(&mut self.artifacts).into_iter();
        let (counts, rows): (IndexVec<_, _>, IndexVec<ArtifactId, _>) =
            artifacts.map(|it| (it.counts, it.rows)).unzip();
        let mut by_blocks = HashMap::<RowId, Share>::default();
        for (counts, rows) in counts.iter().zip(&rows) {
            for (row, bytes) in counts.bytes().into_iter().filter_map(|(id, bytes)| Some((*rows.get(&id)?, bytes))) {
                by_blocks.entry(row).and_modify(|known| *known = known.or_fuller(bytes)).or_insert(bytes);
            }
        }
        for (row, symbol) in self.symbols.iter_mut_enumerated() {
            // Blocks that do not account for its calls, as beside a profile of `count`, say nothing of its bytes.
            let by_blocks = by_blocks.get(&row).filter(|bytes| bytes.ran > 0 && !self.has_calls_only);
            symbol.status = match Status::of(symbol.calls) {
                _ if by_blocks.is_some() || symbol.took_time => Status::Ran,
                Status::NeverRan if symbol.inlined => Status::NeverCalled,
                status => status,
            };
            symbol.bytes = match by_blocks {
                Some(&bytes) => bytes,
                None if symbol.status.is_unused() => Share::of(symbol.status, symbol.size),
                None => Share::of(Status::Unknown, symbol.size),
            };
        }
        totals::rename_future_makers(&mut self.symbols);
        self.mark_instances();
        if !counts.is_empty() {
            self.coverage = Some(Coverage::new(counts, |artifact, function| rows[artifact].get(&function).copied()));
        }
        let files = self.coverage.iter().flat_map(|coverage| &coverage.files.list);
        warnings.extend(files.filter(|file| file.has_other_versions).map(|file| {
            format!(
                "`{}` was edited between the builds, so its lines are those of one version only",
                printable(&file.path)
            )
        }));
    }

    /// Finds the unused instances of generic functions that ran.
    fn mark_instances(&mut self) {
        // A name that is its own symbol is C's, which has namesakes but no instances.
        let generic = |symbol: &FunctionTotals| {
            (symbol.name != symbol.symbol).then(|| (generics::fold(&symbol.name), symbol.file.clone(), symbol.line))
        };
        let symbols = &mut self.symbols.raw;
        let ran: HashSet<_> = symbols.par_iter().filter(|it| it.status == Status::Ran).filter_map(generic).collect();
        symbols.par_iter_mut().filter(|symbol| symbol.status.is_unused()).for_each(|symbol| {
            symbol.other_instance_ran = generic(symbol).is_some_and(|generic| ran.contains(&generic));
        });
    }

    /// The source functions, if debug information says what they are.
    pub fn source_functions(&self) -> Option<&Functions> {
        self.coverage.as_ref().filter(|coverage| coverage.has_source()).map(|coverage| &coverage.functions)
    }

    /// The symbols, and then any source functions.
    pub fn every_function(&self) -> impl Iterator<Item = &FunctionTotals> {
        self.symbols.iter().chain(self.source_functions().into_iter().flatten())
    }

    /// Whether the file at this canonical path is one of the profiles.
    pub fn has_read(&self, file: &Path) -> bool {
        self.files.contains(&path_hash(file))
    }

    /// Refuses a label that no function has, so that a typing error cannot pass for an answer.
    pub fn check_label(&self, label: &str) -> Result<()> {
        let labels: BTreeSet<&str> = self.every_function().map(|function| function.label.as_str()).collect();
        if labels.contains(label) {
            return Ok(());
        }
        let help = match suggest::nearest(label, labels) {
            Some(nearest) => format!("did you mean `{}`?", printable(nearest)),
            None => "`report --by label` lists the labels".to_owned(),
        };
        bail!("no function in the profiles has the label `{label}`\n  = help: {help}")
    }

    pub fn check_has_blocks(&self) -> Result<()> {
        ensure!(
            self.coverage.is_some(),
            "this needs the counts of lines, and the profiles have none: record them with `--probe lines`"
        );
        Ok(())
    }

    pub fn check_has_lines(&self) -> Result<()> {
        self.check_has_blocks()?;
        ensure!(
            self.source_functions().is_some(),
            "this needs source lines, and the program had no debug information when it was instrumented\n  \
             = help: build it with `-g`, or with `debug = \"limited\"` in the cargo profile"
        );
        Ok(())
    }

    pub fn is_traced(&self) -> bool {
        !self.traces.is_empty()
    }

    /// Whether some profile has times, from either probe.
    pub fn is_timed(&self) -> bool {
        self.is_traced() || self.timed.is_some()
    }

    pub fn is_all_traced(&self) -> bool {
        self.sources.keys().all(|(_, recorded)| matches!(recorded, Recorded::Trace { .. }))
    }

    pub fn has_untimed_profiles(&self) -> bool {
        self.sources.keys().any(|(_, recorded)| matches!(recorded, Recorded::Nothing | Recorded::Blocks))
    }

    /// Whether every call that was counted has events.
    pub fn has_every_event(&self) -> bool {
        self.is_all_traced() && self.min_ns() == 0 && self.traces.iter().all(Traced::has_every_long_call)
    }

    /// The greatest `trace-min` of the traces.
    pub fn min_ns(&self) -> u64 {
        self.traces.iter().map(|traced| traced.trace.min_ns).max().unwrap_or(0)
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

fn path_hash(path: &Path) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(path)
}

/// Cargo names a test binary `<target>-<16 hexadecimal digits>`.
fn without_cargo_hash(module: &str) -> &str {
    let is_hash = |hash: &str| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    module.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map_or(module, |(target, _)| target)
}
