//! The report for a terminal.

use std::collections::HashSet;
use std::io::{self, Write};

use anstyle::Style;

use super::groups::{Group, Sort};
use super::notes::EXCLUDE_ADVICE;
use super::summary::Status;
use super::text::{CAVEAT, Column, FAINT, HEADING, Row, Screen, Table, UNUSED, bytes, duration, percent, printable};
use super::tree::NodeId;
use super::{By, Report};
use crate::model::wording::counted;

/// The rows of each table in an overview or a comparison, unless the user asks for another number.
pub const OVERVIEW_ROWS: usize = 30;

pub struct Printer<'a> {
    pub report: &'a Report<'a>,
    pub screen: Screen,
    pub out: &'a mut dyn Write,
}

impl Printer<'_> {
    /// One table if the view asks for something in particular, else an overview.
    pub fn print(&mut self) -> io::Result<()> {
        let (report, view) = (self.report, self.report.view);
        self.headline()?;
        if view.tree {
            self.tree(view.limit().unwrap_or(usize::MAX))?;
        } else if view.is_particular() {
            self.groups(report.chosen().sorted(report.sort()), view.limit().unwrap_or(usize::MAX))?;
        } else {
            self.overview(view.limit().unwrap_or(OVERVIEW_ROWS))?;
        }
        self.notes()
    }

    /// What `run` and `test` end with.
    pub fn print_short(&mut self) -> io::Result<()> {
        self.headline()?;
        self.ran(15)?;
        if self.report.labels.groups.len() > 1 {
            self.labels(10)?;
        }
        self.never_ran(5)?;
        self.notes()?;
        self.screen.paragraph(self.out, FAINT, "For more: `cargo instrument report`, or add `-o report.html`.")
    }

    fn overview(&mut self, limit: usize) -> io::Result<()> {
        self.ran(limit)?;
        if self.report.summary.is_traced() {
            self.tree(limit)?;
        }
        self.labels(limit)?;
        self.never_ran(limit)?;
        self.skipped(limit)
    }

    /// Not a table, as a reason is worth reading whole.
    fn skipped(&mut self, limit: usize) -> io::Result<()> {
        let mut skipped = self.report.functions.sorted(Sort::Size);
        skipped.retain(|group| !group.is_counted());
        if !skipped.is_empty() {
            writeln!(self.out, "\n{HEADING}Skipped{HEADING:#}")?;
        }
        for group in skipped.iter().take(limit) {
            let reason = self.report.summary.row(group.first).skipped.unwrap_or_default();
            self.screen.paragraph(self.out, Style::new(), &format!("`{}`: {reason}", group.name))?;
        }
        self.more(skipped.len().saturating_sub(limit))
    }

    pub fn headline(&mut self) -> io::Result<()> {
        for caveat in self.report.caveats() {
            self.screen.paragraph(self.out, CAVEAT, &caveat)?;
            writeln!(self.out)?;
        }
        let (summary, whole) = (self.report.summary, &self.report.whole);
        let mut text = format!("{}: {}", summary.title(), Report::totals(whole, self.screen));
        if summary.is_traced() {
            let bound = if whole.is_partly_timed() { "at least " } else { "" };
            let threads = counted(self.report.thread_count(), "thread");
            text += &format!(", {bound}{} on {threads}", duration(whole.time.self_ns));
        }
        if summary.profiles > 1 {
            text += &format!(", from {} profiles", summary.profiles);
        }
        self.screen.paragraph(self.out, HEADING, &text)?;
        self.report.filter_note().map_or(Ok(()), |note| self.screen.paragraph(self.out, Style::new(), &note))
    }

    fn ran(&mut self, limit: usize) -> io::Result<()> {
        let mut ran = self.report.chosen().sorted(self.report.sort());
        ran.retain(|group| group.called > 0 || group.total_ns > 0);
        self.groups(ran, limit)
    }

    fn labels(&mut self, limit: usize) -> io::Result<()> {
        let (unused, used): (Vec<_>, Vec<_>) =
            self.report.labels.sorted(self.report.sort()).into_iter().partition(|group| group.is_unused());
        // Labels that never ran sort last, and must not be what the limit cuts.
        let room = limit.saturating_sub(unused.len().min(limit / 2));
        let shown = used.iter().take(room).chain(&unused).take(limit).copied().collect::<Vec<_>>();
        let table = self.group_table(&shown, "label");
        self.section(None, &table, used.len() + unused.len())
    }

    fn never_ran(&mut self, limit: usize) -> io::Result<()> {
        let Report { shown: whole, labels, .. } = self.report;
        let mut title = format!(
            "Never ran: {}, {} of {} ({})",
            counted(whole.unused(), "function"),
            bytes(whole.unused_size),
            bytes(whole.size),
            percent(whole.unused_size, whole.size)
        );
        let whole_labels = labels.groups.iter().filter(|label| label.is_unused()).count();
        if whole_labels > 0 {
            title += &format!(", with all of {}", counted(whole_labels, "label"));
        }
        let mut unused = self.report.functions.sorted(Sort::Size);
        unused.retain(|group| group.is_unused());
        let shared = shared_names(&unused[..unused.len().min(limit)]);
        let row = |group: &&Group| {
            let Row { name, remarks, .. } = self.function_row(group, shared.contains(group.name.as_str()));
            let label = self.report.summary.row(group.first).function.label.clone();
            Row { cells: vec![bytes(group.size), label], name, remarks, ..Row::default() }
        };
        let rows = unused.iter().take(limit).map(row).collect();
        let columns = vec![Column::figure("size"), Column::text("label")];
        self.section(Some(&title), &Table { columns, name_heading: "function", rows }, unused.len())
    }

    /// A table of groups of the kind that the view chose.
    fn groups(&mut self, groups: Vec<&Group>, limit: usize) -> io::Result<()> {
        let shown = &groups[..groups.len().min(limit)];
        let table = match self.report.view.by() {
            By::Function => self.function_table(shown),
            by => self.group_table(shown, by.noun()),
        };
        self.section(None, &table, groups.len())
    }

    /// Writes a table that holds the first of `all` rows, unless there are none.
    pub fn section(&mut self, title: Option<&str>, table: &Table, all: usize) -> io::Result<()> {
        if all == 0 {
            return Ok(());
        }
        writeln!(self.out)?;
        if let Some(title) = title {
            self.screen.paragraph(self.out, HEADING, title)?;
        }
        table.write(self.out, self.screen)?;
        self.more(all - table.rows.len())
    }

    fn more(&mut self, left_out: usize) -> io::Result<()> {
        match left_out {
            0 => Ok(()),
            more => self.screen.paragraph(self.out, FAINT, &format!("… and {more} more (`report --all`)")),
        }
    }

    /// The columns that every table of groups opens with.
    fn figure_columns(&self) -> Vec<Column> {
        let times = [Column::figure("total"), Column::figure("self"), Column::detail("self%")];
        [Column::figure("calls")]
            .into_iter()
            .chain(times.into_iter().filter(|_| self.report.summary.is_traced()))
            .collect()
    }

    /// A narrow screen does without it, unless it explains the order.
    fn size_column(&self) -> Column {
        let is_key = matches!(self.report.sort(), Sort::Size | Sort::Unused);
        if is_key { Column::figure("size") } else { Column::detail("size") }
    }

    fn figures(&self, group: &Group) -> Vec<String> {
        let mut cells = vec![if group.is_counted() { self.screen.count(group.calls) } else { "-".to_owned() }];
        if self.report.summary.is_traced() {
            let bound = if group.is_partly_timed() { "≥" } else { "" };
            cells.extend(match group.known_times() {
                Some([total, own]) if group.calls > 0 || total > 0 => {
                    let share = percent(own, self.report.whole.time.self_ns);
                    [format!("{bound}{}", duration(total)), format!("{bound}{}", duration(own)), share]
                }
                _ => ["-"; 3].map(String::from),
            });
        }
        cells
    }

    fn function_table(&self, groups: &[&Group]) -> Table {
        let shared = shared_names(groups);
        let rows = groups.iter().map(|group| self.function_row(group, shared.contains(group.name.as_str())));
        let mut columns = self.figure_columns();
        columns.extend([self.size_column(), Column::text("label")]);
        Table { columns, name_heading: "function", rows: rows.collect() }
    }

    fn function_row(&self, group: &Group, has_namesake: bool) -> Row {
        let totals = self.report.summary.row(group.first);
        let mut cells = self.figures(group);
        cells.extend([bytes(group.size), totals.function.label.clone()]);
        let mut remarks = Vec::new();
        if group.functions > 1 {
            remarks.push(format!("{} of {} instances ran", group.called, group.functions));
        } else if has_namesake {
            let several = self.report.summary.modules.len() > 1;
            remarks.push(format!("{}#{}", if several { totals.module } else { "" }, totals.function.id.0));
        }
        remarks.extend(totals.skipped.filter(|_| group.functions == 1).map(|reason| format!("skipped: {reason}")));
        remarks.extend(filter_remark(group));
        remarks.extend(group.inlined.then(|| "inlined too".to_owned()));
        Row { cells, name: group.name.clone(), remarks, style: style(group), indent: 0 }
    }

    fn group_table(&self, groups: &[&Group], name_heading: &'static str) -> Table {
        let row = |group: &&Group| {
            let mut cells = self.figures(group);
            cells.extend([
                format!("{}/{}", group.called, group.functions),
                bytes(group.size),
                bytes(group.unused_size),
            ]);
            let mut remarks = Vec::from_iter(group.is_unused().then(|| "never ran".to_owned()));
            remarks.extend((group.skipped > 0).then(|| format!("{} skipped", group.skipped)));
            remarks.extend(filter_remark(group));
            Row { cells, name: group.name.clone(), remarks, style: style(group), indent: 0 }
        };
        let mut columns = self.figure_columns();
        columns.extend([Column::figure("ran"), self.size_column(), Column::figure("unused")]);
        Table { columns, name_heading, rows: groups.iter().map(row).collect() }
    }

    fn tree(&mut self, limit: usize) -> io::Result<()> {
        let Report { tree, .. } = self.report;
        let whole_ns = self.report.whole.time.self_ns;
        let row = |(index, total_ns): (NodeId, u64)| {
            let node = &tree.nodes[index];
            let share = percent(total_ns, whole_ns);
            let recursive = node.recursive && self.report.view.by() == By::Function;
            Row {
                cells: vec![duration(total_ns), duration(node.self_ns), self.screen.count(node.calls), share],
                indent: 2 * (node.depth - 1),
                name: self.report.chosen().groups[node.group].name.clone(),
                remarks: Vec::from_iter(recursive.then(|| "recursive".to_owned())),
                style: Style::new(),
            }
        };
        let rows = tree.heaviest(limit).into_iter().map(row).collect();
        let columns =
            vec![Column::figure("total"), Column::figure("self"), Column::figure("calls"), Column::detail("total%")];
        self.section(None, &Table { columns, name_heading: "call tree", rows }, tree.nodes.len() - 1)
    }

    pub fn notes(&mut self) -> io::Result<()> {
        writeln!(self.out)?;
        for note in self.report.notes() {
            self.screen.paragraph(self.out, FAINT, &note)?;
        }
        if let Some(line) = self.report.exclude_line() {
            self.screen.paragraph(self.out, Style::new(), EXCLUDE_ADVICE)?;
            // It is for pasting, so it is neither wrapped nor cut.
            writeln!(self.out, "{}", printable(&line))?;
        }
        Ok(())
    }
}

/// Says that a row's figures are those of a part of it, and whether the rest ran where that part did not.
fn filter_remark(group: &Group) -> Option<String> {
    let ran = if group.called == 0 && group.status == Status::Ran { ", of which some ran" } else { "" };
    (group.filtered_out > 0).then(|| format!("{} more filtered out{ran}", group.filtered_out))
}

fn style(group: &Group) -> Style {
    if group.is_unused() { UNUSED } else { Style::new() }
}

/// The names that more than one of the groups has.
fn shared_names<'a>(groups: &[&'a Group]) -> HashSet<&'a str> {
    let mut seen = HashSet::new();
    groups.iter().map(|group| group.name.as_str()).filter(|name| !seen.insert(*name)).collect()
}
