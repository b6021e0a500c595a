//! What to instrument and how. Flags, a package's table and its workspace's table each give [`Settings`], which are
//! laid over one another key by key to make a [`Config`].

mod flags;
pub mod foreign;
mod size;
pub mod starter;
mod table;
mod write;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::formats::profile;
use crate::io::files;
use crate::model::probe::{Probe, ProbeOptions};
pub use flags::Flags;
use table::Tables;

const DEFAULT_TRACE_LIMIT: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Config {
    pub options: ProbeOptions,
    pub settings: Settings,
    /// Whether a pattern that matches nothing, or a skipped function, is an error.
    pub strict: bool,
    /// The `--instrument-config` file.
    own_file: Option<PathBuf>,
}

/// The keys of one table. `None` leaves a key to the layer below.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub probe: Option<Probe>,
    pub functions: Option<Vec<String>>,
    pub exclude: Option<Vec<String>>,
    pub function_list: Option<FunctionList>,
    pub hot_only: Option<PathBuf>,
    pub min_size: Option<u64>,
    pub labels_in_data: Option<bool>,
    pub baseline: Option<PathBuf>,
    pub names: Option<PathBuf>,
    pub trace_limit: Option<u64>,
    pub labels: Option<Vec<Label>>,
    logger: Option<Logger>,
    hooks: Option<Hooks>,
}

/// Exact names, each with an optional label.
#[derive(Clone, Debug)]
pub enum FunctionList {
    File(PathBuf),
    /// `function;label;function;label`
    Inline(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub name: String,
    pub patterns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Logger {
    module: Option<String>,
    name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Hooks {
    module: Option<String>,
    enter: Option<String>,
    exit: Option<String>,
}

impl Config {
    /// The configuration of a file that no cargo package built.
    pub fn for_file(flags: &Flags) -> Result<Self> {
        Self::for_file_with(Settings::default(), flags)
    }

    /// As [`Self::for_file`], with another tool's flags between ours and the file.
    pub fn for_file_with(foreign: Settings, flags: &Flags) -> Result<Self> {
        let table = match &flags.instrument_config {
            Some(path) => Tables::read_own_file(path)?.merged(),
            None => Settings::default(),
        };
        Self::resolve(foreign.over(table), flags)
    }

    /// The configuration of a package. `--instrument-config` stands in for both manifests.
    pub fn for_package(manifest: &Path, workspace_manifest: &Path, flags: &Flags) -> Result<Self> {
        if flags.instrument_config.is_some() {
            return Self::for_file(flags);
        }
        let mut table = Tables::read_manifest(manifest)?.merged();
        if workspace_manifest != manifest {
            table = table.over(Tables::read_manifest(workspace_manifest)?.workspace);
        }
        Self::resolve(table, flags)
    }

    /// The files, other than manifests, that the outputs depend on.
    pub fn files(&self) -> Vec<&Path> {
        let Settings { function_list, hot_only, baseline, names, .. } = &self.settings;
        let list = match function_list {
            Some(FunctionList::File(path)) => Some(path),
            Some(FunctionList::Inline(_)) | None => None,
        };
        let named = [self.own_file.as_ref(), list, hot_only.as_ref(), baseline.as_ref(), names.as_ref()];
        named.into_iter().flatten().map(PathBuf::as_path).collect()
    }

    /// A hash that changes when the settings do, or the content of a file that they name.
    pub fn fingerprint(&self) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{:?}", self.settings).as_bytes());
        for path in self.files() {
            // `hot-only` may name a folder of profiles.
            for file in profile::find(path)? {
                hasher.update(blake3::hash(&files::map(&file)?).as_bytes());
            }
        }
        Ok(hasher.finalize().to_string())
    }

    fn resolve(table: Settings, flags: &Flags) -> Result<Self> {
        let settings = flags.settings().over(table);
        let options = settings.probe_options()?;
        Ok(Self { options, settings, strict: flags.strict, own_file: flags.instrument_config.clone() })
    }
}

impl Settings {
    fn over(self, below: Self) -> Self {
        let logger = match (self.logger, below.logger) {
            (Some(top), Some(below)) => {
                Some(Logger { module: top.module.or(below.module), name: top.name.or(below.name) })
            }
            (top, below) => top.or(below),
        };
        let hooks = match (self.hooks, below.hooks) {
            (Some(top), Some(below)) => Some(Hooks {
                module: top.module.or(below.module),
                enter: top.enter.or(below.enter),
                exit: top.exit.or(below.exit),
            }),
            (top, below) => top.or(below),
        };
        Self {
            probe: self.probe.or(below.probe),
            functions: self.functions.or(below.functions),
            exclude: self.exclude.or(below.exclude),
            function_list: self.function_list.or(below.function_list),
            hot_only: self.hot_only.or(below.hot_only),
            min_size: self.min_size.or(below.min_size),
            labels_in_data: self.labels_in_data.or(below.labels_in_data),
            baseline: self.baseline.or(below.baseline),
            names: self.names.or(below.names),
            trace_limit: self.trace_limit.or(below.trace_limit),
            labels: self.labels.or(below.labels),
            logger,
            hooks,
        }
    }

    fn probe_options(&self) -> Result<ProbeOptions> {
        let probe = self.probe.unwrap_or(match (&self.logger, &self.hooks) {
            (Some(_), _) => Probe::Log,
            (None, Some(_)) => Probe::Hooks,
            (None, None) => Probe::Count,
        });
        let logger = self.logger.clone().unwrap_or_default();
        let hooks = self.hooks.clone().unwrap_or_default();
        // Naming one hook asks for that one alone, and an empty name turns a hook off.
        let hook = |name: &Option<String>, other: &Option<String>, default: &str| match name {
            Some(name) => Some(name.clone()).filter(|name| !name.is_empty()),
            None => other.as_deref().is_none_or(str::is_empty).then(|| default.to_owned()),
        };
        let enter_hook = hook(&hooks.enter, &hooks.exit, "__cyg_profile_func_enter");
        let exit_hook = hook(&hooks.exit, &hooks.enter, "__cyg_profile_func_exit");
        ensure!(
            probe != Probe::Hooks || enter_hook.is_some() || exit_hook.is_some(),
            "the `hooks` probe needs a hook, but the names of both `enter` and `exit` are empty"
        );
        Ok(ProbeOptions {
            probe,
            labels_in_data: self.labels_in_data.unwrap_or(false),
            logger_module: logger.module.unwrap_or_else(|| "env".to_owned()),
            logger_name: logger.name.unwrap_or_else(|| "log_execution".to_owned()),
            hooks_module: hooks.module.unwrap_or_else(|| "env".to_owned()),
            enter_hook,
            exit_hook,
            trace_limit: self.trace_limit.unwrap_or(DEFAULT_TRACE_LIMIT),
        })
    }
}

/// A probe as users spell it.
pub fn probe_name(probe: Probe) -> String {
    clap::ValueEnum::to_possible_value(&probe).expect("no probe is hidden").get_name().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_hook_can_be_had_alone() {
        let hooks = |enter: Option<&str>, exit: Option<&str>| {
            let hooks = Hooks { module: None, enter: enter.map(Into::into), exit: exit.map(Into::into) };
            let options = Settings { hooks: Some(hooks), ..Settings::default() }.probe_options().ok()?;
            Some([options.enter_hook, options.exit_hook].map(Option::unwrap_or_default).join(","))
        };
        assert_eq!(hooks(None, None).unwrap(), "__cyg_profile_func_enter,__cyg_profile_func_exit");
        assert_eq!(hooks(Some("in"), Some("out")).unwrap(), "in,out");
        assert_eq!(hooks(Some("in"), None).unwrap(), "in,");
        assert_eq!(hooks(None, Some("out")).unwrap(), ",out");
        assert_eq!(hooks(None, Some("")).unwrap(), "__cyg_profile_func_enter,");
        assert_eq!(hooks(Some(""), Some("")), None);
    }
}
