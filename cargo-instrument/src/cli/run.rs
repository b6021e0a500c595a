//! `cargo instrument run`.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::build::cargo::Goal;

const EXAMPLES: &str = "\
Examples:
  cargo instrument run --release -- input.txt
  cargo instrument run --release --probe trace --example demo
  cargo instrument run --release --probe lines -o report.html
  cargo instrument run --target wasm32-wasip1";

/// Build, rewrite and run a binary or an example, then print a short report on stderr
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Arguments for the program
    #[arg(trailing_var_arg = true)]
    args: Vec<OsString>,
    #[command(flatten)]
    flags: super::cargo::Flags,
    #[command(flatten)]
    report: super::report::AfterRun,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.flags.run(Goal::Run, &args.args, false, args.report)
}
