//! `cargo instrument generate`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::shell;
use crate::build::rules::{self, BuildSystem, Change, File};
use crate::io::files::normalised;

const EXAMPLES: &str = "\
Examples:
  cargo instrument generate cmake cmake/instrument
  cargo instrument generate bazel tools/instrument --manifest-path engine/Cargo.toml
  cargo instrument generate vite tools/instrument";

/// Write CMake or Bazel rules, or the Vite plugin, into another build's tree, and print the lines to add
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    build_system: BuildSystem,
    /// The folder for the rules
    dir: PathBuf,
    /// The Cargo.toml whose table is carried over to DIR/instrument.toml [default: the current one, unless Vite can read it in place]
    #[arg(short, long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// Do not carry Cargo.toml's table over
    #[arg(long, conflicts_with = "manifest_path")]
    no_config: bool,
    /// Overwrite files that you edited
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let current = std::env::current_dir()?;
    let folder = normalised(&current.join(&args.dir));
    let manifest = args.manifest_path.map(|path| normalised(&current.join(path)));
    // The Vite plugin reads a manifest above it in place, so that no copy goes stale.
    let is_read_in_place = |manifest: &PathBuf| {
        args.build_system == BuildSystem::Vite && manifest.parent().is_some_and(|it| folder.starts_with(it))
    };
    let nearest = || rules::nearest_manifest(&current).filter(|manifest| !is_read_in_place(manifest));
    let manifest = manifest.or_else(nearest).filter(|_| !args.no_config);
    let carried = manifest.map(|manifest| rules::carry(&manifest, &folder)).transpose()?.flatten();

    let usage = args.build_system.usage(&folder, &current, carried.is_some())?;
    let mut files = args.build_system.files(&args.dir)?;
    files.extend(carried.as_ref().map(|carried| File { name: rules::CONFIG, text: carried.text.clone() }));
    for (file, change) in files.iter().zip(rules::install(&args.dir, &files, args.force)?) {
        let path = args.dir.join(file.name);
        match change {
            Change::Written => shell::status("Generated", path.display()),
            Change::Fresh => shell::status("Fresh", path.display()),
            Change::Kept => shell::warn(format_args!("kept your edits in `{}`; `--force` drops them", path.display())),
        }
    }

    if let Some(carried) = carried {
        if carried.selects_by_default {
            shell::note(
                "the table has no `functions`: outside cargo that selects every function, not just your crates'",
            );
        }
        for file in carried.files.iter().filter(|_| args.build_system == BuildSystem::Bazel) {
            shell::note(format_args!("the table names `{}`: list it in the rule's `config_data`", file.display()));
        }
    }
    std::io::stdout().write_all(usage.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
