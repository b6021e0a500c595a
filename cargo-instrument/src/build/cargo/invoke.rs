//! Runs cargo and reads its stream of messages.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use cargo_metadata::{Artifact, Message};
use xshell::{Shell, cmd};

use super::flags::Targets;
use super::project::{self, Project};
use super::recorder::Launch;
use crate::io::shell;

/// What this tool adds to the user's cargo command.
#[derive(Clone, Default)]
pub struct Additions {
    pub variables: Vec<(String, OsString)>,
    pub flags: Vec<OsString>,
}

/// What cargo said that it built, and would have run.
#[derive(Default)]
pub struct Transcript {
    pub artifacts: Vec<Artifact>,
    pub launches: Vec<Launch>,
}

/// Cargo failed, and has said why.
#[derive(Debug)]
pub struct Failed(pub ExitStatus);

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cargo failed ({})", self.0)
    }
}

impl std::error::Error for Failed {}

impl Transcript {
    /// Runs a build that the user watches.
    pub fn build(&mut self, project: &Project, verb: &[&str], targets: &Targets, additions: &Additions) -> Result<()> {
        let mut command = command(project, verb, targets, additions, project.flags.for_display())?;
        let mut cargo = command.spawn().context("cannot run cargo")?;
        let relayed = BufReader::new(cargo.stdout.take().expect("stdout is piped")).split(b'\n').try_for_each(|line| {
            let line = line?;
            let wanted = match serde_json::from_slice(&line) {
                Ok(Message::BuildFinished(_)) => false,
                Ok(Message::CompilerArtifact(artifact)) => {
                    self.artifacts.push(artifact);
                    project.flags.wants_json()
                }
                Ok(_) => project.flags.wants_json(),
                // What a procedural macro prints, or a build script under `-vv`.
                Err(_) => project.flags.wants_json() || !line.starts_with(br#"{"reason":"#),
            };
            if wanted { std::io::stdout().write_all(&[&line, &b"\n"[..]].concat()) } else { Ok(()) }
        });
        let status = cargo.wait()?;
        relayed?;
        if status.success() { Ok(()) } else { Err(Failed(status).into()) }
    }

    /// Runs `cargo run` or `cargo test` with the recorder as its runner, in silence unless it fails.
    pub fn rehearse(&mut self, project: &Project, verb: &str, targets: &Targets, additions: &Additions) -> Result<()> {
        let format = vec!["--message-format=json-render-diagnostics".into()];
        let output = command(project, &[verb], targets, additions, format)?.output().context("cannot run cargo")?;
        if !output.status.success() {
            anstream::stderr().write_all(&output.stderr)?;
            bail!(Failed(output.status));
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

fn command(
    project: &Project,
    verb: &[&str],
    targets: &Targets,
    additions: &Additions,
    display: Vec<OsString>,
) -> Result<Command> {
    let (shell, cargo) = (Shell::new()?, project::cargo());
    let (flags, targets, ours) = (project.flags.for_compiling(), targets.to_args(), &additions.flags);
    let line = cmd!(shell, "{cargo} {verb...} {flags...} {targets...} {display...} {ours...}");
    shell::verbose("Running", format_args!("`{line}`"));
    let mut command = Command::from(line.envs(additions.variables.iter().cloned()));
    // Standard input is the program's.
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    Ok(command)
}
