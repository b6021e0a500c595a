//! The files of a cargo build that can be rewritten.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::goal::Goal;
use super::layout::RelativePath;
use super::project::Project;
use crate::instrument::config::Config;
use crate::instrument::pipeline::Job;
use crate::instrument::select::Scope;
use crate::model::probe::Probe;

/// An executable or a shared library that cargo made.
pub struct Artifact {
    pub input: PathBuf,
    pub output: PathBuf,
    pub relative: RelativePath,
    pub config: Config,
    scope: Scope,
    pub message: cargo_metadata::Artifact,
}

impl Artifact {
    pub fn job(&self) -> Job<'_> {
        Job { input: &self.input, output: &self.output, config: &self.config, scope: &self.scope, previous: None }
    }
}

/// The artifacts that cargo's messages name, each once. `configure` gets the manifest of an artifact's package.
pub fn find(
    project: &Project,
    goal: Goal,
    messages: Vec<cargo_metadata::Artifact>,
    configure: impl Fn(&Path) -> Result<Config>,
) -> Result<Vec<Artifact>> {
    let is_foreign =
        |message: &&cargo_metadata::Artifact| !project.metadata.workspace_members.contains(&message.package_id);
    let foreign: HashSet<_> = messages.iter().filter(is_foreign).map(|message| message.target.name.clone()).collect();
    let mut found = BTreeMap::new();
    for message in messages {
        let Some(input) = linked_file(project, &message) else { continue };
        let Some(relative) = project.layout.relative(&input) else {
            bail!("cargo put `{}` outside the folder of the `{}` profile", input.display(), project.profile);
        };
        found.insert(relative, (input, message));
    }
    let artifacts = found.into_iter().map(|(relative, (input, message))| {
        let config = configure(message.manifest_path.as_ref())?;
        // Coverage is of the code under test, and not of the tests in `tests/`.
        let is_driver = message.target.is_test() || message.target.is_bench();
        let left_out = is_driver && goal.is_test_suite() && config.options.probe == Probe::Lines;
        let scope = project.scope(&message.package_id, (!left_out).then_some(&message.target), &foreign);
        Ok(Artifact { input, output: project.layout.output(&relative), relative, config, scope, message })
    });
    artifacts.collect()
}

/// The executable or shared library among the files of a message, unless it is a dependency's or the compiler's.
fn linked_file(project: &Project, message: &cargo_metadata::Artifact) -> Option<PathBuf> {
    let with_extension = |wanted: &[&str]| {
        message.filenames.iter().find(|file| file.extension().is_some_and(|extension| wanted.contains(&extension)))
    };
    let target = &message.target;
    let file = match &message.executable {
        // The tests of a procedural macro are programs like any other.
        Some(executable) => with_extension(&["wasm"]).unwrap_or(executable),
        None if target.is_proc_macro() || !project.metadata.workspace_members.contains(&message.package_id) => {
            return None;
        }
        None => with_extension(&["wasm", "so", "dylib", "dll"])?,
    };
    Some(file.into())
}
