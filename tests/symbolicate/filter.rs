//! As a filter on a log, `symbolicate` passes every line on.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use support::{Outcome, Run, assert_has};

use crate::project::Project;

const FRAME: &str = "    at wasm://wasm/01:wasm-function[0]:0x23\n";
const NAMED: &str = "    at walk (wasm://wasm/01:wasm-function[0]:0x23)\n";

fn project() -> Project {
    let project = Project::new();
    project.write("map", "0:walk\r1:say\"hi\"\r");
    project
}

fn piped(project: &Project, arguments: &str, log: &str) -> Outcome {
    project.write("log", log);
    project.symbolicate(arguments).stdin(std::fs::File::open(project.path("log")).unwrap()).outcome()
}

#[test]
fn a_log_may_open_with_anything_and_need_have_no_frame() {
    let project = project();
    for opening in ["", "all is well\n", "{\"level\":\"info\"}\n", "{\"a\":1}\n{\"b\":2}\n", "[] ready\nset\n"] {
        for (frame, named) in [("", ""), (FRAME, NAMED)] {
            let outcome = piped(&project, "--wasm map", &format!("{opening}{frame}"));
            assert!(outcome.status.success(), "{opening}: {}", outcome.stderr);
            assert_eq!(outcome.stdout, format!("{opening}{named}"));
        }
    }
    project.write("saved", format!("{{\"threads\":4}}\n{FRAME}"));
    assert_has(&project.symbolicate("saved --wasm map").succeeds().stdout, NAMED);
}

#[test]
fn a_stack_in_a_json_record_stays_json() {
    let stack = format!("RuntimeError\n{FRAME}{}", FRAME.replace("[0]", "[1]"));
    let record = piped(&project(), "--wasm map", &format!("{}\n", serde_json::json!({ "stack": stack }))).json();
    let second = NAMED.replace("[0]", "[1]").replace("walk", "say\"hi\"");
    assert_eq!(record["stack"], format!("RuntimeError\n{NAMED}{second}"));
}

#[test]
fn an_error_loses_no_line() {
    let log = format!("before\n{FRAME}{}after\n", FRAME.replace("01", "02"));
    let outcome = piped(&project(), "--wasm map", &log);
    assert_eq!((outcome.status.code(), &outcome.stdout), (Some(1), &log));
    assert_has(&outcome.stderr, "cannot tell which wasm module");
}

#[test]
fn lines_come_out_while_the_writer_still_runs() {
    let project = project();
    let mut tool = project.symbolicate("--wasm wasm://wasm/01=map");
    let mut tool = tool.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (tool.stdin.take().unwrap(), BufReader::new(tool.stdout.take().unwrap()));
    let other = FRAME.replace("01", "02");
    for (line, expected) in [("starting\n", "starting\n"), (&other, &other), (FRAME, NAMED), (FRAME, NAMED)] {
        input.write_all(line.as_bytes()).unwrap();
        let mut answer = String::new();
        output.read_line(&mut answer).unwrap();
        assert_eq!(answer, expected);
    }
    drop(input);
    assert_has(&String::from_utf8_lossy(&tool.wait_with_output().unwrap().stderr), "2 frames renamed");
}
