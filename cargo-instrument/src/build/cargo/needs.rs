//! The ways in which a build must differ from the user's own. Any of them moves it to a private target folder.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use cargo_metadata::{Package, Target};

use super::artifact::Artifact;
use super::flags::Additions;
use super::goal::Goal;
use super::layout::Variant;
use super::project::Project;
use super::settings::Expectation;
use super::{hooks, linked, rustc, wrapper};
use crate::instrument::config::Config;
use crate::model::probe::Probe;

pub struct Needs<'a> {
    goal: Goal,
    project: &'a Project,
    expected: Expectation,
    /// The symbols, which the user's build strips.
    names: bool,
    /// Hooks, which nothing calls yet, so that the linker would drop them.
    keep: BTreeSet<String>,
    /// Tests that have the paths of the rewritten binaries compiled in.
    redirection: bool,
    pub variant: Variant,
    pub writes_profiles: bool,
}

impl<'a> Needs<'a> {
    pub fn new(goal: Goal, project: &'a Project) -> Self {
        let expected = project.settings.expectation(&project.profile, &project.workspace_manifest());
        let (names, keep, variant) = (expected.strips_symbols, BTreeSet::new(), Variant::default());
        Self { goal, project, expected, names, keep, redirection: false, variant, writes_profiles: project.is_wasm() }
    }

    /// Adds what can be foreseen of a package's artifacts.
    pub fn add_package(&mut self, package: Option<&Package>, config: &Config) {
        let probe = config.options.probe;
        let has = |kind: fn(&Target) -> bool| package.is_some_and(|package| package.targets.iter().any(kind));
        let spawns = self.goal.is_test_suite() || self.goal == Goal::Bench;
        self.redirection |= spawns && has(Target::is_bin) && (has(Target::is_test) || has(Target::is_bench));
        self.variant.dwarf |= probe == Probe::Lines && !self.expected.has_dwarf;
        self.writes_profiles |= probe.writes_profile();
        if !self.project.is_wasm() {
            self.keep.extend(hooks::names(config).into_iter().cloned());
            // Keeping dead code changes what is inlined, so a profile that may ship is left alone. In a wasm module
            // it would bring imports that the host does not supply.
            self.variant.dead_code |= self.goal.is_test_suite() && self.expected.is_dev && probe.writes_profile();
        }
    }

    /// Adds what a file that was built turns out to lack.
    pub fn add_artifact(&mut self, Artifact { input, config, message, .. }: &Artifact) {
        self.add_package(self.project.metadata.packages.iter().find(|own| own.id == message.package_id), config);
        self.names |= linked::is_stripped(input);
        self.variant.dwarf |= config.options.probe == Probe::Lines
            && !(rustc::describes_functions(&message.profile.debuginfo.to_string()) && linked::has_dwarf(input));
    }

    pub fn additions(&self) -> Result<Additions> {
        let Project { layout, settings, flags, metadata, .. } = self.project;
        let mut additions = Additions::default();
        let is_private = self.names || !self.keep.is_empty() || self.redirection || self.variant != Variant::default();
        let private = layout.private_target(self.variant);
        let folder = if is_private { Some(&private) } else { flags.compilation.target_dir.as_ref() };
        additions.flags.extend(folder.into_iter().flat_map(|folder| ["--target-dir".into(), folder.into()]));
        if !is_private {
            return Ok(additions);
        }
        let members = metadata.packages.iter().filter_map(|package| package.manifest_path.parent());
        let request = wrapper::Request {
            layout: layout.clone(),
            users_wrapper: settings.rustc_wrapper(),
            variant: self.variant,
            workspace_root: metadata.workspace_root.clone().into(),
            outlying_members: members
                .filter(|it| !it.starts_with(&metadata.workspace_root))
                .map(PathBuf::from)
                .collect(),
        };
        additions.variables = wrapper::environment(&request, &self.keep)?;
        if layout.intermediates != layout.target {
            // `--target-dir` leaves `build.build-dir` alone, and linked files there would replace cargo's own.
            let folder = toml_edit::Value::from(&*private.to_string_lossy());
            additions.flags.extend(["--config".into(), format!("build.build-dir={folder}").into()]);
        }
        Ok(additions)
    }
}
