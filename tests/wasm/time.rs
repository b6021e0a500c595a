//! The `time` probe, mostly on a clock that the test moves, so that every call has a known length.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;
use support::Run;

use crate::folder::{Folder, calls, host, row};

const SPEND: &str = r#"(import "env" "spend" (func $spend (param i32)))"#;
const OPENING: &str =
    "const make = async () => (await WebAssembly.instantiate(bytes, { env: { spend } })).instance.exports;
    const wasm = await make();";

fn timed(functions: &str) -> Folder {
    let folder = Folder::with_wat(&format!("{SPEND} {functions}"));
    folder.rewrite("time", &[]);
    folder
}

#[track_caller]
fn assert_near(figure: &Value, expected: f64, percent: f64) {
    let figure = figure.as_f64().unwrap();
    assert!((figure - expected).abs() <= expected * percent / 100.0, "{figure} is not within {percent}% of {expected}");
}

#[test]
fn times_and_percentiles_are_those_of_the_calls_without_the_probes() {
    let folder = timed(
        r#"(func $work (param i32) (call $spend (local.get 0)))
           (func $request (export "request") (param i32) (call $spend (i32.const 7000)) (call $work (local.get 0)))"#,
    );
    // Two instances share the work, and what came before the reset is gone.
    let script = "const other = await make();
        for (let n = 0; n < 3000; n++) wasm.request(9000);
        instrument['out.wasm'].reset();
        for (let n = 1; n <= 5000; n++) [wasm, other][n % 2].request(n * 1000);";
    folder.clocked_script(1, &format!("{OPENING} {script}")).succeeds();
    let report = folder.report("json").json();
    assert_eq!(folder.calls(), calls([("request", 5000), ("work", 5000)]));
    let (request, work) = (row(&report, "request"), row(&report, "work"));
    for (key, expected) in [("p50_ns", 2.5e6), ("p90_ns", 4.5e6), ("p99_ns", 4.95e6)] {
        assert_near(&work[key], expected, 3.2);
    }
    assert_near(&work["max_ns"], 5e6, 0.001);
    assert_near(&work["self_ns"], 12_502_500e3, 0.001);
    assert_near(&request["self_ns"], 35e6, 0.1);
    assert_eq!(work["estimated"], false);
    assert!(report["time"]["overhead_ns"].as_u64().unwrap() >= 10_000 * 200);
}

/// The chain is longer than the module's list of skipped calls.
#[test]
fn tiny_hot_functions_are_counted_exactly_and_estimated_and_hide_no_slow_callee() {
    let link = |n| format!("(func $link{n} (param i32) (call $link{} (local.get 0)))", n + 1);
    let folder = timed(&format!(
        r#"{} (func $link30 (param i32) (if (local.get 0) (then (call $slow))))
           (func $slow (call $spend (i32.const 30000000)))
           (func $tiny (call $spend (i32.const 20)))
           (func $small (call $spend (i32.const 100)) call $tiny call $tiny)
           (func $run (export "run") (local $n i32)
             (loop (call $spend (i32.const 60)) call $small
               (call $link0 (i32.eq (local.get $n) (i32.const 765432)))
               (br_if 0 (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 1000000)))))"#,
        String::from_iter((0..30).map(link))
    ));
    folder.clocked_script(1, &format!("{OPENING} wasm.run();")).succeeds();
    let report = folder.report("json").json();
    for (name, calls, self_ns, p50_ns) in [("tiny", 2_000_000, 40e6, 20.0), ("small", 1_000_000, 100e6, 140.0)] {
        let function = row(&report, name);
        assert_eq!((&function["calls"], &function["estimated"]), (&calls.into(), &true.into()));
        assert!(function["timed_calls"].as_u64().unwrap() < calls / 100, "{function}");
        assert_near(&function["self_ns"], self_ns, 1.0);
        assert_near(&function["p50_ns"], p50_ns, 5.0);
    }
    assert_near(&row(&report, "run")["self_ns"], 60e6, 2.0);
    assert_near(&row(&report, "slow")["max_ns"], 30e6, 0.001);
    assert_eq!(row(&report, "link17")["calls"], 1_000_000);
    let chain = String::from_iter((0..=30).map(|n| format!("link{n};")));
    support::assert_has(&folder.report("folded").stdout, &format!("run;{chain}slow "));

    // A browser's clock shows no single call of these, and still gives their sum. Its step is no multiple of the
    // time that a reading takes, since a real one keeps no rhythm with the program.
    folder.remove_profiles();
    folder.clocked_script(4970, &format!("{OPENING} wasm.run();")).succeeds();
    let report = folder.report("json").json();
    assert_eq!(report["time"]["resolution_ns"], 5000);
    assert_near(&row(&report, "small")["total_ns"], 140e6, 25.0);
}

#[test]
fn a_function_that_is_often_or_newly_slow_is_timed() {
    let folder = timed(
        r#"(func $uneven (export "uneven") (param i32) (call $spend (local.get 0)))
           (func $changes (export "changes") (param i32) (call $spend (local.get 0)))
           (func $flush (call $spend (i32.const 1000000000)))
           (func $append (export "append") (param i32) (if (i32.eqz (local.get 0)) (then call $flush)))"#,
    );
    let script = "for (let n = 0; n < 100000; n++) wasm.uneven(n % 200 ? 10 : 50000);
        for (let n = 0; n < 100000; n++) wasm.changes(n < 98000 ? 10 : 1e6);
        for (let n = 0; n < 100000; n++) wasm.append(n);";
    folder.clocked_script(1, &format!("{OPENING} {script}")).succeeds();
    let report = folder.report("json").json();
    assert_eq!(row(&report, "uneven")["timed_calls"], 100_000);
    assert_near(&row(&report, "changes")["total_ns"], 2e9, 5.0);
    assert_near(&row(&report, "changes")["p99_ns"], 1e6, 5.0);
    // One slow callee does not make it so.
    assert!(row(&report, "append")["timed_calls"].as_u64().unwrap() < 5000);
}

#[test]
fn paths_take_bounded_space_and_lose_no_time() {
    let fork = |name| {
        format!(
            r#"(func ${name} (export "{name}") (param i32) (call $spend (i32.const 10000))
                 (if (local.get 0) (then (call $left (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))
                                         (call $right (local.get 0)))))"#
        )
    };
    let dive = r#"(func $dive (export "dive") (param i32) (call $spend (i32.const 10000))
                    (if (local.get 0) (then (call $dive (i32.sub (local.get 0) (i32.const 1))))))"#;
    let folder = timed(&format!("{} {} {dive}", fork("left"), fork("right")));
    folder.clocked_script(1, &format!("{OPENING} wasm.dive(2999); wasm.left(16);")).succeeds();
    assert_eq!(folder.calls(), calls([("dive", 3000), ("left", 65_536), ("right", 65_535)]));
    assert!(std::fs::metadata(&folder.profiles()[0]).unwrap().len() < 2_100_000);
    let report = folder.report("json").json();
    assert_eq!(report["time"]["pruned"], true);
    for (name, calls) in [("dive", 3000.0), ("left", 65_536.0), ("right", 65_535.0)] {
        assert_near(&row(&report, name)["self_ns"], calls * 1e4, 0.1);
    }
}

/// The clock is the real one. A busy machine lengthens some calls, but not half of them.
#[test]
fn a_program_that_never_yields_gives_windows_and_a_profile_when_killed() {
    let folder = timed(
        r#"(func $warm_up (call $spend (i32.const 1000))) (func $serve (call $spend (i32.const 100000)))
           (func $stuck (export "stuck") (call $spend (i32.const -1)))
           (func $run (export "run") call $warm_up (loop call $serve (br 0)))"#,
    );
    let spend =
        "const spend = (ns) => { for (const end = performance.now() + (ns >>> 0) / 1e6; performance.now() < end; ); };";
    for entry in ["run", "stuck"] {
        let mut node = folder.script(&format!("{spend} {OPENING} fs.writeSync(1, '\\n'); for (;;) wasm.{entry}();"));
        let mut node = node.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(node.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let has_started = (0..1000).any(|_| folder.calls().contains_key(entry));
        let window = folder.tool().args(["report", ".", "--window", "500ms", "--format", "json"]).outcome();
        node.kill().unwrap();
        node.wait().unwrap();
        assert!(has_started, "{}", window.stderr);
        let (window, whole) = (window.json(), folder.report("json").json());
        let total = |report: &Value| row(report, entry)["total_ns"].as_u64().unwrap();
        assert!((1..=total(&whole)).contains(&total(&window)), "{window}");
        if entry == "run" {
            assert_eq!([&window, &whole].map(|report| &row(report, "warm_up")["calls"]), [0, 1]);
            assert_near(&row(&window, "serve")["p50_ns"], 1e5, 5.0);
        }
        folder.remove_profiles();
    }
}

#[test]
fn a_page_and_its_worker_are_timed_on_the_browser_s_coarse_clock() {
    let folder = Folder::with_wat(
        r#"(global $sum (export "sum") (mut i32) (i32.const 0))
           (func $tiny (global.set $sum (i32.add (global.get $sum) (i32.const 1))))
           (func $run (export "run") (loop call $tiny (br_if 0 (i32.ne (global.get $sum) (i32.const 5000000)))))"#,
    );
    folder.rewrite("time", &[]);
    support::offline("node", folder.path("")).arg(host("browse.mjs")).arg("chromium").succeeds();
    assert_eq!(folder.calls(), calls([("run", 2), ("tiny", 10_000_000)]));
    let report = folder.report("json").json();
    assert_eq!([&report["time"]["threads"], &report["time"]["resolution_ns"]], [2, 100_000]);
    assert!(row(&report, "tiny")["timed_calls"].as_u64().unwrap() < 5_000_000, "{report}");
    assert!(row(&report, "run")["total_ns"].as_u64().unwrap() > 0);
}
