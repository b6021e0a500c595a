//! Starts rewritten programs as cargo would start the originals.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use cargo_config2::PathAndArgs;

use super::artifact::Artifact;
use super::build::{CargoBuild, Goal};
use super::child::Supervisor;
use super::linked::SearchPath;
use super::misplaced::MisplacedProfiles;
use super::recorder::Launch;
use super::runs::RunFolder;
use super::wrapper;
use crate::build::node;
use crate::formats::maps;
use crate::io::files::{self, relative};
use crate::io::message::{Listener, Message};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
/// These cannot load the JavaScript that collects a module's profile.
const STANDALONE_ENGINES: [&str; 7] = ["iwasm", "wasm3", "wasmedge", "wasmer", "wasmi", "wasmtime", "wazero"];

/// The programs of one `run` or `test`, ready to start.
pub struct Execution {
    programs: Vec<Program>,
    folder: RunFolder,
    /// Locks that keep another build from replacing the outputs before they are loaded.
    output_locks: Vec<File>,
    misplaced: Option<MisplacedProfiles>,
}

/// A `run` or `test` whose programs have ended.
pub struct Finished {
    pub folder: RunFolder,
    pub ran_anything: bool,
    /// The command line and the status of each program that failed.
    pub failures: Vec<(String, ExitStatus)>,
}

struct Program {
    command: Command,
    /// The command line, as the user is shown it.
    line: String,
    /// Whether a runner or an engine opens the file, some time after it is started.
    indirect: bool,
}

impl Execution {
    /// Takes a build whose outputs are up to date, and releases its target folder. `args` are for each program.
    pub fn prepare(build: CargoBuild, args: &[OsString], listener: Listener) -> Result<Self> {
        let folder = RunFolder::create(&build.project.layout.runs(), listener)?;
        let search = search_path(&build);
        let mut programs = Vec::new();
        for launch in &build.launches {
            let mut program = Program::new(&build, launch, args, listener)?;
            let own = launch.variables.iter().find(|(name, _)| name == LIBRARY_PATH).map(|(_, value)| value);
            program.command.envs(search.around(own)?.map(|value| (LIBRARY_PATH, value)));
            program.command.env("INSTRUMENT_PROFILE_DIR", &folder.path);
            programs.push(program);
        }
        let misplaced = (build.goal == Goal::Test).then(|| MisplacedProfiles::watch(&build));
        Ok(Self { programs, folder, misplaced, output_locks: build.lock_outputs()? })
    }

    /// Runs the programs in turn, up to the first failure unless `keep_going`.
    pub fn run(mut self, keep_going: bool, listener: Listener) -> Result<Finished> {
        let failures = self.run_programs(keep_going, listener)?;
        self.output_locks.clear();
        if let Some(misplaced) = &self.misplaced {
            misplaced.move_to(&self.folder, listener);
        }
        Ok(Finished { folder: self.folder, ran_anything: !self.programs.is_empty(), failures })
    }

    fn run_programs(&mut self, keep_going: bool, listener: Listener) -> Result<Vec<(String, ExitStatus)>> {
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
            if supervisor.interrupted() || !status.success() && !keep_going {
                break;
            }
        }
        Ok(failures)
    }
}

impl Program {
    fn new(build: &CargoBuild, launch: &Launch, args: &[OsString], listener: Listener) -> Result<Self> {
        let layout = &build.project.layout;
        let artifact = rewritten(build, &launch.program).with_context(|| {
            format!("cargo would run `{}`, which is no ELF file or wasm module", launch.program.display())
        })?;
        let output = &artifact.output;
        let args = Vec::from_iter(launch.args.iter().chain(args).cloned());
        let is_wasm = output.extension().is_some_and(|extension| extension == "wasm");
        let mut runner = build.project.settings.runner(&launch.triple)?;
        if let Some(engine) = runner.take_if(|runner| is_wasm && is_standalone(runner)) {
            listener(Message::Note(format!("using Node, since `{}` cannot collect a profile", engine.path.display())));
        }

        let mut command = match &runner {
            Some(runner) => Command::from(runner),
            None if is_wasm => node::command(output),
            None => Command::new(output),
        };
        let mut shown = Vec::from_iter(runner.iter().flat_map(|runner| {
            std::iter::once(runner.path.as_os_str()).chain(runner.args.iter().map(OsString::as_os_str))
        }));
        shown.extend(std::iter::once(relative(output).as_os_str()).chain(args.iter().map(OsString::as_os_str)));
        let line = shown.join(OsStr::new(" ")).to_string_lossy().into_owned();

        command.current_dir(&launch.folder).envs(launch.variables.iter().cloned());
        command.envs(wrapper::redirect_binaries(layout, launch.variables.iter().cloned()));
        if runner.is_some() {
            command.arg(output);
        }
        command.args(&args);
        if runner.is_some() && is_wasm {
            command.env("NODE_OPTIONS", preload(&files::with_suffix(output, maps::LOADER)));
        }
        Ok(Self { command, line, indirect: runner.is_some() || is_wasm })
    }
}

fn rewritten<'a>(build: &'a CargoBuild, program: &Path) -> Option<&'a Artifact> {
    let wanted = program.canonicalize().ok()?;
    build.artifacts.iter().find(|artifact| artifact.input.canonicalize().is_ok_and(|input| input == wanted))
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
