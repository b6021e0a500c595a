//! Takes an earlier state of the profiles away from a later one, which leaves what happened in between.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::replay;
use super::summary::{Recorded, Summary};
use super::text::printable;
use crate::analyse::late_names::LateNames;
use crate::model::timings::Tour;

/// Profiles as they were at one moment.
pub struct Snapshot(Summary);

/// Where a snapshot came from.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// The profiles themselves, this long before they are read again.
    Before(Duration),
    Saved(&'a [PathBuf]),
}

const HOW: &str = "help: a snapshot is an earlier copy of the same profiles, or, unless they are traces, their `merge`";

impl Snapshot {
    pub fn read(paths: &[PathBuf], names: &mut LateNames, warnings: &mut Vec<String>) -> Result<Self> {
        let mut summary = Summary::default();
        summary.add_files(paths, names, warnings)?;
        ensure!(summary.unread == 0, "a profile of the snapshot cannot be read, so what came after it is unknown");
        summary.traces.iter_mut().try_for_each(|traced| traced.stop_at_last_event())?;
        Ok(Self(summary))
    }

    /// What the profiles hold beyond the snapshot.
    pub fn until(
        self,
        paths: &[PathBuf],
        start: Start,
        names: &mut LateNames,
        warnings: &mut Vec<String>,
    ) -> Result<Summary> {
        let Self(mut earlier) = self;
        // With one registry, a function has the same row in both.
        let mut later = Summary::default();
        later.registry = std::mem::take(&mut earlier.registry);
        later.window = Some(match start {
            Start::Before(length) => format!("a window of {}", humantime::format_duration(length)),
            Start::Saved(saved) => {
                later.snapshot_files = std::mem::take(&mut earlier.files);
                let saved = Vec::from_iter(saved.iter().map(|path| path.display().to_string()));
                format!("what followed `{}`", saved.join("` and `"))
            }
        });
        later.add_files(paths, names, warnings)?;
        later.traces.iter_mut().try_for_each(|traced| traced.stop_at_last_event())?;
        check_same_runs(&earlier, &later)?;
        subtract(&mut later, &earlier)?;
        find_calls_under_way(&mut later)?;
        later.finish(warnings);
        Ok(later)
    }
}

fn check_same_runs(earlier: &Summary, later: &Summary) -> Result<()> {
    if let Some(((build, recorded), module)) = earlier.sources.iter().find(|(key, _)| !later.sources.contains_key(*key))
    {
        let fault = match recorded {
            _ if later.sources.keys().all(|(other, _)| other != build) => "of a build that the profiles lack",
            Recorded::Trace { .. } => "the trace of another run",
            _ => "of another probe, or a merged trace",
        };
        bail!("the snapshot of `{}` is {fault}\n  = {HOW}\n  = help: `--diff` compares two runs", printable(module));
    }
    Ok(())
}

fn subtract(later: &mut Summary, earlier: &Summary) -> Result<()> {
    for (symbol, before) in later.symbols.iter_mut().zip(&earlier.symbols) {
        if let (Some(calls), Some(before)) = (symbol.calls, before.calls) {
            symbol.calls = Some(calls.checked_sub(before).with_context(|| {
                format!(
                    "the snapshot is no earlier state of these profiles: it has {before} calls of `{}`, and they have \
                     {calls}\n  = {HOW}",
                    printable(&symbol.name)
                )
            })?);
        } else {
            symbol.calls = None;
        }
    }
    for before in &earlier.artifacts {
        let artifact = later.artifacts.iter_mut().find(|it| it.counts.catalog == before.counts.catalog);
        let artifact = artifact.with_context(|| format!("the snapshot has other functions selected\n  = {HOW}"))?;
        artifact.counts.subtract(&before.counts);
    }
    if let (Some(timed), Some(before)) = (&mut later.timed, &earlier.timed) {
        timed.subtract(before);
    }
    for traced in &mut later.traces {
        // The processes of a run share its clock, and may share its start.
        let before = earlier.traces.iter().filter(|it| it.module == traced.module && it.run() == traced.run());
        traced.after_ticks = before.filter_map(|before| before.until_ticks).max();
    }
    Ok(())
}

/// A function that was called before the window and took time in it has run, although it has no calls.
fn find_calls_under_way(summary: &mut Summary) -> Result<()> {
    let mut under_way = vec![false; summary.symbols.len()];
    if let Some(timings) = summary.timed.as_ref().map(|timed| timed.timings()) {
        let paths = timings.paths.iter().zip(Tour::of(timings).totals);
        paths.for_each(|(path, total)| under_way[path.function] |= total > 0);
    }
    for thread in replay::threads(summary)? {
        thread.replay(|step| {
            under_way[step.row.index()] = true;
            Ok(())
        })?;
    }
    summary.symbols.iter_mut().zip(under_way).for_each(|(symbol, is)| symbol.took_time = is);
    Ok(())
}
