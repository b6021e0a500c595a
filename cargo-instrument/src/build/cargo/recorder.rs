//! This executable as cargo's runner, to learn exactly how cargo would start a program.
//!
//! Cargo chooses the binary or the tests, their folder, their library paths and a few dozen variables. Rather than
//! imitate that, the tool lets cargo "run" each program through [`record`], and starts the rewritten one itself.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::flags::Additions;
use super::settings::{self, Settings};

/// The first argument, when cargo starts this executable as a runner.
pub const ARGUMENT: &str = "--record-launch";

/// How cargo would start a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub triple: String,
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub folder: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
}

impl Launch {
    /// The launch that cargo asks of this process as its runner, with `TRIPLE PROGRAM ARGS…`.
    pub fn of_runner(args: &[OsString]) -> Result<Self> {
        let ([triple, program], args) = args.split_first_chunk().context("cargo named no program")?;
        Self::here(triple.to_string_lossy().into_owned(), program.into(), args.to_vec())
    }

    /// A launch in this process's own folder and environment.
    pub fn here(triple: String, program: PathBuf, args: Vec<OsString>) -> Result<Self> {
        let folder = std::env::current_dir()?;
        Ok(Self { triple, program: folder.join(program), args, folder, variables: std::env::vars_os().collect() })
    }
}

/// Prints the launch that `TRIPLE PROGRAM ARGS…` describes. It goes through cargo's stdout and never to a file, as
/// the environment may hold secrets.
pub fn record(args: &[OsString], stdout: &mut dyn Write) -> Result<ExitCode> {
    writeln!(stdout, "{}", serde_json::to_string(&Launch::of_runner(args)?)?)?;
    Ok(ExitCode::SUCCESS)
}

/// Adds the variables and flags that make this executable the runner, with `argument` first. They name each triple,
/// since a runner given for a triple beats one given for a `cfg`.
pub fn inject(settings: &Settings, argument: &str, Additions { variables, flags }: &mut Additions) -> Result<()> {
    let mut this = std::env::current_exe()?;
    // Cargo splits the variable at spaces, so a path that has any must be found through `PATH`.
    if let (Some(folder), Some(name)) = (this.parent(), this.file_name())
        && this.to_string_lossy().contains(char::is_whitespace)
    {
        let mut path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        if path.iter().find(|listed| listed.join(name).is_file()).is_none_or(|first| first != folder) {
            path.insert(0, folder.to_owned());
            variables.push(("PATH".to_owned(), std::env::join_paths(path)?));
        }
        this = name.into();
    }
    for triple in &settings.triples {
        let words = [&*this.to_string_lossy(), argument, triple];
        variables.push((settings::variable(&["target", triple, "runner"]), words.join(" ").into()));
        // `--config` beats the variable, and cargo refuses to replace a string with an array or the reverse.
        if let Some(theirs) = settings.overridden_runner(triple) {
            let ours = if theirs.is_array() { toml_edit::Value::from_iter(words) } else { words.join(" ").into() };
            flags.extend(["--config".into(), format!("target.{}.runner={ours}", toml_edit::Key::new(triple)).into()]);
        }
    }
    Ok(())
}
