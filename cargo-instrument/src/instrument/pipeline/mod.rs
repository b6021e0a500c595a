//! From an artifact to its outputs: reads its functions, makes the plan, runs the rewriter, and stages the result with
//! its maps. `rewrite`, `list` and the cargo commands all come through here.

mod analyse;
mod analysis;
mod describe;
mod input;
mod listing;
mod names;
mod stage;
mod summary;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::formats::maps::SymbolMap;
use crate::instrument::config::Config;
use crate::instrument::select::Scope;
use crate::io::files::Outputs;
pub use input::Input;
pub use listing::{DryRun, ListedFunction};
pub use summary::Summary;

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

/// A finished rewrite. No file changes until `outputs` is committed.
pub struct Prepared {
    pub summary: Summary,
    pub outputs: Outputs,
}

/// Rewrites `input`, which is the job's, and writes the outputs under temporary names.
pub fn prepare(job: &Job, input: &Input, extras: &Extras) -> Result<Prepared> {
    let baseline = job.config.settings.baseline.as_deref().map(SymbolMap::read).transpose();
    let baseline = baseline.context("cannot load the baseline")?;
    let (analysis, rewritten) = analyse::analyse(job, input)?;
    let rewritten = rewritten?;
    let mut summary = Summary::new(&analysis, &rewritten);
    let outputs = stage::stage(job, extras, input, &analysis, &rewritten, baseline, &mut summary)?;
    Ok(Prepared { summary, outputs })
}
