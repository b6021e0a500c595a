//! Brings the outputs of a build up to date, rewriting only those whose inputs changed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::artifact::Artifact;
use super::build::CargoBuild;
use super::layout;
use crate::formats::maps::{self, SymbolMap};
use crate::instrument::pipeline::{self, Extras, Input, Job, Prepared, Summary};
use crate::io::files::{self, Outputs, relative, with_suffix};
use crate::io::message::Listener;

const SUFFIXES: [&str; 6] = ["", maps::SYMBOLS, maps::FUNCTIONS, maps::LABELS, maps::REMAP, maps::LOADER];

/// What an output was made from. It is a cache: one that cannot be read, or is another version's, is stale.
#[derive(Serialize, Deserialize)]
struct Stamp {
    /// A hash of the tool, the input and the configuration.
    fingerprint: String,
    /// For each of [`SUFFIXES`], so that a file that was removed or edited is made again.
    files: Vec<Option<(u64, SystemTime)>>,
    summary: Summary,
}

/// Whether an artifact's outputs need to be made again.
pub enum Freshness<'a> {
    Fresh(Update<'a>),
    Stale(Stale<'a>),
}

pub struct Stale<'a> {
    pub job: Job<'a>,
    artifact: &'a Artifact,
    input: Input<'a>,
    state: PathBuf,
    fingerprint: String,
}

/// An artifact whose outputs are up to date, or will be after [`commit`].
pub struct Update<'a> {
    artifact: &'a Artifact,
    state: PathBuf,
    stamp: Stamp,
    staged: Outputs,
    pub fresh: bool,
}

impl CargoBuild {
    /// Compares each artifact in turn with what its outputs were made from.
    pub fn freshness(&self) -> impl Iterator<Item = Result<Freshness<'_>>> {
        self.artifacts.iter().map(|artifact| {
            let (job, state) = (artifact.job(), self.project.layout.state(&artifact.relative));
            let input = Input::open(job.input)?;
            // Two builds of the tool can share a version number.
            let tool = (env!("CARGO_PKG_VERSION"), identity(&std::env::current_exe()?));
            let sources = format!("{:?}", (tool, input.hash(), job.config.fingerprint()?, job.scope));
            let fingerprint = blake3::hash(sources.as_bytes()).to_string();

            let stamp =
                std::fs::read(state.join("stamp.json")).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let current = |stamp: &Stamp| stamp.fingerprint == fingerprint && stamp.files == identities(job.output);
            Ok(match stamp.filter(current) {
                Some(stamp) => {
                    Freshness::Fresh(Update { artifact, state, stamp, staged: Outputs::default(), fresh: true })
                }
                None => Freshness::Stale(Stale { job, artifact, input, state, fingerprint }),
            })
        })
    }

    /// Keeps other runs from replacing the outputs for as long as the files that this returns are open.
    pub(super) fn lock_outputs(&self) -> Result<Vec<File>> {
        let lock = |artifact: &Artifact| {
            let file = layout::lock_file(&self.project.layout.state(&artifact.relative).join("lock"))?;
            // An exclusive lock on this file is taken only under the target folder's lock, which we hold. So this
            // fails only on a file system without locks.
            let _ = file.try_lock_shared();
            Ok(file)
        };
        self.artifacts.iter().map(lock).collect()
    }
}

/// Puts the new outputs in place. A build's programs and libraries use each other, so all are replaced together.
pub fn commit(updates: &mut [Update], listener: Listener) -> Result<()> {
    let (mut staged, mut locks) = (Outputs::default(), Vec::new());
    for update in updates.iter_mut().filter(|update| !update.fresh) {
        let user = format!("a run of `{}`", relative(update.output()).display());
        locks.push(layout::lock(&update.state.join("lock"), &user, listener)?);
        staged.append(std::mem::take(&mut update.staged));
    }
    staged.commit()?;
    for Update { artifact, state, stamp, .. } in updates.iter_mut().filter(|update| !update.fresh) {
        stamp.files = identities(&artifact.output);
        files::write_atomically(&state.join("stamp.json"), |file| Ok(serde_json::to_writer(file, stamp)?))?;
    }
    Ok(())
}

impl<'a> Stale<'a> {
    /// Writes the new outputs under temporary names.
    pub fn rewrite(self) -> Result<Update<'a>> {
        let Self { job, artifact, input, state, fingerprint } = self;
        // The remap file starts from the last build with another input. Usually that is the build being replaced. If
        // only the configuration changed, it is the one before that, whose symbol map was saved.
        let (replaced, earlier) = (with_suffix(job.output, maps::SYMBOLS), state.join("previous.symbols.json"));
        let other_build = |path: &Path| {
            files::read_text(path)
                .ok()
                .filter(|text| SymbolMap::parse(text).is_ok_and(|map| map.input.hash != input.hash()))
        };
        let retired = other_build(&replaced);
        let previous = if retired.is_some() { Some(&*replaced) } else { other_build(&earlier).map(|_| &*earlier) };
        let Prepared { summary, mut outputs } =
            pipeline::prepare(&Job { previous, ..job }, &input, &Extras::default())?;
        if let Some(text) = retired {
            outputs.add(&earlier, text.as_bytes())?;
        }
        let stamp = Stamp { fingerprint, files: Vec::new(), summary };
        Ok(Update { artifact, state, stamp, staged: outputs, fresh: false })
    }
}

impl Update<'_> {
    pub fn output(&self) -> &Path {
        &self.artifact.output
    }

    pub fn summary(&self) -> &Summary {
        &self.stamp.summary
    }

    /// The line for `--message-format json`, shaped like cargo's `compiler-artifact`.
    pub fn message(&self) -> serde_json::Value {
        let Artifact { input, output, message, .. } = self.artifact;
        let files = SUFFIXES.iter().map(|suffix| with_suffix(output, suffix)).filter(|path| path.exists());
        serde_json::json!({
            "reason": "instrumented-artifact",
            "version": 1,
            "package_id": message.package_id,
            "target": message.target,
            "input": input,
            "output": output,
            "filenames": Vec::from_iter(files),
            "instrumented": self.stamp.summary.instrumented,
            "skipped": self.stamp.summary.skipped.len(),
            "fresh": self.fresh,
        })
    }
}

fn identity(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn identities(output: &Path) -> Vec<Option<(u64, SystemTime)>> {
    SUFFIXES.iter().map(|suffix| identity(&with_suffix(output, suffix))).collect()
}
