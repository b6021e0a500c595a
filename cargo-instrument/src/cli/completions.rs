//! `cargo instrument completions`.

use std::io::Write;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  cargo instrument completions bash > ~/.local/share/bash-completion/completions/cargo-instrument
  cargo instrument completions fish > ~/.config/fish/completions/cargo-instrument.fish";

/// Print a shell's completions for `cargo-instrument`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics if its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "cargo-instrument", &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in our name in two ways, and so completes no command's flags.
    let script = String::from_utf8(script)?.replace("cargo__subcmd__instrument", "cargo__instrument");
    std::io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
