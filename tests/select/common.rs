//! A scratch folder with the fixtures in it, and short ways to build them and run the tool on them.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use support::{Outcome, Run, TempDir, command, copy_folder, read_json, repository, scratch, tool};

/// The name, in `trio.wasm`, that holds a semicolon.
pub const SCALE: &str = "<[u8; 4] as game::Unit>::scale";

pub struct Folder(TempDir);

impl Folder {
    /// Holds the fixtures and `trio.wasm`.
    pub fn new() -> Self {
        let folder = Self(scratch());
        copy_folder(repository("tests/select/fixtures"), folder.path(""));
        folder.write("trio.wasm", wat::parse_file(folder.path("trio.wat")).unwrap());
        folder
    }

    /// Also holds the executable `trio`.
    pub fn with_trio() -> Self {
        let folder = Self::new();
        folder.sh("gcc -O1 -Wl,-q trio.c other.c -o trio");
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        read_json(self.path(name))
    }

    /// The content of every file in a folder, by name.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = self.path(folder).read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
        entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
    }

    /// A shell script, in which `$TOOL` is the tool.
    pub fn script(&self, script: &str) -> Command {
        let mut shell = command("bash", self.path(""));
        shell.args(["-ec", script]).env("TOOL", support::tool_path());
        shell
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Outcome {
        self.script(script).succeeds()
    }

    /// The tool, with these words and then these arguments.
    pub fn tool(&self, words: &str, arguments: &[&str]) -> Command {
        let mut tool = tool(self.path(""));
        tool.args(words.split_whitespace()).args(arguments);
        tool
    }

    /// What `list` selects, as sorted `name=label`.
    #[track_caller]
    pub fn labelled(&self, words: &str, arguments: &[&str]) -> Vec<String> {
        let listing = self.tool(&format!("list --selected --format json {words}"), arguments).succeeds().json();
        sorted(&listing, |function| Some(format!("{}={}", text(&function["name"]), text(&function["label"]))))
    }

    /// The sorted names that `list` selects.
    #[track_caller]
    pub fn selected(&self, words: &str, arguments: &[&str]) -> Vec<String> {
        let listing = self.tool(&format!("list --selected --format json {words}"), arguments).succeeds().json();
        sorted(&listing, |function| Some(text(&function["name"])))
    }

    /// The sorted names that an output's symbol map shows as instrumented.
    pub fn instrumented(&self, output: &str) -> Vec<String> {
        let map = self.json(&format!("{output}.symbols.json"));
        sorted(&map, |function| (function["status"] == "instrumented").then(|| text(&function["name"])))
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn sorted(document: &Value, describe: impl Fn(&Value) -> Option<String>) -> Vec<String> {
    let mut functions: Vec<_> = document["functions"].as_array().unwrap().iter().filter_map(describe).collect();
    functions.sort();
    functions
}

/// The entry of this name among a document's `functions`.
#[track_caller]
pub fn function<'a>(document: &'a Value, name: &str) -> &'a Value {
    let found = document["functions"].as_array().unwrap().iter().find(|function| function["name"] == name);
    found.unwrap_or_else(|| panic!("no function `{name}` in {document}"))
}

#[track_caller]
pub fn assert_says(outcome: &Outcome, parts: &[&str]) {
    for part in parts {
        assert!(outcome.stderr.contains(part), "expected `{part}` in:\n{}", outcome.stderr);
    }
}

/// The ways in which editors and shells save the same lines.
pub fn as_people_save(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.trim_end().into(),
        format!("\n  {}", text.replace('\n', " \t\n\n  ")).into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}
