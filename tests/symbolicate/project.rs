//! A scratch folder with two modules built from demo.cpp, and the programs that run and read them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use support::{Run, TempDir};

pub const GAME_SPIN: &str = "game::spin(unsigned int)";
pub const AUDIO_SPIN: &str = "audio::spin(unsigned int)";

/// Holds `game.wasm` and `audio.wasm`, stripped, and `game.full.wasm` and `audio.full.wasm` with names and DWARF.
/// `game` has an import, `spin`, `validate` and `work`. `audio` has one more function before `spin`.
pub struct Project(TempDir);

pub fn fixture(name: &str) -> PathBuf {
    support::repository("tests/symbolicate/fixtures").join(name)
}

impl Project {
    pub fn new() -> Self {
        let project = Self(support::scratch());
        for (name, extra) in [("game", None), ("audio", Some("-DEXTRA"))] {
            let (full, stripped) = (format!("{name}.full.wasm"), format!("{name}.wasm"));
            // clang drops `--no-demangle` when it has two dashes.
            let flags = ["--target=wasm32", "-O1", "-g", "-nostdlib", "-Wl,--no-entry,-no-demangle", "-o", &full];
            let mut clang = project.command("clang-19");
            clang.args(flags).arg(format!("-DSPACE={name}")).args(extra).arg(fixture("demo.cpp")).succeeds();
            project.command("wasm-strip").args([&full, "-o", &stripped]).succeeds();
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, program: &str) -> Command {
        support::command(program, self.0.path())
    }

    /// The tool, with arguments that hold no spaces.
    pub fn tool(&self, arguments: &str) -> Command {
        let mut command = support::tool(self.0.path());
        command.args(arguments.split(' '));
        command
    }

    pub fn symbolicate(&self, arguments: &str) -> Command {
        self.tool(&format!("symbolicate {arguments}"))
    }

    /// Runs modules under Node, which writes `node.cpuprofile`. The stacks of their traps go to `node.txt`.
    pub fn record(&self, modules: &[&str]) {
        let mut node = self.command("node");
        node.args(["--cpu-prof", "--cpu-prof-name=node.cpuprofile"]).arg(fixture("node.mjs")).args(modules);
        self.write("node.txt", node.succeeds().stdout);
    }

    /// A program in a network namespace that has only loopback: browsers and Mozilla's reader call servers unasked.
    pub fn offline(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        support::offline(program, self.0.path())
    }

    /// The names of the functions that Mozilla's reader finds in the samples of each profile.
    pub fn read_by_mozilla<const N: usize>(&self, profiles: [&str; N]) -> [BTreeSet<String>; N] {
        support::read_by_mozilla(self.0.path(), u16::MAX, profiles).map(|listing| {
            listing["functions"].as_array().unwrap().iter().map(|function| text(&function["name"])).collect()
        })
    }

    /// The file offset of a function's body, as wabt reads it.
    pub fn body(&self, module: &str, index: u32) -> u64 {
        let listing = self.command("wasm-objdump").args(["-d", module]).succeeds().stdout;
        let heading = listing.lines().find(|line| line.contains(&format!(" func[{index}]"))).unwrap();
        u64::from_str_radix(heading.split(' ').next().unwrap(), 16).unwrap()
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// The URL of each of a V8 stack's wasm modules, in order of appearance.
pub fn urls(stacks: &str) -> Vec<&str> {
    let frames = stacks.lines().filter_map(|line| line.trim().strip_prefix("at ")?.split_once(":wasm-function["));
    let mut urls: Vec<&str> = frames.map(|(url, _)| url).collect();
    urls.dedup();
    urls
}

/// Requires the functions that always get samples, and no frame left without a name.
#[track_caller]
pub fn assert_named(functions: &BTreeSet<String>, wanted: &[&str]) {
    assert!(wanted.iter().all(|&name| functions.contains(name)), "{wanted:?} are not all in {functions:?}");
    assert!(!functions.iter().any(|name| name.contains("wasm-function")), "{functions:?}");
}
