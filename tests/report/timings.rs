//! Percentiles, estimates, neighbours and slowest calls, from timings and traces whose every figure is known.

use serde_json::json;
use support::{Run, assert_has_all, scratch, tool};

use crate::layout::{ENTER, EXIT};
use crate::records::Record;
use crate::traces::two_threads;
use crate::{in_terminal, json, pick, report};

const LENGTHS: &[&str] = &["name", "p50_ns", "p90_ns", "p99_ns", "max_ns"];

/// `main` serves 100 requests for each `scale`, of which one takes `slowest` ns. Both call `hash`, which is sampled.
pub fn server(build: &str, names: [&str; 3], scale: u64, slowest: u64) -> Record {
    let [main, serve, hash] = names;
    let functions = [(main, "app", 1), (serve, "app", 100 * scale), (hash, "lib", 5000 * scale), ("idle", "lib", 0)];
    let paths = [
        (0, 0, 1, 1, 1000 * scale),
        (1, 1, 100 * scale, 100 * scale, 6000 * scale),
        (2, 2, 4000 * scale, 40 * scale, 8000 * scale),
        (1, 2, 1000 * scale, 10 * scale, 2000 * scale),
    ];
    let lengths = [(1, 100, 85 * scale), (1, 120, 14 * scale), (1, slowest, scale), (2, 2, 5000 * scale)];
    Record::new("server", build, &functions).timings(&paths, &lengths, 3000 * scale)
}

pub const NAMES: [&str; 3] = ["main", "serve", "hash"];

/// `main` makes calls of 1 to 100 ns to `step`. Those under `min_ns` leave no events, and the last has a callee.
fn steps(min_ns: u64) -> Record {
    let call = |ns: u64| {
        let inner = [(ENTER, 2, 1000 * ns + 10), (EXIT, 2, 1000 * ns + 105)].into_iter().filter(move |_| ns == 100);
        let end = 1000 * ns + if ns == 100 { 125 } else { ns };
        [(ENTER, 1, 1000 * ns)].into_iter().chain(inner).chain([(EXIT, 1, end)])
    };
    let events = Vec::from_iter([(ENTER, 0, 0)].into_iter().chain((min_ns.max(1)..=100).flat_map(call)));
    Record::new("app", "one", &[("main", "a", 1), ("step", "a", 100), ("stall", "a", 1)]).track(7, &events)
}

#[test]
fn timings_give_every_view_and_mark_their_estimates() {
    let folder = scratch();
    server("one", NAMES, 1, 3820).save(&folder, "a.iprof");
    let document = json(&folder, ".");
    assert_eq!(
        pick(&document["functions"], &["name", "total_ns", "self_ns", "timed_calls", "estimated", "self_estimated"]),
        json!([
            ["hash", 10_000, 10_000, 50, true, true],
            ["idle", 0, 0, 0, false, false],
            ["main", 17_000, 1000, 1, false, true],
            ["serve", 14_000, 6000, 100, false, true]
        ])
    );
    assert_eq!(
        pick(&document["functions"], LENGTHS),
        json!([
            ["hash", 2, 2, 2, 2],
            ["idle", null, null, null, null],
            ["main", null, null, null, null],
            ["serve", 100, 120, 120, 3820]
        ])
    );
    assert_eq!((&document["time"]["overhead_ns"], &document["trace"]), (&json!(3000), &json!(null)));
    let table = report(&folder, ".").succeeds().stdout;
    let rows =
        ["~10.0 µs  ~10.0 µs  58.8%   ~2 ns   ~2 ns   ~2 ns   ≥2 ns", "~8.0 µs  ~8.0 µs   4000   47.1%      hash"];
    assert_has_all(&table, &rows);
    assert_has_all(&table, &["17.0 µs on 1 thread", "1 tiny hot function are estimates", "cost was 3.0 µs, 15.0%"]);
    assert!(!table.contains("exclude"), "{table}");
    assert_has_all(
        &in_terminal(&folder, ". --sort max --limit 1", 80),
        &["p99     max  label", "3.8 µs  app    serve"],
    );
    assert_has_all(&report(&folder, ". --format md").succeeds().stdout, &["| p99 | max |", r"| \~2 ns | ≥2 ns |"]);
    assert_has_all(
        &report(&folder, ". --format csv").succeeds().stdout,
        &["max_ns,timed_calls", ",120,3820,100,false"],
    );
    let folded = report(&folder, ". --format folded").succeeds();
    assert_eq!(folded.stdout, "main 1000\nmain;serve 6000\nmain;serve;hash 8000\nmain;hash 2000\n");
    assert_has_all(&folded.stderr, &["are estimates", "cost was 3.0 µs"]);
    assert_has_all(&report(&folder, ". --format flamegraph").succeeds().stdout, &["hash ~ (8,000 ns", "serve (14,000"]);
    for arguments in ["--format chrome", "--format firefox", "--slowest serve"] {
        assert_has_all(&report(&folder, &format!(". {arguments}")).fails().stderr, &["only sums", "--probe trace"]);
    }

    Record::new("lib.so", "lib", &[("sort", "lib", 1)]).timings(&[(0, 0, 1, 1, 9)], &[], 0).save(&folder, "lib");
    assert_has_all(&report(&folder, "a.iprof lib").succeeds().stdout, &["count in both"]);

    server("two", NAMES, 1000, 3820).save(&folder, "new");
    let diff = report(&folder, "new --diff a.iprof --fail-if-slower 50").fails();
    assert_has_all(&diff.stdout, &["~+10.0 ms  ~10.0 µs  ~10.0 ms  hash"]);
    assert_has_all(&diff.stderr, &["`hash`: self 10.0 µs to 10.0 ms (+99900.0%), estimated"]);
}

#[test]
fn merge_keeps_timings_across_builds_and_apart_from_counts() {
    let folder = scratch();
    server("one", ["main", "handle", "hash"], 1, 9000).save(&folder, "old");
    server("two", NAMES, 2, 3820).with(0, "id", 9).save(&folder, "new");
    std::fs::write(folder.path().join("remap"), "handle serve\n").unwrap();
    let merged = tool(&folder).args("merge --weighted-input 3,old new -r remap -o sum".split(' ')).succeeds();
    assert!(!merged.stderr.contains("warning"), "{}", merged.stderr);
    server("two", NAMES, 5, 9000).save(&folder, "expected");
    let fields = [LENGTHS, &["calls", "total_ns", "self_ns", "estimated", "partly_timed"]].concat();
    let [sum, expected] = ["sum", "expected"].map(|file| json(&folder, file));
    let [sum, expected] =
        [&sum, &expected].map(|it| (pick(&it["functions"], &fields)[3].clone(), &it["time"]["overhead_ns"]));
    assert_eq!(sum, expected);
    let folded = |file: &str| report(&folder, &format!("{file} --format folded")).succeeds().stdout;
    assert_eq!(folded("sum"), folded("expected"));

    Record::new("server", "two", &[("main", "app", 1), ("serve", "app", 50)]).save(&folder, "counts");
    server("two", NAMES, 1, 3820).save(&folder, "timed");
    tool(&folder).args(["merge", "counts", "timed", "-o", "mixed"]).succeeds();
    let mixed = json(&folder, "mixed --filter serve");
    assert_eq!(pick(&mixed["functions"], &["calls", "total_ns", "partly_timed"]), json!([[150, 14_000, true]]));
}

#[test]
fn calls_that_are_in_no_path_are_lost_unless_a_sample_stands_for_them() {
    let folder = scratch();
    let timed = |calls: [u64; 3]| {
        let functions = [("main", "a", calls[0]), ("sampled", "a", calls[1]), ("missed", "a", calls[2])];
        Record::new("app", "one", &functions).timings(&[(0, 0, 1, 1, 50), (1, 1, 900, 9, 70)], &[], 0)
    };
    let shown = |file: &str| pick(&json(&folder, file)["functions"], &["self_ns", "estimated", "partly_timed"]);
    timed([1, 950, 3]).save(&folder, "whole");
    assert_eq!(shown("whole"), json!([[50, false, false], [null, true, false], [70, true, false]]));
    timed([2, 950, 3]).save(&folder, "lossy");
    assert_eq!(shown("lossy"), json!([[50, false, true], [null, false, true], [70, true, false]]));
    assert_has_all(&report(&folder, "lossy").succeeds().stdout, &["The timing of 4 of 955 calls", "had no room"]);

    let bytes = timed([1, 950, 0]).bytes(true);
    std::fs::write(folder.path().join("cut"), &bytes[..bytes.len() - 8]).unwrap();
    tool(&folder).args(["merge", "cut", "-o", "merged"]).succeeds();
    for file in ["cut", "merged"] {
        let rows = pick(&json(&folder, file)["functions"], &["status", "partly_timed"]);
        assert_eq!(rows, json!([["ran", true], ["unknown", false], ["ran", true]]), "{file}");
    }
}

/// A thread that calls each of 500 functions from each of 500 has more paths than are folded at once.
#[test]
fn times_stay_exact_over_many_paths() {
    let folder = scratch();
    let names = Vec::from_iter((0..=500).map(|n| format!("f{n}")));
    let functions = Vec::from_iter(names.iter().map(|name| (name.as_str(), "a", if name == "f0" { 1 } else { 501 })));
    let below = |outer| [(ENTER, outer)].into_iter().chain((1..=500).flat_map(|inner| [(ENTER, inner), (EXIT, inner)]));
    let calls = (1..=500).flat_map(|outer| below(outer).chain([(EXIT, outer)]));
    let events = [(ENTER, 0)].into_iter().chain(calls).chain([(EXIT, 0)]).zip(0..);
    let events = Vec::from_iter(events.map(|((kind, function), ns)| (kind, function, ns)));
    Record::new("app", "one", &functions).track(7, &events).save(&folder, "a.iprof");
    let document = json(&folder, ". --filter f0 --filter f500 --callers f500 --limit 2");
    let times = pick(&document["functions"], &["calls", "total_ns", "self_ns", "max_ns"]);
    assert_eq!(times, json!([[1, 501_001, 501, 501_001], [501, 1500, 1001, 1001]]));
    assert_eq!(pick(&document["callers"][0]["callers"], &["calls", "total_ns"]), json!([[1, 1001], [1, 1]]));
}

#[test]
fn a_trace_gives_percentiles_of_all_calls_even_under_a_minimum() {
    let folder = scratch();
    let of_step = |file: &str| pick(&json(&folder, &format!("{file} --filter step"))["functions"], LENGTHS);
    steps(0).save(&folder, "all");
    assert_eq!(of_step("all"), json!([["step", 50, 90, 99, 125]]));

    let long = || steps(80).recorder(json!({"chunks": "events", "min_ns": 80}));
    long().save(&folder, "long");
    assert_eq!(of_step("long"), json!([["step", null, 90, 99, 125]]));
    let table = report(&folder, "long").succeeds().stdout;
    assert_has_all(
        &table,
        &["only the calls of 80 ns or more: 23 of 102", "≥1.9 µs   ~1.8 µs", "≤80 ns  90 ns  99 ns  125 ns"],
    );

    // Once events are lost as well, a missing call may have been of any length.
    let mut lossy = long();
    lossy.header.events_dropped = 1;
    lossy.save(&folder, "lossy");
    assert_eq!(of_step("lossy"), json!([["step", null, null, null, 125]]));
    assert_has_all(&report(&folder, "lossy").succeeds().stdout, &["≥125 ns", "has no percentiles"]);
}

#[test]
fn neighbours_count_recursion_once_and_no_filter_moves_them() {
    let folder = scratch();
    two_threads(["main", "walk", "leaf"], "tree").save(&folder, "trace");
    let (ms, fields) = (1_000_000, ["name", "calls", "total_ns"]);
    let document = json(&folder, "trace --callers walk --callees walk");
    assert_eq!(
        pick(&document["callers"][0]["callers"], &fields),
        json!([["leaf", 1, 4 * ms], ["main", 1, 40 * ms], ["walk", 1, 15 * ms]])
    );
    assert_eq!(pick(&document["callees"][0]["callees"], &fields), json!([["leaf", 1, 7 * ms], ["walk", 1, 15 * ms]]));
    let hidden = json(&folder, "trace --callers leaf --hide walk");
    assert_eq!(pick(&hidden["callers"][0]["callers"], &fields), json!([["main", 1, 6 * ms]]));

    server("one", NAMES, 1, 3820).save(&folder, "timed");
    let table = report(&folder, "timed --callers hash --callers main --callers idle").succeeds().stdout;
    let of_hash = "Callers of `hash`: 5000 calls, ~10.0 µs in total, ~10.0 µs in its own code
calls    total  share  caller
 4000  ~8.0 µs  80.0%  serve
 1000  ~2.0 µs  20.0%  main
";
    assert_has_all(&table, &[of_hash, "100.0%  (no instrumented caller)"]);
    let csv = report(&folder, "timed --callees serve --format csv").succeeds().stdout;
    assert_has_all(&csv, &["\nserve,callee,hash,4000,8000,false,true\n"]);
    assert_has_all(&report(&folder, "timed --callers nothing").fails().stderr, &["`nothing` matches no function"]);
    assert_has_all(&report(&folder, "timed --callers hash --format html").fails().stderr, &["details"]);
}

#[test]
fn the_slowest_calls_come_with_their_callers_and_trees() {
    let folder = scratch();
    steps(0).save(&folder, "steps");
    let table = report(&folder, "steps --slowest step --limit 2").succeeds().stdout;
    let first = "Call 1: 125 ns in `step`, 100.0 µs into the trace, on thread 7
Called by `main`

 total   self  calls  total%  call tree
125 ns  30 ns      1  100.0%  step
 95 ns  95 ns      1   76.0%    stall

Call 2: 99 ns";
    assert!(table.contains(first) && !table.contains("Call 3"), "{table}");

    // The inner call of `walk` is a part of the outer, and `leaf` never ends on the second thread.
    two_threads(["main", "walk", "leaf"], "tree").save(&folder, "threads");
    let (ms, calls) = (1_000_000, &json(&folder, "threads --slowest walk --slowest leaf")["slowest"]);
    assert_eq!(
        pick(calls, &["name", "thread", "total_ns", "partly_timed", "callers", "tree/1/name"]),
        json!([
            ["leaf", 7, 7 * ms, false, ["main", "walk", "walk"], null],
            ["leaf", 8, 6 * ms, true, ["main"], "walk"],
            ["walk", 7, 40 * ms, false, ["main"], "leaf"],
            ["walk", 8, 4 * ms, false, ["main", "leaf"], null]
        ])
    );
}
