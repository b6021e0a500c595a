//! The report as CSV, for spreadsheets. An unknown figure is an empty cell.

use std::io::Write;

use anyhow::Result;

use crate::analyse::report::Report;
use crate::analyse::report::diff::Diff;
use crate::analyse::report::groups::Group;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (identity, details): (&[&str], &[&str]) = if report.view.lists_functions() {
        (&["id", "name", "symbol", "label"], &["module", "inlined", "skipped", "file", "line"])
    } else {
        (&["name", "functions", "called"], &["skipped", "unused_size"])
    };
    let figures = &["size", "calls", "total_ns", "self_ns"][..if report.summary.is_traced() { 4 } else { 2 }];
    let caveats = &["status", "filtered_out", "partly_timed"][..if report.summary.is_traced() { 3 } else { 2 }];
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record([identity, figures, details, caveats].concat())?;
    for group in report.listed(report.chosen()) {
        let (identity, details) = if report.view.lists_functions() {
            function(report, group)
        } else {
            let identity = vec![text(&group.name), group.functions.to_string(), group.called.to_string()];
            (identity, vec![group.skipped.to_string(), group.unused_size.to_string()])
        };
        let times = group.known_times();
        let measured = [group.known_calls(), times.map(|[total, _]| total), times.map(|[_, own]| own)];
        let mut caveats = vec![group.status.key().to_owned(), group.filtered_out.to_string()];
        caveats.extend(report.summary.is_traced().then(|| group.is_partly_timed().to_string()));
        let values = [Some(group.size)].into_iter().chain(measured).take(figures.len()).map(number);
        csv.write_record(identity.into_iter().chain(values).chain(details).chain(caveats))?;
    }
    Ok(csv.flush()?)
}

pub fn write_diff(diff: &Diff, out: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(["change", "name", "old_calls", "new_calls", "old_self_ns", "new_self_ns"])?;
    for (kind, changes) in [
        ("newly_ran", &diff.newly_ran),
        ("no_longer_runs", &diff.no_longer_runs),
        ("changed", &diff.changed),
        ("unknown", &diff.unknown),
    ] {
        for change in changes {
            let sides = [change.old, change.new];
            let calls = sides.map(|side| number(side.and_then(|figures| figures.calls)));
            let times = sides.map(|side| number(side.and_then(|figures| figures.self_ns())));
            csv.write_record([[kind.to_owned(), text(change.name)], calls, times].concat())?;
        }
    }
    Ok(csv.flush()?)
}

/// The cells before a function's figures, and those after.
fn function(report: &Report, group: &Group) -> (Vec<String>, Vec<String>) {
    let row = report.summary.row(group.first);
    let function = row.function;
    let identity = vec![function.id.0.to_string(), text(&function.name), text(&function.symbol), text(&function.label)];
    let [skipped, file] = [row.skipped, function.file.as_deref()].map(|cell| text(cell.unwrap_or_default()));
    (identity, vec![text(row.module), row.inlined.to_string(), skipped, file, number(function.line.map(u64::from))])
}

fn number(value: Option<u64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A spreadsheet runs a cell that starts like a formula, even in quotes, unless an apostrophe comes first.
fn text(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}
