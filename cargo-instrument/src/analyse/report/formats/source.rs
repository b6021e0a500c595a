//! Source files, with a count beside each line.

use std::io::Write;

use anstyle::Style;
use anyhow::Result;

use crate::analyse::report::coverage::CoveredFile;
use crate::analyse::report::text::{CAVEAT, FAINT, HEADING, Screen, UNUSED, printable, share_of};
use crate::io::lines;

const LEGEND: &str =
    "A line with no count has no code of its own in the binary, and `?` marks one whose count is unknown.";

pub fn write(files: &[CoveredFile], screen: Screen, out: &mut dyn Write) -> Result<()> {
    for file in files {
        writeln!(out)?;
        screen.paragraph(out, HEADING, &format!("{}: {} ran", file.file.path, share_of(file.line_share(), "line")))?;
        let text = file.file.text();
        let caveat = match &text {
            None => Some("The file is not on this machine, so only its counts are shown."),
            Some(text) if text.is_same == Some(false) => {
                Some("The file has changed since it was built, so counts may stand beside the wrong lines.")
            }
            Some(_) => None,
        };
        caveat.map_or(Ok(()), |caveat| screen.paragraph(out, CAVEAT, caveat))?;
        write_lines(file, text.as_ref().map_or("", |text| &text.content), screen, out)?;
    }
    writeln!(out)?;
    Ok(screen.paragraph(out, FAINT, LEGEND)?)
}

fn write_lines(file: &CoveredFile, text: &str, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let texts = Vec::from_iter((1..).zip(lines::split(text)));
    let past_the_text = file.lines.keys().filter(|&&number| number as usize > texts.len());
    let rows = Vec::from_iter(texts.iter().copied().chain(past_the_text.map(|&number| (number, ""))));
    // The count of a line that the filters leave out is a fact all the same.
    let count = |number| file.file.lines.get(&number).map(|line| line.count);
    let most = file.file.lines.values().filter_map(|line| line.count).max().unwrap_or(0);
    let count_width = screen.count(most).len();
    let number_width = rows.last().map_or(1, |(number, _)| number.to_string().len());
    for (number, text) in rows {
        let (shown, style) = match count(number) {
            Some(Some(count)) => (screen.count(count), if count == 0 { UNUSED } else { Style::new() }),
            Some(None) => ("?".to_owned(), Style::new()),
            None => (String::new(), Style::new()),
        };
        let text = Vec::from_iter(text.trim_end().split('\t').map(printable)).join("\t");
        let gap = if text.is_empty() { "" } else { " " };
        writeln!(out, "{style}{shown:>count_width$} | {number:>number_width$} |{gap}{text}{style:#}")?;
    }
    Ok(())
}
