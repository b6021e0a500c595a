//! Runs cargo and reads its stream of messages.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use cargo_metadata::{Artifact, Message};
use xshell::{Shell, cmd};

use super::flags::{Additions, Targets};
use super::project::{self, Project};
use super::recorder::Launch;
use crate::io::message::{self, Listener};

/// Where a build's output goes while it runs.
pub struct Console<'a> {
    pub listener: Listener<'a>,
    /// Gets what cargo would print on its standard output.
    pub stdout: &'a mut dyn Write,
}

/// What cargo said that it built, and would have run.
#[derive(Default)]
pub struct Transcript {
    pub artifacts: Vec<Artifact>,
    pub launches: Vec<Launch>,
}

/// Cargo failed.
#[derive(Debug)]
pub struct Failed {
    pub status: ExitStatus,
    /// Its explanation, unless the user has seen that already.
    pub stderr: Vec<u8>,
}

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cargo failed ({})", self.status)
    }
}

impl std::error::Error for Failed {}

impl Transcript {
    /// Runs a build that the user watches.
    pub fn build(
        &mut self,
        project: &Project,
        verb: &[&str],
        targets: &Targets,
        additions: &Additions,
        console: &mut Console,
    ) -> Result<()> {
        let mut command = command(project, verb, targets, additions, project.flags.for_display(), console.listener)?;
        // Standard input is the program's.
        let mut cargo = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
        let relayed = BufReader::new(cargo.stdout.take().expect("stdout is piped")).split(b'\n').try_for_each(|line| {
            let line = line?;
            let wanted = match serde_json::from_slice(&line) {
                // Readers stop at this message, so it is sent only after the rewrite.
                Ok(Message::BuildFinished(_)) => false,
                Ok(Message::CompilerArtifact(artifact)) => {
                    self.artifacts.push(artifact);
                    project.flags.wants_json()
                }
                Ok(_) => project.flags.wants_json(),
                // What a procedural macro prints, or a build script under `-vv`.
                Err(_) => project.flags.wants_json() || !line.starts_with(br#"{"reason":"#),
            };
            if wanted { console.stdout.write_all(&[&line, &b"\n"[..]].concat()) } else { Ok(()) }
        });
        let status = cargo.wait()?;
        relayed?;
        if status.success() { Ok(()) } else { Err(Failed { status, stderr: Vec::new() }.into()) }
    }

    /// Runs `cargo run` or `cargo test` with the recorder as its runner, in silence unless it fails.
    pub fn record_launches(
        &mut self,
        project: &Project,
        verb: &str,
        targets: &Targets,
        additions: &Additions,
        console: &mut Console,
    ) -> Result<()> {
        let format = vec!["--message-format=json-render-diagnostics".into()];
        let output = command(project, &[verb], targets, additions, format, console.listener)?
            .output()
            .context("cannot run cargo")?;
        if !output.status.success() {
            bail!(Failed { status: output.status, stderr: output.stderr });
        }
        for line in output.stdout.split(|&byte| byte == b'\n') {
            if let Ok(Message::CompilerArtifact(artifact)) = serde_json::from_slice(line) {
                self.artifacts.push(artifact);
            } else if let Ok(mut launch) = serde_json::from_slice::<Launch>(line) {
                // The program is to see the user's own values of the variables that were changed for cargo.
                for (name, _) in &additions.variables {
                    launch.variables.retain(|(recorded, _)| *recorded != **name);
                    launch.variables.extend(std::env::var_os(name).map(|value| (name.into(), value)));
                }
                self.launches.push(launch);
            }
        }
        Ok(())
    }
}

/// Cargo, with the user's flags for compiling.
pub fn command(
    project: &Project,
    verb: &[&str],
    targets: &Targets,
    additions: &Additions,
    display: Vec<OsString>,
    listener: Listener,
) -> Result<Command> {
    let (shell, cargo) = (Shell::new()?, project::cargo());
    let (flags, targets, ours) = (project.flags.for_compiling(), targets.to_args(), &additions.flags);
    let line = cmd!(shell, "{cargo} {verb...} {flags...} {targets...} {display...} {ours...}");
    listener(message::Message::Verbose("Running", format!("`{line}`")));
    Ok(line.envs(additions.variables.iter().cloned()).into())
}
