//! `cargo instrument test` and `bench`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use crate::build::cargo::Goal;

const TEST_EXAMPLES: &str = "\
Examples:
  cargo instrument test
  cargo instrument test --workspace --probe lines -o lcov.info --fail-under-lines 80
  cargo instrument test --test cli parsing -- --nocapture";

const BENCH_EXAMPLES: &str = "\
Examples:
  cargo instrument bench
  cargo instrument bench --bench parse -- --test    Each of Criterion's benchmarks once, for counts that repeat";

/// Build, rewrite and run the tests, then print one report over them and the project's binaries that they spawn
#[derive(clap::Args)]
#[command(after_help = TEST_EXAMPLES)]
pub struct Args {
    /// Run only the doctests
    #[arg(long, conflicts_with = "no_run")]
    doc: bool,
    #[command(flatten)]
    suite: Suite,
}

/// Build, rewrite and run the benchmarks, then print one report over them
#[derive(clap::Args)]
#[command(after_help = BENCH_EXAMPLES)]
pub struct BenchArgs {
    #[command(flatten)]
    suite: Suite,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Suite {
    /// Run only those whose names contain this
    #[arg(value_name = "NAME")]
    name: Option<OsString>,
    /// Arguments for each test or bench binary
    #[arg(last = true)]
    args: Vec<OsString>,
    /// Build and rewrite, but do not run
    #[arg(long)]
    no_run: bool,
    /// Run every binary, even after one has failed
    #[arg(long)]
    no_fail_fast: bool,
    #[command(flatten)]
    flags: super::cargo::Flags,
    #[command(flatten)]
    report: super::report::AfterRun,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.suite.run(if args.doc { Goal::Doctest } else { Goal::Test })
}

pub fn bench(args: BenchArgs) -> Result<ExitCode> {
    args.suite.run(Goal::Bench)
}

impl Suite {
    fn run(self, goal: Goal) -> Result<ExitCode> {
        if self.no_run {
            return self.flags.rewrite(goal).map(|_| ExitCode::SUCCESS);
        }
        let args = Vec::from_iter(self.name.into_iter().chain(self.args));
        self.flags.run(goal, &args, self.no_fail_fast, self.report)
    }
}
