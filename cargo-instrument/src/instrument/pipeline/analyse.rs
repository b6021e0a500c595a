//! Reads an artifact's functions, selects among them, and runs the rewriter in memory.

use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use anyhow::{Context, Result};

use super::analysis::Analysis;
use super::input::{Input, cannot_instrument};
use super::job::Job;
use super::linked::Linked;
use super::names::Names;
use super::stripped::Stripped;
use super::{catalog, describe, source, wasm_lines};
use crate::formats::dwarf::{DebugInfo, DwarfFile};
use crate::formats::kind::Format;
use crate::instrument::select::{self, Evidence, SelectedSource, Selection, Unmatched};
use crate::io::files;
use crate::io::threads::{self, beside};
use crate::model::function::Shape;
use crate::model::moved::MovedCode;
use crate::model::probe::Probe;
use crate::rewrite::Artifact;
use crate::rewrite::interface::{Rewritten, Skip};

#[derive(Clone, Copy)]
pub enum Purpose {
    Rewrite,
    /// Only a list needs the source once it is packed, and it takes a quarter of all memory.
    List,
}

/// The rewriter's result is returned on its own, since `list` can use the analysis even if the rewriter refuses.
pub fn analyse(job: &Job, input: &Input, purpose: Purpose) -> Result<(Analysis, Result<Rewritten>)> {
    // The hash is needed only near the end, so another thread works it out meanwhile.
    beside(|| plan_and_rewrite(job, input, purpose), || input.digest()).0
}

fn plan_and_rewrite(job: &Job, input: &Input, purpose: Purpose) -> Result<(Analysis, Result<Rewritten>)> {
    let refused = || cannot_instrument(job.input);
    let names = read_names(job, input)?;
    let stripped = Stripped::examine(job, input)?;
    let open = || Artifact::open(input.format, &input.bytes, stripped.debug_bytes());
    let artifact = open().with_context(refused)?;
    let mut functions = artifact.functions().with_context(refused)?;
    if let Some(names) = &names {
        names.apply(&mut functions);
    }

    let own_dwarf = stripped.dwarf_bytes().unwrap_or(&input.bytes);
    let own = || (own_dwarf, functions.iter().map(|function| function.location).collect());
    let linked = Linked::read(job, input);
    let elsewhere = names.as_ref().and_then(Names::unstripped_copy).or_else(|| linked.separate_dwarf());
    let (dwarf_file, locations) = elsewhere.unwrap_or_else(own);
    let paths = Vec::from_iter(stripped.debug_path().into_iter().chain([job.input]));
    let dwarf = DwarfFile { bytes: dwarf_file, paths: &paths };
    // `lines` selects by source function, so it needs the DWARF first. Other probes have it read meanwhile.
    let by_source = job.config.options.probe == Probe::Lines;
    let (debug, mut origins) = by_source.then(|| DebugInfo::read_with_code(dwarf, &locations, &functions)).unzip();
    if let Some(origins) = origins.as_mut().filter(|_| input.format == Format::Wasm) {
        let source_map = linked.source_map.as_ref().map(|(path, map)| (path.as_path(), map));
        wasm_lines::complete(origins, &input.bytes, &functions, dwarf_file, source_map)?;
    }
    if by_source {
        threads::reclaim_memory();
    }
    // The rewriter may wait on every thread of the global pool for what is done meanwhile, so that has a pool of its
    // own.
    let pool = threads::all_but_one()?;
    let debug = LazyLock::new(|| debug.unwrap_or_else(|| pool.install(|| DebugInfo::read(dwarf, &locations))));
    let build = LazyLock::new(|| stripped.build_hash(input));

    let select = || {
        let source = origins.map(|origins| source::of(origins, &functions, job.config.settings.source_root.as_deref()));
        let subject = select::Subject {
            file_name: files::name_of(if files::is_stream(job.output) { job.input } else { job.output }),
            hash: &|| build.as_str(),
            shapes: &|| open()?.shapes(),
            origins: &|| &debug.sources,
            source,
        };
        select::select(functions, subject, job.config, job.scope)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| LazyLock::force(&debug));
        let (selection, decoded) = beside(select, || artifact.decode(job.config.options.probe));
        let mut selection = selection?;

        let describe = |skipped: &[Skip], shapes: &[Shape]| {
            describe::catalog(&selection.plan, &build, stripped.debug_id.as_ref(), skipped, shapes, &debug.sources)
        };
        let listed = OnceLock::new();
        let keep = |selected: SelectedSource| match purpose {
            Purpose::Rewrite => selected.source,
            Purpose::List => listed.get_or_init(|| selected).source.clone(),
        };
        let source = selection.source.take().map(|labelled| || keep(labelled.cut_down()));
        let (rewritten, withheld) = catalog::provide(input, &selection.plan, source, &pool, &describe, |catalog| {
            let describe_moved =
                |moved: &[MovedCode]| debug.describe(if stripped.dwarf_bytes().is_some() { &[] } else { moved });
            let hash_with = |suffix: &[u8]| input.digest().with_suffix(&input.bytes, suffix);
            decoded.rewrite(&selection.plan, catalog, &describe_moved, &hash_with, &linked.to_rewrite(job.output))
        });

        let unmatched = explain_misses(&selection, &debug)?;
        let (Selection { plan, matched, mut warnings, .. }, source) = (selection, listed.into_inner());
        warnings.extend(linked.warnings.iter().chain(&stripped.warnings).cloned());
        warnings.extend(debug.problem.as_ref().map(|problem| format!("{problem:#}")));
        let (sources, debug_file) = (debug.sources.clone(), stripped.debug_path().map(Path::to_owned));
        let analysis = Analysis { plan, source, sources, matched, unmatched, withheld, warnings, debug_file };
        Ok((analysis, rewritten.with_context(refused)))
    })
}

fn read_names(job: &Job, input: &Input) -> Result<Option<Names>> {
    let Some(path) = job.config.settings.names.as_ref().filter(|_| input.format == Format::Wasm) else {
        return Ok(None);
    };
    let failed = || format!("cannot take the names for `{}` from `{}`", job.input.display(), path.display());
    Names::read(path, input).with_context(failed).map(Some)
}

fn explain_misses(selection: &Selection, debug: &DebugInfo) -> Result<Vec<Unmatched>> {
    if selection.misses.is_empty() {
        return Ok(Vec::new());
    }
    let described = debug.sources.iter().map(|source| source.file.is_some()).collect();
    select::explain(&selection.misses, &selection.plan, &Evidence { inlined: debug.inlined_symbols(), described })
}
