//! `cargo instrument run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::shell;
use crate::build::cargo::Goal;
use crate::build::{child, file};
use crate::formats::maps::{self, SymbolMap};
use crate::io::files;

/// The command that `run FILE` becomes outside a cargo project.
pub const ON_FILE: &str = "run-file";
const USAGE: &str =
    "cargo instrument run [OPTIONS] [-- ARGS]...\n       cargo instrument run FILE [REPORT OPTIONS] [-- ARGS]...";

const EXAMPLES: &str = "\
Examples:
  cargo instrument run --release -- input.txt
  cargo instrument run --release --probe time --example demo
  cargo instrument run --release --probe lines -o report.html
  cargo instrument run --target wasm32-wasip1
  cargo instrument run app.counted -- input.txt    Outside a project: a file that `rewrite` wrote";

const FILE_EXAMPLES: &str = "\
Examples:
  cargo instrument run-file app.counted -- input.txt
  cargo instrument run-file counted/app.wasm -o report.html";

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
    if let Some(first) = args.args.first().map(Path::new).filter(|it| it.is_file() && file::examine(it).is_some()) {
        let first = first.display();
        shell::note(format_args!(
            "in a cargo project, `{first}` is an argument for its program: `cargo instrument {ON_FILE} {first}` runs the file"
        ));
    }
    args.flags.run(Goal::Run, &args.args, false, args.report)
}

/// Run an instrumented program, WASI module or component, as `run FILE` does outside a cargo project
#[derive(clap::Args)]
#[command(after_help = FILE_EXAMPLES, override_usage = "cargo instrument run-file FILE [REPORT OPTIONS] [-- ARGS]...")]
pub struct FileArgs {
    /// An output of `rewrite` or `build`
    file: PathBuf,
    /// Arguments for the program
    #[arg(trailing_var_arg = true)]
    args: Vec<OsString>,
    #[command(flatten)]
    report: super::report::AfterRun,
}

/// Whether the first argument in `line`, which starts with `run`, is the file to run. In a cargo project it is for the
/// project's program, as with `cargo run`.
pub fn names_file(line: &[OsString], mut cli: clap::Command) -> bool {
    cli.build();
    let run = cli.find_subcommand("run").expect("it is a command").clone();
    let Ok(matches) = run.try_get_matches_from(line.iter().take_while(|&arg| arg != "--")) else { return false };
    let is_in_project = matches.contains_id("manifest_path")
        || std::env::current_dir().is_ok_and(|here| here.ancestors().any(|folder| folder.join("Cargo.toml").exists()));
    matches.contains_id("args") && !is_in_project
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
