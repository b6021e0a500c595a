//! `cargo instrument run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::parser::ValueSource;

use super::shell;
use crate::build::cargo::Goal;
use crate::build::{child, file};
use crate::formats::maps::{self, SymbolMap};
use crate::io::files;

/// The hidden command that `run FILE` becomes.
pub const ON_FILE: &str = "run-file";
const USAGE: &str =
    "cargo instrument run [OPTIONS] [-- ARGS]...\n       cargo instrument run FILE [REPORT OPTIONS] [-- ARGS]...";

const EXAMPLES: &str = "\
Examples:
  cargo instrument run --release -- input.txt
  cargo instrument run --release --probe time --example demo
  cargo instrument run --release --probe lines -o report.html
  cargo instrument run --target wasm32-wasip1
  cargo instrument run app.counted -- input.txt    A file that `rewrite` wrote, native or wasm";

/// Build, rewrite and run a binary or an example, or run an instrumented file, then print a short report on stderr
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE)]
pub struct Args {
    /// Arguments for the program
    #[arg(trailing_var_arg = true)]
    args: Vec<OsString>,
    #[command(flatten)]
    flags: super::cargo::Flags,
    #[command(flatten)]
    report: super::report::AfterRun,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.flags.run(Goal::Run, &args.args, false, args.report)
}

/// Run an instrumented program, WASI module or component, then print a short report on stderr
#[derive(clap::Args)]
#[command(override_usage = "cargo instrument run FILE [REPORT OPTIONS] [-- ARGS]...")]
pub struct FileArgs {
    /// An output of `rewrite` or `build`
    file: PathBuf,
    /// Arguments for the program
    #[arg(trailing_var_arg = true)]
    args: Vec<OsString>,
    #[command(flatten)]
    report: super::report::AfterRun,
}

/// Whether the first argument in `line`, which starts with `run`, is the file to run. In a cargo project it may as
/// well be for the project's program, and is so unless it is instrumented and no flag asks for a build.
pub fn names_file(line: &[OsString], mut cli: clap::Command) -> bool {
    cli.build();
    let [run, on_file] = ["run", ON_FILE].map(|name| cli.find_subcommand(name).expect("it is a command"));
    let before_dashes = line.iter().take_while(|&arg| arg != "--");
    let Ok(matches) = run.clone().try_get_matches_from(before_dashes) else { return false };
    let Some(first) = matches.get_one::<OsString>("args") else { return false };

    let is_given = |flag: &&clap::Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let given = Vec::from_iter(run.get_arguments().filter(is_given));
    let is_in_project = given.iter().any(|flag| flag.get_long() == Some("manifest-path"))
        || std::env::current_dir().is_ok_and(|here| here.ancestors().any(|folder| folder.join("Cargo.toml").exists()));
    let builds = given.iter().any(|flag| on_file.get_arguments().all(|own| own.get_id() != flag.get_id()));
    !is_in_project || !builds && file::examine(Path::new(first)).is_some()
}

/// Ends as the program did if that failed, and else as the report does.
pub fn run_file(FileArgs { file, args, report }: FileArgs) -> Result<ExitCode> {
    report.check()?;
    let _interrupts = files::leave_interrupts_to_child();
    let file::Finished { status, profiles } = file::run(&file, &args, &shell::show)?;
    let map = files::with_suffix(&file, maps::SYMBOLS);
    let lacks_names = SymbolMap::read(&map).is_ok_and(|map| !map.catalogs.is_empty());
    let code = report.finish(&profiles, lacks_names.then_some(map), true);
    match &profiles[..] {
        [] => {}
        [only] => shell::note(format_args!("give `report` this run's profile, `{}`", only.display())),
        [first, rest @ ..] => {
            shell::note(format_args!(
                "give `report` this run's profiles, `{}` and {} more",
                first.display(),
                rest.len()
            ));
        }
    }
    Ok(if status.success() { code } else { child::exit_as(status) })
}
