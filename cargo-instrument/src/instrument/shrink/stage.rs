//! Writes the files of a shrunk module under temporary names.

use anyhow::Result;

use super::Job;
use crate::formats::kind::Format;
use crate::formats::maps::shrunk::{ShrunkFunction, ShrunkMap, ShrunkStatus};
use crate::formats::maps::{self, Digest, FileIdentity};
use crate::io::files::{self, Mode, Outputs};
use crate::model::plan::Plan;
use crate::model::shrink::Unused;
use crate::rewrite::Shrunk;

pub fn symbol_map(plan: &Plan, labels: &[String], shrunk: &Shrunk, input: FileIdentity, unused: Unused) -> ShrunkMap {
    let functions = plan.entries.iter().zip(labels).zip(&shrunk.fates).map(|((entry, label), fate)| ShrunkFunction {
        id: entry.function.id,
        name: entry.name.clone(),
        symbol: entry.function.symbol.clone(),
        label: label.clone(),
        size: entry.function.size,
        status: match fate.after {
            Some(body) if body.file == 0 => ShrunkStatus::Kept,
            Some(_) => ShrunkStatus::Deferred,
            None => ShrunkStatus::Removed,
        },
        reason: fate.reason,
        before: entry.function.location,
        after: fate.after,
        stub: fate.stub,
    });
    let identity = |number: usize| {
        let suffix = if number == 0 { String::new() } else { maps::rest(number) };
        Digest::of(plan.file_name.clone() + &suffix, &shrunk.files[number]).build
    };
    ShrunkMap {
        version: maps::VERSION,
        format: Format::Wasm,
        unused,
        input,
        output: identity(0),
        rest: (1..shrunk.files.len()).map(identity).collect(),
        helpers: shrunk.helpers.clone(),
        functions: functions.collect(),
    }
}

pub fn stage(job: &Job, shrunk: &Shrunk, map: ShrunkMap, notes: &mut Vec<String>) -> Result<Outputs> {
    let beside = |suffix: &str| files::with_suffix(job.output, suffix);
    let mode = if files::is_executable(job.input) { Mode::Program } else { Mode::Data };
    let mut outputs = Outputs::default();
    if files::replaces(job.output, job.input) {
        let original = beside(maps::ORIGINAL);
        outputs.add_pieces(&original, mode, &[&files::map(job.input)?])?;
        notes.push(format!("the output replaces the input, which is kept as `{}`", original.display()));
    } else {
        outputs.protect(job.input);
    }
    outputs.add_pieces(job.output, mode, &[&shrunk.files[0]])?;
    if files::is_stream(job.output) {
        return Ok(outputs);
    }
    outputs.add_with(&beside(maps::SYMBOLS), |out| map.write(out))?;
    for (number, file) in shrunk.files.iter().enumerate().skip(1) {
        outputs.add(&beside(&maps::rest(number)), file)?;
    }

    // What an earlier `shrink` or `rewrite` wrote under this name would now be of another build.
    let earlier_rest = (shrunk.files.len()..).map(|number| beside(&maps::rest(number))).take_while(|it| it.is_file());
    let earlier_maps = [maps::FUNCTIONS, maps::LABELS, maps::REMAP, maps::PROFILE_HEAD].map(beside);
    earlier_rest.chain(earlier_maps.into_iter().filter(|path| path.is_file())).for_each(|path| outputs.remove(&path));
    let loader = beside(maps::LOADER);
    match &shrunk.loader {
        Some(text) => outputs.add(&loader, text)?,
        // A module of the user's own may have the same name.
        None if files::map(&loader).is_ok_and(|text| text.starts_with(maps::LOADER_OPENING.as_bytes())) => {
            outputs.remove(&loader);
        }
        None => {}
    }
    Ok(outputs)
}
