//! Collects the profiles that miss the run's folder.
//!
//! If a test spawns a program with a cleared environment, the program does not learn the run's folder, and writes its
//! profile into its current one. That is usually the folder in which the test started. A WASI command does the
//! same under a runner that does not open the run's folder to it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::build::CargoBuild;
use super::runs::RunFolder;
use crate::io::files::{self, relative};
use crate::io::message::{Listener, Message};
use crate::model::wording::counted;

pub struct MisplacedProfiles {
    /// Where the programs start.
    folders: BTreeSet<PathBuf>,
    /// The file names of the build's outputs.
    programs: BTreeSet<String>,
    /// The profiles that were there before the run.
    earlier: BTreeSet<PathBuf>,
}

impl MisplacedProfiles {
    pub fn watch(build: &CargoBuild) -> Self {
        let watcher = Self {
            folders: build
                .artifacts
                .iter()
                .filter_map(|it| it.message.manifest_path.parent())
                .map(PathBuf::from)
                .chain(build.launches.iter().map(|launch| launch.folder.clone()))
                .collect(),
            programs: build.artifacts.iter().map(|artifact| files::name_of(&artifact.output)).collect(),
            earlier: BTreeSet::new(),
        };
        Self { earlier: watcher.profiles(), ..watcher }
    }

    /// Moves the profiles that have appeared into the run's folder.
    pub fn move_to(&self, run: &RunFolder, listener: Listener) {
        let profiles = self.profiles();
        // A run that starts later cannot have written any of these, so ask only now.
        let is_uncertain = run.overlapped();
        let mut moved = 0;
        for profile in profiles.difference(&self.earlier) {
            let shown = relative(profile).display();
            if is_uncertain {
                listener(Message::Warning(format!(
                    "the report leaves out `{shown}`, which may be of another run at this time"
                )));
            } else if let Err(error) = move_into(profile, &run.path) {
                listener(Message::Warning(format!(
                    "the report leaves out `{shown}`, which cannot be moved: {error:#}"
                )));
            } else {
                moved += 1;
            }
        }
        if moved > 0 {
            listener(Message::Note(format!("moved {} to the run's folder", counted(moved, "profile"))));
        }
    }

    fn profiles(&self) -> BTreeSet<PathBuf> {
        let entries = self.folders.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| self.is_profile(&files::name_of(path))).collect()
    }

    /// Matches `PROGRAM.PID[.N].iprof` and `PROGRAM.BUILD.iprof`.
    fn is_profile(&self, name: &str) -> bool {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let stems = std::iter::successors(name.strip_suffix(".iprof"), |stem| {
            stem.rsplit_once('.').filter(|(_, number)| is_number(number)).map(|(rest, _)| rest)
        });
        stems.skip(1).any(|stem| self.programs.contains(stem))
    }
}

/// Copies, since the target folder may be on another file system. Two processes of one run can have had the same id.
fn move_into(profile: &Path, folder: &Path) -> anyhow::Result<()> {
    let mut destination = folder.join(files::name_of(profile));
    while destination.exists() {
        destination.set_extension("1.iprof");
    }
    files::write_atomically(&destination, |copy| Ok(std::io::copy(&mut fs::File::open(profile)?, copy).map(drop)?))?;
    if let Err(error) = fs::remove_file(profile) {
        fs::remove_file(destination)?;
        return Err(error.into());
    }
    Ok(())
}
