//! Runs wasm-bindgen on cargo's module, which `shrink` can take only after that.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::io::files::{self, Outputs};

/// How wasm-bindgen ends the name of a module.
const SUFFIX: &str = "_bg.wasm";

/// What wasm-bindgen wrote, in a temporary folder.
pub struct Bindings {
    folder: TempDir,
    pub module: PathBuf,
}

impl Bindings {
    /// The name that wasm-bindgen would give to this module.
    pub fn usual_output(module: &Path) -> PathBuf {
        files::with_suffix(&module.with_extension(""), SUFFIX)
    }

    /// `target` is the value of wasm-bindgen's `--target`, and `output` is where the glue will find the module.
    pub fn generate(input: &Path, target: &str, output: &Path) -> Result<Self> {
        let file = files::name_of(output);
        let name = file
            .strip_suffix(SUFFIX)
            .with_context(|| format!("wasm-bindgen's glue needs the output's name to end in `{SUFFIX}`"))?;
        let folder = TempDir::new().context("cannot make a temporary folder")?;
        let mut command = Command::new("wasm-bindgen");
        command.arg(input).args(["--target", target, "--out-name"]).arg(name).arg("--out-dir").arg(folder.path());
        let run = command.output().context(
            "cannot start `wasm-bindgen`\n  = help: install the wasm-bindgen-cli that has the version of the crate",
        )?;
        let complaint = String::from_utf8_lossy(&run.stderr);
        ensure!(run.status.success(), "wasm-bindgen failed on `{}`:\n{}", input.display(), complaint.trim_end());
        Ok(Self { module: folder.path().join(file), folder })
    }

    /// Stages every file but the module for the folder `to`.
    pub fn stage_glue(&self, to: &Path, outputs: &mut Outputs) -> Result<()> {
        for entry in WalkDir::new(&self.folder).sort_by_file_name() {
            let path = entry?.into_path();
            if path.is_file() && path != self.module {
                outputs.add(&to.join(path.strip_prefix(&self.folder)?), &std::fs::read(&path)?)?;
            }
        }
        Ok(())
    }
}
