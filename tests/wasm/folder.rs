//! A scratch folder in which a test makes `in.wasm`, rewrites it to `out.wasm`, runs that and reads its profile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use support::{Outcome, Run, TempDir};

pub const PROBES: [&str; 6] = ["count", "lines", "log", "hooks", "trace", "time"];

/// Calls by function name, of the functions that ran.
pub type Calls = BTreeMap<String, u64>;

pub fn calls<const N: usize>(expected: [(&str, u64); N]) -> Calls {
    expected.into_iter().map(|(name, calls)| (name.to_owned(), calls)).collect()
}

/// A script of tests/wasm/hosts.
pub fn host(name: &str) -> PathBuf {
    support::repository("tests/wasm/hosts").join(name)
}

pub struct Folder {
    scratch: TempDir,
    node: PathBuf,
}

impl Folder {
    pub fn empty() -> Self {
        Self { scratch: support::scratch(), node: "node".into() }
    }

    pub fn with_module(bytes: &[u8]) -> Self {
        let folder = Self::empty();
        folder.write("in.wasm", bytes);
        folder
    }

    pub fn with_wat(text: &str) -> Self {
        Self::with_module(&wat::parse_str(text).unwrap())
    }

    /// Compiles a C file, given by its path in the repository, for WASI.
    pub fn with_c(source: &str, flags: &[&str]) -> Self {
        let folder = Self::empty();
        let mut clang = folder.command("clang-19");
        clang.args(["--target=wasm32-wasi", "-O1", "-o", "in.wasm"]).args(flags).arg(support::repository(source));
        clang.succeeds();
        folder
    }

    /// Runs modules in a Node that has GC, multiple memories, memory64 and `try_table`.
    pub fn in_new_node(self) -> Self {
        Self { node: support::installed("node/bin/node"), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        support::command(program, &self.scratch)
    }

    pub fn tool(&self) -> Command {
        support::tool(&self.scratch)
    }

    pub fn rewriting(&self, probe: &str, flags: &[&str]) -> Command {
        let mut tool = self.tool();
        tool.args(["rewrite", "in.wasm", "-o", "out.wasm", "--probe", probe]).args(flags);
        tool
    }

    /// Rewrites, checks that the output is valid, and removes earlier profiles.
    #[track_caller]
    pub fn rewrite(&self, probe: &str, flags: &[&str]) -> Outcome {
        let outcome = self.rewriting(probe, flags).succeeds();
        let mut validator = wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::all());
        validator.validate_all(&self.read("out.wasm")).unwrap();
        self.remove_profiles();
        outcome
    }

    pub fn remove_profiles(&self) {
        self.profiles().into_iter().for_each(|profile| std::fs::remove_file(profile).unwrap());
    }

    pub fn profiles(&self) -> Vec<PathBuf> {
        let paths = std::fs::read_dir(&self.scratch).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "iprof")).collect()
    }

    pub fn node(&self) -> Command {
        let mut node = self.command(&self.node);
        node.arg("--no-warnings");
        node
    }

    pub fn node_with_loader(&self) -> Command {
        let mut node = self.node();
        node.args(["--import", "./out.wasm.mjs"]);
        node
    }

    /// Node with the loader, about to run `script` with the bytes of `out.wasm` in `bytes`.
    pub fn script(&self, script: &str) -> Command {
        let opening = "import fs from 'node:fs'; const bytes = fs.readFileSync('out.wasm');";
        self.write("script.mjs", format!("{opening}\n{script}"));
        let mut node = self.node_with_loader();
        node.arg("script.mjs");
        node
    }

    /// The same with the clock of hosts/clock.mjs, which moves in steps of `step_ns`.
    pub fn clocked_script(&self, step_ns: u32, script: &str) -> Command {
        let mut node = self.script(script);
        node.env("NODE_OPTIONS", format!("--import={:?}", host("clock.mjs"))).env("CLOCK_STEP", step_ns.to_string());
        node
    }

    /// Calls the export `run` of `out.wasm` under hosts/observe.mjs, and gives what that saw.
    #[track_caller]
    pub fn observe(&self) -> Value {
        self.node_with_loader().arg(host("observe.mjs")).arg("out.wasm").succeeds().json()
    }

    /// A function's entry in the symbol map.
    #[track_caller]
    pub fn mapped(&self, name: &str) -> Value {
        let map = support::read_json(self.path("out.wasm.symbols.json"));
        map["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap().clone()
    }

    #[track_caller]
    pub fn report(&self, format: &str) -> Outcome {
        self.tool().args(["report", ".", "--format", format]).succeeds()
    }

    /// The calls in the folder's profiles.
    #[track_caller]
    pub fn calls(&self) -> Calls {
        let mut calls = Calls::new();
        for function in self.report("json").json()["functions"].as_array().unwrap() {
            if let Some(count) = function["calls"].as_u64().filter(|&count| count > 0) {
                *calls.entry(function["name"].as_str().unwrap().to_owned()).or_default() += count;
            }
        }
        calls
    }

    /// Requires that, under every probe, `run` gives what it gave before, and that the profile, the logger and both
    /// hooks all show the `expected` calls.
    #[track_caller]
    pub fn check_every_probe(&self, expected: &Calls) {
        let original = self.node().arg(host("observe.mjs")).arg("in.wasm").succeeds().json();
        for probe in PROBES {
            self.rewrite(probe, &[]);
            let seen = self.observe();
            assert_eq!(seen["result"], original["result"], "{probe}");
            assert_eq!(&self.calls(), expected, "{probe}");
            let callbacks: &[&str] = match probe {
                "log" => &["logged"],
                "hooks" => &["entered", "exited"],
                _ => &[],
            };
            for callback in callbacks {
                assert_eq!(&as_calls(&seen[callback]), expected, "{callback}");
            }
        }
    }
}

pub fn as_calls(value: &Value) -> Calls {
    serde_json::from_value(value.clone()).unwrap()
}

/// A function's entry in a report.
#[track_caller]
pub fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap()
}
