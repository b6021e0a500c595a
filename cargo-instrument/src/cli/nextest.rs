//! `cargo instrument nextest`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::build::cargo::Goal;

const EXAMPLES: &str = "\
Any argument that is not listed here goes to `cargo nextest run`.

Examples:
  cargo instrument nextest
  cargo instrument nextest --workspace --probe lines -o lcov.info
  cargo instrument nextest --profile ci -E 'test(parse)' --no-fail-fast";

/// With these, nextest runs binaries that were built elsewhere.
const PREBUILT: [&str; 2] = ["--archive-file", "--binaries-metadata"];

/// As `test`, through cargo-nextest
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "cargo instrument nextest [OPTIONS] [NEXTEST ARGS]...")]
#[command(mut_arg("profile", |arg| arg.long("cargo-profile")))]
#[command(mut_arg("jobs", |arg| arg.long("build-jobs").short(None)))]
#[command(mut_arg("message_format", |arg| arg.long("cargo-message-format")))]
pub struct Args {
    #[arg(last = true, hide = true)]
    theirs: Vec<OsString>,
    /// Build and rewrite, but do not run
    #[arg(long)]
    no_run: bool,
    #[command(flatten)]
    flags: super::cargo::Flags,
    #[command(flatten)]
    report: super::report::AfterRun,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let given = |flag: &&str| args.theirs.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some(flag));
    if let Some(flag) = PREBUILT.into_iter().find(given) {
        bail!("`{flag}` cannot be used, since the tests are rewritten as they are built");
    }
    if args.no_run {
        return args.flags.rewrite(Goal::Nextest).map(|_| ExitCode::SUCCESS);
    }
    args.flags.run(Goal::Nextest, &args.theirs, false, args.report)
}

/// Puts the flags of `command` first and all else after `--`, so that flags of any release of nextest get through.
pub fn sort_arguments(args: Vec<OsString>, command: &clap::Command) -> Vec<OsString> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let mut args = args.into_iter().peekable();
    args.next_if(|first| first == "run" || first == "r");
    while let Some(arg) = args.next_if(|arg| arg != "--") {
        let text = arg.to_string_lossy().into_owned();
        let (known, has_value) = if let Some(long) = text.strip_prefix("--") {
            let name = long.split('=').next();
            let is_it = |it: &&clap::Arg| {
                it.get_long() == name || it.get_all_aliases().into_iter().flatten().any(|alias| Some(alias) == name)
            };
            (command.get_arguments().find(is_it), long.contains('='))
        } else {
            let letter = text.strip_prefix('-').and_then(|letters| letters.chars().next());
            (command.get_arguments().find(|it| letter.is_some() && it.get_short() == letter), text.len() > 2)
        };
        let Some(known) = known else {
            theirs.push(arg);
            continue;
        };
        ours.push(arg);
        if !has_value && !known.is_require_equals_set() && known.get_action().takes_values() {
            ours.extend(
                args.next_if(|value| {
                    known.is_allow_negative_numbers_set() || !value.to_string_lossy().starts_with('-')
                }),
            );
        }
    }
    ours.into_iter().chain(["--".into()]).chain(theirs).chain(args).collect()
}
