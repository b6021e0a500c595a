//! A scratch copy of a fixture.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use support::{Run, TempDir, command, copy_folder, repository, scratch, tool_path};

pub struct Project {
    pub root: PathBuf,
    _scratch: TempDir,
}

impl Project {
    pub fn new(fixture: &str) -> Self {
        let project = Self::empty();
        copy_folder(repository("tests/cargo/fixtures").join(fixture), &project.root);
        project
    }

    pub fn empty() -> Self {
        let scratch = scratch();
        Self { root: scratch.path().canonicalize().unwrap().join("my project"), _scratch: scratch }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root.join(file)
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        std::fs::read(self.path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// Adds text to a file, which need not exist.
    pub fn append(&self, file: &str, text: &str) {
        let path = self.path(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap_or_default() + text).unwrap();
    }

    /// Cargo, with the tool on its `PATH`. `line` is split at spaces.
    pub fn cargo(&self, line: &str) -> Command {
        let mut cargo = command("cargo", &self.root);
        cargo.args(line.split_whitespace()).first_on_path(tool_path().parent().unwrap());
        cargo.env("CARGO_INCREMENTAL", "0");
        cargo
    }

    /// How often the last run called the function.
    #[track_caller]
    pub fn calls(&self, name: &str) -> u64 {
        self.calls_in("", name)
    }

    #[track_caller]
    pub fn calls_in(&self, profiles: &str, name: &str) -> u64 {
        let report = self.cargo(&format!("instrument report --format json {profiles}")).succeeds().json();
        let rows = report["functions"].as_array().unwrap().iter().filter(|function| function["name"] == name);
        let calls = rows.map(|function| function["calls"].as_u64().unwrap()).reduce(|a, b| a + b);
        calls.unwrap_or_else(|| panic!("no {name} in {report}"))
    }
}

/// Starts a run of the `app` fixture with `cat`, and returns once the program waits for its input.
pub fn start(command: &mut Command) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(!line.is_empty(), "{:?}", child.wait_with_output());
    child
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} in:\n{text}");
}
