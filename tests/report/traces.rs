//! Times and call trees, from traces whose every event is known.

use serde_json::json;
use support::{Run, assert_has_all, scratch};

use crate::layout::{ENTER, EXIT, INHERITED, UNWOUND};
use crate::records::Record;
use crate::{json, pick, report};

const TIMES: &[&str] = &["name", "calls", "total_ns", "self_ns"];

/// Two threads, with recursion, a frame that is unwound and frames that never end. Times are whole milliseconds.
pub fn two_threads(names: [&str; 3], label: &str) -> Record {
    let functions = [(names[0], "app", 1), (names[1], label, 3), (names[2], label, 2), ("idle", "spare", 0)];
    let ms =
        |events: &[(u64, u64, u64)]| events.iter().map(|&(kind, f, ms)| (kind, f, ms * 1_000_000)).collect::<Vec<_>>();
    let first =
        [(ENTER, 0, 0), (ENTER, 1, 10), (ENTER, 1, 15), (ENTER, 2, 20), (UNWOUND, 2, 27), (EXIT, 1, 30), (EXIT, 1, 50)];
    Record::new("app", "one", &functions)
        .track(7, &ms(&[&first[..], &[(EXIT, 0, 100)]].concat()))
        .track(8, &ms(&[(INHERITED, 0, 40), (ENTER, 2, 41), (ENTER, 1, 43), (EXIT, 1, 47)]))
        .interleaved()
}

#[test]
fn recursion_counts_once_and_open_frames_close() {
    let folder = scratch();
    two_threads(["main", "walk", "leaf"], "tree").save(&folder, "a.iprof");
    let times = json(&folder, ".");
    let ms = 1_000_000;
    assert_eq!(
        pick(&times["functions"], TIMES),
        json!([
            ["idle", 0, 0, 0],
            ["leaf", 2, 13 * ms, 9 * ms],
            ["main", 1, 107 * ms, 61 * ms],
            ["walk", 3, 44 * ms, 37 * ms]
        ])
    );
    assert_eq!(
        pick(&times["labels"], TIMES),
        json!([["app", 1, 107 * ms, 61 * ms], ["spare", 0, 0, 0], ["tree", 5, 46 * ms, 46 * ms]])
    );
    assert_eq!(
        times["trace"],
        json!({"threads": 2, "timed_calls": 6, "dropped_calls": 0, "probe_cost_ns": 25.5, "exclude": []})
    );
    let tree = "   \
   total     self  calls  total%  call tree
107.0 ms  61.0 ms      1  100.0%  main
 40.0 ms  33.0 ms      2   37.4%    walk [recursive]
  7.0 ms   7.0 ms      1    6.5%      leaf
  6.0 ms   2.0 ms      1    5.6%    leaf
  4.0 ms   4.0 ms      1    3.7%      walk
";
    assert_has_all(&report(&folder, ".").succeeds().stdout, &[tree, "measured cost is 25.5 ns a call"]);
    let filtered = report(&folder, ". --tree --hide walk").succeeds().stdout;
    assert_has_all(&filtered, &["100.0%  main\n", " 12.1%    leaf\n"]);
    let folded = |arguments: &str| report(&folder, &format!(". --format folded {arguments}")).succeeds().stdout;
    assert_eq!(folded("--hide walk"), "main 94000000\nmain;leaf 13000000\n");
    assert_eq!(folded("--by label"), "app 61000000\napp;tree 46000000\n");
}

#[test]
fn a_library_nests_in_its_caller_but_another_run_does_not() {
    let folder = scratch();
    let program = [(ENTER, 0, 0), (ENTER, 1, 20), (EXIT, 1, 25), (EXIT, 0, 100)];
    Record::new("app", "one", &[("main", "app", 1), ("callback", "app", 1)])
        .track(7, &program)
        .save(&folder, "a.iprof");
    let mut library = Record::new("lib.so", "two", &[("sort", "lib", 1)]).track(7, &[(ENTER, 0, 10), (EXIT, 0, 40)]);
    library.save(&folder, "b.iprof");
    let folded = || report(&folder, ". --format folded").succeeds().stdout;
    assert_eq!(folded(), "main 70\nmain;sort 25\nmain;sort;callback 5\n");
    library.header.start_unix_ns += 60_000_000_000;
    library.save(&folder, "b.iprof");
    assert_eq!(folded(), "main 95\nmain;callback 5\nsort 30\n");
}

#[test]
fn a_full_trace_keeps_its_counts_and_names_what_to_exclude() {
    let folder = scratch();
    let events = [(ENTER, 0, 0), (ENTER, 1, 10), (EXIT, 1, 40), (ENTER, 2, 50), (EXIT, 2, 90_000), (ENTER, 1, 90_001)];
    let functions = [("main", "app", 1), ("get<\"a\">", "app", 50_000), ("slow", "app", 49_999)];
    let mut full = Record::new("app", "one", &functions).track(7, &events);
    (full.header.chunk_limit, full.header.chunks_taken, full.header.events_dropped) = (2, 9, 1);
    full.save(&folder, "a.iprof");
    let table = report(&folder, ".").succeeds();
    assert_eq!(table.stderr, "");
    let parts = ["99996 of 100000 calls", "limit of 128 B", "`trace-limit`", "\nexclude = [\"get<\\\"a\\\">\"]\n"];
    assert_has_all(&table.stdout, &parts);
    assert!(table.stdout.starts_with("The timing of 99996"), "{}", table.stdout);
    assert_has_all(&table.stdout, &["calls, at least 90.0 µs on 1 thread"]);
    assert_eq!(pick(&json(&folder, ".")["functions"], &["calls"]), json!([[50_000], [1], [49_999]]));
    assert_has_all(&report(&folder, ". --format folded").succeeds().stderr, &["was dropped"]);
}

#[test]
fn deep_recursion_bounds_the_tree_but_not_the_times() {
    let folder = scratch();
    let events: Vec<_> = (0..6000).map(|ns| (if ns < 3000 { ENTER } else { EXIT }, 0, ns)).collect();
    Record::new("app", "one", &[("f", "app", 3000)]).track(7, &events).save(&folder, "a.iprof");
    assert_eq!(pick(&json(&folder, ".")["functions"], TIMES), json!([["f", 3000, 5999, 5999]]));
    let folded = report(&folder, ". --format folded").succeeds();
    let weights: Vec<u64> =
        folded.stdout.lines().map(|line| line.split_once(' ').unwrap().1.parse().unwrap()).collect();
    assert_eq!((weights.len(), weights.iter().sum()), (1000, 5999));
    assert_has_all(&folded.stderr, &["up to 1000 calls deep"]);
}

#[test]
fn a_diff_of_traces_ranks_by_time() {
    let folder = scratch();
    for (file, calls, ns) in [("old", 1, 20), ("new", 50, 900)] {
        let events = [(ENTER, 0, 0), (EXIT, 0, 10), (ENTER, 1, 10), (EXIT, 1, ns)];
        Record::new("app", file, &[("busier", "a", calls), ("slower", "a", 1)]).track(7, &events).save(&folder, file);
    }
    let table = report(&folder, "new --diff old").succeeds().stdout;
    assert_has_all(&table, &["self  old self  new self", "+880 ns     10 ns    890 ns  slower\n  +49 "]);
}

#[test]
fn time_that_was_not_recorded_is_unknown_and_no_speed_up() {
    let folder = scratch();
    let record = |tiny, events: &[_]| {
        Record::new("app", "one", &[("main", "a", 1), ("tiny", "a", tiny), ("slow", "b", 1)]).track(7, events)
    };
    let start = [(ENTER, 0, 0), (ENTER, 1, 10), (EXIT, 1, 20)];
    record(1, &[&start[..], &[(ENTER, 2, 30), (EXIT, 2, 500), (EXIT, 0, 900)]].concat()).save(&folder, "old");
    let mut full = record(50, &start);
    full.header.events_dropped = 1;
    full.save(&folder, "new");

    let document = json(&folder, "new --diff old");
    let fields = ["name", "self_ns", "partly_timed"];
    assert_eq!(
        pick(&document["functions"], &fields),
        json!([["main", 10, true], ["slow", null, true], ["tiny", 10, true]])
    );
    assert_eq!(pick(&document["labels"], &fields), json!([["a", 20, true], ["b", null, true]]));
    let changes = |list: &str| pick(&document["diff"][list], &["name", "old/self_ns", "new/self_ns"]);
    assert_eq!(changes("changed"), json!([["tiny", 10, null]]));
    assert_eq!(changes("unknown"), json!([["main", 420, null], ["slow", 470, null]]));
    let table = report(&folder, "new --diff old").succeeds().stdout;
    assert_has_all(&table, &["Cannot be compared", "?    470 ns         ?  slow\n"]);
    assert_has_all(&report(&folder, "new").succeeds().stdout, &["≥20 ns  ≥10 ns"]);
    assert_has_all(&report(&folder, "new --format csv").succeeds().stdout, &["slow,b,300,1,,,"]);
    assert_has_all(&report(&folder, "new --diff old --format csv").succeeds().stdout, &["unknown,slow,1,1,470,\n"]);
}

#[test]
fn counts_cannot_stand_in_for_a_trace() {
    let folder = scratch();
    crate::records::game().save(&folder, "a.iprof");
    for arguments in ["--tree", "--sort total", "--format chrome -o out", "--format firefox"] {
        assert_has_all(&report(&folder, &format!(". {arguments}")).fails().stderr, &["--probe trace"]);
    }
    assert!(!folder.path().join("out").exists());
}

#[test]
fn a_thread_with_two_tracks_is_one_thread() {
    let folder = scratch();
    Record::new("app", "one", &[("main", "app", 1), ("handler", "app", 1)])
        .track(7, &[(ENTER, 0, 0), (EXIT, 0, 100)])
        .track(7, &[(ENTER, 1, 20), (EXIT, 1, 25)])
        .save(&folder, "a.iprof");
    assert_eq!(json(&folder, ".")["trace"]["threads"], 1);
    assert_has_all(&report(&folder, ".").succeeds().stdout, &["on 1 thread\n"]);
}
