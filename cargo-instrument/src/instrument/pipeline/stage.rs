//! Writes the rewritten artifact and the files beside it under temporary names.

use anyhow::Result;

use super::analysis::Analysis;
use super::describe;
use super::input::Input;
use super::job::{Extras, Job};
use super::summary::Summary;
use crate::formats::kind::Format;
use crate::formats::maps::{self, SymbolMap};
use crate::formats::profile;
use crate::io::files::{self, Mode, Outputs};
use crate::matching;
use crate::model::plan::Plan;
use crate::rewrite::interface::Rewritten;

pub(super) fn stage(
    job: &Job,
    extras: &Extras,
    input: &Input,
    analysis: &Analysis,
    rewritten: &Rewritten,
    baseline: Option<SymbolMap>,
    summary: &mut Summary,
) -> Result<Outputs> {
    let (artifact, companions) = rayon::join(
        || artifact(job, input, rewritten),
        || {
            // `/dev/null` has no folder to put maps in.
            if files::is_stream(job.output) {
                return Ok(Outputs::default());
            }
            let map = describe::symbol_map(analysis, input, rewritten);
            let remap = remap_text(baseline, job, &map, summary);
            companions(job, extras.all_maps, &analysis.plan, rewritten, &map, &remap)
        },
    );
    let mut outputs = artifact?;
    outputs.append(companions?);
    if let Some(path) = extras.labels_file.as_ref().filter(|_| !analysis.plan.options.labels_in_data) {
        outputs.add_with(path, |out| maps::write_labels(&analysis.plan, out))?;
    }
    if let Some(path) = &extras.functions_file {
        outputs.add_with(path, |out| maps::write_functions(&analysis.plan, out))?;
    }
    // The last build's symbol map is a natural baseline, and may be replaced by this one's.
    let mut inputs = job.config.files();
    inputs.extend(analysis.debug_file.as_deref());
    inputs.retain(|&path| !files::same_file(path, &files::with_suffix(job.output, maps::SYMBOLS)));
    if files::replaces(job.output, job.input) {
        let original = files::with_suffix(job.output, maps::ORIGINAL);
        summary.notes.push(format!("the output replaces the input, which is kept as `{}`", original.display()));
    } else if job.output != job.input {
        inputs.push(job.input);
    }
    for input in inputs {
        // `hot-only` may name a folder of profiles.
        profile::find(input, &mut Vec::new())?.iter().for_each(|file| outputs.protect(&file.path));
    }
    Ok(outputs)
}

fn artifact(job: &Job, input: &Input, rewritten: &Rewritten) -> Result<Outputs> {
    let is_program = input.format == Format::Elf || files::is_executable(job.input);
    let mode = if is_program { Mode::Program } else { Mode::Data };
    let mut outputs = Outputs::default();
    if files::replaces(job.output, job.input) {
        outputs.add_pieces(&files::with_suffix(job.output, maps::ORIGINAL), mode, &[&files::map(job.input)?])?;
    }
    outputs.add_pieces(job.output, mode, &rewritten.contents.pieces(&input.bytes))?;
    Ok(outputs)
}

fn companions(
    job: &Job,
    all_maps: bool,
    plan: &Plan,
    rewritten: &Rewritten,
    map: &SymbolMap,
    remap: &str,
) -> Result<Outputs> {
    let beside = |suffix| files::with_suffix(job.output, suffix);
    let mut outputs = Outputs::default();
    outputs.add_with(&beside(maps::SYMBOLS), |out| map.write(out))?;
    outputs.add_with(&beside(maps::FUNCTIONS), |out| maps::write_functions(plan, out))?;
    if plan.options.labels_in_data && !all_maps {
        outputs.remove(&beside(maps::LABELS));
    } else {
        outputs.add_with(&beside(maps::LABELS), |out| maps::write_labels(plan, out))?;
    }
    outputs.add(&beside(maps::REMAP), remap.as_bytes())?;
    for (suffix, bytes) in &rewritten.companions {
        outputs.add(&beside(suffix), bytes)?;
    }
    let lacks = |wanted| rewritten.companions.iter().all(|&(suffix, _)| suffix != wanted);
    // An earlier rewrite's would give this one's counts the wrong meaning.
    let head = beside(maps::PROFILE_HEAD);
    if lacks(maps::PROFILE_HEAD) && head.is_file() {
        outputs.remove(&head);
    }
    if lacks(maps::LOADER) {
        let loader = beside(maps::LOADER);
        // A module of the user's own may have the same name.
        let is_ours =
            |text: &[u8]| [maps::LOADER_OPENING, maps::NO_LOADER].iter().any(|it| text.starts_with(it.as_bytes()));
        if all_maps {
            outputs.add(&loader, maps::NO_LOADER.as_bytes())?;
        } else if loader.is_file() && files::map(&loader).is_ok_and(|text| is_ours(&text)) {
            outputs.remove(&loader);
        }
    }
    Ok(outputs)
}

fn remap_text(baseline: Option<SymbolMap>, job: &Job, map: &SymbolMap, summary: &mut Summary) -> String {
    let previous = || {
        let warn =
            |error| summary.warnings.push(format!("the remap file has no earlier build to start from: {error:#}"));
        SymbolMap::read(job.previous?).map_err(warn).ok()
    };
    match baseline.or_else(previous) {
        Some(old) => matching::between_maps(&old, map),
        None => "# No earlier build to start from: name its symbol map as `baseline`.\n".to_owned(),
    }
}
