//! The lines that run in only one of two runs.

use std::io;

use anstyle::Style;
use serde::Serialize;

use crate::analyse::report::Report;
use crate::analyse::report::table::{OVERVIEW_ROWS, Printer};
use crate::analyse::report::text::{Column, Row, Table};

#[derive(Default, Serialize)]
pub struct LineChanges<'a> {
    newly_ran: Vec<FileLines<'a>>,
    no_longer_run: Vec<FileLines<'a>>,
    /// The files whose line numbers mean different things in the two runs.
    edited: Vec<&'a str>,
}

#[derive(Serialize)]
struct FileLines<'a> {
    file: &'a str,
    lines: Vec<u32>,
}

impl<'a> LineChanges<'a> {
    /// A line is compared only if both runs have a count for it.
    pub fn new(old: &'a Report, new: &'a Report) -> Self {
        let mut changes = Self::default();
        let old_files = old.covered_files();
        for new in new.covered_files() {
            let file = new.file.path.as_str();
            let Ok(old) = old_files.binary_search_by_key(&file, |old| &old.file.path).map(|at| &old_files[at]) else {
                continue;
            };
            if !old.file.is_version(new.file.hash) {
                changes.edited.push(file);
                continue;
            }
            let ran = new
                .lines
                .iter()
                .filter_map(|(&number, line)| Some((number, old.lines.get(&number)?.count? > 0, line.count? > 0)));
            for (list, runs_now) in [(&mut changes.newly_ran, true), (&mut changes.no_longer_run, false)] {
                let changed = ran.clone().filter(|&(_, before, now)| now == runs_now && before != now);
                let lines = Vec::from_iter(changed.map(|(number, ..)| number));
                list.extend((!lines.is_empty()).then_some(FileLines { file, lines }));
            }
        }
        changes
    }

    pub fn is_empty(&self) -> bool {
        self.newly_ran.is_empty() && self.no_longer_run.is_empty() && self.edited.is_empty()
    }

    pub fn print(&self, printer: &mut Printer) -> io::Result<()> {
        let limit = printer.report.view.limit().unwrap_or(OVERVIEW_ROWS);
        let row = |FileLines { file, lines }: &FileLines| {
            let (cells, name) = (vec![lines.len().to_string()], (*file).to_owned());
            Row { cells, name, remarks: ranges(lines), ..Row::default() }
        };
        for (title, files) in
            [("Lines that newly ran", &self.newly_ran), ("Lines that no longer run", &self.no_longer_run)]
        {
            let rows = files.iter().take(limit).map(row).collect();
            let table = Table { columns: vec![Column::figure("lines")], name_heading: "file", rows };
            printer.section(Some(title), &table, files.len())?;
        }
        if !self.edited.is_empty() {
            writeln!(printer.out)?;
            let text = format!("Edited between the runs, so not compared by line: {}", self.edited.join(", "));
            printer.screen.paragraph(printer.out, Style::new(), &text)?;
        }
        Ok(())
    }
}

fn ranges(lines: &[u32]) -> Vec<String> {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    lines.chunk_by(|one, next| one + 1 == *next).map(range).collect()
}
