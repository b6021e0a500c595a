//! The report as JSON.

mod coverage;
mod times;

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::analyse::report::Report;
use crate::analyse::report::diff::Diff;
use crate::analyse::report::groups::{Group, Grouping};
use crate::analyse::report::totals::Share;
use crate::model::function::FunctionId;
use times::Times;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    /// The flags that chose the rows of the lists.
    filter: Option<String>,
    /// Which part of the runs it covers, unless that is all.
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<&'a str>,
    /// Of every function, whatever the filter.
    totals: Totals,
    /// The wasm modules, as they were before they were instrumented.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    modules: Vec<Module<'a>>,
    functions: Vec<Function<'a>>,
    labels: Vec<Label<'a>>,
    #[serde(flatten)]
    coverage: Option<coverage::Lists<'a>>,
    /// The crates, files or folded functions, if the view asks for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Label<'a>>>,
    #[serde(flatten)]
    timing: times::Sections<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<&'a Diff<'a>>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Module<'a> {
    name: &'a str,
    size: u64,
    code_size: u64,
    data_size: u64,
}

#[derive(Serialize)]
struct Totals {
    functions: usize,
    called: usize,
    skipped: usize,
    size: u64,
    unused_size: u64,
    calls: u64,
    #[serde(flatten)]
    of_source: Option<OfSource>,
}

#[derive(Serialize)]
struct Function<'a> {
    id: Option<FunctionId>,
    name: &'a str,
    symbol: &'a str,
    label: &'a str,
    size: u64,
    calls: Option<u64>,
    #[serde(flatten)]
    times: Option<Times>,
    module: &'a str,
    inlined: bool,
    status: &'static str,
    other_instance_ran: bool,
    /// Whether its calls are polls.
    #[serde(rename = "async", skip_serializing_if = "std::ops::Not::not")]
    is_async: bool,
    /// Under `lines`.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Share>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
struct Label<'a> {
    name: &'a str,
    functions: usize,
    called: usize,
    size: u64,
    calls: Option<u64>,
    #[serde(flatten)]
    times: Option<Times>,
    skipped: usize,
    unused_size: u64,
    status: &'static str,
    filtered_out: usize,
    #[serde(flatten)]
    of_source: Option<OfSource>,
}

/// What a sum of source functions adds.
#[derive(Serialize)]
struct OfSource {
    estimated: bool,
    lines: Share,
}

pub fn write(report: &Report, diff: Option<&Diff>, out: &mut dyn Write) -> Result<()> {
    let symbols = report.symbols()?;
    let functions = report.listed(&symbols).into_iter().map(|group| function(report, group)).collect();
    let whole = &report.whole;
    let (timing, window) = (times::Sections::of(report), report.summary.window.as_deref());
    let groups = report.other.as_ref().map(|grouping| labels(report, grouping));
    let labels = labels(report, &report.labels);
    let totals = {
        let Group { functions, called, skipped, size, calls, .. } = *whole;
        Totals {
            functions,
            called,
            skipped,
            size,
            unused_size: whole.bytes.unused,
            calls,
            of_source: of_source(report, whole),
        }
    };
    let (filter, notes) = (report.view.filters(), report.all_notes());
    let coverage = report.summary.coverage.as_ref().map(|it| coverage::Lists::new(report, it)).transpose()?;
    let modules = report.summary.latest_downloads().into_iter();
    let modules =
        modules.map(|(name, it)| Module { name, size: it.size, code_size: it.code, data_size: it.data }).collect();
    let document = Document {
        version: VERSION,
        filter,
        window,
        totals,
        modules,
        functions,
        labels,
        coverage,
        groups,
        timing,
        diff,
        notes,
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    Ok(writeln!(out)?)
}

fn function<'a>(report: &'a Report, group: &Group) -> Function<'a> {
    let function = &report.summary.symbols[group.first];
    Function {
        id: function.id,
        name: &function.name,
        symbol: &function.symbol,
        label: &function.label,
        size: function.size,
        calls: function.calls,
        times: times(report, group),
        module: &function.module,
        inlined: function.inlined,
        status: function.status.key(),
        other_instance_ran: function.other_instance_ran,
        is_async: function.is_async,
        bytes: report.summary.coverage.as_ref().map(|_| function.bytes),
        skipped: function.skipped.as_deref(),
        file: function.file.as_deref(),
        line: function.line,
    }
}

fn labels<'a>(report: &Report, grouping: &'a Grouping) -> Vec<Label<'a>> {
    let label = |group: &'a Group| {
        let Group { functions, called, size, skipped, filtered_out, .. } = *group;
        Label {
            name: &group.name,
            functions,
            called,
            size,
            calls: group.known_calls(),
            times: times(report, group),
            status: group.status.key(),
            filtered_out,
            skipped,
            unused_size: group.bytes.unused,
            of_source: of_source(report, group),
        }
    };
    report.listed(grouping).into_iter().map(label).collect()
}

fn of_source(report: &Report, group: &Group) -> Option<OfSource> {
    report.is_of_source().then(|| OfSource { estimated: group.estimated, lines: group.lines() })
}

fn times(report: &Report, group: &Group) -> Option<Times> {
    report.summary.is_timed().then(|| Times::of(group))
}
