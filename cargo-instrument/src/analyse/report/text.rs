//! Numbers and names as people read them, and the columns that the terminal shows them in.

use std::borrow::Cow;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::markdown;
use super::shorten::{fit, fit_name, fit_words};
use super::totals::Share;
use crate::model::wording::counted;

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const CAVEAT: Style = AnsiColor::Yellow.on_default().bold();
pub const UNUSED: Style = AnsiColor::Yellow.on_default();

/// The narrowest that names get before other columns give way.
const NAME_WIDTH: usize = 34;
/// What a remark adds to that.
const REMARK_WIDTH: usize = 14;
const GAP: &str = "  ";

/// Where the text goes: a terminal of some width, or a pipe or a file.
#[derive(Clone, Copy)]
pub struct Screen {
    /// `None` for a pipe or a file, where names stay whole and numbers plain.
    width: Option<usize>,
    is_markdown: bool,
}

impl Screen {
    /// A pipe or a file.
    pub const PLAIN: Self = Self { width: None, is_markdown: false };
    pub(super) const MARKDOWN: Self = Self { width: None, is_markdown: true };

    pub fn terminal(width: usize) -> Self {
        Self { width: Some(width.max(20)), is_markdown: false }
    }

    pub fn count(self, number: u64) -> String {
        if self.width.is_some() { indicatif::HumanCount(number).to_string() } else { number.to_string() }
    }

    /// Writes a line that is for pasting, and so is neither wrapped nor cut.
    pub fn verbatim(self, out: &mut dyn Write, line: &str) -> io::Result<()> {
        writeln!(out, "{}{}", if self.is_markdown { "    " } else { "" }, printable(line))
    }

    /// Writes a paragraph, wrapped to the width.
    pub fn paragraph(self, out: &mut dyn Write, style: Style, text: &str) -> io::Result<()> {
        if self.is_markdown {
            let mark = if style.get_effects().contains(anstyle::Effects::BOLD) { "**" } else { "" };
            return writeln!(out, "{mark}{}{mark}\n", markdown::prose(printable(text).trim()));
        }
        let width = self.width.unwrap_or(usize::MAX);
        let mut line = String::new();
        for word in printable(text).split(' ') {
            if !line.is_empty() && line.width() + 1 + word.width() > width {
                writeln!(out, "{style}{}{style:#}", std::mem::take(&mut line))?;
            }
            line += if line.is_empty() { "" } else { " " };
            line += &fit(word, width);
        }
        writeln!(out, "{style}{line}{style:#}")
    }
}

/// Escapes control characters, which could move a terminal's cursor or end a line of a list.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unprintable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    if !text.contains(unprintable) {
        return text.into();
    }
    text.chars().map(|c| if unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn bytes(size: u64) -> String {
    scaled(size, 1024.0, &["B", "KiB", "MiB", "GiB"])
}

pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Such as `3 of 4 lines (75.0%)`. The percentage is rounded down, so that only all is 100%.
pub fn share_of(share: Share, noun: &str) -> String {
    let unknown = if share.unknown > 0 { format!(", {} more unknown", share.unknown) } else { String::new() };
    format!("{} of {} ({}{unknown})", share.ran, counted(share.known() as usize, noun), rate(share))
}

pub fn rate(share: Share) -> String {
    let thousandths = (u128::from(share.ran) * 1000).checked_div(share.known().into());
    thousandths.map_or_else(|| "-".to_owned(), |rate| format!("{}.{}%", rate / 10, rate % 10))
}

fn scaled(number: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    format!("{value:.*} {}", if unit == 0 { 0 } else { 1 }, units[unit])
}

pub struct Column {
    heading: &'static str,
    /// Text is aligned left, and cut short; figures are neither.
    text: bool,
    /// A narrow screen loses the columns of least worth first, and of equal ones the last.
    worth: Worth,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worth {
    Low,
    Usual,
    High,
    Essential,
}

impl Column {
    pub const fn figure(heading: &'static str) -> Self {
        Self { heading, text: false, worth: Worth::Essential }
    }

    /// A figure that a narrow screen does without.
    pub const fn detail(heading: &'static str) -> Self {
        Self { heading, text: false, worth: Worth::Usual }
    }

    pub const fn worth(self, worth: Worth) -> Self {
        Self { worth, ..self }
    }

    /// A text that a narrow screen does without.
    pub const fn text(heading: &'static str) -> Self {
        Self { heading, text: true, worth: Worth::Usual }
    }
}

/// A table's row. The name comes last, and takes the room that is left.
#[derive(Default)]
pub struct Row {
    pub cells: Vec<String>,
    pub indent: usize,
    pub name: String,
    /// Shown after the name, in square brackets.
    pub remarks: Vec<String>,
    pub style: Style,
    /// Whether it only unfolds the row above it.
    pub is_detail: bool,
}

pub struct Table {
    pub columns: Vec<Column>,
    pub name_heading: &'static str,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn write(&self, out: &mut dyn Write, screen: Screen) -> io::Result<()> {
        if screen.is_markdown {
            return self.write_markdown(out);
        }
        let widths = self.widths(screen);
        let taken: usize = widths.iter().flatten().map(|width| width + GAP.len()).sum();
        let room = screen.width.map(|width| width.saturating_sub(taken).max(1));
        let cells = self.columns.iter().map(|column| column.heading.to_owned()).collect();
        let heading = Row { cells, name: self.name_heading.to_owned(), style: HEADING, ..Row::default() };
        for row in [&heading].into_iter().chain(&self.rows) {
            write!(out, "{}", row.style)?;
            for ((column, width), cell) in self.columns.iter().zip(&widths).zip(&row.cells) {
                let Some(width) = *width else { continue };
                let cell = fit(&printable(cell), width);
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if column.text { write!(out, "{cell}{padding}{GAP}") } else { write!(out, "{padding}{cell}{GAP}") }?;
            }
            let (name, remark) = row.name_within(room);
            write!(out, "{name}{:#}", row.style)?;
            if remark.is_empty() { writeln!(out) } else { writeln!(out, " {FAINT}{remark}{FAINT:#}") }?;
        }
        Ok(())
    }

    fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        let code = |text: &str| markdown::code_in_cell(&printable(text));
        let mut line = |cells: Vec<String>, last: &str| writeln!(out, "| {} | {last} |", cells.join(" | "));
        line(self.columns.iter().map(|column| column.heading.to_owned()).collect(), self.name_heading)?;
        line(self.columns.iter().map(|column| if column.text { "---" } else { "--:" }.to_owned()).collect(), "---")?;
        for row in &self.rows {
            let cell =
                |(column, cell): (&Column, &String)| if column.text { code(cell) } else { markdown::prose(cell) };
            let name = "&nbsp;".repeat(2 * row.indent) + &code(&row.name);
            let remarks =
                if row.remarks.is_empty() { String::new() } else { format!(" ({})", code(&row.remarks.join(", "))) };
            line(self.columns.iter().zip(&row.cells).map(cell).collect(), &(name + &remarks))?;
        }
        writeln!(out)
    }

    /// Each column's width, or `None` where it must give way to the names.
    fn widths(&self, screen: Screen) -> Vec<Option<usize>> {
        let natural = |(index, column): (usize, &Column)| {
            let cells = self.rows.iter().map(|row| printable(&row.cells[index]).width());
            let widest = cells.fold(column.heading.len(), usize::max);
            Some(screen.width.filter(|_| column.text).map_or(widest, |width| widest.min(width / 5)))
        };
        let mut widths: Vec<_> = self.columns.iter().enumerate().map(natural).collect();
        let Some(screen) = screen.width else { return widths };
        let wanted = |row: &Row| {
            let remarks = row.remarks.iter().map(|remark| remark.width() + " []".len()).sum::<usize>();
            (row.indent + row.name.width()).min(NAME_WIDTH) + remarks.min(REMARK_WIDTH)
        };
        let needed = self.rows.iter().map(wanted).max().unwrap_or(0);
        let mut columns = Vec::from_iter(self.columns.iter().enumerate().skip(1).rev());
        columns.sort_by_key(|(_, column)| column.worth);
        for (spare_essentials, needed) in [(true, needed), (false, needed.min(12))] {
            for &(index, column) in &columns {
                let taken: usize = widths.iter().flatten().map(|width| width + GAP.len()).sum();
                if taken + needed > screen && !(spare_essentials && column.worth == Worth::Essential) {
                    widths[index] = None;
                }
            }
        }
        widths
    }
}

impl Row {
    fn name_within(&self, room: Option<usize>) -> (String, String) {
        let (name, remarks) = (printable(&self.name), self.remarks.join(", "));
        let remark = |room: usize| match room.checked_sub("[]".len()) {
            Some(room @ 2..) if !remarks.is_empty() => format!("[{}]", fit_words(&printable(&remarks), room)),
            _ => String::new(),
        };
        let Some(room) = room else { return (format!("{:1$}{name}", "", self.indent), remark(usize::MAX)) };
        // A deep tree would leave no room for names, so at half of the room its indentation wraps round, marked by `»`.
        let most = (room / 2).max(2);
        let indent = match self.indent {
            indent if indent <= most => " ".repeat(indent.min(room - 1)),
            indent => format!("»{}", " ".repeat(indent % most)),
        };
        let room = room.saturating_sub(indent.width());
        let remark = remark((room * 2 / 5).max(room.saturating_sub(name.width() + 1)));
        let room = room - if remark.is_empty() { 0 } else { remark.width() + 1 };
        (indent + &fit_name(&name, room), remark)
    }
}
