//! The columns and rows of the tables of functions, and of labels, crates and files.

use std::cmp::Reverse;
use std::collections::HashSet;

use anstyle::Style;

use super::Printer;
use crate::analyse::report::coverage::CopyTotals;
use crate::analyse::report::groups::{Group, Sort};
use crate::analyse::report::text::{Column, Row, Table, UNUSED, Worth, bytes, percent, rate};
use crate::analyse::report::times::PERCENTILES;
use crate::analyse::report::totals::{Count, Status};

impl Printer<'_> {
    /// The columns that every table of groups opens with.
    fn figure_columns(&self) -> Vec<Column> {
        let mut columns = vec![Column::figure("calls")];
        if self.report.summary.is_timed() {
            columns.extend([
                Column::figure("total"),
                Column::figure("self"),
                Column::detail("self%").worth(Worth::High),
            ]);
        } else if self.report.is_of_source() {
            columns.push(Column::figure("lines"));
        } else if self.report.knows_bytes() {
            columns.push(Column::figure("bytes ran"));
        }
        columns
    }

    fn figures(&self, group: &Group) -> Vec<String> {
        let mut cells = vec![self.calls(group.known_calls(), group.estimated)];
        if self.report.summary.is_timed() {
            cells.extend(match group.times() {
                Some([total, own]) if group.calls > 0 || total.ns > 0 => {
                    [total.to_string(), own.to_string(), percent(own.ns, self.report.whole.time.self_ns)]
                }
                _ => ["-"; 3].map(String::from),
            });
        } else if self.report.is_of_source() {
            let lines = group.lines();
            cells.push(if lines.known() == 0 { "-".to_owned() } else { format!("{}/{}", lines.ran, lines.known()) });
        } else if self.report.knows_bytes() {
            cells.push(rate(group.bytes));
        }
        cells
    }

    /// The positions of the percentiles that a table has. Over a label's different functions they say little.
    fn percentiles(&self, of_functions: bool) -> impl Iterator<Item = usize> {
        let (is_timed, key) = (self.report.summary.is_timed(), self.report.sort().percentile());
        (0..PERCENTILES.len()).filter(move |&position| is_timed && (of_functions || key == Some(position)))
    }

    fn percentile_columns(&self, of_functions: bool) -> impl Iterator<Item = Column> {
        self.percentiles(of_functions).map(|position| {
            let column = Column::figure(PERCENTILES[position].0);
            let worth = [Worth::Usual, Worth::Low, Worth::Essential, Worth::High][position];
            if self.report.sort().percentile() == Some(position) { column } else { column.worth(worth) }
        })
    }

    fn figures_and_percentiles(&self, group: &Group, of_functions: bool) -> Vec<String> {
        let cell = |position: usize| group.percentiles[position].map_or_else(|| "-".to_owned(), |it| it.to_string());
        self.figures(group).into_iter().chain(self.percentiles(of_functions).map(cell)).collect()
    }

    pub(super) fn calls(&self, calls: Count, estimated: bool) -> String {
        let mark = if estimated { "~" } else { "" };
        calls.map_or_else(|| "-".to_owned(), |calls| format!("{mark}{}", self.screen.count(calls)))
    }

    /// A narrow screen does without it, unless it explains the order.
    fn size_column(&self) -> Column {
        let is_key = matches!(self.report.sort(), Sort::Size | Sort::Unused);
        let worth = if self.report.summary.is_timed() { Worth::Low } else { Worth::Usual };
        Column::figure("size").worth(if is_key { Worth::Essential } else { worth })
    }

    /// Where a function is, and its label.
    fn text_columns(&self) -> impl Iterator<Item = Column> {
        self.report.is_of_source().then_some(Column::text("source")).into_iter().chain([Column::text("label")])
    }

    pub(super) fn function_table(&self, groups: &[&Group]) -> Table {
        let mut columns = self.figure_columns();
        columns.extend(self.percentile_columns(true));
        columns.extend([self.size_column()].into_iter().chain(self.text_columns()));
        self.functions_under(columns, groups, |group| self.figures_and_percentiles(group, true))
    }

    /// The same without the figures, which are all zero.
    pub(super) fn unused_table(&self, groups: &[&Group]) -> Table {
        let columns = [Column::figure("size")].into_iter().chain(self.text_columns()).collect();
        self.functions_under(columns, groups, |_| Vec::new())
    }

    fn functions_under(
        &self,
        columns: Vec<Column>,
        groups: &[&Group],
        figures: impl Fn(&Group) -> Vec<String>,
    ) -> Table {
        let mut seen = HashSet::new();
        let shared: HashSet<_> = groups.iter().map(|group| &group.name).filter(|name| !seen.insert(*name)).collect();
        let mut rows = Vec::new();
        for group in groups {
            let function = self.report.first(group);
            let mut cells = figures(group);
            cells.push(bytes(group.size));
            cells.extend(self.report.is_of_source().then(|| function.source().unwrap_or_default()));
            cells.push(function.label.clone());
            let remarks = self.remarks(group, shared.contains(&group.name));
            rows.push(Row { cells, name: group.name.clone(), remarks, style: style(group.status), ..Row::default() });
            if let Some(coverage) = self.report.summary.coverage.as_ref().filter(|_| self.report.view.unfold) {
                let mut copies = Vec::from_iter(coverage.copies(group.first));
                copies.sort_by_key(|copy| Reverse((copy.calls, copy.size)));
                rows.extend(copies.iter().map(|copy| self.copy_row(copy)));
            }
        }
        Table { columns, name_heading: "function", rows }
    }

    fn remarks(&self, group: &Group, has_namesake: bool) -> Vec<String> {
        let function = self.report.first(group);
        let mut remarks = Vec::from_iter(group.poll_remark());
        if group.functions > 1 {
            remarks.push(format!("{} of {} instances ran", group.called, group.functions));
        } else {
            let module = if self.report.summary.modules.len() > 1 { &function.module } else { "" };
            remarks.extend(function.id.filter(|_| has_namesake).map(|id| format!("{module}#{}", id.0)));
            let kind = if self.report.is_of_source() { "unknown" } else { "skipped" };
            remarks.extend(function.skipped.as_ref().map(|reason| format!("{kind}: {reason}")));
        }
        remarks.extend(filter_remark(group));
        if !self.report.is_of_source() {
            remarks.extend(group.inlined.then(|| "inlined too".to_owned()));
            let other_ran = function.other_instance_ran && self.report.view.lists_functions();
            remarks.extend(other_ran.then(|| "another instance ran".to_owned()));
        }
        remarks
    }

    fn copy_row(&self, copy: &CopyTotals) -> Row {
        let call = copy.called_at.map(|(file, line)| format!("{file}:{line}")).unwrap_or_default();
        let cells = vec![self.calls(copy.calls, copy.estimated), String::new(), bytes(copy.size), call, String::new()];
        let mut remarks = Vec::from_iter(copy.inlined_into.map(|host| format!("inlined in {host}")));
        remarks.extend((self.report.summary.modules.len() > 1).then(|| copy.module.to_owned()));
        let style = style(Status::of(copy.calls));
        Row { cells, indent: 2, name: copy.instance.to_owned(), remarks, style, is_detail: true }
    }

    pub(super) fn group_table(&self, groups: &[&Group], name_heading: &'static str) -> Table {
        let row = |group: &&Group| {
            let mut cells = self.figures_and_percentiles(group, false);
            cells.extend([
                format!("{}/{}", group.called, group.functions),
                bytes(group.size),
                bytes(group.bytes.unused),
            ]);
            let mut remarks = match group.status {
                Status::NeverRan => vec!["never ran".to_owned()],
                Status::NeverCalled => vec!["never called".to_owned(), "inlined too".to_owned()],
                Status::Unknown | Status::Ran => Vec::new(),
            };
            let kind = if self.report.is_of_source() { "unknown" } else { "skipped" };
            remarks.extend((group.skipped > 0).then(|| format!("{} {kind}", group.skipped)));
            remarks.extend(filter_remark(group));
            Row { cells, name: group.name.clone(), remarks, style: style(group.status), ..Row::default() }
        };
        let mut columns = self.figure_columns();
        columns.extend(self.percentile_columns(false));
        columns.extend([Column::figure("ran"), self.size_column(), Column::figure("unused")]);
        Table { columns, name_heading, rows: groups.iter().map(row).collect() }
    }
}

/// Says that a row's figures are those of a part of it, and whether the rest ran where that part did not.
fn filter_remark(group: &Group) -> Option<String> {
    let ran = if group.called == 0 && group.status == Status::Ran { ", of which some ran" } else { "" };
    (group.filtered_out > 0).then(|| format!("{} more filtered out{ran}", group.filtered_out))
}

fn style(status: Status) -> Style {
    if status == Status::NeverRan { UNUSED } else { Style::new() }
}
