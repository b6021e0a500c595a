//! What one rewrite is asked to do.

use std::path::{Path, PathBuf};

use crate::instrument::config::Config;
use crate::instrument::select::Scope;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    pub config: &'a Config,
    pub scope: &'a Scope,
    /// An earlier symbol map, for the remap file to start from if no baseline is configured.
    pub previous: Option<&'a Path>,
}

/// The files that a caller wants beyond the usual ones.
#[derive(Default)]
pub struct Extras {
    /// Write every companion, even one that has nothing to say.
    pub all_maps: bool,
    pub labels_file: Option<PathBuf>,
    pub functions_file: Option<PathBuf>,
}
