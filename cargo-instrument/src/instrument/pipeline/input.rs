//! The file to rewrite.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use memmap2::Mmap;

use crate::formats::kind::Format;
use crate::formats::maps::Digest;
use crate::io::files;

pub struct Input<'a> {
    path: &'a Path,
    pub(in crate::instrument) bytes: Mmap,
    pub(super) format: Format,
    digest: OnceLock<Digest>,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let bytes = files::map_module(path)?;
        let format = Format::of(&bytes).with_context(|| cannot_instrument(path))?;
        Ok(Self { path, bytes, format, digest: OnceLock::new() })
    }

    /// `bytes` are those of a wasm module.
    pub fn of_module(path: &'a Path, bytes: Mmap) -> Self {
        Self { path, bytes, format: Format::Wasm, digest: OnceLock::new() }
    }

    /// The first caller hashes the file, and any others wait for it.
    pub(in crate::instrument) fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| Digest::of(files::name_of(self.path), &self.bytes))
    }

    pub fn hash(&self) -> &str {
        &self.digest().build.hash
    }
}

pub(super) fn cannot_instrument(path: &Path) -> String {
    format!("cannot instrument `{}`", path.display())
}
