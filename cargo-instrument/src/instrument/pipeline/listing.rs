//! Shows the plan for `list`. The rewriter runs in memory, since only it can say what it would skip.

use std::io::{BufWriter, Write};

use anyhow::Result;
use serde::Serialize;

use super::describe::Reasons;
use super::input::Input;
use super::{Job, Summary, analyse};
use crate::formats::maps::Status;
use crate::io::{files, shell};
use crate::model::function::FunctionId;
use crate::model::plan::{Choice, Plan};
use crate::rewrite::interface::{Rewritten, Skip};

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ListOptions {
    /// Show only the selected functions
    #[arg(long)]
    selected: bool,
    /// How to print them
    #[arg(long, default_value = "table")]
    format: ListFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ListFormat {
    Table,
    /// One line for each artifact
    Json,
}

#[derive(Serialize)]
struct Listing<'a> {
    file: &'a str,
    functions: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    id: FunctionId,
    name: &'a str,
    symbol: &'a str,
    aliases: &'a [String],
    label: Option<&'a str>,
    size: u64,
    status: Status,
    selected_by: Option<&'a str>,
    reason: Option<&'a str>,
}

/// Prints each function with what would become of it. No file is written.
pub fn list(job: &Job, options: ListOptions) -> Result<Summary> {
    let progress = shell::progress("Analysing", files::name_of(job.input), None);
    let (analysis, rewritten) = analyse(job, &Input::open(job.input, job.config)?)?;
    drop(progress);
    let rewritten = match rewritten {
        Err(error) if !job.config.strict => {
            shell::warn(format!("showing the selection only: {error:#}"));
            Rewritten::default()
        }
        rewritten => rewritten?,
    };
    let summary = Summary::new(&analysis, &rewritten);
    summary.warnings.iter().for_each(shell::warn);
    shell::status("Planned", summary.counts());

    let mut listing = listing(&analysis.plan, &rewritten.skipped);
    listing.functions.retain(|row| !options.selected || row.status != Status::Unselected);
    let mut out = BufWriter::new(std::io::stdout().lock());
    match options.format {
        ListFormat::Table => write_table(&listing.functions, &mut out)?,
        ListFormat::Json => writeln!(out, "{}", serde_json::to_string(&listing)?)?,
    }
    out.flush()?;
    Ok(summary)
}

fn listing<'a>(plan: &'a Plan, skipped: &'a [Skip]) -> Listing<'a> {
    let reasons = Reasons::new(skipped);
    let rows = plan.entries.iter().map(|entry| {
        let function = &entry.function;
        let (status, reason) = reasons.status(entry);
        let selected_by = match &entry.choice {
            Choice::Selected { by, .. } => Some(by.as_str()),
            Choice::Unselected { .. } => None,
        };
        Row {
            id: function.id,
            name: &entry.name,
            symbol: &function.symbol,
            aliases: &function.aliases,
            label: plan.label_of(entry),
            size: function.size,
            status,
            selected_by,
            reason,
        }
    });
    Listing { file: &plan.file_name, functions: rows.collect() }
}

fn write_table(rows: &[Row], out: &mut impl Write) -> Result<()> {
    // Longer names push their own line's last column along, rather than everybody's.
    const WIDEST: usize = 60;
    let width = |heading: &str, cell: for<'a> fn(&Row<'a>) -> &'a str| {
        rows.iter().map(|row| cell(row).chars().count().min(WIDEST)).fold(heading.len(), usize::max)
    };
    let (labels, names) = (width("label", |row| row.label.unwrap_or_default()), width("function", |row| row.name));
    let mut line = |[id, size, status, label, name, why]: [&str; 6]| {
        let line = format!("{id:>6} {size:>7}  {status:<12}  {label:<labels$}  {name:<names$}  {why}");
        // A name is the input's own text, and could hold a terminal's escape codes.
        writeln!(out, "{}", line.replace(char::is_control, "\u{fffd}"))
    };
    line(["id", "size", "status", "label", "function", "why"])?;
    for row in rows {
        let status = match row.status {
            Status::Instrumented => "instrumented",
            Status::Skipped => "skipped",
            Status::Unselected => "unselected",
        };
        let why = row.selected_by.into_iter().chain(row.reason).collect::<Vec<_>>().join("; ");
        line([&row.id.0.to_string(), &row.size.to_string(), status, row.label.unwrap_or("-"), row.name, &why])?;
    }
    Ok(())
}
