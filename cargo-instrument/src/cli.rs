//! Parses the command line, dispatches to a subcommand and prints its error.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{commands, shell};

#[derive(Parser)]
#[command(name = "cargo-instrument", bin_name = "cargo instrument", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Build(commands::build::Args),
    Run(commands::run::Args),
    Test(commands::test::Args),
    List(commands::list::Args),
    Init(commands::init::Args),
    Rewrite(commands::rewrite::Args),
    Report(commands::report::Args),
    Merge(commands::merge::Args),
    Remap(commands::remap::Args),
    Symbolicate(commands::symbolicate::Args),
    Generate(commands::generate::Args),
    Completions(commands::completions::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let mut args: Vec<_> = std::env::args_os().collect();
    // Cargo passes the subcommand's name as the first argument.
    if args.get(1).is_some_and(|arg| arg == "instrument") {
        args.remove(1);
    }
    let result = match Cli::parse_from(args).command {
        Command::Build(args) => commands::build::run(args),
        Command::Run(args) => commands::run::run(args),
        Command::Test(args) => commands::test::run(args),
        Command::List(args) => commands::list::run(args),
        Command::Init(args) => commands::init::run(args),
        Command::Rewrite(args) => commands::rewrite::run(args),
        Command::Report(args) => commands::report::run(args),
        Command::Merge(args) => commands::merge::run(args),
        Command::Remap(args) => commands::remap::run(args),
        Command::Symbolicate(args) => commands::symbolicate::run(args),
        Command::Generate(args) => commands::generate::run(args),
        Command::Completions(args) => commands::completions::run(args),
    };
    result.unwrap_or_else(|error| {
        shell::error(&error);
        ExitCode::FAILURE
    })
}
