//! The flight recorder: `trace-keep = "last"` and `trace-min`, on a clock that the test moves.

use serde_json::Value;
use support::Run;

use crate::folder::{Folder, calls};

/// The `n`th request takes `n` µs in `step` if `n` is a multiple of 1,000, and else next to nothing.
const MODULE: &str = r#"
    (import "env" "spend" (func $spend (param i32)))
    (func $tiny (call $spend (i32.const 10)))
    (func $step (param $n i32) call $tiny
      (if (i32.eqz (i32.rem_u (local.get $n) (i32.const 1000))) (then (call $spend (i32.mul (local.get $n) (i32.const 1000))))))
    (func $request (param i32) (call $step (local.get 0)) call $tiny)
    (func $serve (export "serve") (local $n i32)
      (loop (call $request (local.tee $n (i32.add (local.get $n) (i32.const 1))))
            (br_if 0 (i32.ne (local.get $n) (i32.const 50000)))))"#;

/// Gives the timeline's events from the file that the loader keeps, having checked that `profile()` has the same.
/// Without `has_files` the loader runs as in a page, and there is only that.
fn record(flags: &[&str], has_files: bool) -> Vec<Value> {
    let folder = Folder::with_wat(MODULE);
    folder.rewrite("trace", flags);
    let script = "(await WebAssembly.instantiate(bytes, { env: { spend } })).instance.exports.serve();
        fs.writeFileSync('asked', instrument['out.wasm'].profile());";
    let mut node = folder.clocked_script(1, script);
    if !has_files {
        let loader = String::from_utf8(folder.read("out.wasm.mjs")).unwrap();
        folder.write("out.wasm.mjs", format!("delete process.getBuiltinModule;\n{loader}"));
    }
    node.succeeds();
    let timeline = |profile: &str| {
        let report = folder.tool().args(["report", profile, "--format", "chrome"]).succeeds().json();
        report["traceEvents"].as_array().unwrap().clone()
    };
    if !has_files {
        return timeline("asked");
    }
    assert_eq!(folder.calls(), calls([("serve", 1), ("request", 50_000), ("step", 50_000), ("tiny", 100_000)]));
    assert!(std::fs::metadata(&folder.profiles()[0]).unwrap().len() < 6000);
    let events = timeline(".");
    assert_eq!(lengths(&events, "step"), lengths(&timeline("asked"), "step"));
    events
}

/// The whole milliseconds of each call of a function, in order.
fn lengths(events: &[Value], name: &str) -> Vec<u64> {
    let times = Vec::from_iter(events.iter().filter(|it| it["name"] == name).map(|it| it["ts"].as_f64().unwrap()));
    times.chunks(2).map(|call| (call[1] - call[0]) as u64 / 1000).collect()
}

#[test]
fn the_latest_events_are_kept_under_their_callers() {
    for has_files in [true, false] {
        let events = record(&["--trace-keep", "last", "--trace-limit", "4096"], has_files);
        let steps = lengths(&events, "step");
        assert!((30..64).contains(&steps.len()) && steps.last() == Some(&50), "{steps:?}");
        assert_eq!(lengths(&events, "serve"), [50]);
    }
}

/// The chunks are so small that calls often span two.
#[test]
fn short_calls_leave_no_events_and_threads_have_names() {
    let events = record(&["--trace-min", "100us", "--trace-limit", "4096"], true);
    assert_eq!(["step", "request"].map(|name| lengths(&events, name)), [0, 1].map(|_| Vec::from_iter(1..=50)));
    assert_eq!((lengths(&events, "serve").len(), lengths(&events, "tiny").len()), (1, 0));
    assert!(events.iter().any(|event| event["name"] == "thread_name" && event["args"]["name"] == "main"));

    let events = record(&["--trace-min", "100us", "--trace-keep", "last", "--trace-limit", "600"], true);
    let steps = lengths(&events, "step");
    assert!(steps.ends_with(&[48, 49, 50]) && steps.len() < 12 && lengths(&events, "tiny").is_empty(), "{steps:?}");
}
