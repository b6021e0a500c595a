//! What the integration tests share: paths, installed tools, and running commands with readable failures.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

pub use tempfile::TempDir;

/// A path below the repository's root.
pub fn repository(path: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is at tests/support");
    root.join(path)
}

/// A path below the folder that `scripts/setup` fills.
pub fn installed(path: &str) -> PathBuf {
    let root = std::env::var_os("INSTRUMENT_TEST_TOOLS").map_or_else(
        || std::env::home_dir().expect("a home folder").join(".cache/cargo-instrument-tests"),
        PathBuf::from,
    );
    let path = root.join(path);
    assert!(path.exists(), "{} is missing: run scripts/setup", path.display());
    path
}

/// A folder that is removed when the value is dropped.
pub fn scratch() -> TempDir {
    TempDir::new().expect("a temporary folder")
}

/// The `cargo-instrument` that was built with the running test.
pub fn tool_path() -> PathBuf {
    let test = std::env::current_exe().expect("the test's own path");
    test.ancestors().nth(2).expect("tests run from <profile>/deps").join("cargo-instrument")
}

/// `cargo-instrument`, to be run in `folder`.
pub fn tool(folder: impl AsRef<Path>) -> Command {
    command(tool_path(), folder)
}

/// `cargo-instrument`, to be run in `folder`, with at most this many MiB of address space.
pub fn tool_within(folder: impl AsRef<Path>, mebibytes: u64) -> Command {
    let mut prlimit = command("prlimit", folder);
    // Each thread reserves a stack, so the need would grow with the machine.
    prlimit.arg(format!("--as={}", mebibytes << 20)).arg(tool_path()).env("RAYON_NUM_THREADS", "2");
    prlimit
}

/// The variables through which the cargo that runs the tests would change what they run.
pub const INHERITED_FROM_CARGO: [&str; 7] = [
    "CARGO",
    "CARGO_TARGET_DIR",
    "CARGO_TERM_COLOR",
    "CARGO_TERM_QUIET",
    "RUSTFLAGS",
    "RUST_BACKTRACE",
    "LD_LIBRARY_PATH",
];

/// A program, to be run in `folder`, that inherits nothing from the cargo that runs the tests.
pub fn command(program: impl AsRef<OsStr>, folder: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    for name in INHERITED_FROM_CARGO {
        command.env_remove(name);
    }
    command
}

/// How a command ended.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Standard output, as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}

/// Ways to run a [`Command`] in a test.
pub trait Run {
    /// Runs it to its end, whatever that is.
    fn outcome(&mut self) -> Outcome;
    /// Runs it and requires success.
    fn succeeds(&mut self) -> Outcome;
    /// Runs it and requires failure without a panic.
    fn fails(&mut self) -> Outcome;
    /// Makes `cargo` and `rustc` the toolchain that has the wasm and AArch64 targets.
    fn with_cross_rust(&mut self) -> &mut Self;
    /// Puts a folder first on its `PATH`.
    fn first_on_path(&mut self, folder: impl Into<PathBuf>) -> &mut Self;
}

impl Run for Command {
    #[track_caller]
    fn outcome(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        let outcome = self.outcome();
        assert!(outcome.status.success(), "{self:?}: {}\n{}\n{}", outcome.status, outcome.stdout, outcome.stderr);
        outcome
    }

    #[track_caller]
    fn fails(&mut self) -> Outcome {
        let outcome = self.outcome();
        assert!(!outcome.status.success(), "{self:?} succeeded\n{}\n{}", outcome.stdout, outcome.stderr);
        assert!(!outcome.stderr.contains("panicked at"), "{self:?} panicked\n{}", outcome.stderr);
        outcome
    }

    fn with_cross_rust(&mut self) -> &mut Self {
        self.first_on_path(installed("rust/bin"))
    }

    fn first_on_path(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        let set = self.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
        let path = set.map(OsStr::to_owned).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let folders = std::iter::once(folder.into()).chain(std::env::split_paths(&path));
        self.env("PATH", std::env::join_paths(folders).expect("a valid PATH"))
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_has_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert_has(text, part);
    }
}

/// Reads a JSON file.
#[track_caller]
pub fn read_json(path: impl AsRef<Path>) -> serde_json::Value {
    let path = path.as_ref();
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Copies a folder's files into another, but for `target` folders and links to folders.
pub fn copy_folder(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    let (from, to) = (from.as_ref(), to.as_ref());
    std::fs::create_dir_all(to).expect("a writable folder");
    for entry in std::fs::read_dir(from).unwrap_or_else(|error| panic!("{}: {error}", from.display())) {
        let entry = entry.expect("a readable folder");
        let (path, name) = (entry.path(), entry.file_name());
        if path.is_file() {
            std::fs::copy(path, to.join(name)).expect("a copy");
        } else if !path.is_symlink() && name != "target" {
            copy_folder(path, to.join(name));
        }
    }
}

/// Writes an executable `sh` script.
pub fn write_script(path: impl AsRef<Path>, body: &str) {
    // Another process writes it: while this one held it open, so would any child that another thread forks, and
    // starting it would fail with ETXTBSY.
    let write = r#"printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
    Command::new("sh").args(["-c", write, "sh"]).arg(path.as_ref()).arg(body).succeeds();
}

/// A program, to be run in `folder`, whose network has only the loopback interface.
pub fn offline(program: impl AsRef<OsStr>, folder: impl AsRef<Path>) -> Command {
    let mut unshare = command("unshare", folder);
    unshare.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]).arg(program);
    unshare
}

/// What Mozilla's reader lists of the functions in the first `threads` threads of each profile in `folder`. It drops
/// the samples' weights when it merges threads.
#[track_caller]
pub fn read_by_mozilla<const N: usize>(folder: &Path, threads: u16, profiles: [&str; N]) -> [serde_json::Value; N] {
    let cli = repository("node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js");
    let mut reader = offline(repository("tests/support/mozilla.sh"), folder);
    reader.arg(installed("node/bin/node")).arg(cli).arg(threads.to_string()).args(profiles).succeeds();
    profiles.map(|profile| read_json(folder.join(format!("{profile}.functions"))))
}
