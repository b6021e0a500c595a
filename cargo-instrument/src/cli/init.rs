//! `cargo instrument init`: a starter table in Cargo.toml.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::shell;
use crate::instrument::config::starter::{self, Outcome};
use crate::io::files;

const EXAMPLES: &str = "\
Examples:
  cargo instrument init
  cargo instrument init --manifest-path game/Cargo.toml";

/// Add a commented starter table to Cargo.toml
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Path to Cargo.toml [default: the nearest, in this folder or above]
    #[arg(short, long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let folder = std::env::current_dir()?;
    let nearest = || folder.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.exists());
    let manifest = args.manifest_path.or_else(nearest);
    let manifest = manifest.with_context(|| format!("there is no Cargo.toml in `{}` or above it", folder.display()))?;
    let shown = files::relative(&manifest).display();
    match starter::add_to(&manifest)? {
        Outcome::Added(table) => shell::status("Added", format!("[{table}] to `{shown}`")),
        Outcome::AlreadyThere(table) => shell::warn(format!("`{shown}` already has [{table}], and is left as it is")),
    }
    shell::note("`cargo instrument list` shows what is selected, and `cargo instrument run` counts its calls");
    Ok(ExitCode::SUCCESS)
}
