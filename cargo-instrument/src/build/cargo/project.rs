//! A cargo workspace, as the user's flags see it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use cargo_metadata::{Metadata, MetadataCommand, Package, PackageId, Target};
use xshell::{Shell, cmd};

use super::flags::Flags;
use super::layout::Layout;
use super::settings::Settings;
use crate::instrument::select::Scope;

pub struct Project {
    pub flags: Flags,
    pub metadata: Metadata,
    pub settings: Settings,
    pub layout: Layout,
    /// The name of the cargo profile.
    pub profile: String,
}

impl Project {
    /// `default_profile` is cargo's for the command at hand.
    pub fn load(flags: &Flags, default_profile: &str) -> Result<Self> {
        let metadata = metadata(flags)?;
        let compilation = &flags.compilation;
        let profile =
            compilation.profile.as_deref().unwrap_or(if compilation.release { "release" } else { default_profile });
        let layout = layout(&metadata, profile);
        Ok(Self {
            flags: flags.clone(),
            settings: Settings::load(flags)?,
            layout,
            profile: profile.to_owned(),
            metadata,
        })
    }

    pub fn workspace_manifest(&self) -> PathBuf {
        self.metadata.workspace_root.join("Cargo.toml").into()
    }

    /// The members that the flags are expected to select. Cargo has the last word, as it takes patterns and URLs too.
    pub fn selected_packages(&self) -> Vec<&Package> {
        self.flags.packages.partition_packages(&self.metadata).0
    }

    pub fn selected_binaries(&self) -> impl Iterator<Item = &Target> {
        self.selected_packages().into_iter().flat_map(|package| &package.targets).filter(|target| target.is_bin())
    }

    /// The crates that are selected by default in an artifact: its own, and the workspace's libraries. A crate is known
    /// by its name alone, so a library that is named like one of `foreign` counts only where it is a dependency.
    pub fn scope(&self, package: &PackageId, own: Option<&Target>, foreign: &HashSet<String>) -> Scope {
        let used = self.members_used_by(package);
        let libraries = self.metadata.packages.iter().flat_map(|package| {
            let counts = |target: &&Target| !foreign.contains(&target.name) || used.contains(&package.id);
            package.targets.iter().filter(|target| is_library(target)).filter(counts).collect::<Vec<_>>()
        });
        Scope::workspace(libraries.chain(own).map(|target| (&*target.name, target.src_path.as_std_path())))
    }

    /// The package, and the members that it depends on by path, directly or not.
    fn members_used_by(&self, package: &PackageId) -> HashSet<&PackageId> {
        let members = &self.metadata.packages;
        let (mut used, mut pending) = (HashSet::new(), Vec::from_iter(members.iter().filter(|it| it.id == *package)));
        while let Some(member) = pending.pop() {
            if used.insert(&member.id) {
                let folders = member.dependencies.iter().filter_map(|dependency| dependency.path.as_deref());
                pending.extend(
                    folders.filter_map(|folder| members.iter().find(|it| it.manifest_path.parent() == Some(folder))),
                );
            }
        }
        used
    }

    pub fn is_wasm(&self) -> bool {
        self.settings.triples.iter().all(|triple| triple.starts_with("wasm"))
    }
}

fn is_library(target: &Target) -> bool {
    !(target.is_bin() || target.is_example() || target.is_test() || target.is_bench() || target.is_custom_build())
}

/// The cargo that started this tool, or else the one on `PATH`.
pub fn cargo() -> OsString {
    std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

pub fn check_nextest() -> Result<()> {
    let (shell, cargo) = (Shell::new()?, cargo());
    let found = cmd!(shell, "{cargo} nextest --version").output().ok();
    found.map(drop).context("cargo-nextest is not installed\n  = help: run `cargo install cargo-nextest --locked`")
}

pub fn metadata(flags: &Flags) -> Result<Metadata> {
    let (shell, cargo, general) = (Shell::new()?, cargo(), flags.for_any_command());
    let mut command = cmd!(shell, "{cargo} metadata --format-version 1 --no-deps {general...}").ignore_status();
    if let Some(folder) = &flags.compilation.target_dir {
        command = command.env("CARGO_TARGET_DIR", folder);
    }
    let output = command.output().context("cannot run cargo")?;
    if !output.status.success() {
        let message = anstream::adapter::strip_str(&String::from_utf8_lossy(&output.stderr)).to_string();
        bail!("{}", message.trim().trim_start_matches("error: "));
    }
    Ok(MetadataCommand::parse(String::from_utf8(output.stdout)?)?)
}

pub fn layout(metadata: &Metadata, profile: &str) -> Layout {
    let folder = match profile {
        "dev" | "test" => "debug",
        "bench" => "release",
        custom => custom,
    };
    Layout {
        target: metadata.target_directory.clone().into(),
        intermediates: metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory).into(),
        profile: folder.to_owned(),
    }
}
