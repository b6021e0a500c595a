//! `cargo instrument report`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::analyse::report::{Format, Gates, Report, Screen, Summary, View};
use crate::build::cargo;
use crate::io::{gzip, shell};

const EXAMPLES: &str = "\
Examples:
  cargo instrument report                          The last `run` or `test` of this project
  cargo instrument report profiles/ -o report.html
  cargo instrument report --unused --sort size     The largest functions that never ran
  cargo instrument report --format chrome -o trace.json
  cargo instrument report new.iprof --diff old.iprof
  cargo instrument report --fail-if-used legacy";

/// Sum profiles and show which functions ran, how often and for how long
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Profiles, or folders of them [default: the last run of this cargo project]
    #[arg(value_name = "PROFILE|DIR")]
    paths: Vec<PathBuf>,
    /// The form of the report [default: by the extension of FILE, else table]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// Write to this file instead of stdout, gzipped if the name ends in `.gz`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compare with an earlier profile or folder, of any build
    #[arg(long, value_name = "OLD", conflicts_with_all = ["used", "unused", "sort"])]
    diff: Vec<PathBuf>,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    gates: Gates,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let output = args.output.filter(|path| path.as_os_str() != "-");
    let format = args.format.or_else(|| Format::for_file(output.as_ref()?)).unwrap_or(Format::Table);
    format.check(&args.view, !args.diff.is_empty())?;
    let paths = if args.paths.is_empty() { vec![cargo::last_run_folder()?] } else { args.paths };
    let summary = Summary::read(&paths)?;
    let old_summary = (!args.diff.is_empty()).then(|| Summary::read(&args.diff)).transpose()?;
    let report = Report::new(&summary, &args.view, format)?;
    let old = old_summary.as_ref().map(|summary| Report::earlier(summary, &args.view)).transpose()?;

    let written = if let Some(path) = &output {
        let is_input = [Some(&summary), old_summary.as_ref()].into_iter().flatten().any(|read| read.includes(path));
        ensure!(!is_input, "`{}` is one of the profiles: write the report to another file", path.display());
        gzip::write_output(path, |out| {
            if format != Format::Table {
                return report.write(old.as_ref(), Screen::new(None), out);
            }
            let mut plain = anstream::StripStream::new(Vec::new());
            report.write(old.as_ref(), Screen::new(None), &mut plain)?;
            Ok(out.write_all(&plain.into_inner())?)
        })
        .inspect(|()| shell::status("Wrote", path.display()))
    } else {
        let stdout = std::io::stdout();
        let screen = Screen::new(terminal_size::terminal_size_of(&stdout));
        let stream: Box<dyn Write> =
            if format == Format::Table { Box::new(anstream::stdout()) } else { Box::new(stdout) };
        let mut out = BufWriter::new(stream);
        report.write(old.as_ref(), screen, &mut out).and_then(|()| Ok(out.flush()?))
    };
    // A gate must fail the job even if the report's reader left early.
    args.gates.check(&summary)?;
    written.map(|()| ExitCode::SUCCESS)
}
