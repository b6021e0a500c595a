//! Profiles and reports: the reader, the arithmetic, and each format in a program that really reads it.

mod agreement;
mod counts;
mod coverage;
mod damage;
mod filters;
mod formats;
#[allow(dead_code)]
#[path = "../../cargo-instrument/src/formats/profile/layout.rs"]
mod layout;
mod optimisers;
mod programs;
mod records;
mod regressions;
mod timings;
mod traces;
mod windows;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use support::{Run, tool};

/// `report`, with these space-separated arguments.
fn report(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = tool(folder);
    command.arg("report").args(arguments.split_whitespace()).env_remove("COLUMNS");
    command
}

/// What `report` prints in a terminal of this width.
#[track_caller]
fn in_terminal(folder: impl AsRef<Path>, arguments: &str, width: usize) -> String {
    let line = format!("'{}' report --color never {arguments}", support::tool_path().display());
    let mut script = support::command("script", folder);
    script.args(["-qec", &line, "/dev/null"]).env("COLUMNS", width.to_string()).succeeds().stdout.replace('\r', "")
}

#[track_caller]
fn json(folder: impl AsRef<Path>, arguments: &str) -> Value {
    report(folder, arguments).args(["--format", "json"]).succeeds().json()
}

/// Some fields of each item of a list, in order of name.
#[track_caller]
fn pick(list: &Value, fields: &[&str]) -> Value {
    let mut items: Vec<_> = list.as_array().expect("a list").iter().collect();
    items.sort_by_key(|item| item["name"].as_str());
    let field = |item: &Value, field| item.pointer(&format!("/{field}")).cloned().unwrap_or_default();
    items.iter().map(|item| fields.iter().map(|name| field(item, name)).collect::<Value>()).collect()
}
