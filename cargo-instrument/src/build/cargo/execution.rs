//! Runs the programs of one `run`, `test`, `nextest` or `bench`.

use std::ffi::OsString;
use std::fs::File;
use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::build::CargoBuild;
use super::goal::Goal;
use super::launch::{Launcher, Program};
use super::misplaced::MisplacedProfiles;
use super::runner;
use super::runs::RunFolder;
use crate::build::child::Supervisor;
use crate::build::engine;
use crate::formats::maps;
use crate::formats::profile::withheld;
use crate::io::files;
use crate::io::message::{Listener, Message};

/// The programs of a build, ready to start.
pub struct Execution {
    programs: Vec<Program>,
    keep_going: bool,
    folder: RunFolder,
    /// Locks that keep another build from replacing the outputs before they are loaded.
    output_locks: Vec<File>,
    misplaced: Option<MisplacedProfiles>,
}

/// An execution whose programs have ended.
pub struct Finished {
    pub folder: RunFolder,
    pub ran_anything: bool,
    /// The command line and the status of each program that failed.
    pub failures: Vec<(String, ExitStatus)>,
}

impl Execution {
    /// Takes a build whose outputs are up to date, and releases its target folder. `args` are for each program, or for
    /// nextest.
    pub fn prepare(build: CargoBuild, args: &[OsString], keep_going: bool, listener: Listener) -> Result<Self> {
        let layout = &build.project.layout;
        let folder = RunFolder::create(&layout.runs(), listener)?;
        for job in build.jobs().filter(|job| !job.config.options.embed_names) {
            withheld::keep_map(&files::with_suffix(job.output, maps::SYMBOLS), &folder.path)?;
        }
        let launcher = Launcher::new(&build, &folder.path, listener)?;
        let mut programs = Vec::new();
        for mut launch in build.launches.iter().cloned() {
            launch.args.extend_from_slice(args);
            // Times with probes must not become the baseline of the user's own `cargo bench`.
            if build.goal == Goal::Bench && std::env::var_os("CRITERION_HOME").is_none() {
                launch.variables.push(("CRITERION_HOME".into(), layout.criterion().into()));
            }
            programs.push(launcher.program(&launch, launcher.output(&launch.program)?)?);
        }
        programs.extend(match build.goal {
            Goal::Nextest => Some(runner::nextest(&build, launcher, &folder.path, args)?),
            Goal::Test | Goal::Doctest => runner::doctests(&build, launcher, &folder.path, args, keep_going, listener)?,
            Goal::Build | Goal::Run | Goal::Bench => None,
        });
        let misplaced = (build.goal != Goal::Run || build.project.is_wasm()).then(|| MisplacedProfiles::watch(&build));
        Ok(Self { programs, keep_going, folder, misplaced, output_locks: build.lock_outputs()? })
    }

    /// Runs the programs in turn, up to the first failure unless told to keep going.
    pub fn run(mut self, listener: Listener) -> Result<Finished> {
        let failures = self.run_programs(listener)?;
        self.output_locks.clear();
        engine::remove_copies(&self.folder.path);
        if let Some(misplaced) = &self.misplaced {
            misplaced.move_to(&self.folder, listener);
        }
        Ok(Finished { folder: self.folder, ran_anything: !self.programs.is_empty(), failures })
    }

    fn run_programs(&mut self, listener: Listener) -> Result<Vec<(String, ExitStatus)>> {
        let mut supervisor = Supervisor::new().context("cannot handle signals")?;
        let mut failures = Vec::new();
        let alone = self.programs.len() == 1 && self.output_locks.len() == 1;
        for Program { command, line, indirect } in &mut self.programs {
            listener(Message::Status("Running", format!("`{line}`")));
            let mut child =
                command.spawn().with_context(|| format!("cannot run `{}`", command.get_program().display()))?;
            if alone && !*indirect {
                // The one file is loaded now, so a server need not hold up the next build.
                self.output_locks.clear();
            }
            let status = supervisor.wait(&mut child)?;
            if !status.success() {
                failures.push((std::mem::take(line), status));
            }
            if supervisor.interrupted() || !status.success() && !self.keep_going {
                break;
            }
        }
        Ok(failures)
    }
}
