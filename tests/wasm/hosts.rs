//! The examples, and hosts other than a Node script with the loader.

use support::Run;

use crate::folder::{Folder, calls};

const TARGET: [&str; 3] = ["--release", "--target", "wasm32-unknown-unknown"];

#[test]
fn the_game_reports_its_counts_and_tells_its_logger_the_labels() {
    let folder = Folder::empty();
    support::copy_folder(support::repository("examples/wasm-game"), folder.path(""));
    folder.tool().with_cross_rust().arg("run").args(TARGET).succeeds();
    let report = folder.tool().with_cross_rust().args(["report", "--format", "json"]).succeeds().json();
    let label = |name: &str| report["labels"].as_array().unwrap().iter().find(|label| label["name"] == name).unwrap();
    assert_eq!(["physics", "audio", "cheats"].map(|name| &label(name)["calls"]), [105, 5, 0]);

    folder.tool().with_cross_rust().args(["build", "--probe", "log"]).args(TARGET).succeeds();
    let module = "target/wasm32-unknown-unknown/release/instrumented/wasm-game.wasm";
    let log = folder.node().args(["log.mjs", module]).succeeds().stdout;
    let expected = "first call of wasm_game::frame (wasm_game)\nfirst call of wasm_game::physics::fall (physics)\n\
                    first call of wasm_game::audio::thud (audio)\nfirst call of wasm_game::physics::bounce (physics)\n";
    assert!(log.ends_with(expected), "{log}");
}

#[test]
fn wasmtime_reads_the_counts_after_an_exit_or_a_trap() {
    let folder = Folder::with_c("tests/wasm/programs/command.c", &[]);
    folder.rewrite("count", &["--functions", "show"]);
    let run = |args: &[&str]| {
        let mut python = folder.command("python3");
        python.env("PYTHONPATH", support::installed("wasmtime"));
        python.arg(support::repository("examples/wasmtime-host/run.py")).arg("out.wasm").args(args).outcome()
    };
    let outcome = run(&["3", "4"]);
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(2), "9\n16\n"), "{}", outcome.stderr);
    assert!(run(&["-1"]).stderr.contains("unreachable"));
    assert_eq!(folder.calls(), calls([("show", 3)]));
}

#[test]
fn the_runner_passes_on_arguments_output_and_status() {
    let folder = Folder::with_c("tests/wasm/programs/command.c", &[]);
    let runner = std::fs::read_to_string(support::repository("templates/run-wasm.mjs")).unwrap();
    let run = |args: &[&str]| {
        folder.node().args(["--input-type=module", "--eval", &runner, "--", "out.wasm"]).args(args).outcome()
    };
    for probe in ["count", "hooks", "trace"] {
        folder.rewrite(probe, &["--functions", "show"]);
        let outcome = run(&["3", "--version"]);
        assert_eq!((outcome.status.code(), &*outcome.stdout, &*outcome.stderr), (Some(2), "9\n0\n", ""));
        assert_eq!(run(&["-1"]).status.code(), Some(134));
        assert_eq!(folder.calls(), calls([("show", 3)]), "{probe}");
    }

    for (text, why) in [
        (r#"(import "js" "alert" (func)) (func (export "main"))"#, "needs more than WASI"),
        (
            r#"(import "wasi_snapshot_preview1" "sched_yield" (func (result i32))) (import "env" "absent" (func))
               (memory (export "memory") 1) (func (export "_start") call 1)"#,
            "called `env.absent`",
        ),
        ("(func)", "exports neither"),
    ] {
        folder.write("in.wasm", wat::parse_str(text).unwrap());
        folder.rewrite("count", &[]);
        let error = run(&[]).stderr;
        assert!(error.contains(why) && error.contains("node --import"), "{error}");
    }
}
