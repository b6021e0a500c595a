//! `cargo instrument report`.

use std::io::{BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use terminal_size::{Height, Width};

use super::shell;
use crate::analyse::late_names::LateNames;
use crate::analyse::report::{Format, Gates, Limits, Report, Screen, Snapshot, Start, Summary, View};
use crate::build::cargo;
use crate::formats::profile;
use crate::io::files;

const EXAMPLES: &str = "\
Examples:
  cargo instrument report                          The last `run` or `test` of this project
  cargo instrument report profiles/ -o report.html
  cargo instrument report --unused --sort size     The largest functions that never ran
  cargo instrument report --callers parse          With times, who calls a function
  cargo instrument report profiles/ --window 10s   The next ten seconds of a running program
  cargo instrument report --format chrome -o trace.json
  cargo instrument report --source src/main.rs     Under `lines`, a count beside each line
  cargo instrument report -o lcov.info --fail-under-lines 80
  cargo instrument report new.iprof --diff old.iprof --fail-if-calls-grow 10 -o summary.md
  cargo instrument report --fail-if-used legacy";

const NO_PROFILE: &str = "the program wrote no profile, so there is nothing to report";

/// Sum profiles and show which functions ran, how often and for how long
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Profiles, or folders of them [default: the last run of this cargo project]
    #[arg(value_name = "PROFILE|DIR")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    options: Options,
}

#[derive(Default, clap::Args)]
#[command(about = None, long_about = None)]
#[group(skip)]
struct Window {
    /// Only what happened after this snapshot: an earlier copy of the profiles, or their `merge`
    #[arg(long, value_name = "PROFILE")]
    since: Vec<PathBuf>,
    /// Only what a running program does from now, for this long, such as `10s`
    #[arg(long, value_name = "DURATION", conflicts_with = "since", value_parser = parse_window)]
    window: Option<Duration>,
}

impl Window {
    fn read(&self, paths: &[PathBuf], names: &mut LateNames) -> Result<Summary> {
        let (earlier, start) = match self.window {
            Some(length) => (paths, Start::Before(length)),
            None if self.since.is_empty() => return read(paths, names),
            None => (&self.since[..], Start::Saved(&self.since)),
        };
        let began = Instant::now();
        let snapshot = printing_warnings(|warnings| Snapshot::read(earlier, names, warnings))?;
        if let Some(length) = self.window {
            shell::status("Watching", format_args!("for {}", humantime::format_duration(length)));
            std::thread::sleep(length.saturating_sub(began.elapsed()));
        }
        printing_warnings(|warnings| snapshot.until(paths, start, names, warnings))
    }
}

fn parse_window(text: &str) -> Result<Duration, &'static str> {
    let length = humantime::parse_duration(text.trim()).ok().filter(|length| !length.is_zero());
    length.ok_or("expected a duration above 0 with its unit, such as `500ms`, `10s` or `2m`")
}

#[derive(Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "report-options")]
pub struct Options {
    /// The form of the report [default: by the extension of FILE, else table]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// Write to this file instead of stdout, gzipped if the name ends in `.gz`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compare with an earlier profile or folder, of any build
    #[arg(long, value_name = "OLD", conflicts_with_all = ["used", "unused", "sort"])]
    diff: Vec<PathBuf>,
    /// Names for profiles that hold none: a symbol map, a folder of them, or the debug file of a stripped ELF file
    #[arg(long, value_name = "MAP")]
    symbols: Vec<PathBuf>,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    limits: Limits,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    // In `report --source profiles`, the flag has taken what was meant for the profiles.
    let holds_profiles = |path: &Path| {
        let found = profile::find(path, &mut Vec::new()).unwrap_or_default();
        found.iter().any(|file| file.path.extension().is_some_and(|end| end == "iprof"))
    };
    if let ([], [value]) = (&args.paths[..], &mut args.options.view.source[..])
        && holds_profiles(value.as_ref())
    {
        args.paths.push(std::mem::replace(value, "*".to_owned()).into());
    }
    args.options.format()?;
    let paths = if args.paths.is_empty() { vec![cargo::last_run_folder()?] } else { args.paths };
    args.options.write(&paths, &args.window, false).map(|()| ExitCode::SUCCESS)
}

/// The same options for a command that builds and runs, where `--label` and `--all` have other meanings.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Report")]
#[command(mut_arg("only-label", |arg| arg.long("only-label")), mut_arg("all-rows", |arg| arg.long("all-rows")))]
pub struct AfterRun {
    #[command(flatten)]
    options: Options,
}

impl AfterRun {
    /// Refuses options that do not go together, before a long build.
    pub fn check(&self) -> Result<()> {
        self.options.format().map(drop)
    }

    /// Whether the user asked for more than the short report.
    pub fn is_asked_for(&self) -> bool {
        self.options != Options::default()
    }

    /// Reports on the profiles of a run, as the user asked. Unasked, it gives the short report if one `is_due`, and that
    /// has no say in the exit status. `map` is for profiles that hold no names.
    pub fn finish(mut self, paths: &[PathBuf], map: Option<PathBuf>, is_due: bool) -> ExitCode {
        let is_asked_for = self.is_asked_for();
        if self.options.symbols.is_empty() {
            self.options.symbols.extend(map);
        }
        let mut write = || match (is_asked_for, has_profiles(paths)?) {
            (true, true) => self.options.write(paths, &Window::default(), true),
            (true, false) => Err(anyhow!(NO_PROFILE)),
            _ if !is_due || shell::options().quiet => Ok(()),
            (false, true) => print_short(paths, &self.options.symbols),
            (false, false) => {
                shell::warn(NO_PROFILE);
                Ok(())
            }
        };
        let error = write().err().filter(|error| !shell::is_broken_pipe(error)).inspect(shell::error);
        if error.is_some() && is_asked_for { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

impl Options {
    fn format(&self) -> Result<Format> {
        let format = self.format.or_else(|| Format::for_file(self.output.as_ref()?)).unwrap_or(Format::Table);
        format.check(&self.view, !self.diff.is_empty())?;
        Ok(format)
    }

    fn write(&mut self, paths: &[PathBuf], window: &Window, after_run: bool) -> Result<()> {
        let format = self.format()?;
        let mut names = LateNames::open(&self.symbols)?;
        let summary = window.read(paths, &mut names)?;
        let old_summary = (!self.diff.is_empty()).then(|| read(&self.diff, &mut names)).transpose()?;
        printing_warnings(|warnings| names.finish(warnings))?;
        if let Some(old) = &old_summary {
            self.view.prepare_comparison([old, &summary]);
        }
        // The old run is not checked: it may well lack a label or a function that the view names.
        printing_warnings(|warnings| self.view.check_names(&summary, warnings))?;
        let report = Report::new(&summary, &self.view, format)?;
        let old =
            old_summary.as_ref().map(|summary| Report::new(summary, &self.view, format.for_old_run())).transpose()?;
        report.warnings(old.as_ref()).iter().for_each(shell::warn);
        report.asides().into_iter().for_each(shell::note);

        let written = if let Some(path) = self.output.as_ref().filter(|&path| path != "-") {
            let was_read = |file: &PathBuf| old_summary.iter().chain([&summary]).any(|run| run.has_read(file));
            let profile = path.canonicalize().ok().filter(was_read);
            let inputs = profile.iter().chain(&self.symbols).chain(&window.since);
            files::write_output(path, inputs, |out| {
                if format != Format::Table {
                    return report.write(old.as_ref(), Screen::PLAIN, out);
                }
                let mut plain = anstream::StripStream::new(Vec::new());
                report.write(old.as_ref(), Screen::PLAIN, &mut plain)?;
                Ok(out.write_all(&plain.into_inner())?)
            })
            .inspect(|()| shell::status("Wrote", path.display()))
        } else if after_run && format == Format::Table {
            // Standard output is the program's.
            let mut text = b"\n".to_vec();
            report
                .write(old.as_ref(), stderr_screen(), &mut text)
                .and_then(|()| Ok(anstream::stderr().write_all(&text)?))
        } else {
            let stdout = std::io::stdout();
            let screen = screen(&stdout, terminal_size::terminal_size_of(&stdout));
            let stream: Box<dyn Write> =
                if format == Format::Table { Box::new(anstream::stdout()) } else { Box::new(stdout) };
            let mut out = BufWriter::new(stream);
            report.write(old.as_ref(), screen, &mut out).and_then(|()| Ok(out.flush()?))
        };
        // A gate must fail the job even if the report's reader left early.
        let gates = printing_warnings(|warnings| self.gates.check(&summary, warnings));
        let limits = old.map_or(Ok(()), |old| printing_warnings(|warnings| self.limits.check(&old, &report, warnings)));
        if let (Err(first), Err(_)) = (&gates, &limits) {
            shell::error(first);
        }
        limits.and(gates).and(written)
    }
}

fn print_short(paths: &[PathBuf], symbols: &[PathBuf]) -> Result<()> {
    let (summary, view) = (read(paths, &mut LateNames::open(symbols)?)?, View::default());
    let mut text = b"\n".to_vec();
    Report::new(&summary, &view, Format::Table)?.write_short(stderr_screen(), &mut text)?;
    Ok(anstream::stderr().write_all(&text)?)
}

fn has_profiles(paths: &[PathBuf]) -> Result<bool> {
    Ok(match paths {
        [path] => path.exists() && !profile::find(path, &mut Vec::new())?.is_empty(),
        _ => !paths.is_empty(),
    })
}

fn stderr_screen() -> Screen {
    screen(&std::io::stderr(), terminal_size::terminal_size_of(std::io::stderr()))
}

/// `COLUMNS` overrides a terminal's width. Shells export it to pipes too, where it means nothing.
fn screen(stream: &impl IsTerminal, size: Option<(Width, Height)>) -> Screen {
    let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|&columns| columns > 0);
    let width = columns.or(size.map(|(width, _)| usize::from(width.0)));
    width.filter(|_| stream.is_terminal()).map_or(Screen::PLAIN, Screen::terminal)
}

fn read(paths: &[PathBuf], names: &mut LateNames) -> Result<Summary> {
    printing_warnings(|warnings| Summary::read(paths, names, warnings))
}

/// The warnings are printed even if the work fails, as they may explain why it did.
fn printing_warnings<T>(work: impl FnOnce(&mut Vec<String>) -> T) -> T {
    let mut warnings = Vec::new();
    let outcome = work(&mut warnings);
    warnings.iter().for_each(shell::warn);
    outcome
}
