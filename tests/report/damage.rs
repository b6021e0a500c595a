//! Profiles that are old, cut short, damaged or no profiles at all.

use std::fs;

use serde_json::json;
use support::{Run, assert_has_all, repository, scratch, tool, tool_within};

use crate::records::{CHUNK_SIZE, Record, game, gzip};
use crate::traces::two_threads;
use crate::{json, pick, report};

/// Written by real runs of the scenario `workers` in `tests/native/programs/lasting.c`. They are never regenerated.
#[test]
fn timings_and_rings_of_version_2_open_whole() {
    let figures = |profile: &str| {
        let arguments = format!("{profile} --format json --filter t_rare --filter t_spin --sort name");
        let stored = report(repository("tests/report/fixtures"), &arguments).succeeds().json();
        pick(&stored["functions"], &["calls", "timed_calls", "total_ns", "p50_ns", "max_ns"])
    };
    let timed = json!([[4, 4, 66_359_814, 1_003_520, 50_969_401], [400_000, 9521, 67_232_846, 3, 50_966_001]]);
    assert_eq!(figures("time.v2.iprof"), timed);
    let latest = json!([[4, 1, 1_001_644, 1_001_644, 1_001_644], [400_000, 1227, 1_165_352, 10, 1_001_614]]);
    assert_eq!(figures("ring.v2.iprof"), latest);
    let timeline = report(repository("tests/report/fixtures"), "ring.v2.iprof --format chrome").succeeds().stdout;
    assert_has_all(&timeline, &["second worker", "t_worker"]);
}

/// Written by real runs of `fixtures/program.c`. They are never regenerated.
#[test]
fn profiles_of_version_1_open_whole() {
    let open = |profile: &str| {
        let outcome = report(repository("tests/report/fixtures"), &format!("{profile} --format json")).succeeds();
        assert_eq!(outcome.stderr, "", "{profile}");
        outcome.json()
    };
    let functions = json!([["fib", 177, 2], ["leaf", 3, 4], ["main", 1, 8], ["never", 0, 6]]);
    for kind in ["count", "trace", "wasm-count", "wasm-trace"] {
        let stored = open(&format!("{kind}.v1.iprof"));
        assert_eq!(pick(&stored["functions"], &["name", "calls", "line"]), functions, "{kind}");
        if kind.ends_with("trace") {
            assert_eq!(stored["trace"]["timed_calls"], 181);
            let mut folded = report(repository("tests/report/fixtures"), &format!("{kind}.v1.iprof --format folded"));
            assert_has_all(&folded.succeeds().stdout, &["main;fib;fib ", "main;leaf "]);
        }
    }
    // Twice the native counts, the wasm ones, and a second module.
    assert_eq!(
        pick(&open("merged.v1.iprof")["functions"], &["name", "calls", "module"]),
        json!([
            ["fib", 531, "program"],
            ["leaf", 9, "program"],
            ["main", 3, "program"],
            ["never", 0, "program"],
            ["tick", 2, "other"]
        ])
    );
}

#[test]
fn counters_cut_short_are_never_taken_for_unused() {
    let folder = scratch();
    let bytes = Record::new("app", "one", &[("a", "x", 0), ("b", "x", 7), ("c", "x", 0)]).bytes(true);
    // The second shard keeps its first counter.
    fs::write(folder.path().join("cut.iprof"), &bytes[..bytes.len() - 20]).unwrap();
    let outcome = report(&folder, "cut.iprof --format json").succeeds();
    assert_has_all(&outcome.stderr, &["warning", "`cut.iprof` is cut short"]);
    assert_eq!(pick(&outcome.json()["functions"], &["calls"]), json!([[0], [4], [null]]));
    assert_has_all(&tool(&folder).args(["merge", "cut.iprof", "-o", "sum"]).succeeds().stderr, &["is cut short"]);
    assert_eq!(pick(&json(&folder, "sum")["functions"], &["calls"]), json!([[0], [4], [null]]));
}

#[test]
fn a_trace_may_be_shorter_or_longer_than_it_says() {
    let folder = scratch();
    let whole = two_threads(["main", "walk", "leaf"], "tree").bytes(true);
    let run = |bytes: &[u8]| {
        fs::write(folder.path().join("a.iprof"), bytes).unwrap();
        report(&folder, ". --format json").succeeds()
    };
    let expected = run(&whole);
    assert_eq!(run(&[whole.clone(), vec![0; 5000]].concat()), expected);
    // Three events and a half of the first chunk are left.
    let cut = run(&whole[..whole.len() - 8 * CHUNK_SIZE - 4]);
    assert_has_all(&cut.stderr, &["is cut short"]);
    assert_eq!(pick(&cut.json()["functions"], &["calls"]), pick(&expected.json()["functions"], &["calls"]));
    assert_eq!(cut.json()["trace"]["timed_calls"], 3);
}

#[test]
fn a_profile_that_holds_nothing_does_not_spoil_the_others() {
    let folder = scratch();
    fs::write(folder.path().join("empty.iprof"), "").unwrap();
    fs::write(folder.path().join("zeros.iprof"), [0; 4096]).unwrap();
    fs::write(folder.path().join("header.iprof"), &game().bytes(true)[..170]).unwrap();
    assert_has_all(&report(&folder, ".").fails().stderr, &["no profile holds any counts"]);
    game().save(&folder, "whole.iprof");
    let warnings = ["empty.iprof` is cut short", "zeros.iprof` is cut short", "header.iprof` is cut short"];
    let outcome = report(&folder, ".").succeeds();
    assert_has_all(&outcome.stderr, &warnings);
    assert_has_all(&outcome.stdout, &["1231 calls"]);
    assert_has_all(&tool(&folder).args(["merge", ".", "-o", "sum"]).succeeds().stderr, &warnings);
    assert_eq!(report(&folder, "sum").succeeds().stdout, outcome.stdout);
}

#[test]
fn a_bad_profile_in_a_folder_is_left_out_with_a_warning() {
    let folder = scratch();
    game().save(&folder, "runs/whole.iprof");
    let (mut unstarted, mut newer) = (game(), game());
    unstarted.header.shard_count = 0;
    newer.header.version = 99;
    unstarted.save(&folder, "runs/unstarted.iprof");
    newer.save(&folder, "runs/newer.iprof");
    fs::write(folder.path().join("runs/rubbish.iprof"), "this is no profile at all").unwrap();
    // Even root cannot read this one.
    std::os::unix::fs::symlink("gone", folder.path().join("runs/absent.iprof")).unwrap();
    let warnings = ["unstarted.iprof` is cut short", "newer.iprof", "rubbish.iprof", "absent.iprof", "it is left out"];

    let outcome = report(&folder, "runs").succeeds();
    assert_has_all(&outcome.stderr, &warnings);
    assert_has_all(&outcome.stdout, &["3 profiles could not be read", "1231 calls"]);
    assert_has_all(&tool(&folder).args(["merge", "runs", "-o", "sum"]).succeeds().stderr, &warnings);
    assert_has_all(&report(&folder, "sum").succeeds().stdout, &["1231 calls"]);
    fs::write(folder.path().join("a.wasm"), wat::parse_str("(module (func $game::main) (func $idle))").unwrap())
        .unwrap();
    let selected = tool(&folder).args(["rewrite", "a.wasm", "-o", "b.wasm", "--hot-only", "runs"]).succeeds();
    assert_has_all(&selected.stderr, &[&warnings[..], &["Instrumented 1 of 2"]].concat());

    fs::remove_file(folder.path().join("runs/whole.iprof")).unwrap();
    report(&folder, "runs").fails();
    tool(&folder).args(["merge", "runs", "-o", "none"]).fails();
}

#[test]
fn damaged_events_in_a_folder_end_their_own_trace_only() {
    let folder = scratch();
    two_threads(["main", "walk", "leaf"], "tree").save(&folder, "whole.iprof");
    let mut events = vec![(crate::layout::ENTER, 0, 0); 20];
    Record::new("early", "two", &[("f", "a", 1)])
        .track(9, &[(crate::layout::ENTER, 99, 0)])
        .save(&folder, "early.iprof");
    events[5].1 = 99;
    Record::new("late", "three", &[("g", "a", 20)]).track(10, &events).save(&folder, "late.iprof");
    let outcome = report(&folder, ". --format json").succeeds();
    assert_has_all(&outcome.stderr, &["early.iprof`: the event", "late.iprof`: the event"]);
    assert_eq!(outcome.json()["trace"]["timed_calls"], 6 + 5);
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let folder = scratch();
    assert_has_all(&report(&folder, ".").fails().stderr, &["no profile in `.`", "INSTRUMENT_PROFILE_DIR"]);
    assert_has_all(&report(&folder, "absent").fails().stderr, &["`absent`"]);
    let mut newer = game();
    newer.header.version = 3;
    let mut shards = game();
    shards.header.shard_count = u64::MAX;
    let whole = game().bytes(true);
    let stray = game().track(7, &[(crate::layout::ENTER, 99, 0)]);
    for (bytes, cause) in [
        (b"{\"functions\": []}".to_vec(), "not a profile"),
        (newer.bytes(true), "version 3"),
        (shards.bytes(true), "shards"),
        (gzip(&whole), "compressed"),
        (b"\0asm\x01\0\0\0".to_vec(), "a program"),
        (stray.bytes(true), "the event at byte"),
        ([game().bytes(false), b"rubbish".to_vec()].concat(), "no record at byte"),
    ] {
        fs::write(folder.path().join("bad.iprof"), bytes).unwrap();
        assert_has_all(&report(&folder, "bad.iprof").fails().stderr, &["`bad.iprof`", cause]);
    }
    assert_has_all(&report(&folder, "/dev/null").fails().stderr, &["not a regular file"]);
    game().save(&folder, "good.iprof");
    assert_has_all(&report(&folder, "good.iprof -o ./good.iprof").fails().stderr, &["is an input"]);
}

#[test]
fn a_profile_that_was_copied_as_text_is_recognised() {
    let folder = scratch();
    let whole = game().bytes(true);
    let utf16 = [0xfeff].into_iter().chain(whole.iter().map(|&byte| u16::from(byte))).flat_map(u16::to_le_bytes);
    let without_cr = whole.iter().copied().filter(|&byte| byte != b'\r');
    for bytes in [Vec::from_iter(utf16), without_cr.collect(), String::from_utf8_lossy(&whole).into_owned().into()] {
        fs::write(folder.path().join("copy"), bytes).unwrap();
        for command in ["report", "merge"] {
            let error = tool(&folder).args([command, "copy", "-o", "out"]).fails().stderr;
            assert_has_all(&error, &["`copy`", "converted as text"]);
        }
    }
}

#[test]
fn catalogs_that_expand_too_far_are_refused_in_little_memory() {
    let folder = scratch();
    let spaces = gzip(&[b' '; 1 << 20]);
    // Two that differ, and each of which alone is within the limit.
    let padded = |letter| [gzip(game().with(0, "name", letter).catalog.to_string().as_bytes()), spaces.repeat(12)];
    let [first, second] = ["a", "b"].map(|letter| padded(letter).concat());
    fs::write(folder.path().join("one"), game().bytes_around(&first, true)).unwrap();
    report(&folder, "one").succeeds();
    for bytes in [
        game().bytes_around(&spaces.repeat(4096), true),
        [game().bytes_around(&first, false), game().bytes_around(&second, true)].concat(),
    ] {
        fs::write(folder.path().join("bomb"), bytes).unwrap();
        assert_has_all(&tool_within(&folder, 256).args(["report", "bomb"]).fails().stderr, &["past the limit"]);
    }
}

#[test]
fn no_damaged_word_causes_a_panic() {
    let folder = scratch();
    let whole = two_threads(["main", "walk", "leaf"], "tree").bytes(true);
    let chunks = whole.len() - 9 * CHUNK_SIZE;
    let offsets = (0..size_of::<crate::layout::Header>()).chain(chunks..chunks + CHUNK_SIZE).step_by(8);
    for (index, offset) in offsets.enumerate() {
        for (turn, value) in [0, 1, 1 << 40 | 1, u64::MAX].into_iter().enumerate() {
            let mut bytes = whole.clone();
            bytes[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
            fs::write(folder.path().join("a.iprof"), bytes).unwrap();
            let format = ["table", "firefox", "chrome", "flamegraph", "html"][(index + turn) % 5];
            let outcome = report(&folder, ". --format").arg(format).outcome();
            assert!(matches!(outcome.status.code(), Some(0 | 1)), "{value} at {offset}: {}", outcome.stderr);
        }
    }
}
