//! Tests of `remap` and `merge`, beside llvm-profdata and llvm-cxxmap.

mod artifacts;
mod cxxmap;
mod lines;
mod lists;
mod llvm_binary;
mod llvm_random;
mod llvm_samples;
mod llvm_text;
mod pgo;
mod profiles;
mod ripgrep;
mod stored;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use support::{Run, TempDir};

type Pairs = BTreeMap<String, String>;

/// A scratch folder in which commands run.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(support::scratch());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    /// A command line, split at spaces.
    fn run(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = support::command(words.next().unwrap(), &self.0);
        command.args(words);
        command
    }

    fn tool(&self, arguments: &str) -> Command {
        let mut command = support::tool(&self.0);
        command.args(arguments.split_whitespace()).env_remove("LLVM_PROFDATA");
        command
    }

    /// The pairs that `remap` finds. It leaves them in `out.remap`.
    #[track_caller]
    fn remap(&self, arguments: &str) -> Pairs {
        self.tool(&format!("remap {arguments} -o out.remap")).succeeds();
        pairs(&self.read("out.remap"))
    }

    /// The symbols that `out.remap` lists as ambiguous or unmatched.
    fn listed(&self, kind: &str) -> Vec<String> {
        let (text, prefix) = (self.read("out.remap"), format!("# {kind}: "));
        text.lines().filter_map(|line| Some(line.strip_prefix(&prefix)?.split(' ').next()?.to_owned())).collect()
    }
}

/// Reads a remap file as strictly as llvm-profdata does.
fn pairs(text: &str) -> Pairs {
    let mut pairs = Pairs::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let [old, new] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("not `old new`: {line}") };
        assert_eq!(pairs.insert(old.to_owned(), new.to_owned()), None, "{old} is paired twice");
    }
    pairs
}

fn expected(list: &[(&str, &str)]) -> Pairs {
    list.iter().map(|&(old, new)| (old.to_owned(), new.to_owned())).collect()
}

/// A legacy Rust symbol. The path's segments are already escaped.
fn legacy(path: &str, hash: u64) -> String {
    let segments: String = path.split("::").map(|segment| format!("{}{segment}", segment.len())).collect();
    format!("_ZN{segments}17h{hash:016x}E")
}

/// A symbol's name without hashes. For a v0 symbol that is the whole instance.
fn name(symbol: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(symbol.rsplit(';').next().unwrap()))
}

/// The ways in which editors and shells save a text.
fn saved_forms(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [
        windows.into(),
        utf16,
        text.replace('\n', " \t\n\n").into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
    ]
}
