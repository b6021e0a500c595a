//! The folders below a project's target folder that this tool uses.
//!
//! ```text
//! [TRIPLE/]PROFILE/instrumented/   the outputs and their maps
//! TRIPLE/PROFILE/shrunk/           the outputs of `shrink`
//! instrument/build[-VARIANT]/      private target folders, for builds that must differ from cargo's own
//! instrument/criterion/            Criterion's results under `bench`
//! instrument/state/                for each output: what it was made from, and the build before it
//! instrument/runs/N/               the profiles of one `run` or `test`
//! ```

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::io::message::{Listener, Message};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub target: PathBuf,
    /// Cargo's `build.build-dir`, which is the target folder unless it is set.
    pub intermediates: PathBuf,
    /// The name of the profile's folder, such as `debug`.
    pub profile: String,
}

/// An artifact's path below the target folder, which is the same in cargo's own and in the private one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RelativePath {
    /// Such as `release` or `wasm32-unknown-unknown/release`.
    profile_folder: PathBuf,
    /// Such as `app` or `examples/demo`.
    file: PathBuf,
}

/// How libraries are compiled in a private build. Cargo does not see the difference, so each variant has its own folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// Every crate has debug information, and it stays in the linked file.
    pub dwarf: bool,
    /// The workspace's crates keep the functions that nothing calls.
    pub dead_code: bool,
}

impl Layout {
    fn own(&self, name: &str) -> PathBuf {
        self.target.join("instrument").join(name)
    }

    pub fn private_target(&self, Variant { dwarf, dead_code }: Variant) -> PathBuf {
        self.own(&["build", if dead_code { "-tests" } else { "" }, if dwarf { "-dwarf" } else { "" }].concat())
    }

    pub fn criterion(&self) -> PathBuf {
        self.own("criterion")
    }

    pub fn runs(&self) -> PathBuf {
        self.own("runs")
    }

    pub fn relative(&self, artifact: &Path) -> Option<RelativePath> {
        let variants = [false, true].map(|dwarf| [false, true].map(|dead_code| Variant { dwarf, dead_code }));
        let private = variants.into_iter().flatten().map(|variant| self.private_target(variant));
        let roots = Vec::from_iter(private.chain([self.intermediates.clone(), self.target.clone()]));
        let below =
            roots.iter().filter_map(|root| artifact.strip_prefix(root).ok()).min_by_key(|p| p.iter().count())?;
        let depth = below.iter().position(|name| *name == *self.profile)? + 1;
        Some(RelativePath {
            profile_folder: below.iter().take(depth).collect(),
            file: below.iter().skip(depth).collect(),
        })
    }

    /// Where a plain `cargo build` puts the artifact.
    pub fn original(&self, path: &RelativePath) -> PathBuf {
        self.target.join(&path.profile_folder).join(&path.file)
    }

    pub fn output(&self, path: &RelativePath) -> PathBuf {
        self.target.join(&path.profile_folder).join("instrumented").join(&path.file)
    }

    pub fn shrunk(&self, path: &RelativePath) -> PathBuf {
        self.target.join(&path.profile_folder).join("shrunk").join(&path.file)
    }

    /// The folder for what this tool remembers about an output.
    pub fn state(&self, path: &RelativePath) -> PathBuf {
        self.own("state").join(&path.profile_folder).join(&path.file)
    }

    /// Waits until no other `cargo instrument` is building or rewriting in this target folder.
    pub fn lock(&self, listener: Listener) -> Result<File> {
        // Cargo keeps its target folder out of backups only if it creates the folder itself.
        let untagged = !self.target.exists();
        let lock = lock(&self.own("lock"), "another `cargo instrument` to finish building", listener)?;
        if untagged {
            let tag = self.target.join("CACHEDIR.TAG");
            std::fs::write(&tag, "Signature: 8a477f597d28d172789f06886806bc55\n")
                .with_context(|| format!("cannot write `{}`", tag.display()))?;
        }
        Ok(lock)
    }
}

/// Opens a file that serves only to be locked, creating it and its folder if need be.
pub fn lock_file(path: &Path) -> Result<File> {
    (path.parent().map_or(Ok(()), std::fs::create_dir_all))
        .and_then(|()| File::options().create(true).truncate(false).read(true).write(true).open(path))
        .with_context(|| format!("cannot write `{}`", path.display()))
}

/// Takes an exclusive lock, which lasts as long as the file is open.
pub fn lock(path: &Path, waiting_for: &str, listener: Listener) -> Result<File> {
    let file = lock_file(path)?;
    // Any other error means a file system without locks, where cargo too goes on without one.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        listener(Message::Status("Blocking", format!("waiting for {waiting_for}")));
        file.lock().with_context(|| format!("cannot lock `{}`", path.display()))?;
    }
    Ok(file)
}
