//! The report as CSV, for spreadsheets. An unknown figure is an empty cell.

use std::io::Write;

use anyhow::Result;

use crate::analyse::report::Report;
use crate::analyse::report::coverage::CopyTotals;
use crate::analyse::report::diff::Diff;
use crate::analyse::report::groups::{Group, GroupId};
use crate::analyse::report::neighbours::{Neighbourhood, Side};
use crate::analyse::report::times::Figure;
use crate::analyse::report::totals::{FunctionTotals, Status};

/// Each cell of a row, under its heading.
type Cells = Vec<(&'static str, String)>;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let mut write_row = |cells: Cells, is_heading: bool| {
        csv.write_record(cells.iter().map(|(heading, cell)| if is_heading { heading } else { cell.as_str() }))
    };
    let (no_group, no_function) = (Group::default(), FunctionTotals::default());
    if let Some(coverage) = report.summary.coverage.as_ref().filter(|_| report.view.unfold) {
        write_row(copy_cells(&no_function, &CopyTotals::default()), true)?;
        for group in report.listed(&report.functions) {
            coverage
                .copies(group.first)
                .try_for_each(|copy| write_row(copy_cells(report.first(group), &copy), false))?;
        }
    } else {
        write_row(cells(report, &no_group, &no_function), true)?;
        for group in report.listed(report.chosen()) {
            write_row(cells(report, group, report.first(group)), false)?;
        }
    }
    Ok(csv.flush()?)
}

pub fn write_diff(diff: &Diff, out: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let (headings, has_estimates) =
        (["change", "name", "old_calls", "new_calls", "old_self_ns", "new_self_ns"], diff.has_estimates());
    csv.write_record(headings.into_iter().chain(has_estimates.then_some("estimated")))?;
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
            let cells = [[kind.to_owned(), text(change.name)], calls, times].concat();
            csv.write_record(cells.into_iter().chain(has_estimates.then(|| change.is_estimated().to_string())))?;
        }
    }
    Ok(csv.flush()?)
}

/// A row for each pair of a caller and a callee.
pub fn write_neighbours(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(["function", "relation", "name", "calls", "total_ns", "calls_estimated", "estimated"])?;
    let name = |group: GroupId| report.neighbours.as_ref().map(|it| text(&it.grouping.groups[group].name));
    for side in Side::BOTH {
        for Neighbourhood { subject, edges } in report.neighbours_on(side) {
            for (other, edge) in edges.into_iter().take(report.view.limit().unwrap_or(usize::MAX)) {
                let names = [name(subject), Some(side.noun().to_owned()), other.and_then(name)];
                let figures = [edge.calls, edge.total_ns].map(|figure| figure.to_string());
                let flags = [edge.calls_estimated, edge.estimated].map(|flag| flag.to_string());
                csv.write_record(names.into_iter().map(Option::unwrap_or_default).chain(figures).chain(flags))?;
            }
        }
    }
    Ok(csv.flush()?)
}

fn cells(report: &Report, group: &Group, function: &FunctionTotals) -> Cells {
    let (is_function, is_timed) = (report.view.lists_functions(), report.summary.is_timed());
    let mut cells = if is_function {
        let id = number(function.id.map(|id| id.0.into()));
        vec![
            ("id", id),
            ("name", text(&function.name)),
            ("symbol", text(&function.symbol)),
            ("label", text(&function.label)),
        ]
    } else {
        vec![
            ("name", text(&group.name)),
            ("functions", group.functions.to_string()),
            ("called", group.called.to_string()),
        ]
    };
    cells.extend([("size", group.size.to_string()), ("calls", number(group.known_calls()))]);
    if is_timed {
        let [total, own] = group.known_times().map_or([None; 2], |times| times.map(Some));
        cells.extend([("total_ns", number(total)), ("self_ns", number(own))]);
    }
    if is_function {
        cells.extend([
            ("module", text(&function.module)),
            ("inlined", function.inlined.to_string()),
            ("skipped", text(function.skipped.as_deref().unwrap_or_default())),
            ("file", text(function.file.as_deref().unwrap_or_default())),
            ("line", number(function.line.map(u64::from))),
            ("other_instance_ran", function.other_instance_ran.to_string()),
        ]);
    } else {
        cells.extend([
            ("skipped", group.skipped.to_string()),
            ("unused_size", group.bytes.unused.to_string()),
            ("filtered_out", group.filtered_out.to_string()),
        ]);
    }
    cells.push(("status", group.status.key().to_owned()));
    cells.extend(is_timed.then(|| ("partly_timed", group.is_partly_timed().to_string())));
    cells.extend(report.knows_bytes().then(|| ("bytes_ran", number(group.is_counted().then_some(group.bytes.ran)))));
    if report.is_of_source() {
        let lines = group.lines();
        cells.push(("estimated", group.estimated.to_string()));
        let lines = [("lines_ran", lines.ran), ("lines_unused", lines.unused), ("lines_unknown", lines.unknown)];
        cells.extend(lines.map(|(heading, lines)| (heading, lines.to_string())));
    }
    if is_timed {
        let percentiles = group.percentiles.map(|figure| number(figure.and_then(Figure::known)));
        cells.extend(["p50_ns", "p90_ns", "p99_ns", "max_ns"].into_iter().zip(percentiles));
        cells.extend([
            ("timed_calls", group.time.timed_calls.to_string()),
            ("estimated", group.time.is_estimated().to_string()),
            ("self_estimated", group.is_self_estimated().to_string()),
            ("async", group.is_async().to_string()),
        ]);
    }
    cells
}

fn copy_cells(function: &FunctionTotals, copy: &CopyTotals) -> Cells {
    let (call_file, call_line) = copy.called_at.unzip();
    vec![
        ("function", text(&function.name)),
        ("name", text(copy.instance)),
        ("label", text(&function.label)),
        ("size", copy.size.to_string()),
        ("calls", number(copy.calls)),
        ("estimated", copy.estimated.to_string()),
        ("status", Status::of(copy.calls).key().to_owned()),
        ("module", text(copy.module)),
        ("inlined_into", text(copy.inlined_into.unwrap_or_default())),
        ("call_file", text(call_file.unwrap_or_default())),
        ("call_line", number(call_line.map(u64::from))),
    ]
}

fn number(value: Option<u64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A spreadsheet runs a cell that starts like a formula, even in quotes, unless an apostrophe comes first.
fn text(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}
