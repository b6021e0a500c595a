//! The parts of cargo's own configuration that decide how a program is built and run.
//!
//! cargo-config2 reads the files and the environment, but knows nothing of `--config`, `include` or profiles.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_config2::PathAndArgs;
use cargo_metadata::cargo_platform::{Cfg, Platform};
use toml_edit::{DocumentMut, Item, Value};
use xshell::{Shell, cmd};

use super::flags::Flags;
use super::rustc;
use crate::io::files;

const MAX_INCLUDE_DEPTH: usize = 64;

pub struct Settings {
    config: cargo_config2::Config,
    /// The `--config` values, strongest first.
    overrides: Vec<Layer>,
    /// The configuration files, strongest first.
    files: Vec<Layer>,
    /// The triples built for: the host's, if none is asked for.
    pub triples: Vec<String>,
}

pub struct Expectation {
    /// Whether the profile is `dev` or inherits from it, and so is not one that ships.
    pub is_dev: bool,
    pub strips_symbols: bool,
    /// Whether linked files hold the debug information that `lines` needs.
    pub has_dwarf: bool,
}

struct Layer {
    document: DocumentMut,
    /// The folder that its paths are relative to.
    root: PathBuf,
    is_included: bool,
}

impl Settings {
    pub fn load(flags: &Flags) -> Result<Self> {
        let config = cargo_config2::Config::load().context("cannot read cargo's configuration")?;
        let (mut overrides, mut files) = (Vec::new(), Vec::new());
        for value in flags.general.overrides.iter().rev() {
            Layer::add_argument(value, config.current_dir(), &mut overrides)?;
        }
        for file in cargo_config2::Walk::new(config.current_dir()) {
            Layer::add_file(&file, 0, &mut files)?;
        }
        let mut settings = Self { config, overrides, files, triples: Vec::new() };
        let mut asked = flags.compilation.target.clone();
        if let Some((_, item)) = settings.missed(&["build", "target"]).filter(|_| asked.is_empty()) {
            asked = words(item);
        }
        let triples = settings.config.build_target_for_config(&asked)?;
        settings.triples = triples.iter().map(|target| target.triple().to_owned()).collect();
        Ok(settings)
    }

    fn overridden(&self, keys: &[&str]) -> Option<(&Layer, &Item)> {
        self.overrides.iter().find_map(|layer| Some((layer, lookup(&layer.document, keys)?)))
    }

    /// The value that holds, if it comes from where cargo-config2 does not look.
    fn missed(&self, keys: &[&str]) -> Option<(&Layer, &Item)> {
        let included = || {
            let found = self.files.iter().find_map(|layer| Some((layer, lookup(&layer.document, keys)?)))?;
            (found.0.is_included && std::env::var_os(variable(keys)).is_none()).then_some(found)
        };
        self.overridden(keys).or_else(included)
    }

    /// The runner that `--config` gives for the triple by name.
    pub fn overridden_runner(&self, triple: &str) -> Option<&Item> {
        self.overridden(&["target", triple, "runner"]).map(|(_, item)| item)
    }

    /// The program through which `cargo run` would start an executable for the triple.
    pub fn runner(&self, triple: &str) -> Result<Option<PathAndArgs>> {
        if let Some((layer, item)) = self.missed(&["target", triple, "runner"]) {
            return Ok(layer.command(item));
        }
        if let Some(runner) = self.config.runner(triple)? {
            return Ok(Some(runner));
        }
        for layer in self.overrides.iter().chain(&self.files) {
            let tables = layer.document.get("target").and_then(Item::as_table_like);
            for (key, table) in tables.into_iter().flat_map(|tables| tables.iter()) {
                if let (Ok(Platform::Cfg(condition)), Some(item)) = (key.parse(), table.get("runner"))
                    && condition.matches(&self.cfgs(triple)?)
                {
                    return Ok(layer.command(item));
                }
            }
        }
        Ok(None)
    }

    fn cfgs(&self, triple: &str) -> Result<Vec<Cfg>> {
        let (shell, PathAndArgs { path, args, .. }) = (Shell::new()?, self.config.rustc());
        let listing = cmd!(shell, "{path} {args...} --print cfg --target {triple}").read()?;
        Ok(listing.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    /// The user's own wrapper around rustc, such as sccache.
    pub fn rustc_wrapper(&self) -> Option<PathBuf> {
        // Unlike other variables, this one beats `--config`.
        match self.missed(&["build", "rustc-wrapper"]).filter(|_| std::env::var_os("RUSTC_WRAPPER").is_none()) {
            Some((layer, item)) => item.as_str().filter(|path| !path.is_empty()).map(|path| layer.program(path)),
            None => self.config.build.rustc_wrapper.clone(),
        }
    }

    /// What the profile and the rustflags are expected to do. A wrong guess costs no more than a second build.
    pub fn expectation(&self, profile: &str, workspace_manifest: &Path) -> Expectation {
        let manifest: Option<DocumentMut> =
            files::read_toml(workspace_manifest).ok().and_then(|text| text.parse().ok());
        let documents = Vec::from_iter(self.files.iter().map(|layer| &layer.document).chain(&manifest));
        let setting = |profile: &str, key: &str| {
            let keys = ["profile", profile, key];
            let text = |item: &Item| {
                let plain =
                    item.as_bool().map(|on| on.to_string()).or(item.as_integer().map(|level| level.to_string()));
                plain.unwrap_or_else(|| words(item).concat())
            };
            (self.overridden(&keys).map(|(_, item)| text(item)))
                .or_else(|| std::env::var(variable(&keys)).ok())
                .or_else(|| documents.iter().find_map(|document| lookup(document, &keys)).map(text))
        };
        let ancestry = std::iter::successors(Some(profile.to_owned()), |profile| match &**profile {
            "test" => Some("dev".to_owned()),
            "bench" => Some("release".to_owned()),
            _ => setting(profile, "inherits"),
        });
        // Cargo reports a cycle of profiles, once it runs.
        let ancestry = Vec::from_iter(ancestry.take(32));
        let inherited = |key| ancestry.iter().find_map(|profile| setting(profile, key));
        let is_dev = ancestry.last().is_some_and(|root| root == "dev");
        let strip = inherited("strip").filter(|strip| !matches!(&**strip, "false" | "none"));

        let rustflags = self.triples.iter().filter_map(|triple| self.config.rustflags(&**triple).ok().flatten());
        let rustflags = Vec::from_iter(rustflags.flat_map(|rustflags| rustflags.flags));
        Expectation {
            is_dev,
            strips_symbols: strip.as_ref().is_some_and(|strip| strip != "debuginfo")
                || rustflags.iter().any(|flag| rustc::strips_symbols(flag)),
            has_dwarf: inherited("debug").map_or(is_dev, |level| rustc::describes_functions(&level))
                && strip.is_none()
                && inherited("split-debuginfo").is_none_or(|split| split == "off")
                && !rustflags.iter().any(|flag| rustc::loses_dwarf(flag)),
        }
    }

    /// The variable that gives rustdoc one more flag than it would have had.
    pub fn rustdoc_flags_with(&self, flag: &str) -> Result<(String, OsString)> {
        let mut flags = self.config.rustdocflags(&*self.triples[0])?.unwrap_or_default();
        flags.push(flag);
        Ok(("CARGO_ENCODED_RUSTDOCFLAGS".to_owned(), flags.encode()?.into()))
    }

    /// Whether cargo starts doctests through the runner.
    pub fn doctests_take_a_runner(&self) -> Result<bool> {
        Ok(self.config.cargo_version()?.major_minor() >= (1, 89))
    }
}

/// The environment variable that sets a key of cargo's configuration.
pub fn variable(keys: &[&str]) -> String {
    format!("CARGO_{}", keys.join("_")).to_uppercase().replace(['-', '.'], "_")
}

impl Layer {
    fn add_argument(value: &str, current: &Path, layers: &mut Vec<Self>) -> Result<()> {
        let file = current.join(value);
        if file.is_file() {
            return Self::add_file(&file, 0, layers);
        }
        let document = value.parse().with_context(|| format!("cannot read `--config {value}`"))?;
        Self { document, root: current.to_owned(), is_included: false }.add_with_includes(current, 0, layers)
    }

    fn add_file(file: &Path, depth: usize, layers: &mut Vec<Self>) -> Result<()> {
        ensure!(depth < MAX_INCLUDE_DEPTH, "`{}` is included more than {MAX_INCLUDE_DEPTH} files deep", file.display());
        let document = files::read_toml(file)?.parse().with_context(|| format!("cannot read `{}`", file.display()))?;
        let folder = file.parent().unwrap_or(file);
        // As for `.cargo/config.toml`, paths start from the folder above the file's.
        let root = folder.parent().unwrap_or(folder).to_owned();
        Self { document, root, is_included: depth > 0 }.add_with_includes(folder, depth, layers)
    }

    /// A file beats those that it includes, and a later one of those beats an earlier one.
    fn add_with_includes(self, folder: &Path, depth: usize, layers: &mut Vec<Self>) -> Result<()> {
        let list = self.document.get("include").cloned().and_then(|item| item.into_value().ok());
        layers.push(self);
        for entry in Vec::from_iter(list.iter().filter_map(Value::as_array).flatten()).into_iter().rev() {
            let path = entry.as_str().or_else(|| entry.as_inline_table()?.get("path")?.as_str());
            // A missing file is optional, or cargo has refused it already.
            if let Some(file) = path.map(|path| folder.join(path)).filter(|file| file.is_file()) {
                Self::add_file(&file, depth + 1, layers)?;
            }
        }
        Ok(())
    }

    fn program(&self, name: &str) -> PathBuf {
        if name.contains(std::path::is_separator) { self.root.join(name) } else { name.into() }
    }

    fn command(&self, item: &Item) -> Option<PathAndArgs> {
        let mut words = words(item).into_iter();
        let mut command = PathAndArgs::new(self.program(&words.next()?));
        command.args(words);
        Some(command)
    }
}

fn lookup<'a>(document: &'a DocumentMut, keys: &[&str]) -> Option<&'a Item> {
    keys.iter().try_fold(document.as_item(), |item, key| item.get(key))
}

/// Reads a value that is an array of strings, or one string of words.
fn words(item: &Item) -> Vec<String> {
    match item.as_array() {
        Some(array) => array.iter().filter_map(|value| value.as_str()).map(str::to_owned).collect(),
        None => item.as_str().unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
    }
}
