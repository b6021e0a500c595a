//! A cargo workspace, and the places below its target folder that this tool uses.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The folder that holds the profiles of the last `run` or `test` in the project around the current folder.
pub fn last_run_folder() -> Result<PathBuf> {
    let metadata = cargo_metadata::MetadataCommand::new().no_deps().exec().context("this is not a cargo project")?;
    Ok(metadata.target_directory.join("instrument/last-run").into())
}
