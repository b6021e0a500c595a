//! Makes the command that starts a rewritten program as cargo would start the original.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use cargo_config2::PathAndArgs;
use serde::{Deserialize, Serialize};

use super::build::CargoBuild;
use super::layout::Layout;
use super::linked::SearchPath;
use super::recorder::Launch;
use super::wrapper;
use crate::build::node;
use crate::formats::maps;
use crate::io::files::{self, relative};
use crate::io::message::{Listener, Message};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
/// These cannot load the JavaScript that collects a module's profile.
const STANDALONE_ENGINES: [&str; 7] = ["iwasm", "wasm3", "wasmedge", "wasmer", "wasmi", "wasmtime", "wazero"];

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
            match build.project.settings.runner(triple)? {
                Some(engine) if triple.starts_with("wasm") && is_standalone(&engine) => {
                    let engine = engine.path.display();
                    listener(Message::Note(format!("using Node, since `{engine}` cannot collect a profile")));
                }
                Some(PathAndArgs { path, args, .. }) => {
                    runners.insert(triple.clone(), [vec![path.into()], args].concat());
                }
                None => {}
            }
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
        let is_wasm = output.extension().is_some_and(|extension| extension == "wasm");
        let runner = self.runners.get(&launch.triple).map_or(&[][..], Vec::as_slice);
        let mut command = match runner.split_first() {
            Some((program, args)) => {
                let mut command = Command::new(program);
                command.args(args).arg(output);
                command
            }
            None if is_wasm => node::command(output),
            None => Command::new(output),
        };
        command.args(&launch.args).current_dir(&launch.folder).envs(launch.variables.iter().cloned());
        command.envs(wrapper::redirect_binaries(&self.layout, launch.variables.iter().cloned()));
        let library_path = launch.variables.iter().find(|(name, _)| name == LIBRARY_PATH).map(|(_, value)| value);
        command.envs(self.search.around(library_path)?.map(|value| (LIBRARY_PATH, value)));
        command.env("INSTRUMENT_PROFILE_DIR", &self.profile_folder);
        if !runner.is_empty() && is_wasm {
            command.env("NODE_OPTIONS", preload(&files::with_suffix(output, maps::LOADER)));
        }
        let shown = [runner, &[relative(output).into()], &launch.args].concat();
        let line = shown.join(OsStr::new(" ")).to_string_lossy().into_owned();
        Ok(Program { command, line, indirect: !runner.is_empty() || is_wasm })
    }
}

fn is_standalone(runner: &PathAndArgs) -> bool {
    runner.path.file_stem().is_some_and(|name| STANDALONE_ENGINES.iter().any(|engine| name == *engine))
}

/// The `NODE_OPTIONS` with which any Node that a runner starts imports the loader first.
fn preload(loader: &Path) -> String {
    // As a URL, the path holds no space or quote for Node to split the options at.
    let url = url::Url::from_file_path(loader).expect("cargo's target folder is absolute");
    format!("--import={url} {}", std::env::var("NODE_OPTIONS").unwrap_or_default())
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
