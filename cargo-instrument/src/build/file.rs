//! Runs an instrumented file that no cargo build stands behind.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};

use super::child::Supervisor;
use super::engine::{self, PROFILE_FOLDER, Startable, cannot_run};
use crate::formats::profile;
use crate::io::files;
use crate::io::message::{Listener, Message};
use crate::rewrite::Output;

pub struct Finished {
    pub status: ExitStatus,
    /// Those of this run alone.
    pub profiles: Vec<PathBuf>,
}

/// What the file is, if it is instrumented.
pub fn examine(path: &Path) -> Option<Output> {
    Startable::open(path).ok()?.output
}

/// The profiles end up where the program would put them. It writes them into a new folder there first, which tells them
/// from those of earlier runs, and of others at the same time.
pub fn run(path: &Path, args: &[OsString], listener: Listener) -> Result<Finished> {
    // A bare name would be looked up in PATH, and one that starts with `-` taken for an engine's flag.
    let explicit = Path::new(".").join(path);
    let file = Startable::open(if path.parent() == Some(Path::new("")) && path.is_file() { &explicit } else { path })?;
    let name = path.display();
    ensure!(
        file.output.is_some(),
        "`{name}` is not instrumented\n  = help: run the output of `cargo instrument rewrite {name} -o OUT`"
    );
    let destination = PathBuf::from(std::env::var_os(PROFILE_FOLDER).unwrap_or_default());
    let create = || {
        let absolute = std::env::current_dir()?.join(&destination);
        std::fs::create_dir_all(&absolute)?;
        tempfile::Builder::new().prefix(".instrument-run-").tempdir_in(absolute)
    };
    let folder = create().with_context(|| {
        let shown = Path::new(".").join(&destination);
        format!("cannot write profiles into `{}`; name another folder in {PROFILE_FOLDER}", shown.display())
    })?;

    let mut command = file.command(&[], folder.path())?;
    let line = [&[path.into()], args].concat().join(" ".as_ref());
    listener(Message::Status("Running", format!("`{}`", line.display())));
    let mut supervisor = Supervisor::new().context("cannot handle signals")?;
    let status = supervisor.wait(&mut command.args(args).spawn().with_context(|| cannot_run(path))?)?;

    // From here on an error must not take the profiles with it.
    let folder = folder.keep();
    engine::remove_copies(&folder);
    let mut profiles = Vec::new();
    for found in profile::find(&folder, &mut Vec::new())? {
        let first = destination.join(files::name_of(&found.path));
        let others = (1..).map(|n| first.with_extension(format!("{n}.iprof")));
        let moved = std::iter::once(first.clone()).chain(others).find(|it| !it.exists()).expect("numbers do not end");
        std::fs::rename(&found.path, &moved).with_context(|| format!("cannot move `{}`", found.path.display()))?;
        profiles.push(moved);
    }
    let _ = std::fs::remove_dir(folder);
    Ok(Finished { status, profiles })
}
