//! Turns the counts of basic blocks into the totals of source functions and lines, over any number of artifacts.
//!
//! Artifacts are joined by what the user wrote: two functions are one if they have the same name, file and line.

mod counts;
mod edges;
mod files;
mod selection;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;

use super::totals::{Count, FunctionTotals, Functions, Share, Status, greater, sum};
use crate::matching::RowId;
use crate::model::function::FunctionId;
use crate::model::names::polls::Poll;
use crate::model::source::{CopyId, FileId, Line, SourceFunctionId};
pub use counts::BlockCounts;
use counts::{CopyCounts, Doubt, Findings};
pub use files::{File, Files, LineTotals};
pub use selection::CoveredFile;

index_vec::define_index_type! {
    /// One build of one module, with one selection.
    pub struct ArtifactId = u32;
}

#[derive(Default)]
pub struct Coverage {
    pub artifacts: IndexVec<ArtifactId, BlockCounts>,
    /// The selected source functions. Their lines refer to `files`.
    pub functions: Functions,
    pub files: Files,
    /// For each function.
    copies: IndexVec<RowId, Vec<(ArtifactId, CopyId, CopyCounts)>>,
}

/// One place where a source function's code ended up.
#[derive(Default)]
pub struct CopyTotals<'a> {
    pub module: &'a str,
    /// The name with its generic arguments.
    pub instance: &'a str,
    /// For an inlined copy, the function whose code holds it.
    pub inlined_into: Option<&'a str>,
    /// The file and the line of the call that was inlined.
    pub called_at: Option<(&'a str, u32)>,
    pub calls: Count,
    pub estimated: bool,
    pub size: u64,
}

/// What makes source functions of two artifacts one.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    /// Without the line if the file was edited between the builds, and has one function of the name in each.
    Declared(&'a str, FileId, Option<u32>),
    /// With no source to go by, it is its symbol's row of the summary.
    Symbol(RowId),
    Name(&'a str),
}

/// For one artifact, the id that each of its files has among all.
type FileIds = IndexVec<FileId, FileId>;

impl Coverage {
    /// `symbol` gives the summary's row for a function of an artifact.
    pub fn new(
        artifacts: IndexVec<ArtifactId, BlockCounts>,
        symbol: impl Fn(ArtifactId, FunctionId) -> Option<RowId>,
    ) -> Self {
        let mut coverage = Self::default();
        let file_ids: IndexVec<ArtifactId, _> =
            artifacts.iter().map(|counts| coverage.files.add(counts.source())).collect();
        let namesakes = coverage.namesakes_in_edited_files(&artifacts, &file_ids);
        let mut known = HashMap::default();
        let mut lines = IndexVec::<RowId, BTreeMap<Line, Count>>::new();
        let mut branches = Vec::new();
        for (artifact, counts) in artifacts.iter_enumerated() {
            let (source, file_ids) = (counts.source(), &file_ids[artifact]);
            let own_copies = source.copies.iter_enumerated().filter(|(_, copy)| copy.call.is_none());
            let hosts: HashMap<_, _> = own_copies.map(|(id, copy)| (source.function_of(id), copy.host)).collect();
            let mut rows = IndexVec::<SourceFunctionId, _>::new();
            for (id, function) in source.functions.iter_enumerated() {
                let name = function.name.as_str();
                let identity = || match function.declared.map(|line| (file_ids[line.file], line.number)) {
                    Some((file, number)) => {
                        let may_have_moved =
                            coverage.files.list[file].has_other_versions && !namesakes.contains(&(name, file));
                        Identity::Declared(name, file, (!may_have_moved).then_some(number))
                    }
                    None => hosts
                        .get(&id)
                        .and_then(|&host| symbol(artifact, host))
                        .map_or(Identity::Name(name), Identity::Symbol),
                };
                let identity = function.label.is_some().then(identity);
                rows.push(
                    identity
                        .map(|identity| *known.entry(identity).or_insert_with(|| coverage.add_function(counts, id))),
                );
            }
            lines.resize(coverage.functions.len(), BTreeMap::new());

            let findings = counts.findings();
            let calls = coverage.add_copies(artifact, counts, &rows, &findings);
            let current = |line: Line| {
                let file = file_ids[line.file];
                coverage.files.list[file].is_version(source.files[line.file].hash).then_some(Line { file, ..line })
            };
            let in_copies_that_ran = findings.lines.keys().filter(|(copy, _)| findings.copies[*copy].calls > Some(0));
            let watched: HashSet<_> =
                in_copies_that_ran.map(|&(copy, line)| (source.function_of(copy), line)).collect();
            for (&(copy, line), &count) in &findings.lines {
                if let (Some(row), Some(among_all)) = (rows[source.function_of(copy)], current(line)) {
                    // If only copies that never ran have code for the line, it may have been optimised out of another.
                    let count =
                        count.filter(|_| calls[&row] == Some(0) || watched.contains(&(source.function_of(copy), line)));
                    lines[row].entry(among_all).and_modify(|known| *known = sum(*known, count)).or_insert(count);
                }
            }
            branches.extend(findings.branches.iter().filter_map(|&(line, ways)| Some((current(line)?, ways))));
        }
        coverage.add_lines(lines, branches);
        super::totals::rename_future_makers(&mut coverage.functions);
        Self { artifacts, ..coverage }
    }

    /// Whether any artifact had debug information.
    pub fn has_source(&self) -> bool {
        self.functions.iter().any(|function| function.file.is_some())
    }

    pub fn copies(&self, function: RowId) -> impl Iterator<Item = CopyTotals<'_>> {
        self.copies[function].iter().map(|&(artifact, id, counts)| {
            let source = self.artifacts[artifact].source();
            let copy = &source.copies[id];
            let line = copy.call.and_then(|call| call.line);
            CopyTotals {
                module: &self.artifacts[artifact].catalog.module,
                instance: &source.instances[copy.instance].name,
                inlined_into: copy
                    .call
                    .and_then(|_| source.own_copy(copy.host))
                    .map(|own| source.functions[source.function_of(own)].name.as_str()),
                called_at: line.map(|line| (source.files[line.file].path.as_str(), line.number)),
                calls: counts.calls,
                estimated: counts.estimated,
                size: counts.bytes.all(),
            }
        })
    }

    /// The functions of the artifacts that hold code of a source function.
    pub fn hosts(&self, function: RowId) -> impl Iterator<Item = (ArtifactId, FunctionId)> {
        self.copies[function]
            .iter()
            .map(|&(artifact, id, _)| (artifact, self.artifacts[artifact].source().copies[id].host))
    }

    /// The names that several functions of one build of an edited file have, as closures and overloads do.
    fn namesakes_in_edited_files<'a>(
        &self,
        artifacts: &'a IndexVec<ArtifactId, BlockCounts>,
        file_ids: &IndexVec<ArtifactId, FileIds>,
    ) -> HashSet<(&'a str, FileId)> {
        let mut namesakes = HashSet::default();
        for (counts, file_ids) in artifacts.iter().zip(file_ids) {
            let functions = counts.source().functions.iter();
            let keys =
                functions.filter_map(|function| Some((function.name.as_str(), file_ids[function.declared?.file])));
            let mut seen = HashSet::default();
            namesakes.extend(keys.filter(|&key| self.files.list[key.1].has_other_versions && !seen.insert(key)));
        }
        namesakes
    }

    fn add_function(&mut self, counts: &BlockCounts, id: SourceFunctionId) -> RowId {
        let source = counts.source();
        let function = &source.functions[id];
        self.copies.push(Vec::new());
        self.functions.push(
            FunctionTotals {
                name: function.name.clone(),
                label: function.label.clone().unwrap_or_default(),
                module: counts.catalog.module.as_str().into(),
                file: function.declared.map(|line| source.files[line.file].path.clone()),
                line: function.declared.map(|line| line.number),
                calls: Some(0),
                ..FunctionTotals::default()
            }
            .polling(Poll::of_source_name(&function.name)),
        )
    }

    /// Adds one artifact's copies to their functions. Returns the calls of each function in this artifact.
    fn add_copies(
        &mut self,
        artifact: ArtifactId,
        counts: &BlockCounts,
        rows: &IndexVec<SourceFunctionId, Option<RowId>>,
        findings: &Findings,
    ) -> HashMap<RowId, Count> {
        let source = counts.source();
        let mut sums = HashMap::<RowId, (Count, Share)>::default();
        let mut add = |function: &mut FunctionTotals, row, copy: CopyCounts| {
            let (calls, bytes) = sums.entry(row).or_insert((Some(0), Share::default()));
            (*calls, *bytes) = (sum(*calls, copy.calls), bytes.plus(copy.bytes));
            function.estimated |= copy.estimated || copy.calls.is_none();
            if copy.calls.is_none() {
                function.skipped.get_or_insert_with(|| copy.doubt.reason().to_owned());
            }
        };
        for (id, &copy) in findings.copies.iter_enumerated() {
            let Some(row) = rows[source.function_of(id)] else { continue };
            add(&mut self.functions[row], row, copy);
            self.functions[row].inlined |= source.copies[id].call.is_some();
            self.copies[row].push((artifact, id, copy));
        }
        let with_code: HashSet<_> = source.copies.iter().map(|copy| copy.instance).collect();
        for (id, instance) in source.instances.iter_enumerated() {
            let Some(row) = rows[instance.function] else { continue };
            let function = &mut self.functions[row];
            if !with_code.contains(&id) {
                add(
                    function,
                    row,
                    CopyCounts { calls: None, estimated: false, doubt: Doubt::NoCode, bytes: Share::default() },
                );
            }
            if function.symbol.is_empty() {
                function.symbol.clone_from(&instance.symbol);
            } else if function.symbol != instance.symbol {
                function.aliases.push(instance.symbol.clone());
            }
        }
        for (&row, &(calls, bytes)) in &sums {
            let function = &mut self.functions[row];
            function.calls = sum(function.calls, calls);
            function.status = Status::of(function.calls);
            function.bytes = function.bytes.or_fuller(bytes);
            function.size = function.bytes.all();
        }
        sums.into_iter().map(|(row, (calls, _))| (row, calls)).collect()
    }

    fn add_lines(&mut self, lines: IndexVec<RowId, BTreeMap<Line, Count>>, branches: Vec<(Line, [u64; 2])>) {
        // A macro from another project puts lines of that project's files into the functions that use it.
        let declaring: HashSet<_> = self.functions.iter().filter_map(|function| function.file.clone()).collect();
        let is_own = |file: &File| file.hash.is_some() || declaring.contains(&file.path);
        let is_own: IndexVec<FileId, _> = self.files.list.iter().map(is_own).collect();
        for (function, lines) in self.functions.iter_mut().zip(lines) {
            function.lines = lines.into_iter().filter(|(line, _)| is_own[line.file]).collect();
            function.estimated &= function.status == Status::Ran;
            function.skipped.take_if(|_| function.status != Status::Unknown);
            for &(line, count) in &function.lines {
                // A closure shares a line with the function around it.
                let known = self.files.list[line.file].lines.entry(line.number);
                let known = known.or_insert(LineTotals { count, branches: Vec::new() });
                known.count = greater(known.count, count);
            }
        }
        for (line, ways) in branches {
            if let Some(known) = self.files.list[line.file].lines.get_mut(&line.number) {
                known.branches.push(ways);
            }
        }
    }
}
