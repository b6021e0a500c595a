//! Brings the outputs of a build up to date, rewriting only those whose ingredients changed.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::build::{Artifact, Build};
use super::layout;
use crate::formats::maps::{self, SymbolMap};
use crate::instrument::pipeline::{self, Job, Prepared, Summary};
use crate::io::files::{self, Outputs, relative, with_suffix};
use crate::io::shell;

const SUFFIXES: [&str; 6] = ["", maps::SYMBOLS, maps::FUNCTIONS, maps::LABELS, maps::REMAP, maps::LOADER];

/// What an output was made from. It is a cache: one that cannot be read, or is another version's, is stale.
#[derive(Serialize, Deserialize)]
struct Stamp {
    ingredients: String,
    /// For each of [`SUFFIXES`], so that a file that was removed or edited is made again.
    files: Vec<Option<(u64, SystemTime)>>,
    summary: Summary,
}

/// One artifact on its way to being up to date.
struct Update<'a> {
    artifact: &'a Artifact,
    state: PathBuf,
    stamp: Stamp,
    fresh: bool,
}

impl Build {
    pub fn rewrite(&self) -> Result<()> {
        let result = self.update_all();
        self.project.flags.finish_messages(result.is_ok());
        result
    }

    /// A build's programs and libraries use each other, so their outputs are all replaced together.
    fn update_all(&self) -> Result<()> {
        let (mut updates, mut staged) = (Vec::new(), Outputs::default());
        for (artifact, job) in self.artifacts.iter().zip(self.jobs()) {
            let update = Update::prepare(artifact, job, self.project.layout.state(&artifact.place), &mut staged)?;
            update.stamp.summary.print_warnings();
            updates.push(update);
        }
        let strict = self.artifacts.iter().any(|artifact| artifact.config.strict);
        pipeline::review(&Vec::from_iter(updates.iter().map(|update| &update.stamp.summary)), strict)?;
        let stale = updates.iter().filter(|update| !update.fresh);
        let _unused: Vec<File> = stale.map(Update::wait_until_unused).collect::<Result<_>>()?;
        staged.commit()?;
        for update in &mut updates {
            if !update.fresh {
                update.finish()?;
            }
            if self.project.flags.wants_json() {
                writeln!(std::io::stdout(), "{}", update.message())?;
            }
        }
        Ok(())
    }

    /// Keeps other runs from replacing the outputs for as long as the files that this returns are open.
    pub(super) fn pin_outputs(&self) -> Result<Vec<File>> {
        let pin = |artifact: &Artifact| {
            let file = layout::lock_file(&self.project.layout.state(&artifact.place).join("lock"))?;
            // Only the holder of the target folder's lock takes this one alone, so it fails only where locks do.
            let _ = file.try_lock_shared();
            Ok(file)
        };
        self.artifacts.iter().map(pin).collect()
    }
}

impl<'a> Update<'a> {
    /// Adds the new files to `staged`, unless the old ones are fresh.
    fn prepare(artifact: &'a Artifact, job: Job, state: PathBuf, staged: &mut Outputs) -> Result<Self> {
        let input_hash = blake3::hash(&files::map(job.input)?).to_string();
        // Two builds of the tool can share a version number.
        let tool = (env!("CARGO_PKG_VERSION"), identity(&std::env::current_exe()?));
        let ingredients = format!("{:?}", (tool, &input_hash, job.config.fingerprint()?, job.scope));
        let ingredients = blake3::hash(ingredients.as_bytes()).to_string();

        let stamp = std::fs::read(state.join("stamp.json")).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let current = |stamp: &Stamp| stamp.ingredients == ingredients && stamp.files == identities(job.output);
        if let Some(stamp) = stamp.filter(current) {
            shell::status("Fresh", relative(job.output).display());
            return Ok(Self { artifact, state, stamp, fresh: true });
        }

        shell::status("Rewriting", relative(job.input).display());
        // The remap file starts from the last different build: the one being replaced, or else the one before it.
        let (replaced, earlier) = (with_suffix(job.output, maps::SYMBOLS), state.join("previous.symbols.json"));
        let other_build = |path: &Path| {
            files::read_text(path)
                .ok()
                .filter(|text| SymbolMap::parse(text).is_ok_and(|map| map.input.hash != input_hash))
        };
        let retired = other_build(&replaced);
        let previous = if retired.is_some() { Some(&*replaced) } else { other_build(&earlier).map(|_| &*earlier) };
        let Prepared { summary, outputs } = pipeline::prepare(&Job { previous, ..job })?;
        if let Some(text) = retired {
            staged.add(&earlier, text.as_bytes())?;
        }
        staged.append(outputs);
        Ok(Self { artifact, state, stamp: Stamp { ingredients, files: Vec::new(), summary }, fresh: false })
    }

    /// No run uses the output for as long as the file that this returns is open.
    fn wait_until_unused(&self) -> Result<File> {
        layout::lock(&self.state.join("lock"), &format!("a run of `{}`", relative(&self.artifact.output).display()))
    }

    /// Announces and stamps the new files, once they are in place.
    fn finish(&mut self) -> Result<()> {
        self.stamp.summary.print_outcome();
        self.stamp.summary.print_notes();
        self.stamp.files = identities(&self.artifact.output);
        files::write_atomically(&self.state.join("stamp.json"), |file| Ok(serde_json::to_writer(file, &self.stamp)?))
    }

    /// The line for `--message-format json`, shaped like cargo's `compiler-artifact`.
    fn message(&self) -> serde_json::Value {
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
