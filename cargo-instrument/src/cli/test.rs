//! `cargo instrument test`.

use std::ffi::OsString;
use std::process::ExitCode;

use super::shell;
use crate::build::cargo::{self, Goal};

const EXAMPLES: &str = "\
Doctests are not run.

Examples:
  cargo instrument test
  cargo instrument test --workspace --no-fail-fast
  cargo instrument test --test cli parsing -- --nocapture";

/// Build, rewrite and run the tests, then print one report over them and the project's binaries that they spawn
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Run only the tests whose names contain this
    #[arg(value_name = "TESTNAME")]
    filter: Option<OsString>,
    /// Arguments for each test binary
    #[arg(last = true)]
    args: Vec<OsString>,
    /// Build and rewrite the tests, but do not run them
    #[arg(long)]
    no_run: bool,
    /// Run every test binary, even after one has failed
    #[arg(long)]
    no_fail_fast: bool,
    #[command(flatten)]
    flags: super::cargo::Flags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.no_run {
        return args.flags.rewrite(Goal::Test).map(|_| ExitCode::SUCCESS);
    }
    let test_args = Vec::from_iter(args.filter.into_iter().chain(args.args));
    let failures = args.flags.run(Goal::Test, &test_args, args.no_fail_fast)?;
    for (line, status) in &failures {
        shell::error(&anyhow::anyhow!("test failed: `{line}` ({status})"));
    }
    Ok(failures.first().map_or(ExitCode::SUCCESS, |&(_, status)| cargo::exit_as(status)))
}
