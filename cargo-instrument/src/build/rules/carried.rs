//! Carries a Cargo.toml's table over into a file of its own.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml_edit::DocumentMut;

use crate::instrument::config::{Config, Flags};
use crate::io::files;

pub struct Carried {
    pub text: String,
    /// The files that it names.
    pub files: Vec<PathBuf>,
    /// Whether it leaves `functions` to the default, which is wider without cargo.
    pub selects_by_default: bool,
}

/// The manifest that cargo would use in `folder`.
pub fn nearest_manifest(folder: &Path) -> Option<PathBuf> {
    manifests(folder).next()
}

/// The settings of `manifest` over its workspace's, for a file in `folder`. `None` if neither has any.
pub fn carry(manifest: &Path, folder: &Path) -> Result<Option<Carried>> {
    // Found without cargo, which a machine that builds with CMake or Bazel may not have.
    let is_workspace = |path: &PathBuf| {
        let document = files::read_toml(path).ok().and_then(|text| text.parse::<DocumentMut>().ok());
        document.is_some_and(|document| document.contains_key("workspace"))
    };
    let workspace = manifest.parent().and_then(|folder| manifests(folder).find(is_workspace));
    let config = Config::for_package(manifest, workspace.as_deref().unwrap_or(manifest), &Flags::default())?;
    let text = config.to_toml(folder)?;
    let is_empty = text == Config::for_file(&Flags::default())?.to_toml(folder)?;
    Ok((!is_empty).then(|| Carried {
        text,
        files: config.files().into_iter().map(Path::to_owned).collect(),
        selects_by_default: config.settings.functions.is_none() && config.settings.function_list.is_none(),
    }))
}

fn manifests(folder: &Path) -> impl Iterator<Item = PathBuf> {
    folder.ancestors().map(|ancestor| ancestor.join("Cargo.toml")).filter(|path| path.is_file())
}
