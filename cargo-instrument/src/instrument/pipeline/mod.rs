//! From an artifact to its outputs: reads its functions, makes the plan, runs the rewriter, and stages the result with
//! its maps. `rewrite`, `list` and the cargo commands all come through here.

mod analyse;
mod analysis;
mod catalog;
mod debug_file;
mod describe;
mod input;
mod job;
mod linked;
mod listing;
mod names;
mod source;
mod stage;
mod stripped;
mod summary;
mod wasm_lines;

use anyhow::{Context, Result};

use crate::formats::maps::SymbolMap;
use crate::io::files::Outputs;
pub use input::Input;
pub use job::{Extras, Job};
pub use listing::{DryRun, ListedFunction, ListedSourceFunction};
pub(super) use names::Names;
pub use summary::Summary;

/// A finished rewrite. No file changes until `outputs` is committed.
pub struct Prepared {
    pub summary: Summary,
    pub outputs: Outputs,
}

/// Rewrites `input`, which is the job's, and writes the outputs under temporary names.
pub fn prepare(job: &Job, input: &Input, extras: &Extras) -> Result<Prepared> {
    let baseline = job.config.settings.baseline.as_deref().map(SymbolMap::read).transpose();
    let baseline = baseline.context("cannot load the baseline")?;
    let (analysis, rewritten) = analyse::analyse(job, input, analyse::Purpose::Rewrite)?;
    let rewritten = rewritten?;
    let mut summary = Summary::new(&analysis, &rewritten);
    let outputs = stage::stage(job, extras, input, &analysis, &rewritten, baseline, &mut summary)?;
    // Freeing all of this takes a while, and the next step need not wait for it.
    rayon::spawn(move || drop((analysis, rewritten)));
    Ok(Prepared { summary, outputs })
}
