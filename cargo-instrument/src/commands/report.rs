//! `cargo instrument report`.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    paths: Vec<PathBuf>,
    #[arg(long)]
    format: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::report::write_json(&args.paths, &mut std::io::stdout())?;
    Ok(ExitCode::SUCCESS)
}
