//! Makes the command that starts a rewritten program as cargo would start the original.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use cargo_config2::PathAndArgs;
use serde::{Deserialize, Serialize};

use super::artifact::Artifact;
use super::build::CargoBuild;
use super::layout::Layout;
use super::linked::SearchPath;
use super::recorder::Launch;
use super::wrapper;
use crate::build::engine::Startable;
use crate::io::files::relative;
use crate::io::message::{Listener, Message};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// All that is needed to start a build's programs, in this process or in a runner.
#[derive(Serialize, Deserialize)]
pub struct Launcher {
    layout: Layout,
    /// By the canonical path of the original.
    outputs: BTreeMap<PathBuf, PathBuf>,
    /// The command line of the user's runner, by triple.
    runners: BTreeMap<String, Vec<OsString>>,
    search: SearchPath,
    profile_folder: PathBuf,
}

pub struct Program {
    pub command: Command,
    /// The command line, as the user is shown it.
    pub line: String,
    /// Whether a runner or an engine opens the file, some time after it is started.
    pub indirect: bool,
}

impl Launcher {
    pub fn new(build: &CargoBuild, profile_folder: &Path, listener: Listener) -> Result<Self> {
        let mut runners = BTreeMap::new();
        for triple in &build.project.settings.triples {
            let Some(PathAndArgs { path, args, .. }) = build.project.settings.runner(triple)? else { continue };
            let runner = [vec![path.into()], args].concat();
            let is_unfit = |artifact: &Artifact| Startable::open(&artifact.output).is_ok_and(|it| !it.takes(&runner));
            if build.artifacts.iter().any(is_unfit) {
                let engine = runner[0].display();
                listener(Message::Note(format!(
                    "using Node, since `{engine}` cannot collect a profile; with `--save wasi` the module writes its own"
                )));
            }
            runners.insert(triple.clone(), runner);
        }
        let outputs = build.artifacts.iter().map(|it| Ok((it.input.canonicalize()?, it.output.clone())));
        Ok(Self {
            layout: build.project.layout.clone(),
            outputs: outputs.collect::<Result<_>>()?,
            runners,
            search: search_path(build),
            profile_folder: profile_folder.to_owned(),
        })
    }

    /// The rewritten copy of a program that cargo built.
    pub fn output(&self, program: &Path) -> Result<&Path> {
        let output = program.canonicalize().ok().and_then(|program| self.outputs.get(&program));
        let unknown = || format!("cargo would run `{}`, which is no ELF file or wasm module", program.display());
        Ok(output.with_context(unknown)?)
    }

    /// Starts `output` in place of the launch's program.
    pub fn program(&self, launch: &Launch, output: &Path) -> Result<Program> {
        let file = Startable::open(output)?;
        let runner =
            self.runners.get(&launch.triple).filter(|runner| file.takes(runner)).map_or(&[][..], Vec::as_slice);
        let mut command = file.command(runner, &self.profile_folder)?;
        command.args(&launch.args).current_dir(&launch.folder);
        let own = Vec::from_iter(command.get_envs().map(|(name, _)| name.to_owned()));
        command.envs(launch.variables.iter().filter(|(name, _)| !own.contains(name)).cloned());
        command.envs(wrapper::redirect_binaries(&self.layout, launch.variables.iter().cloned()));
        let library_path = launch.variables.iter().find(|(name, _)| name == LIBRARY_PATH).map(|(_, value)| value);
        command.envs(self.search.around(library_path)?.map(|value| (LIBRARY_PATH, value)));
        let shown = [runner, &[relative(output).into()], &launch.args].concat();
        let line = shown.join(OsStr::new(" ")).to_string_lossy().into_owned();
        Ok(Program { command, line, indirect: !runner.is_empty() || file.is_wasm() })
    }
}

/// Lets programs find the rewritten libraries first, and then whatever they found from where cargo put them.
fn search_path(build: &CargoBuild) -> SearchPath {
    let mut search = SearchPath::default();
    let libraries =
        build.artifacts.iter().filter(|artifact| artifact.output.extension().is_some_and(|end| end == "so"));
    search.before.extend(libraries.filter_map(|library| library.output.parent()).map(Path::to_owned));
    for artifact in &build.artifacts {
        // After a private build, a build script's files are in the one folder and the user's own in the other.
        let original = build.project.layout.original(&artifact.relative);
        let origins = Vec::from_iter([&artifact.input, &original].into_iter().filter_map(|file| file.parent()));
        search.add(&artifact.input, &origins);
    }
    search
}
