//! From an artifact to its outputs: reads its functions, makes the plan, runs the rewriter, and stages the result with
//! its maps. `rewrite`, `list` and the cargo commands all come through here.

mod describe;
mod input;
mod listing;
mod stage;
mod summary;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

use crate::config::Config;
use crate::files::Outputs;
use crate::function::Shape;
use crate::maps::{Build, SymbolMap};
use crate::plan::Plan;
use crate::probe::{Rewritten, Skip};
use crate::select::{self, Evidence, Scope, Selection, Unmatched};
use crate::{debug_info, files, shell};
use input::Input;
pub use listing::{ListOptions, list};
pub use summary::{Summary, review};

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

pub fn prepare(job: &Job) -> Result<Prepared> {
    prepare_with(job, &Extras::default())
}

pub fn prepare_with(job: &Job, extras: &Extras) -> Result<Prepared> {
    let _progress = shell::progress("Rewriting", files::name_of(job.input), None);
    let baseline = job.config.settings.baseline.as_deref().map(SymbolMap::read).transpose();
    let baseline = baseline.context("cannot load the baseline")?;
    let input = Input::open(job.input, job.config)?;
    let (analysis, rewritten) = analyse(job, &input)?;
    let rewritten = rewritten?;
    let mut summary = Summary::new(&analysis, &rewritten);
    let outputs = stage::stage(job, extras, &input, &analysis, &rewritten, baseline, &mut summary)?;
    Ok(Prepared { summary, outputs })
}

/// What is known of an artifact before it is changed.
struct Analysis {
    plan: Plan,
    build: Build,

    matched: Vec<String>,
    unmatched: Vec<Unmatched>,
    warnings: Vec<String>,
}

/// Plans and rewrites in memory. The analysis is of use even if the rewriter refuses.
fn analyse(job: &Job, input: &Input) -> Result<(Analysis, Result<Rewritten>)> {
    let refused = || format!("cannot instrument `{}`", job.input.display());
    let functions = input.functions().with_context(refused)?;
    let (debug_bytes, debug_locations) = input.with_debug_info(&functions);

    // These are needed only when the rewriter asks for the catalog, so they are worked out meanwhile. They have a pool
    // of their own because the rewriter may wait for them on every thread of the global one.
    let pool = rayon::ThreadPoolBuilder::new().build()?;
    let build = LazyLock::new(|| Build::of(files::name_of(job.input), &[&input.bytes]));

    let sources = LazyLock::new(|| pool.install(|| debug_info::sources(debug_bytes, &debug_locations)));
    let (selection, rewritten) = std::thread::scope(|threads| {
        threads.spawn(|| LazyLock::force(&sources));
        threads.spawn(|| LazyLock::force(&build));
        let named_after = if files::is_stream(job.output) { job.input } else { job.output };
        let selection = select::select(functions, files::name_of(named_after), job.config, job.scope, || &build.hash)?;
        let plan = &selection.plan;
        let catalog =
            |skipped: &[Skip], shapes: &[Shape]| describe::catalog(plan, &build, skipped, shapes, &sources).compress();
        let rewritten = input.format.rewrite(&input.bytes, plan, &catalog).with_context(refused);
        anyhow::Ok((selection, rewritten))
    })?;

    let mut unmatched = Vec::new();
    if !selection.misses.is_empty() {
        let described = sources.iter().map(|source| source.file.is_some()).collect();
        let evidence = Evidence { inlined: debug_info::inlined_symbols(debug_bytes), described };
        unmatched = select::explain(&selection.misses, &selection.plan, &evidence)?;
    }
    let Selection { plan, matched, warnings, .. } = selection;
    Ok((Analysis { plan, build: build.clone(), matched, unmatched, warnings }, rewritten))
}
