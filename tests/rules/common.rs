//! What the tests of both build systems share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::Run;

/// Names that a shell, make, CMake or Starlark would each take apart.
pub const ODD_NAMES: [&str; 4] =
    ["<[u8; 4] as Trait>::f", r#"say "it's" $HOME $(x) ${y} $<CONFIG> @a@ `z` #1 %s"#, "open[ ]=] ]==", r"back\slash;"];

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

pub fn append(path: impl AsRef<Path>, more: &str) {
    write(&path, std::fs::read_to_string(&path).unwrap() + more);
}

/// A module with a function for each of [`ODD_NAMES`], and one more.
pub fn odd_module() -> Vec<u8> {
    let functions = ODD_NAMES.map(|name| format!("(func ${name:?})")).concat();
    wat::parse_str(format!("(module {functions} (func $plain))")).unwrap()
}

/// The label that the tests give to an odd name. It cannot hold `=`.
pub fn odd_label(name: &str) -> String {
    name.replace('=', "")
}

#[track_caller]
pub fn assert_odd_names_arrived(artifact: &Path) {
    let expected = ODD_NAMES.map(|name| (name.to_owned(), odd_label(name)));
    assert_eq!(instrumented(artifact), BTreeMap::from(expected));
}

/// The label of each instrumented function, from the symbol map beside an artifact.
#[track_caller]
pub fn instrumented(artifact: &Path) -> BTreeMap<String, String> {
    let map = support::read_json(format!("{}.symbols.json", artifact.display()));
    let functions = map["functions"].as_array().unwrap().iter().filter(|function| function["status"] == "instrumented");
    functions.map(|function| (text(&function["name"]), text(&function["label"]))).collect()
}

/// The calls of each selected function, over the profiles in a folder.
#[track_caller]
pub fn calls(profiles: &Path) -> BTreeMap<String, u64> {
    let report = support::tool(profiles).args(["report", ".", "--format", "json"]).succeeds().json();
    let functions = report["functions"].as_array().unwrap().iter();
    functions.map(|function| (text(&function["name"]), function["calls"].as_u64().unwrap())).collect()
}

/// What a program prints, and its [`calls`].
#[track_caller]
pub fn profile(program: &mut Command) -> (String, BTreeMap<String, u64>) {
    let profiles = support::scratch();
    (program.env("INSTRUMENT_PROFILE_DIR", profiles.path()).succeeds().stdout, calls(profiles.path()))
}

pub fn counts<const N: usize>(counts: [(&str, u64); N]) -> BTreeMap<String, u64> {
    counts.map(|(name, calls)| (name.to_owned(), calls)).into()
}

fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// PATH with `folder` in front.
pub fn path_with(folder: &Path) -> String {
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

/// Copies an example to `root`, with the rules where it expects them, and gives the copy.
pub fn copy_example(root: &Path, name: &str) -> PathBuf {
    let example = Path::new("examples").join(name);
    for part in [Path::new("rules"), &example] {
        support::copy_folder(support::repository("").join(part), root.join(part));
    }
    root.join(example)
}
