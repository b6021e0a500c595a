//! `--since` and `--window`: only what happened after a moment.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use support::{Run, assert_has_all, command, repository, scratch, tool};

use crate::layout::{ENTER, EXIT};
use crate::records::Record;
use crate::timings::{NAMES, server};
use crate::{json, pick, report};

#[test]
fn timings_are_subtracted_and_a_maximum_only_if_it_grew() {
    let folder = scratch();
    server("one", NAMES, 1, 3820).save(&folder, "snapshot");
    server("one", NAMES, 3, 3820).save(&folder, "later");
    let document = json(&folder, "later --since snapshot");
    assert_eq!(
        pick(&document["functions"], &["name", "status", "calls", "total_ns", "p90_ns", "max_ns"]),
        json!([
            ["hash", "ran", 10_000, 20_000, 2, null],
            ["idle", "never_ran", 0, 0, null, null],
            ["main", "ran", 0, 34_000, null, null],
            ["serve", "ran", 200, 28_000, 120, null]
        ])
    );
    assert_eq!(document["time"]["overhead_ns"], 6000);
    let table = report(&folder, "later --since snapshot").succeeds().stdout;
    assert_has_all(&table, &["This covers only what followed `snapshot`", "≤4.0 µs", "A maximum is exact only"]);
    let folded = report(&folder, "later --since snapshot --format folded").succeeds();
    assert!(folded.stdout.starts_with("main 2000\n") && folded.stderr.contains("covers only"));
    server("one", NAMES, 1, 3820).save(&folder, "both/snapshot.iprof");
    server("one", NAMES, 3, 3820).save(&folder, "both/later.iprof");
    assert_eq!(json(&folder, "both --since both/snapshot.iprof")["functions"], document["functions"]);
    server("one", NAMES, 3, 9000).save(&folder, "slower");
    assert_eq!(json(&folder, "slower --since snapshot --filter serve")["functions"][0]["max_ns"], 9000);

    server("two", NAMES, 9, 3820).save(&folder, "rebuilt");
    for (arguments, error) in [
        ("snapshot --since later", "it has 300 calls of `serve`, and they have 100"),
        ("rebuilt --since snapshot", "of a build that the profiles lack"),
        ("later --since snapshot -o snapshot", "snapshot"),
        ("later --window 10", "with its unit"),
    ] {
        assert_has_all(&report(&folder, arguments).fails().stderr, &[error]);
    }
}

#[test]
fn a_trace_starts_after_the_last_event_of_the_snapshot() {
    let folder = scratch();
    let events = [(ENTER, 0, 0), (ENTER, 1, 10), (EXIT, 1, 90), (ENTER, 1, 100), (EXIT, 1, 130), (EXIT, 0, 150)];
    let record = |calls, events| Record::new("app", "one", &[("main", "a", 1), ("step", "a", calls)]).track(7, events);
    record(1, &events[..3]).save(&folder, "snapshot");
    record(2, &events).save(&folder, "later");
    assert_eq!(
        pick(&json(&folder, "later --since snapshot")["functions"], &["status", "calls", "total_ns", "max_ns"]),
        json!([["ran", 0, 60, null], ["ran", 1, 30, 30]])
    );
    let chrome = report(&folder, "later --since snapshot --format chrome").succeeds().json();
    let events_shown = chrome["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] != "M");
    assert_eq!(Value::from_iter(events_shown.map(|event| event["ts"].clone())), json!([0.09, 0.1, 0.13, 0.15]));

    assert_has_all(&report(&folder, "later --since snapshot").succeeds().stdout, &["is in it whole"]);

    let mut other = record(2, &events);
    other.header.start_unix_ns += 1;
    other.save(&folder, "other");
    assert_has_all(&report(&folder, "other --since snapshot").fails().stderr, &["the trace of another run"]);
}

#[test]
fn lines_are_subtracted_block_by_block() {
    let folder = scratch();
    std::fs::copy(repository("tests/report/fixtures/lines.v2.iprof"), folder.path().join("once")).unwrap();
    tool(&folder).args(["merge", "--weighted-input", "2,once", "-o", "twice"]).succeeds();
    let lcov = |arguments: &str| report(&folder, &format!("{arguments} --format lcov")).succeeds().stdout;
    assert_ne!(lcov("twice"), lcov("once"));
    assert_eq!(lcov("twice --since once"), lcov("once"));
}

#[test]
fn a_loop_that_spans_the_snapshot_is_one_call() {
    let folder = scratch();
    let source = "#include <stdlib.h>\nint main(void) {\n  for (int i = 0; i < 9; i++)\n    if (i == 2) system(\"cp *.iprof early\");\n}\n";
    std::fs::write(folder.path().join("loop.c"), source).unwrap();
    command("gcc", &folder).args(["-g", "loop.c"]).succeeds();
    tool(&folder).args("rewrite a.out -o counted --probe lines --functions main".split(' ')).succeeds();
    command(folder.path().join("counted"), &folder).env("INSTRUMENT_PROFILE_DIR", ".").succeeds();
    let document = json(&folder, ". --since early");
    assert_eq!(pick(&document["functions"], &["calls", "status"]), json!([[0, "ran"]]));
    assert_eq!(pick(&document["source_functions"], &["calls", "estimated"]), json!([[1, true]]));
    assert_eq!(document["files"][0]["lines"][2], json!({"line": 4, "count": 6, "branches": [[6, 0]]}));
}

#[test]
fn a_window_has_what_is_counted_while_it_is_open() {
    let folder = scratch();
    let counts = |early, late| Record::new("app", "one", &[("early", "a", early), ("late", "a", late)]);
    counts(5, 0).save(&folder, "a.iprof");
    let mut watching = report(&folder, ". --window 1s --format json");
    let mut child = watching.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut status = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut status).unwrap();
    assert_has_all(&status, &["Watching for 1s"]);
    counts(5, 2).save(&folder, "a.iprof");
    counts(0, 1).save(&folder, "new-process.iprof");
    let document: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(pick(&document["functions"], &["calls", "status"]), json!([[0, "never_ran"], [3, "ran"]]));
    assert_has_all(&report(&folder, ". --window 1ms").succeeds().stdout, &["Nothing was recorded then"]);
}
