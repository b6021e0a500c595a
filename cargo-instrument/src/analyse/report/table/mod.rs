//! The report for a terminal.

mod calls;
mod rows;
mod unused;

use std::io::{self, Write};

use anstyle::Style;

use super::groups::{Group, Grouping, Sort};
use super::text::{CAVEAT, FAINT, HEADING, Screen, Table, duration};
use super::time_notes::EXCLUDE_ADVICE;
use super::totals::FunctionTotals;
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
        if view.shows_neighbours() || !view.slowest.is_empty() {
            report.neighbours.iter().try_for_each(|neighbours| self.neighbours(neighbours))?;
            if !view.slowest.is_empty() {
                self.slowest()?;
            }
        } else if view.tree {
            self.tree(&report.tree, report.whole.time.self_ns, view.limit().unwrap_or(usize::MAX))?;
        } else if view.unused && view.lists_functions() && !view.unfold {
            self.never_ran(report.sort(), view.limit().unwrap_or(usize::MAX))?;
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
        self.never_ran(Sort::Size, 5)?;
        self.notes()?;
        let options = match self.report {
            report if report.is_of_source() => "`--source` or `-o report.html`",
            report if report.summary.is_timed() => "`--tree`, `--callers NAME` or `-o report.html`",
            _ => "`-o report.html`",
        };
        self.screen.paragraph(self.out, FAINT, &format!("For more: `cargo instrument report`, or add {options}."))
    }

    fn overview(&mut self, limit: usize) -> io::Result<()> {
        self.ran(limit)?;
        if self.report.summary.is_timed() {
            self.tree(&self.report.tree, self.report.whole.time.self_ns, limit)?;
        }
        self.labels(limit)?;
        if self.report.is_of_source() {
            self.files(limit)?;
        }
        self.never_ran(Sort::Size, limit)?;
        self.skipped(limit)
    }

    /// Not a table, as a reason is worth reading whole.
    fn skipped(&mut self, limit: usize) -> io::Result<()> {
        let mut skipped = self.report.functions.sorted(Sort::Size);
        skipped.retain(|group| !group.is_counted());
        if !skipped.is_empty() {
            let title = if self.report.is_of_source() { "Unknown whether they ran" } else { "Skipped" };
            writeln!(self.out)?;
            self.screen.paragraph(self.out, HEADING, title)?;
        }
        for group in skipped.iter().take(limit) {
            let reason = self.report.first(group).skipped.as_deref().unwrap_or("some of its counts were lost");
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
        let mut text = format!("{}: {}", summary.title(), self.report.totals(self.screen));
        if summary.is_timed() {
            let bound = if whole.is_partly_timed() { "at least " } else { "" };
            text += &format!(", {bound}{}", duration(whole.time.self_ns));
            text.extend(self.report.thread_count().map(|threads| format!(" on {}", counted(threads, "thread"))));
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

    /// Those with the most code that never ran come first.
    fn files(&mut self, limit: usize) -> io::Result<()> {
        let shown = self.report.functions.group_of.iter().map(Option::is_some).collect();
        let files = Grouping::by(self.report.subject, &shown, FunctionTotals::file_or_unknown);
        let files = files.sorted(Sort::Unused);
        let table = self.group_table(&files[..files.len().min(limit)], "file");
        self.section(None, &table, files.len())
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
        self.more(all - table.rows.iter().filter(|row| !row.is_detail).count())
    }

    fn more(&mut self, left_out: usize) -> io::Result<()> {
        match left_out {
            0 => Ok(()),
            more => self.screen.paragraph(self.out, FAINT, &format!("… and {more} more (`report --all`)")),
        }
    }

    pub fn notes(&mut self) -> io::Result<()> {
        writeln!(self.out)?;
        for note in self.report.notes() {
            self.screen.paragraph(self.out, FAINT, &note)?;
        }
        if let Some(line) = self.report.exclude_line() {
            self.screen.paragraph(self.out, Style::new(), EXCLUDE_ADVICE)?;
            self.screen.verbatim(self.out, &line)?;
        }
        Ok(())
    }
}
