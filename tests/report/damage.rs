//! Profiles that are old, cut short, damaged or no profiles at all.

use std::fs;

use serde_json::json;
use support::{Run, repository, scratch};

use crate::records::{CHUNK_SIZE, Record, game};
use crate::traces::two_threads;
use crate::{assert_contains, json, pick, report};

/// Written by real runs of `fixtures/program.c`. They are never regenerated.
#[test]
fn profiles_of_version_1_open() {
    let fixtures = repository("tests/report/fixtures");
    let calls = json!([["fib", 177], ["leaf", 3], ["main", 1], ["never", 0]]);
    assert_eq!(pick(&json(&fixtures, "count.v1.iprof")["functions"], &["name", "calls"]), calls);
    let trace = json(&fixtures, "trace.v1.iprof");
    assert_eq!(pick(&trace["functions"], &["name", "calls"]), calls);
    assert_eq!(trace["trace"]["timed_calls"], 181);
    assert_contains(&report(&fixtures, "trace.v1.iprof --format folded").succeeds().stdout, &["main;fib;fib "]);
}

#[test]
fn counters_cut_short_are_never_taken_for_unused() {
    let folder = scratch();
    let bytes = Record::new("app", "one", &[("a", "x", 0), ("b", "x", 7), ("c", "x", 0)]).bytes(true);
    // The second shard keeps its first counter.
    fs::write(folder.path().join("cut.iprof"), &bytes[..bytes.len() - 20]).unwrap();
    let outcome = report(&folder, "cut.iprof --format json").succeeds();
    assert_contains(&outcome.stderr, &["warning", "`cut.iprof` is cut short"]);
    assert_eq!(pick(&outcome.json()["functions"], &["calls"]), json!([[0], [4], [null]]));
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
    assert_contains(&cut.stderr, &["is cut short"]);
    assert_eq!(pick(&cut.json()["functions"], &["calls"]), pick(&expected.json()["functions"], &["calls"]));
    assert_eq!(cut.json()["trace"]["timed_calls"], 3);
}

#[test]
fn a_profile_that_holds_nothing_does_not_spoil_the_others() {
    let folder = scratch();
    fs::write(folder.path().join("empty.iprof"), "").unwrap();
    fs::write(folder.path().join("header.iprof"), &game().bytes(true)[..170]).unwrap();
    assert_contains(&report(&folder, ".").fails().stderr, &["no profile holds any counts"]);
    game().save(&folder, "whole.iprof");
    let outcome = report(&folder, ".").succeeds();
    assert_contains(&outcome.stderr, &["empty.iprof` is cut short", "header.iprof` is cut short"]);
    assert_contains(&outcome.stdout, &["1231 calls"]);
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let folder = scratch();
    assert_contains(&report(&folder, ".").fails().stderr, &["no profile in `.`", "INSTRUMENT_PROFILE_DIR"]);
    assert_contains(&report(&folder, "absent").fails().stderr, &["`absent`"]);
    let mut newer = game();
    newer.header.version = 2;
    let mut shards = game();
    shards.header.shard_count = u64::MAX;
    let bomb = game().with(0, "name", " ".repeat(24 << 20));
    let small_bomb = |letter: &str| game().with(0, "name", letter.repeat(12 << 20));
    let stray = game().track(7, &[(crate::layout::ENTER, 99, 0)]);
    for (bytes, cause) in [
        (b"{\"functions\": []}".to_vec(), "not a profile"),
        (newer.bytes(true), "version 2"),
        (shards.bytes(true), "shards"),
        (bomb.bytes(true), "past the limit"),
        ([small_bomb("a").bytes(false), small_bomb("b").bytes(true)].concat(), "past the limit"),
        (stray.bytes(true), "the event at byte"),
        ([game().bytes(false), b"rubbish".to_vec()].concat(), "no record at byte"),
    ] {
        fs::write(folder.path().join("bad.iprof"), bytes).unwrap();
        assert_contains(&report(&folder, "bad.iprof").fails().stderr, &["`bad.iprof`", cause]);
    }
    game().save(&folder, "good.iprof");
    assert_contains(&report(&folder, "good.iprof -o ./good.iprof").fails().stderr, &["is one of the profiles"]);
}

#[test]
fn no_damaged_word_causes_a_panic() {
    let folder = scratch();
    let whole = two_threads(["main", "walk", "leaf"], "tree").bytes(true);
    let chunks = whole.len() - 9 * CHUNK_SIZE;
    let places = (0..size_of::<crate::layout::Header>()).chain(chunks..chunks + CHUNK_SIZE).step_by(8);
    for (index, place) in places.enumerate() {
        for (turn, value) in [0, 1, 1 << 40 | 1, u64::MAX].into_iter().enumerate() {
            let mut bytes = whole.clone();
            bytes[place..place + 8].copy_from_slice(&value.to_le_bytes());
            fs::write(folder.path().join("a.iprof"), bytes).unwrap();
            let format = ["table", "firefox", "chrome", "flamegraph", "html"][(index + turn) % 5];
            let outcome = report(&folder, ". --format").arg(format).outcome();
            assert!(matches!(outcome.status.code(), Some(0 | 1)), "{value} at {place}: {}", outcome.stderr);
        }
    }
}
