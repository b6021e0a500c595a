//! From an artifact to its outputs: reads its functions, makes the plan, runs the rewriter, and stages the result with
//! its maps. `rewrite`, `list` and the cargo commands all come through here.

mod describe;
mod input;
mod listing;
mod stage;
mod summary;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::{Context, Result};

use crate::formats::dwarf::{DebugInfo, Source};
use crate::formats::maps::{Digest, SymbolMap};
use crate::instrument::config::Config;
use crate::instrument::select::{self, Evidence, Scope, Selection, Unmatched};
use crate::io::files::{self, Outputs};
use crate::io::shell;
use crate::model::function::Shape;
use crate::model::moved::MovedCode;
use crate::model::plan::Plan;
use crate::rewrite::Artifact;
use crate::rewrite::interface::{Rewritten, Skip};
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
    digest: Digest,
    sources: Arc<[Source]>,
    matched: Vec<String>,
    unmatched: Vec<Unmatched>,
    warnings: Vec<String>,
}

/// Plans and rewrites in memory. The analysis is of use even if the rewriter refuses.
fn analyse(job: &Job, input: &Input) -> Result<(Analysis, Result<Rewritten>)> {
    let refused = || format!("cannot instrument `{}`", job.input.display());
    // The hash and the DWARF are needed only towards the end, so they are worked out meanwhile. The DWARF has a pool
    // of its own because the rewriter may wait for it on every thread of the global one, and that pool leaves a
    // core to the rewriter.
    let pool = rayon::ThreadPoolBuilder::new().num_threads((rayon::current_num_threads() - 1).max(1)).build()?;
    let digest = OnceLock::new();
    let build = || &digest.get_or_init(|| Digest::of(files::name_of(job.input), &input.bytes)).build;
    let (selection, unmatched, sources, rewritten) = std::thread::scope(|threads| {
        threads.spawn(build);
        let artifact = Artifact::open(input.format, &input.bytes).with_context(refused)?;
        let functions = input.functions(&artifact).with_context(refused)?;
        let (debug_bytes, locations) = input.with_debug_info(&functions);
        let debug = LazyLock::new(|| pool.install(|| DebugInfo::read(debug_bytes, &locations)));
        std::thread::scope(|threads| {
            threads.spawn(|| LazyLock::force(&debug));
            let named_after = files::name_of(if files::is_stream(job.output) { job.input } else { job.output });
            let shapes = || Artifact::open(input.format, &input.bytes)?.shapes();
            let subject = select::Subject { file_name: named_after, hash: &|| &build().hash, shapes: &shapes };
            let mut selection = select::select(functions, subject, job.config, job.scope)?;
            let plan = &selection.plan;
            let catalog = |skipped: &[Skip], shapes: &[Shape]| {
                describe::catalog(plan, build(), skipped, shapes, &debug.sources).compress()
            };
            let rewritten = artifact.rewrite(plan, &catalog, &|moved: &[MovedCode]| debug.describe(moved));
            let unmatched = explain_misses(&selection, &debug)?;
            selection.warnings.extend(debug.problem.as_ref().map(|problem| format!("{problem:#}")));
            anyhow::Ok((selection, unmatched, debug.sources.clone(), rewritten.with_context(refused)))
        })
    })?;
    let Selection { plan, matched, warnings, .. } = selection;
    let digest = digest.into_inner().expect("its thread has ended");
    Ok((Analysis { plan, digest, sources, matched, unmatched, warnings }, rewritten))
}

fn explain_misses(selection: &Selection, debug: &DebugInfo) -> Result<Vec<Unmatched>> {
    if selection.misses.is_empty() {
        return Ok(Vec::new());
    }
    let described = debug.sources.iter().map(|source| source.file.is_some()).collect();
    select::explain(&selection.misses, &selection.plan, &Evidence { inlined: debug.inlined_symbols(), described })
}
