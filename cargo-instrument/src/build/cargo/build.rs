//! Has cargo build, and finds the artifacts to rewrite.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use cargo_metadata::{Package, Target};

use super::artifact::{self, Artifact};
use super::flags::{Additions, Flags, Targets};
use super::invoke::{Console, Transcript};
use super::project::Project;
use super::recorder::{self, Launch};
use super::{hooks, linked, wrapper};
use crate::instrument::config::{self, Config};
use crate::instrument::pipeline::Job;
use crate::io::message::Message;

/// The cargo command that a build stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Build,
    Run,
    Test,
}

/// A finished build. While it lives, no other `cargo instrument` builds or rewrites in the same target folder.
pub struct CargoBuild {
    pub(super) goal: Goal,
    pub(super) project: Project,
    pub(super) artifacts: Vec<Artifact>,
    /// What `cargo run` or `cargo test` would start.
    pub(super) launches: Vec<Launch>,
    _lock: File,
}

/// The ways in which a build must differ from the user's own.
#[derive(Default, PartialEq)]
struct Needs {
    /// The symbols, which the user's build strips.
    names: bool,
    /// Hooks, which nothing calls yet, so that the linker would drop them.
    keep: BTreeSet<String>,
    /// Tests that have the paths of the rewritten binaries compiled in.
    redirection: bool,
}

impl CargoBuild {
    /// Builds, and builds again in the private target folder if the first build proves to lack something.
    pub fn new(goal: Goal, flags: &Flags, config_flags: &config::Flags, console: &mut Console) -> Result<Self> {
        let project = Project::load(flags, if goal == Goal::Test { "test" } else { "dev" })?;
        let workspace = project.workspace_manifest();
        let configure = |manifest: &Path| Config::for_package(manifest, &workspace, config_flags);

        // Reading the tables first also shows a mistake in one before a long build rather than after it.
        let mut needs = Needs { names: project.settings.strips(&project.profile, &workspace), ..Needs::default() };
        for package in project.selected_packages() {
            needs.add(goal, &project, Some(package), &configure(package.manifest_path.as_ref())?);
        }
        let lock = project.layout.lock(console.listener)?;
        loop {
            let transcript = compile(goal, &project, &needs, console)?;
            let mut artifacts = artifact::find(&project, transcript.artifacts, configure)?;

            // The needs were a guess until now: cargo selects the packages, and there are many ways to strip.
            let guessed = (needs.is_private(), needs.keep.len());
            for artifact in &artifacts {
                let package = project.metadata.packages.iter().find(|own| own.id == artifact.message.package_id);
                needs.add(goal, &project, package, &artifact.config);
                needs.names |= linked::is_stripped(&artifact.input);
            }
            if guessed == (needs.is_private(), needs.keep.len()) {
                let warnings = hooks::exclude_programs_without_them(&mut artifacts);
                warnings.into_iter().map(Message::Warning).for_each(console.listener);
                let launches = launches(goal, &project, transcript.launches, &artifacts)?;
                return Ok(Self { goal, project, artifacts, launches, _lock: lock });
            }
            let note = "building again in a target folder of its own, to keep what cargo's build leaves out";
            (console.listener)(Message::Note(note.to_owned()));
        }
    }

    /// Whether the probes record anything themselves, rather than only call the user's code. All wasm probes count.
    pub fn writes_profiles(&self) -> bool {
        let records = |artifact: &Artifact| artifact.config.options.probe.writes_profile();
        self.project.is_wasm() || self.artifacts.iter().any(records)
    }

    /// The rewrite of each artifact.
    pub fn jobs(&self) -> impl Iterator<Item = Job<'_>> {
        self.artifacts.iter().map(Artifact::job)
    }
}

impl Needs {
    fn add(&mut self, goal: Goal, project: &Project, package: Option<&Package>, config: &Config) {
        let has = |kind: fn(&Target) -> bool| package.is_some_and(|package| package.targets.iter().any(kind));
        self.redirection |=
            goal == Goal::Test && has(Target::is_bin) && (has(Target::is_test) || has(Target::is_bench));
        if !project.is_wasm() {
            self.keep.extend(hooks::names(config).into_iter().cloned());
        }
    }

    fn is_private(&self) -> bool {
        *self != Self::default()
    }

    fn additions(&self, project: &Project) -> Result<Additions> {
        let Project { layout, settings, flags, .. } = project;
        let mut additions = Additions::default();
        let folder =
            if self.is_private() { Some(layout.private_target()) } else { flags.compilation.target_dir.clone() };
        additions.flags.extend(folder.into_iter().flat_map(|folder| ["--target-dir".into(), folder.into()]));
        if self.is_private() {
            additions.variables = wrapper::environment(layout, settings.rustc_wrapper(), &self.keep)?;
            if layout.intermediates != layout.target {
                // `--target-dir` leaves `build.build-dir` alone, and linked files there would replace cargo's own.
                let folder = toml_edit::Value::from(&*layout.private_target().to_string_lossy());
                additions.flags.extend(["--config".into(), format!("build.build-dir={folder}").into()]);
            }
        }
        Ok(additions)
    }
}

fn compile(goal: Goal, project: &Project, needs: &Needs, console: &mut Console) -> Result<Transcript> {
    let mut additions = needs.additions(project)?;
    let mut targets = project.flags.targets.clone();
    let mut transcript = Transcript::default();
    if goal == Goal::Build || goal == Goal::Run && runs_library(project) {
        transcript.build(project, &["build"], &targets, &additions, console)?;
        return Ok(transcript);
    }
    recorder::inject(&project.settings, &mut additions)?;
    if goal == Goal::Test {
        transcript.build(project, &["test", "--no-run"], &targets, &additions, console)?;
        // These are the default targets without the doctests, which rustdoc builds and runs out of reach.
        targets.tests |= targets.is_default();
        transcript.record_launches(project, "test", &targets, &additions, console)?;
    } else {
        // If there are several binaries or none, `cargo run` fails below with its own list of the candidates.
        if let Some(targets) = binary_to_run(project) {
            transcript.build(project, &["build"], &targets, &additions, console)?;
        }
        transcript.record_launches(project, "run", &targets, &additions, console)?;
    }
    Ok(transcript)
}

/// The target that `cargo run` is expected to choose.
fn binary_to_run(project: &Project) -> Option<Targets> {
    let mut targets = project.flags.targets.clone();
    if targets.is_default() {
        let packages = project.selected_packages();
        targets.bin = packages.iter().filter_map(|package| package.default_run.clone()).collect();
        if targets.bin.len() != 1 {
            targets.bin = project.selected_binaries().map(|target| target.name.clone()).collect();
        }
        return (targets.bin.len() == 1).then_some(targets);
    }
    Some(targets)
}

/// Whether `run` is to call the `main` of a wasm library, which `cargo run` cannot do.
fn runs_library(project: &Project) -> bool {
    let targets = &project.flags.targets;
    let mut selected = project.selected_packages().into_iter().flat_map(|package| &package.targets);
    let only_choice = targets.is_default() && project.selected_binaries().next().is_none();
    project.is_wasm() && (targets.lib || only_choice) && selected.any(Target::is_cdylib)
}

fn launches(goal: Goal, project: &Project, recorded: Vec<Launch>, artifacts: &[Artifact]) -> Result<Vec<Launch>> {
    match (goal, &*recorded, artifacts) {
        (Goal::Build, _, []) => bail!(
            "the build made no executable, `cdylib` or wasm module to instrument\n  \
             = help: a library is instrumented as part of a program: try `--example NAME` or `cargo instrument test`"
        ),
        (Goal::Run, [], [library]) if runs_library(project) => {
            Ok(vec![Launch::here(project.settings.triples[0].clone(), library.input.clone(), Vec::new())?])
        }
        (Goal::Run, ..) => {
            ensure!(
                recorded.len() == 1,
                "there is no one program to run\n  = help: choose with `--package` or `--bin`"
            );
            Ok(recorded)
        }
        _ => Ok(recorded),
    }
}
