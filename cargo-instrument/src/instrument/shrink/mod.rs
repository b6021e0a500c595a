//! From a wasm module and its profiles to a smaller download: finds what never ran, has the rewriter take it out, and
//! stages the files.

mod choice;
mod savings;
mod stage;
mod usage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::savings::Material;
pub use self::savings::{GZIP_LEVEL, Savings, Sizes};
use self::usage::{Profiles, Subject};
use crate::formats::kind::Format;
use crate::formats::wasm::Outline;
use crate::instrument::config::Config;
use crate::instrument::pipeline::{Input, Names};
use crate::instrument::select::{self, Scope};
use crate::io::files::{self, Outputs};
use crate::io::packed::WASM_MAGIC;
use crate::model::function::Shape;
use crate::model::plan::Plan;
use crate::model::shrink::{Reason, Unused};
use crate::rewrite::{Artifact, Shrinkable};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    pub config: &'a Config,
    /// Whether the savings are wanted. Compressing takes longer than all the rest.
    pub measures: bool,
}

/// A number of functions, and their bytes of code in the input.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Amount {
    pub functions: usize,
    pub bytes: u64,
}

/// What `shrink` did, for the user to be told.
pub struct Summary {
    pub unused: Unused,
    pub profiles: usize,
    pub rest_files: usize,
    pub reasons: BTreeMap<Reason, Amount>,
    pub savings: Option<Savings>,
    /// The debug information that is left out, in words, and its bytes in all.
    pub dropped: Vec<&'static str>,
    pub dropped_size: u64,
    /// The patterns of `keep` that match no function.
    pub unmatched: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// No file changes until `outputs` is committed.
pub struct Prepared {
    pub summary: Summary,
    pub outputs: Outputs,
    /// The profiles that were read.
    pub profiles: Vec<PathBuf>,
}

pub fn prepare(job: &Job) -> Result<Prepared> {
    let bytes = files::map_module(job.input)?;
    let refused = || format!("cannot shrink `{}`", job.input.display());
    ensure!(
        bytes.starts_with(WASM_MAGIC),
        "{}: it is not a wasm module\n  = help: give a wasm module, or have cargo build one with `--target`",
        refused()
    );
    shrink(job, &Input::of_module(job.input, bytes)).with_context(refused)
}

fn shrink(job: &Job, input: &Input) -> Result<Prepared> {
    let settings = &job.config.settings;
    let unused = settings.shrink.unused.unwrap_or_default();
    let module = Outline::read(&input.bytes)?;
    let shrinkable = Shrinkable::read(&module)?;
    let paths = settings.shrink.profiles.as_deref().filter(|paths| !paths.is_empty()).context(
        "no profile is given\n  = help: give `--profile FILE`, or `profile = [\"profiles\"]` in [instrument.shrink]",
    )?;
    ensure!(
        unused == Unused::Trap || !files::is_stream(job.output),
        "deferred functions need files beside the output, which is a pipe or a device"
    );
    let shapes = || Artifact::open(Format::Wasm, &input.bytes, None)?.shapes();
    let plan = label(job, input, &module, &shapes)?;

    let (symbols, mut warnings) = (settings.shrink.symbols.as_deref().unwrap_or_default(), Vec::new());
    let profiles = Profiles::read(paths, symbols, input.hash(), &mut warnings)?;
    let file_names = [&files::name_of(job.input), plan.file_name.as_str()];
    let subject = Subject { plan: &plan, hash: input.hash(), file_names, shapes: &shapes };
    let choice = choice::choose(&subject, profiles.apply(&subject, &mut warnings)?, settings)?;
    let shrunk = shrinkable.shrink(choice.reasons, unused, &plan.file_name, input.hash())?;

    let mut notes = Vec::new();
    let map = stage::symbol_map(&plan, &choice.labels, &shrunk, input.digest().build.clone(), unused);
    let mut outputs = stage::stage(job, &shrunk, map, &mut notes)?;
    profiles
        .files
        .iter()
        .chain(symbols)
        .map(PathBuf::as_path)
        .chain(job.config.files())
        .for_each(|file| outputs.protect(file));

    let mut reasons = BTreeMap::<_, Amount>::new();
    for (entry, fate) in plan.entries.iter().zip(&shrunk.fates) {
        let amount = reasons.entry(fate.reason).or_default();
        amount.functions += 1;
        amount.bytes += entry.function.size;
    }
    let savings = job.measures.then(|| {
        let functions = choice.labels.iter().zip(&module.bodies).zip(&shrunk.fates).map(|((label, body), fate)| {
            (label.as_str(), body.as_bytes(), fate.after.filter(|body| body.file == 0).or(fate.stub))
        });
        let loader = shrunk.loader.as_deref();
        Material { input: &input.bytes, files: &shrunk.files, loader, functions: functions.collect() }.measure()
    });
    let summary = Summary {
        unused,
        profiles: profiles.count,
        rest_files: shrunk.files.len() - 1,
        reasons,
        savings,
        dropped: shrunk.dropped,
        dropped_size: shrunk.dropped_size,
        unmatched: choice.unmatched,
        warnings,
        notes,
    };
    Ok(Prepared { summary, outputs, profiles: profiles.files })
}

/// The module's functions, with their names and the labels that the configuration gives them.
fn label(job: &Job, input: &Input, module: &Outline, shapes: &dyn Fn() -> Result<Vec<Shape>>) -> Result<Plan> {
    let mut functions = module.functions();
    if let Some(path) = &job.config.settings.names {
        let failed = || format!("cannot take the names from `{}`", path.display());
        Names::read(path, input).with_context(failed)?.apply(&mut functions);
    }
    let mut config = job.config.clone();
    // It has no bearing on labels, and its profile may be gone.
    config.settings.hot_only = None;
    let file_name = files::name_of(job.output);
    let subject = select::Subject { file_name, hash: &|| input.hash(), shapes, origins: &|| &[], source: None };
    Ok(select::select(functions, subject, &config, &Scope::Everything)?.plan)
}
