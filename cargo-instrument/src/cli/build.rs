//! `cargo instrument build`.

use std::process::ExitCode;

use super::shell;
use crate::build::cargo::Goal;
use crate::build::{file, origin};
use crate::io::files;
use crate::rewrite::Output;

const EXAMPLES: &str = "\
Examples:
  cargo instrument --release
  cargo instrument --release --target wasm32-unknown-unknown
  cargo instrument -p server --functions 'server::http::*' --probe time";

/// Build, then write instrumented copies and their maps to target/<profile>/instrumented
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    flags: super::cargo::Flags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let build = args.flags.rewrite(Goal::Build)?;
    build.jobs().filter_map(|job| origin::lost_libraries(job.input, job.output)).for_each(shell::warn);
    // One example is enough, however many outputs there are.
    if let Some(job) = build.jobs().next() {
        let output = files::relative(job.output).display();
        let is_library = job.output.extension().is_some_and(|extension| extension == "so");
        let action = match file::examine(job.output) {
            Some(Output::Module { saves: true } | Output::Component { saves: true, .. }) => {
                format!("run `{output}` with a preopened folder")
            }
            Some(Output::Module { .. }) => {
                format!("use `{output}` in place of the original, with `{output}.mjs` loaded first")
            }
            Some(Output::Component { is_command: true, .. }) => format!("`cargo instrument run {output}`"),
            Some(Output::Component { .. }) => {
                format!("use `{output}` in place of the original, and store what its `instrument-profile` gives")
            }
            _ if is_library => format!("use `{output}` in place of the original"),
            _ => format!("run `{output}`"),
        };
        let then = if build.writes_profiles { ", then `cargo instrument report *.iprof`" } else { "" };
        shell::note(format_args!("next, {action}{then}"));
    }
    Ok(ExitCode::SUCCESS)
}
