//! `cargo instrument list`: what would be instrumented, and why.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{shell, summary};
use crate::build::cargo;
use crate::formats::maps::Status;
use crate::instrument::config::Config;
use crate::instrument::pipeline::{DryRun, Job, ListedFunction, ListedSourceFunction, Summary};
use crate::instrument::select::Scope;
use crate::io::files;

const EXAMPLES: &str = "\
Examples:
  cargo instrument list --release --selected
  cargo instrument list app --functions 'game::*' --min-size 32";

/// Show each function with the pattern and label that take it, or why it is left out
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A wasm module or an ELF file [default: what cargo builds]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: ListOptions,
    #[command(flatten)]
    flags: super::cargo::Flags,
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None)]
struct ListOptions {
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

pub fn run(args: Args) -> Result<ExitCode> {
    let Some(file) = &args.file else {
        let build = args.flags.build(cargo::Goal::Build)?;
        return list(&Vec::from_iter(build.jobs()), args.options);
    };
    ensure!(
        args.flags.cargo == cargo::Flags::default(),
        "cargo's flags have no effect on a FILE; give one or the other"
    );
    let config = Config::for_file(&args.flags.config)?;
    let job = Job { input: file, output: file, config: &config, scope: &Scope::Everything, previous: None };
    list(&[job], args.options)
}

fn list(jobs: &[Job], options: ListOptions) -> Result<ExitCode> {
    let summaries = jobs.iter().map(|job| list_one(job, options)).collect::<Result<Vec<_>>>()?;
    summary::review(&Vec::from_iter(&summaries), jobs.iter().any(|job| job.config.strict))?;
    Ok(ExitCode::SUCCESS)
}

fn list_one(job: &Job, options: ListOptions) -> Result<Summary> {
    let progress = shell::progress("Analysing", files::name_of(job.input), None);
    let dry_run = DryRun::new(job)?;
    drop(progress);
    dry_run.summary.warnings.iter().for_each(shell::warn);
    shell::status("Planned", summary::counts(&dry_run.summary));

    let mut listing = dry_run.listing();
    listing.functions.retain(|function| !options.selected || function.status != Status::Unselected);
    let mut out = BufWriter::new(std::io::stdout().lock());
    match options.format {
        ListFormat::Table => {
            write_table(&listing.functions, &mut out)?;
            listing.source_functions.map(|rows| write_source_table(&rows, &mut out)).transpose()?;
        }
        ListFormat::Json => writeln!(out, "{}", serde_json::to_string(&listing)?)?,
    }
    out.flush()?;
    Ok(dry_run.summary)
}

fn write_table(rows: &[ListedFunction], out: &mut impl Write) -> Result<()> {
    let labels = width("label", rows.iter().map(|row| row.label.unwrap_or_default()));
    let names = width("function", rows.iter().map(|row| row.name));
    let mut line = |[id, size, status, label, name, why]: [&str; 6]| {
        write_line(out, &format!("{id:>6} {size:>7}  {status:<12}  {label:<labels$}  {name:<names$}  {why}"))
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

fn write_source_table(rows: &[ListedSourceFunction], out: &mut impl Write) -> Result<()> {
    let declared = |row: &ListedSourceFunction| row.file.zip(row.line).map(|(file, line)| format!("{file}:{line}"));
    let places: Vec<_> = rows.iter().map(|row| declared(row).unwrap_or_else(|| "-".to_owned())).collect();
    let labels = width("label", rows.iter().map(|row| row.label));
    let names = width("source function", rows.iter().map(|row| row.name));
    let files = width("declared", places.iter().map(String::as_str));
    writeln!(out)?;
    let mut line = |[size, inlined, label, name, file, why]: [&str; 6]| {
        write_line(out, &format!("{size:>6} {inlined:>7}  {label:<labels$}  {name:<names$}  {file:<files$}  {why}"))
    };
    line(["size", "inlined", "label", "source function", "declared", "why"])?;
    for (row, declared) in rows.iter().zip(&places) {
        let (size, inlined) = (row.size.to_string(), row.inlined_copies.to_string());
        line([&size, &inlined, row.label, row.name, declared, row.selected_by.unwrap_or_default()])?;
    }
    Ok(())
}

/// A longer cell pushes its own line's last column along, rather than everybody's.
fn width<'a>(heading: &str, cells: impl Iterator<Item = &'a str>) -> usize {
    const WIDEST: usize = 60;
    cells.map(|cell| cell.chars().count().min(WIDEST)).fold(heading.len(), usize::max)
}

/// A name is the input's own text, and could hold a terminal's escape codes.
fn write_line(out: &mut impl Write, line: &str) -> std::io::Result<()> {
    writeln!(out, "{}", line.replace(char::is_control, "\u{fffd}"))
}
