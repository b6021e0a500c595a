//! Has cargo build, and finds the artifacts to rewrite.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use cargo_metadata::Target;

use super::artifact::{self, Artifact};
use super::flags::{Additions, Flags, Targets};
use super::goal::Goal;
use super::hooks;
use super::invoke::{Console, Transcript};
use super::layout::Variant;
use super::needs::Needs;
use super::project::{self, Project};
use super::recorder::{self, Launch};
use crate::instrument::config::{self, Config};
use crate::instrument::pipeline::Job;
use crate::io::message::Message;
use crate::model::probe::Probe;
use crate::rewrite::OTHER_PROBES;

/// A finished build. While it lives, no other `cargo instrument` builds or rewrites in the same target folder.
pub struct CargoBuild {
    pub(super) goal: Goal,
    pub(super) project: Project,
    pub(super) artifacts: Vec<Artifact>,
    /// What `cargo run` or `cargo test` would start.
    pub(super) launches: Vec<Launch>,
    /// What a cargo command needs to find this build fresh.
    pub(super) additions: Additions,
    pub(super) variant: Variant,
    pub(super) config_flags: config::Flags,
    /// Whether the probes record anything themselves, rather than only call the user's code. All wasm probes count.
    pub writes_profiles: bool,
    _lock: File,
}

impl CargoBuild {
    /// Builds, and builds again in the private target folder if the first build proves to lack something.
    pub fn new(goal: Goal, flags: &Flags, config_flags: &config::Flags, console: &mut Console) -> Result<Self> {
        goal.check(&flags.targets)?;
        if goal == Goal::Nextest {
            project::check_nextest()?;
        }
        let project = Project::load(flags, goal.default_profile())?;
        let workspace = project.workspace_manifest();
        let configure = |manifest: &Path| {
            let config = Config::for_package(manifest, &workspace, config_flags)?;
            Ok(config.with_defaults(Some(project.metadata.workspace_root.as_ref()), goal.is_test_suite()))
        };

        // Reading the tables first also shows a mistake in one before a long build rather than after it.
        let mut needs = Needs::new(goal, &project);
        for package in project.selected_packages() {
            let config = configure(package.manifest_path.as_ref())?;
            let makes_components = project.settings.triples.iter().any(|triple| triple == "wasm32-wasip2");
            ensure!(
                !makes_components || matches!(config.options.probe, Probe::Count | Probe::Lines),
                "`wasm32-wasip2` builds components, and {OTHER_PROBES}"
            );
            needs.add_package(Some(package), &config);
        }
        let lock = project.layout.lock(console.listener)?;
        loop {
            let additions = needs.additions()?;
            let transcript = compile(goal, &project, additions.clone(), console)?;
            let mut artifacts = artifact::find(&project, goal, transcript.artifacts, configure)?;

            // The needs were a guess until now: cargo selects the packages, and there are many ways to strip.
            artifacts.iter().for_each(|artifact| needs.add_artifact(artifact));
            if needs.additions()? == additions {
                let warnings = hooks::exclude_programs_without_them(&mut artifacts);
                warnings.into_iter().map(Message::Warning).for_each(console.listener);
                let launches = launches(goal, &project, transcript.launches, &artifacts)?;
                let Needs { variant, writes_profiles, .. } = needs;
                let config_flags = config_flags.clone();
                return Ok(Self {
                    goal,
                    project,
                    artifacts,
                    launches,
                    additions,
                    variant,
                    config_flags,
                    writes_profiles,
                    _lock: lock,
                });
            }
            let note = "building again in a target folder of its own, to keep what cargo's build leaves out";
            (console.listener)(Message::Note(note.to_owned()));
        }
    }

    /// The rewrite of each artifact.
    pub fn jobs(&self) -> impl Iterator<Item = Job<'_>> {
        self.artifacts.iter().map(Artifact::job)
    }

    /// Each artifact's rewrite, with where `shrink` writes instead.
    pub fn shrunk_outputs(&self) -> impl Iterator<Item = (Job<'_>, PathBuf)> {
        self.artifacts.iter().map(|artifact| (artifact.job(), self.project.layout.shrunk(&artifact.relative)))
    }
}

fn compile(goal: Goal, project: &Project, additions: Additions, console: &mut Console) -> Result<Transcript> {
    let mut recording = additions.clone();
    recorder::inject(&project.settings, recorder::ARGUMENT, &mut recording)?;
    let mut targets = project.flags.targets.clone();
    let mut transcript = Transcript::default();
    match goal {
        Goal::Run if !runs_library(project) => {
            // If there are several binaries or none, `cargo run` fails below with its own list of the candidates.
            if let Some(targets) = binary_to_run(project) {
                transcript.build(project, &["build"], &targets, &recording, console)?;
            }
            transcript.record_launches(project, "run", &targets, &recording, console)?;
        }
        Goal::Build | Goal::Run => transcript.build(project, &["build"], &targets, &additions, console)?,
        Goal::Test => {
            transcript.build(project, &["test", "--no-run"], &targets, &recording, console)?;
            // These are the default targets without the doctests, which do not exist until rustdoc runs them.
            targets.tests |= targets.is_default();
            transcript.record_launches(project, "test", &targets, &recording, console)?;
        }
        Goal::Bench => {
            transcript.build(project, &["bench", "--no-run"], &targets, &recording, console)?;
            transcript.record_launches(project, "bench", &targets, &recording, console)?;
        }
        Goal::Nextest => transcript.build(project, &["test", "--no-run"], &targets, &additions, console)?,
        Goal::Doctest => {}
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
