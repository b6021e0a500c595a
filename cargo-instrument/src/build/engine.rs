//! Makes the command that starts an instrumented file so that it leaves a profile: by itself, under the user's runner,
//! or under a wasm engine.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;

use crate::formats::javascript::template;
use crate::formats::maps;
use crate::io::files;
use crate::io::packed::Packing;
use crate::rewrite::{self, Output};

pub const PROFILE_FOLDER: &str = "INSTRUMENT_PROFILE_DIR";
/// These cannot load the JavaScript that collects a module's profile.
const STANDALONE_ENGINES: [&str; 7] = ["iwasm", "wasm3", "wasmedge", "wasmer", "wasmi", "wasmtime", "wazero"];
/// Below the folder of profiles: the copies that engines are given in place of some files.
const COPIES: &str = ".copies";

const NODE: [&str; 6] =
    // Node calls its WASI support experimental, on the program's stderr.
    ["node", "--no-warnings", "--input-type=module", "--eval", template!("run-wasm.mjs"), "--"];
/// Each gives the program the current folder.
const WASMTIME: [&str; 4] = ["wasmtime", "run", "--dir", "."];
const JCO: [&str; 3] = ["jco", "run", "--"];

pub struct Startable<'a> {
    path: &'a Path,
    bytes: Mmap,
    /// `None` if it is not instrumented.
    pub output: Option<Output>,
}

impl<'a> Startable<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let bytes = files::map_module(path)?;
        let output = Output::of(&bytes).with_context(|| cannot_run(path))?;
        Ok(Self { path, bytes, output })
    }

    pub fn is_wasm(&self) -> bool {
        self.bytes.starts_with(crate::io::packed::WASM_MAGIC)
    }

    /// Whether it leaves a profile under this runner.
    pub fn takes(&self, runner: &[OsString]) -> bool {
        self.output != Some(Output::Module { saves: false }) || !STANDALONE_ENGINES.iter().any(|it| is(runner, it))
    }

    /// Further arguments go to the program, and the command exits as the program does. `runner` may be empty, and
    /// `profiles` is absolute.
    pub fn command(&self, runner: &[OsString], profiles: &Path) -> Result<Command> {
        let by_default = runner.is_empty();
        let mut line = if by_default { self.engine().with_context(|| cannot_run(self.path))? } else { runner.to_vec() };
        let saves =
            matches!(self.output, Some(Output::Module { saves: true } | Output::Component { is_command: true, .. }));
        if saves && is(&line, "wasmtime") {
            let mut variable = OsString::from(format!("{PROFILE_FOLDER}="));
            variable.push(profiles);
            // After the user's own folders, whose descriptors then keep their numbers.
            let end = line.len() - usize::from(line.last().is_some_and(|last| last == "--"));
            line.splice(end..end, ["--dir".into(), profiles.into(), "--env".into(), variable]);
        }
        let is_for_node = by_default && is(&line, "node");
        let file = if saves && !is_for_node { self.saving_file(profiles)? } else { self.path.to_owned() };
        line.push(file.into());

        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).env(PROFILE_FOLDER, profiles);
        if !by_default && self.is_wasm() && !saves {
            command.env("NODE_OPTIONS", preload(&self.loader())?);
        }
        Ok(command)
    }

    /// The start of the command line, if the user has named no runner.
    fn engine(&self) -> Result<Vec<OsString>> {
        let has_loader = self.loader().is_file();
        let (engines, lack): (&[&[&str]], _) = match self.output {
            None | Some(Output::Native) => return Ok(Vec::new()),
            Some(Output::Module { saves: false }) => {
                ensure!(has_loader, "its loader `{}` is missing; put it beside the module", self.loader().display());
                (&[&NODE], "a module runs under `node`, which is not on PATH")
            }
            Some(Output::Module { saves: true }) => {
                (&[&NODE, &WASMTIME], "a WASI command runs under `node` or `wasmtime`, and neither is on PATH")
            }
            Some(Output::Component { is_command: true, .. }) => {
                (&[&WASMTIME, &JCO], "a component runs under `wasmtime` or `jco`, and neither is on PATH")
            }
            Some(Output::Component { is_command: false, .. }) => {
                bail!(
                    "{}\n  = help: call it from your own host, and then call `instrument-profile`",
                    rewrite::NO_COMMAND
                )
            }
        };
        Ok(engines.iter().find(|line| is_on_path(line[0])).context(lack)?.iter().map(OsString::from).collect())
    }

    fn loader(&self) -> PathBuf {
        files::with_suffix(self.path, maps::LOADER)
    }

    /// The file itself if an engine can load it and it saves its profile, or else a copy of which both are true.
    fn saving_file(&self, profiles: &Path) -> Result<PathBuf> {
        let lacks_saver = matches!(self.output, Some(Output::Component { saves: false, .. }));
        if !lacks_saver && Packing::of_module(&files::map(self.path)?).is_none() {
            return Ok(self.path.to_owned());
        }
        // Two outputs may have one name, which is also the program's first argument.
        let folder = blake3::hash(self.path.as_os_str().as_encoded_bytes()).to_hex();
        let name = Packing::of_name(self.path).and(self.path.file_stem()).or(self.path.file_name()).unwrap_or_default();
        let copy = profiles.join(COPIES).join(&folder[..8]).join(name);
        if !copy.exists() {
            let saving = lacks_saver.then(|| rewrite::with_saver(&self.bytes, &files::name_of(self.path))).transpose();
            let saving = saving.with_context(|| cannot_run(self.path))?;
            files::write_atomically(&copy, |out| Ok(out.write_all(saving.as_deref().unwrap_or(&self.bytes))?))?;
        }
        Ok(copy)
    }
}

/// For when every program has ended. What cannot be removed goes with the folder.
pub fn remove_copies(profiles: &Path) {
    let _ = std::fs::remove_dir_all(profiles.join(COPIES));
}

pub fn cannot_run(path: &Path) -> String {
    format!("cannot run `{}`", path.display())
}

/// Whether a command line starts this program.
fn is(line: &[OsString], program: &str) -> bool {
    line.first().is_some_and(|first| Path::new(first).file_stem() == Some(OsStr::new(program)))
}

fn is_on_path(program: &str) -> bool {
    let (folders, name) =
        (std::env::var_os("PATH").unwrap_or_default(), [program, std::env::consts::EXE_SUFFIX].concat());
    std::env::split_paths(&folders).any(|folder| folder.join(&name).is_file())
}

/// The `NODE_OPTIONS` with which any Node that a runner starts imports the loader first.
fn preload(loader: &Path) -> Result<String> {
    // As a URL, the path holds no space or quote for Node to split the options at.
    let url = url::Url::from_file_path(std::path::absolute(loader)?).expect("the path is absolute");
    Ok(format!("--import={url} {}", std::env::var("NODE_OPTIONS").unwrap_or_default()))
}
