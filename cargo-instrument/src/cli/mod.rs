//! Parses the command line, dispatches to a subcommand and prints its error.

mod build;
mod cargo;
mod completions;
mod generate;
mod init;
mod list;
mod merge;
mod nextest;
mod remap;
mod report;
mod rewrite;
mod run;
mod savings;
mod shell;
mod shrink;
mod summary;
mod symbolicate;
mod test;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::build::cargo::{Failed, serve};
use crate::build::child::exit_as;
use crate::instrument::config;

const EXAMPLES: &str = "\
With no command, `build` is meant. `cargo instrument help COMMAND` lists a command's flags.

Examples:
  cargo instrument run --release -- ARGS       Build, rewrite, run, and show which functions ran
  cargo instrument report                      Show the last run in full
  cargo instrument rewrite app -o app.counted  Rewrite a file from any compiler";

/// Find out which functions ran, how often and for how long, in the binary that ships
#[derive(Parser)]
#[command(name = "cargo-instrument", bin_name = "cargo instrument", version)]
#[command(styles = clap_cargo::style::CLAP_STYLING, max_term_width = 120, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    display: shell::Options,
}

#[derive(Subcommand)]
enum Command {
    Build(build::Args),
    Run(run::Args),
    RunFile(run::FileArgs),
    Test(test::Args),
    Nextest(nextest::Args),
    Bench(test::BenchArgs),
    List(list::Args),
    Init(init::Args),
    Rewrite(rewrite::Args),
    Report(report::Args),
    Shrink(shrink::Args),
    Merge(merge::Args),
    Remap(remap::Args),
    Symbolicate(symbolicate::Args),
    Generate(generate::Args),
    Completions(completions::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let args = Vec::from_iter(std::env::args_os());
    let is_command = |arg: &OsString| arg == "instrument" || arg.to_str().is_some_and(Command::has_subcommand);
    let served = serve(args.get(1..).unwrap_or_default(), is_command, &mut std::io::stdout(), &mut std::io::stderr());
    let result = served.unwrap_or_else(|| dispatch(args));
    result.unwrap_or_else(|error| match error.downcast_ref() {
        Some(Failed { status, stderr }) => {
            let _ = anstream::stderr().write_all(stderr);
            exit_as(*status)
        }
        None if shell::is_broken_pipe(&error) => ExitCode::SUCCESS,
        None => {
            shell::error(&error);
            ExitCode::FAILURE
        }
    })
}

pub fn dispatch(args: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let cli = Cli::parse_from(normalise(args));
    shell::configure(cli.display);
    match cli.command {
        Command::Build(args) => build::run(args),
        Command::Run(args) => run::run(args),
        Command::RunFile(args) => run::run_file(args),
        Command::Test(args) => test::run(args),
        Command::Nextest(args) => nextest::run(args),
        Command::Bench(args) => test::bench(args),
        Command::List(args) => list::run(args),
        Command::Init(args) => init::run(args),
        Command::Rewrite(args) => rewrite::run(args),
        Command::Report(args) => report::run(args),
        Command::Shrink(args) => shrink::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Remap(args) => remap::run(args),
        Command::Symbolicate(args) => symbolicate::run(args),
        Command::Generate(args) => generate::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    }
}

/// Drops the `instrument` that cargo passes first, supplies `build` where no command is given, and translates the
/// other tools' spellings that `rewrite` and `nextest` take. It also tells the two forms of `run` apart.
fn normalise(mut args: Vec<OsString>) -> Vec<OsString> {
    if args.get(1).is_some_and(|arg| arg == "instrument") {
        args.remove(1);
    }
    let mut position = 1;
    while let Some(arg) = args.get(position) {
        match &*arg.to_string_lossy() {
            "--color" => position += 2,
            "-q" | "--quiet" | "--verbose" => position += 1,
            flag if flag.starts_with("--color=") || flag.trim_end_matches('v') == "-" => position += 1,
            "-h" | "--help" | "-V" | "--version" => return args,
            flag if flag.starts_with('-') => break,
            "rewrite" => {
                config::foreign::normalise(&mut args);
                return args;
            }
            "run" => {
                if run::names_file(&args[position..], Cli::command()) {
                    args[position] = run::ON_FILE.into();
                }
                return args;
            }
            "nextest" => {
                let mut command = Cli::command();
                command.build();
                let command = command.find_subcommand("nextest").expect("it is a command");
                let sorted = nextest::sort_arguments(args.split_off(position + 1), command);
                return [args, sorted].concat();
            }
            _ => return args,
        }
    }
    args.insert(args.len().min(1), "build".into());
    args
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        super::Cli::command().debug_assert();
    }
}
