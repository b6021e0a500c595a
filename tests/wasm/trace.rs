//! What `trace` and `time` share: the call tree stays right however frames are left, and outlives a kill.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use support::Run;

use crate::folder::{Folder, calls};

/// Each function spends measurable time of its own in `wait`, so that every stack shows in a folded report.
const MODULE: &str = r#"
    (import "env" "wait" (func $wait))
    (import "env" "host" (func $host))
    (memory 1)
    (table (export "table") 2 funcref) (elem (i32.const 0) $leaf)
    (tag $oops)
    (func $leaf (export "leaf") call $wait)
    (func $aborts call $wait unreachable)
    (func $strays call $wait (drop (i32.load (i32.const -1))))
    (func $throws call $wait throw $oops)
    (func $jumps call $wait return_call $leaf)
    (func $hidden call $strays)
    (func $abort (export "abort") call $wait call $aborts)
    (func $stray (export "stray") call $wait call $hidden)
    (func $miss (export "miss") call $wait (call_indirect (i32.const 1)))
    (func $catch (export "catch") call $wait try call $throws catch_all end call $leaf)
    (func $jump (export "jump") call $wait call $jumps)
    (func $out (export "out") call $wait call $host (call_indirect (i32.const 0)))
    (func $deep (export "deep") call $deep)
    (func $hang (export "hang") call $leaf call $host (loop (br 0)))"#;

const OPENING: &str = "
    let host;
    const wait = () => { for (const end = performance.now() + 0.05; performance.now() < end; ); };
    const wasm = (await WebAssembly.instantiate(bytes, { env: { wait, host: () => host() } })).instance.exports;
    const attempt = (action) => { try { action(); } catch {} };";

const TIMED: [&str; 2] = ["trace", "time"];

fn timed(probe: &str) -> Folder {
    let folder = Folder::with_wat(MODULE);
    folder.rewrite(probe, &["--exclude-functions", "hidden"]);
    folder
}

fn stacks(folder: &Folder) -> BTreeSet<String> {
    let folded = folder.report("folded").stdout;
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
}

#[track_caller]
fn check_stacks(script: &str, expected: &[&str]) {
    for probe in TIMED {
        let folder = timed(probe);
        folder.script(&format!("{OPENING} {script}")).succeeds();
        assert_eq!(stacks(&folder), expected.iter().map(|&stack| stack.to_owned()).collect(), "{probe}");
    }
}

#[test]
fn traps_close_their_frames() {
    let script =
        "attempt(wasm.abort); attempt(wasm.stray); wasm.table.get(0)(); attempt(wasm.miss); await 0; wasm.leaf();";
    check_stacks(script, &["abort", "abort;aborts", "stray", "stray;strays", "miss", "leaf"]);
}

#[test]
fn exceptions_and_tail_calls_close_their_frames() {
    let expected = ["catch", "catch;throws", "catch;leaf", "jump", "jump;jumps", "jump;leaf"];
    check_stacks("wasm.catch(); wasm.jump();", &expected);
}

/// This is how emscripten does `longjmp` and exceptions without wasm's own.
#[test]
fn a_host_that_catches_in_the_middle_keeps_the_outer_frames() {
    let script = "host = () => { attempt(wasm.stray); wasm.jump(); attempt(wasm.stray); }; wasm.out();";
    let inner = ["out;stray", "out;stray;strays", "out;jump", "out;jump;jumps", "out;jump;leaf"];
    check_stacks(script, &[&inner[..], &["out", "out;leaf"]].concat());
}

#[test]
fn a_host_that_throws_closes_the_frames_it_throws_through() {
    let folder = Folder::with_wat(&MODULE.replace("try call $throws catch_all end", ""));
    for probe in TIMED {
        folder.rewrite(probe, &[]);
        folder.script(&format!("{OPENING} host = () => {{ throw 1; }}; attempt(wasm.out); wasm.leaf();")).succeeds();
        assert_eq!(Vec::from_iter(stacks(&folder)), ["leaf", "out"], "{probe}");
    }
}

#[test]
fn a_stack_overflow_closes_its_frames() {
    for probe in TIMED {
        let folder = timed(probe);
        folder.script(&format!("{OPENING} attempt(wasm.deep); wasm.leaf();")).succeeds();
        let report = folder.report("json").json();
        let time = |name: &str, key: &str| {
            report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap()[key]
                .clone()
        };
        assert_eq!(time("deep", "total_ns"), time("deep", "self_ns"));
        assert!(time("leaf", "total_ns").as_u64().unwrap() >= 48_000);
    }
}

#[test]
fn counts_stay_exact_past_the_limit() {
    let folder = Folder::with_wat(r#"(func $tick (export "tick"))"#);
    folder.rewrite("trace", &["--trace-limit", "65536"]);
    let script = "const { tick } = (await WebAssembly.instantiate(bytes)).instance.exports;
        for (let n = 0; n < 100000; n++) tick();";
    folder.script(script).succeeds();
    assert_eq!(folder.calls(), calls([("tick", 100_000)]));
    let profile = std::fs::read(&folder.profiles()[0]).unwrap();
    assert!((65_536..66_536).contains(&profile.len()), "{}", profile.len());
    let [probe_cost, dropped] = [16, 17].map(|field| u64::from_le_bytes(profile.as_chunks().0[field]));
    assert!(probe_cost > 0 && dropped == 1);
}

#[test]
fn sigkill_keeps_the_times_of_a_program_that_hangs() {
    for probe in TIMED {
        let folder = timed(probe);
        let mut node = folder.script(&format!("{OPENING} host = () => fs.writeSync(1, 'hanging\\n'); wasm.hang();"));
        let mut node = node.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(node.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let expected = calls([("hang", 1), ("leaf", 1)]);
        let is_saved = (0..100).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            folder.calls() == expected
        });
        node.kill().unwrap();
        node.wait().unwrap();
        assert!(is_saved && folder.calls() == expected);
        assert!(stacks(&folder).contains("hang;leaf"));
    }
}
