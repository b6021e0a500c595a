//! This executable as the runner of nextest and of rustdoc, which start their programs themselves.
//!
//! Nextest's programs were rewritten beforehand. A doctest exists only while rustdoc runs it, and is rewritten here.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::build::CargoBuild;
use super::flags::Additions;
use super::goal::Goal;
use super::launch::{Launcher, Program};
use super::recorder::{self, Launch};
use super::{invoke, project};
use crate::build::child;
use crate::instrument::config::{self, Config};
use crate::instrument::pipeline::{self, Extras, Input, Job};
use crate::instrument::select::Scope;
use crate::io::files;
use crate::io::message::{Listener, Message};

/// The first argument, when this executable is started as such a runner.
pub const ARGUMENT: &str = "--run-instrumented";
/// The path of the [`Request`], which may be too large for a variable.
const REQUEST: &str = "CARGO_INSTRUMENT_RUNNER";
/// Doctests that share a binary each run in a new process of it, which they find by this variable.
const DOCTEST_BINARY: &str = "RUSTDOC_DOCTEST_BIN_PATH";

#[derive(Serialize, Deserialize)]
struct Request {
    launcher: Launcher,
    /// The user's own values of the variables that were changed for cargo.
    restored: Vec<(String, Option<OsString>)>,
    doctests: Option<Doctests>,
}

#[derive(Serialize, Deserialize)]
struct Doctests {
    /// The folder that the paths in `flags` start from.
    folder: PathBuf,
    flags: config::Flags,
    workspace_root: PathBuf,
    /// By the package's folder.
    scopes: BTreeMap<PathBuf, Scope>,
}

/// `cargo nextest run`, which finds the build fresh.
pub fn nextest(build: &CargoBuild, launcher: Launcher, run_folder: &Path, args: &[OsString]) -> Result<Program> {
    let Additions { variables, flags } = engage(build, build.additions.clone(), launcher, None, run_folder)?;
    let mut command = Command::new(project::cargo());
    command
        .args(["nextest", "run"])
        .args(build.project.flags.for_nextest())
        .args(build.project.flags.targets.to_args());
    command.args(flags).args(args).envs(variables);
    Ok(Program { command, line: "cargo nextest run".to_owned(), indirect: true })
}

/// `cargo test --doc`, if `cargo test` would run doctests and they can be counted.
pub fn doctests(
    build: &CargoBuild,
    launcher: Launcher,
    run_folder: &Path,
    args: &[OsString],
    keep_going: bool,
    listener: Listener,
) -> Result<Option<Program>> {
    let CargoBuild { project, .. } = build;
    let (packages, targets) = (&project.metadata.packages, &project.flags.targets);
    let mut selected = project.selected_packages().into_iter().flat_map(|package| &package.targets);
    if build.goal != Goal::Doctest && !(targets.is_default() && selected.any(|target| target.doctest)) {
        return Ok(None);
    }
    let obstacle = if project.is_wasm() {
        Some("on wasm targets")
    } else if !build.writes_profiles {
        Some("under the `log` and `hooks` probes")
    } else {
        (!project.settings.doctests_take_a_runner()?).then_some("before cargo 1.89")
    };
    if let Some(obstacle) = obstacle {
        anyhow::ensure!(build.goal != Goal::Doctest, "doctests cannot be instrumented {obstacle}");
        listener(Message::Note(format!("doctests are left out: they cannot be instrumented {obstacle}")));
        return Ok(None);
    }

    let scope = |it: &cargo_metadata::Package| {
        Some((it.manifest_path.parent()?.into(), project.scope(&it.id, None, &HashSet::new())))
    };
    let doctests = Doctests {
        folder: std::env::current_dir()?,
        flags: build.config_flags.clone(),
        workspace_root: project.metadata.workspace_root.clone().into(),
        scopes: packages.iter().filter_map(scope).collect(),
    };
    let mut additions = build.additions.clone();
    // A generic function that only a doctest uses is compiled with the doctest.
    additions.variables.push(project.settings.rustdoc_flags_with("-Cdebuginfo=1")?);
    let additions = engage(build, additions, launcher, Some(doctests), run_folder)?;
    let mut command = invoke::command(project, &["test", "--doc"], targets, &additions, Vec::new(), listener)?;
    command.args(keep_going.then_some("--no-fail-fast")).arg("--").args(args);
    Ok(Some(Program { command, line: "cargo test --doc".to_owned(), indirect: true }))
}

/// Saves the request, and adds what makes [`run`] the runner.
fn engage(
    build: &CargoBuild,
    mut additions: Additions,
    launcher: Launcher,
    doctests: Option<Doctests>,
    run_folder: &Path,
) -> Result<Additions> {
    let path = run_folder.join(".runner.json");
    recorder::inject(&build.project.settings, ARGUMENT, &mut additions)?;
    additions.variables.push((REQUEST.to_owned(), path.clone().into()));
    let restored = additions.variables.iter().map(|(name, _)| (name.clone(), std::env::var_os(name))).collect();
    files::write_atomically(&path, |out| Ok(serde_json::to_writer(out, &Request { launcher, restored, doctests })?))?;
    Ok(additions)
}

/// Becomes the rewritten copy of the program in `TRIPLE PROGRAM ARGS…`.
pub fn run(args: &[OsString]) -> Result<ExitCode> {
    let request = std::fs::read(std::env::var_os(REQUEST).context("this runner is for `cargo instrument` alone")?)?;
    let Request { launcher, restored, doctests } = serde_json::from_slice(&request)?;
    let launch = Launch::of_runner(args)?;
    let output = match &doctests {
        Some(doctests) => doctests.rewrite(&launch.program)?,
        // Listing the tests leaves a profile too, so a binary none of whose tests run still shows its functions.
        None => launcher.output(&launch.program)?.to_owned(),
    };
    let Program { mut command, indirect, .. } = launcher.program(&launch, &output)?;
    // Rustdoc leaves it unset under any runner, since the binary may be for another machine.
    if doctests.is_some() && !indirect {
        command.env(DOCTEST_BINARY, output);
    }
    for (name, value) in restored {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    child::replace_with(&mut command).with_context(|| format!("cannot run `{}`", command.get_program().display()))
}

impl Doctests {
    /// The output goes beside the program, in a folder that rustdoc removes.
    fn rewrite(&self, program: &Path) -> Result<PathBuf> {
        let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
        let scope = self.scopes.get(&package).context("rustdoc runs a doctest of no package in the workspace")?;
        std::env::set_current_dir(&self.folder)?;
        let [manifest, workspace] = [&package, &self.workspace_root].map(|folder| folder.join("Cargo.toml"));
        let mut config =
            Config::for_package(&manifest, &workspace, &self.flags)?.with_defaults(Some(&self.workspace_root), true);
        // Its symbol map goes with the folder.
        config.options.embed_names = true;
        let name = format!("{}-doctests", std::env::var("CARGO_PKG_NAME")?);
        let output = files::with_suffix(program, ".instrumented").join(name);
        let job = Job { input: program, output: &output, config: &config, scope, previous: None };
        pipeline::prepare(&job, &Input::open(program)?, &Extras::default())?.outputs.commit()?;
        Ok(output)
    }
}
