//! `cargo instrument list`: what would be instrumented, and why.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::build::cargo;
use crate::instrument::config::{self, Config};
use crate::instrument::pipeline::{self, Job, ListOptions};
use crate::instrument::select::Scope;

const EXAMPLES: &str = "\
Examples:
  cargo instrument list --release --selected
  cargo instrument list app --functions 'game::*' --min-size 32";

/// Show each function with the pattern and label that take it, or why it is left out
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A wasm module or an ELF file [default: what cargo builds]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: ListOptions,
    #[command(flatten)]
    config: config::Flags,
    #[command(flatten)]
    cargo: cargo::Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Some(file) = &args.file else {
        let build = cargo::Build::new(cargo::Goal::Build, &args.cargo, &args.config)?;
        return list(&Vec::from_iter(build.jobs()), args.options);
    };
    ensure!(args.cargo == cargo::Flags::default(), "cargo's flags have no effect on a FILE; give one or the other");
    let config = Config::for_file(&args.config)?;
    let job = Job { input: file, output: file, config: &config, scope: &Scope::Everything, previous: None };
    list(&[job], args.options)
}

fn list(jobs: &[Job], options: ListOptions) -> Result<ExitCode> {
    let summaries = jobs.iter().map(|job| pipeline::list(job, options)).collect::<Result<Vec<_>>>()?;
    pipeline::review(&Vec::from_iter(&summaries), jobs.iter().any(|job| job.config.strict))?;
    Ok(ExitCode::SUCCESS)
}
