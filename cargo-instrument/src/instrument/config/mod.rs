//! What to instrument and how. Flags, a package's table and its workspace's table each give [`Settings`], which are
//! laid over one another key by key to make a [`Config`].

mod duration;
mod flags;
pub mod foreign;
mod settings;
mod shrink;
mod size;
pub mod starter;
mod table;
mod write;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::formats::profile;
use crate::io::files;
use crate::model::probe::{Probe, ProbeOptions, ProfilePer};
pub use flags::Flags;
pub use settings::{FunctionList, Settings, value_name};
pub use shrink::Shrink;
use table::Tables;

#[derive(Clone, Debug)]
pub struct Config {
    pub options: ProbeOptions,
    pub settings: Settings,
    /// Whether a pattern that matches nothing, or a skipped function, is an error.
    pub strict: bool,
    /// The `--instrument-config` file.
    own_file: Option<PathBuf>,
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

    /// Fills in the defaults that only a build system knows. A suite of tests may start thousands of processes.
    pub fn with_defaults(mut self, source_root: Option<&Path>, is_test_suite: bool) -> Self {
        self.settings.source_root = self.settings.source_root.or(source_root.map(Path::to_owned));
        if is_test_suite && matches!(self.options.probe, Probe::Count | Probe::Lines) {
            self.options.profile_per = *self.settings.profile_per.get_or_insert(ProfilePer::Build);
        }
        self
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
            // `hot-only` may name a folder of profiles. Selection warns of those that cannot be read.
            for file in profile::find(path, &mut Vec::new())? {
                if let Some(bytes) = file.tolerating(files::map(&file.path), &mut Vec::new())? {
                    hasher.update(blake3::hash(&bytes).as_bytes());
                }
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
