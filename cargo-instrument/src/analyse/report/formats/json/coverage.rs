//! The lists that `lines` adds to the JSON report.

use std::collections::HashSet;

use anyhow::Result;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::analyse::report::Report;
use crate::analyse::report::coverage::{CopyTotals, Coverage, CoveredFile};
use crate::analyse::report::groups::Group;
use crate::analyse::report::totals::{Count, Share, Status};
use crate::model::function::{Address, FunctionId};

/// An item that is written on one line. There may be a million.
type OneLine = Box<RawValue>;

#[derive(Serialize)]
pub struct Lists<'a> {
    source_functions: Vec<SourceFunction<'a>>,
    files: Vec<File<'a>>,
    blocks: Vec<OneLine>,
}

#[derive(Serialize)]
struct SourceFunction<'a> {
    name: &'a str,
    label: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    calls: Count,
    estimated: bool,
    inlined: bool,
    #[serde(rename = "async", skip_serializing_if = "std::ops::Not::not")]
    is_async: bool,
    size: u64,
    bytes: Share,
    lines: Share,
    #[serde(skip_serializing_if = "Option::is_none")]
    copies: Option<Vec<CodeCopy<'a>>>,
}

#[derive(Serialize)]
struct CodeCopy<'a> {
    name: &'a str,
    module: &'a str,
    inlined_into: Option<&'a str>,
    call_file: Option<&'a str>,
    call_line: Option<u32>,
    status: &'static str,
    calls: Count,
    estimated: bool,
    size: u64,
}

#[derive(Serialize)]
struct File<'a> {
    path: &'a str,
    lines: Vec<OneLine>,
}

#[derive(Serialize)]
struct Line<'a> {
    line: u32,
    count: Count,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    branches: &'a [[u64; 2]],
}

#[derive(Serialize)]
struct Block<'a> {
    module: &'a str,
    function: FunctionId,
    address: Address,
    size: u32,
    count: Count,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<[u64; 2]>,
}

impl<'a> Lists<'a> {
    pub fn new(report: &Report, coverage: &'a Coverage) -> Result<Self> {
        let shown = report.each_of(&coverage.functions)?;
        let function = |group| SourceFunction::new(coverage, group, report.view.unfold);
        let source_functions = report.listed(&shown).into_iter().map(function).collect();
        let files = coverage.files_of(shown.members()).iter().map(File::new).collect::<Result<_>>()?;

        let hosts = || shown.members().flat_map(|id| coverage.hosts(id));
        let hosts: Option<HashSet<_>> = report.view.filters().map(|_| hosts().collect());
        let mut blocks = Vec::new();
        for (artifact, counts) in coverage.artifacts.iter_enumerated() {
            for block in counts.blocks() {
                if hosts.as_ref().is_none_or(|hosts| hosts.contains(&(artifact, block.function))) {
                    blocks.push(to_raw_value(&Block {
                        module: &counts.catalog.module,
                        function: block.function,
                        address: block.address,
                        size: block.size,
                        count: counts.count(block),
                        branch: counts.ways(block),
                    })?);
                }
            }
        }
        Ok(Self { source_functions, files, blocks })
    }
}

impl<'a> SourceFunction<'a> {
    fn new(coverage: &'a Coverage, group: &Group, unfold: bool) -> Self {
        let function = &coverage.functions[group.first];
        Self {
            name: &function.name,
            label: &function.label,
            file: function.file.as_deref(),
            line: function.line,
            status: function.status.key(),
            reason: function.skipped.as_deref(),
            calls: function.calls,
            estimated: function.estimated,
            inlined: function.inlined,
            is_async: function.is_async,
            size: function.size,
            bytes: function.bytes,
            lines: group.lines(),
            copies: unfold.then(|| coverage.copies(group.first).map(CodeCopy::new).collect()),
        }
    }
}

impl<'a> CodeCopy<'a> {
    fn new(copy: CopyTotals<'a>) -> Self {
        let CopyTotals { instance: name, module, inlined_into, called_at, calls, estimated, size } = copy;
        let ((call_file, call_line), status) = (called_at.unzip(), Status::of(calls).key());
        Self { name, module, inlined_into, call_file, call_line, status, calls, estimated, size }
    }
}

impl<'a> File<'a> {
    fn new(covered: &CoveredFile<'a>) -> Result<Self> {
        let lines = covered.lines.iter();
        let lines =
            lines.map(|(&line, totals)| to_raw_value(&Line { line, count: totals.count, branches: &totals.branches }));
        Ok(Self { path: &covered.file.path, lines: lines.collect::<Result<_, _>>()? })
    }
}
