//! What all commands share: help, completions, colour and errors.

use std::process::Stdio;

use support::{Run, assert_has, command, scratch, tool};

use crate::project::{Project, assert_lacks};

#[test]
fn every_commands_help_ends_with_examples() {
    let help = tool(".").arg("--help").succeeds().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(["build", "nextest", "completions"].iter().all(|name| names.contains(name)), "{help}");
    for name in names {
        assert_has(&tool(".").args(["instrument", name, "--help"]).succeeds().stdout, "\nExamples:\n");
    }
}

#[test]
fn bash_completes_a_command_and_a_flag() {
    let script = tool(".").args(["completions", "bash"]).succeeds().stdout;
    let complete = |before: &str, word: &str| {
        let call = format!(
            r#"COMP_WORDS=({before} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            $(complete -p cargo-instrument | grep -o ' _[^ ]*') cargo-instrument {word} x; echo "${{COMPREPLY[*]}}""#
        );
        command("bash", ".").arg("-c").arg(format!("{script}\n{call}")).succeeds().stdout
    };
    assert_eq!(complete("cargo-instrument", "symb"), "symbolicate\n");
    assert_eq!(complete("cargo-instrument run", "--prob"), "--probe\n");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(tool(".").args(["completions", "zsh"]).stdout(Stdio::from(writer)).succeeds().stderr, "");
}

#[test]
fn outside_a_project_the_error_says_so() {
    let empty = scratch();
    for line in [&[][..], &["run"], &["report"]] {
        let stderr = tool(empty.path()).args(line).fails().stderr;
        assert!(stderr.starts_with("error: ") && stderr.contains("could not find `Cargo.toml`"), "{stderr}");
    }
}

#[test]
fn colour_and_verbosity_apply_to_cargo_and_to_the_tool() {
    let project = Project::new("hooked");
    let coloured = project.cargo("instrument --release --color always").succeeds().stderr;
    assert_has(&coloured, "m   Compiling\x1b[");
    assert_has(&coloured, "m   Rewriting\x1b[");
    let verbose = project.cargo("instrument -v --release").succeeds().stderr;
    assert_lacks(&verbose, "\x1b");
    assert_has(&verbose, "cargo build --release");
    assert_has(&verbose, "Fresh hooked v0.1.0");
    assert_eq!(project.cargo("instrument --release -q").succeeds().stderr, "");
}
