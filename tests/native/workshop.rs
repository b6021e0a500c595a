//! Compiles, rewrites and runs programs in a scratch folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use support::{Outcome, Run, TempDir};

pub type Counts = BTreeMap<String, u64>;

pub struct Workshop {
    folder: TempDir,
    /// The command that runs a program of another machine.
    emulator: Vec<String>,
}

/// A finished run, and the folder with its profiles.
pub struct Ran {
    pub outcome: Outcome,
    pub profiles: PathBuf,
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace()
}

impl Workshop {
    /// Holds the cases and the test programs.
    pub fn new() -> Self {
        let folder = support::scratch();
        for sources in ["tests/cases/native", "tests/native/programs"] {
            support::copy_folder(support::repository(sources), folder.path());
        }
        Self { folder, emulator: Vec::new() }
    }

    /// Runs programs under qemu-user, with its further options.
    pub fn aarch64(options: &str) -> Self {
        let emulator =
            words("qemu-aarch64 -L /usr/aarch64-linux-gnu").chain(words(options)).map(String::from).collect();
        Self { emulator, ..Self::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    /// A command line without quoting.
    pub fn command(&self, line: &str) -> Command {
        let mut command = support::command(words(line).next().unwrap(), self.folder.path());
        command.args(words(line).skip(1));
        command
    }

    #[track_caller]
    pub fn sh(&self, line: &str) -> Outcome {
        self.command(line).succeeds()
    }

    pub fn tool(&self, line: &str) -> Command {
        let mut tool = support::tool(self.folder.path());
        tool.args(words(line));
        tool
    }

    #[track_caller]
    pub fn rewrite(&self, line: &str) -> Outcome {
        self.tool(&format!("rewrite {line}")).succeeds()
    }

    pub fn run(&self, line: &str) -> Ran {
        self.run_with(line, &[])
    }

    /// Runs a program of this folder, with a fresh folder for its profiles.
    pub fn run_with(&self, line: &str, environment: &[(&str, &str)]) -> Ran {
        let profiles = TempDir::new_in(self.folder.path()).unwrap().keep();
        let mut command = self.command(&format!("{} ./{line}", self.emulator.join(" ")));
        command.env("INSTRUMENT_PROFILE_DIR", &profiles).envs(environment.iter().copied());
        Ran { outcome: command.outcome(), profiles }
    }

    /// Runs both programs, and requires the same output and the same end.
    #[track_caller]
    pub fn compare(&self, original: &str, rewritten: &str) -> Ran {
        let (before, after) = (self.run(original).outcome, self.run(rewritten));
        assert!(!before.stdout.is_empty(), "{original} printed nothing: {before:?}");
        assert_eq!(
            (before.status, &before.stdout),
            (after.outcome.status, &after.outcome.stdout),
            "{}",
            after.outcome.stderr
        );
        after
    }

    /// The functions in an output's symbol map.
    pub fn map(&self, output: &str) -> Vec<Value> {
        support::read_json(self.path(&format!("{output}.symbols.json")))["functions"].as_array().unwrap().clone()
    }

    /// The reason for each skipped function.
    pub fn skipped(&self, output: &str) -> BTreeMap<String, String> {
        let skipped = self.map(output).into_iter().filter(|function| function["status"] == "skipped");
        skipped.map(|function| (text(&function["name"]), text(&function["reason"]))).collect()
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

pub fn report(profiles: &Path) -> Vec<Value> {
    let report = support::tool(profiles).args(["report", ".", "--format", "json"]).succeeds().json();
    report["functions"].as_array().unwrap().clone()
}

impl Ran {
    /// The calls of each instrumented function, by name.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::new();
        for function in report(&self.profiles) {
            if let Some(calls) = function["calls"].as_u64() {
                *counts.entry(text(&function["name"])).or_default() += calls;
            }
        }
        counts
    }

    /// What the program's `calls NAME N` lines say.
    pub fn stated(&self) -> Counts {
        let lines = self.outcome.stdout.lines().filter_map(|line| line.strip_prefix("calls ")?.split_once(' '));
        let stated: Counts = lines.map(|(name, calls)| (name.to_owned(), calls.parse().unwrap())).collect();
        assert!(!stated.is_empty(), "no counts in {:?}", self.outcome);
        stated
    }

    #[track_caller]
    pub fn assert_stated_counts(&self, context: &str) {
        let (counts, stated) = (self.counts(), self.stated());
        let found: Counts = counts.into_iter().filter(|(name, _)| stated.contains_key(name)).collect();
        assert_eq!(found, stated, "{context}");
    }

    /// The enters, exits and misnested exits that hooks.c saw.
    #[track_caller]
    pub fn hook_calls(&self) -> [u64; 3] {
        let line = self.outcome.stderr.lines().find(|line| line.starts_with("hooks "));
        let numbers: Vec<u64> = words(line.expect("the hooks' summary")).filter_map(|word| word.parse().ok()).collect();
        numbers.try_into().unwrap()
    }

    /// Requires one enter and one exit for each stated call, but for `abandoned` frames without an exit.
    #[track_caller]
    pub fn assert_stated_hooks(&self, abandoned: u64, context: &str) {
        let calls: u64 = self.stated().values().sum();
        let [enters, exits, misnested] = self.hook_calls();
        assert_eq!((enters, exits), (calls, calls - abandoned), "{context}");
        assert!(misnested == 0 || abandoned != 0, "{misnested} misnested: {context}");
    }
}
