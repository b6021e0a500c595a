//! Every probe on each kind of module.

use support::Run;

use crate::folder::{Folder, PROBES, as_calls, calls, host};

fn exits() -> Folder {
    // The case is in the folded form of legacy `try`, which wabt reads.
    let folder = Folder::empty();
    let case = support::repository("tests/cases/wasm/exits.wat");
    let flags = ["--enable-exceptions", "--enable-tail-call", "--debug-names", "-o", "in.wasm"];
    folder.command("wat2wasm").args(flags).arg(case).succeeds();
    folder
}

#[test]
fn every_way_out_has_an_exit() {
    let once = ["by_return", "by_br", "by_br_if", "by_br_table", "by_tail_call", "by_indirect_tail_call"];
    let mut expected = calls([("leaf", 3), ("two_results", 1), ("throws", 1), ("catches", 1), ("run", 1)]);
    expected.extend(once.map(|name| (name.to_owned(), 1)));
    exits().check_every_probe(&expected);
}

#[test]
fn count_needs_nothing_from_the_host() {
    let folder = exits();
    folder.rewrite("count", &["--functions", "leaf"]);
    let script = "const { exports } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync('out.wasm')));
        console.log(exports.run(), ...[0, 1, 128, -1].map((id) => exports.__instrument_calls(id)))";
    assert_eq!(folder.node().args(["-e", script]).succeeds().stdout, "63 3n 0n 0n 0n\n");
}

#[test]
fn tail_calls_stay_tail_calls() {
    let folder = Folder::with_wat(
        r#"(func $down (param i32) (result i32)
             (if (i32.eqz (local.get 0)) (then (return (i32.const 9))))
             (return_call $down (i32.sub (local.get 0) (i32.const 1))))
           (func $run (export "run") (result i32) (call $down (i32.const 200000)))"#,
    );
    folder.check_every_probe(&calls([("down", 200_001), ("run", 1)]));
}

#[test]
fn legacy_exceptions_leave_through_delegate_rethrow_and_the_host() {
    let folder = Folder::with_wat(
        r#"(import "env" "fail" (func $fail))
           (tag $oops (param i32))
           (func $throws (throw $oops (i32.const 4)))
           (func $delegates block try call $throws delegate 1 end)
           (func $rethrows try call $delegates catch_all block rethrow 1 end end)
           (func $catches (result i32 i32) try (result i32) call $rethrows i32.const 0 catch $oops end i32.const 1)
           (func $fails (call $fail))
           (func $run (export "run") (if (i32.eq (i32.add (call $catches)) (i32.const 5)) (then (call $fails))))"#,
    );
    folder.check_every_probe(&calls(["throws", "delegates", "rethrows", "catches", "fails", "run"].map(|f| (f, 1))));
}

#[test]
fn try_table_may_catch_to_the_outermost_label() {
    let folder = Folder::with_wat(
        r#"(tag $oops (param i32))
           (func $throws (throw $oops (i32.const 4)))
           (func $passes (result i32 i64) (call $throws) (i32.const 0) (i64.const 0))
           (func $run (export "run") (result i32) (try_table (catch $oops 0) (call $passes) drop drop) (i32.const 0))"#,
    );
    folder.in_new_node().check_every_probe(&calls([("throws", 1), ("passes", 1), ("run", 1)]));
}

#[test]
fn a_module_that_only_throws_balances_its_hooks() {
    let folder =
        Folder::with_wat(r#"(tag $oops) (func $throws (throw $oops)) (func $run (export "run") call $throws)"#);
    folder.check_every_probe(&calls([("throws", 1), ("run", 1)]));
    assert!(folder.rewrite("hooks", &[]).stderr.contains("legacy `try`"));
}

#[test]
fn gc_branches_are_exits() {
    let folder = Folder::with_wat(
        r#"(type $box (struct (field i32)))
           (type $make (func (result (ref $box))))
           (elem declare func $make)
           (func $make (type $make) (struct.new $box (i32.const 6)))
           (func $by_ref (type $make) (return_call_ref $make (ref.func $make)))
           (func $by_cast (param anyref) (result (ref $box)) (br_on_cast 0 anyref (ref $box) (local.get 0)) unreachable)
           (func $by_failed_cast (param anyref) (result anyref)
             (br_on_cast_fail 0 anyref (ref i31) (local.get 0)) unreachable)
           (func $by_non_null (param anyref) (result (ref any)) (br_on_non_null 0 (local.get 0)) unreachable)
           (func $by_null (br_on_null 0 (ref.null any)) unreachable)
           (func $run (export "run") (result i32)
             (call $by_null)
             (struct.get $box 0 (call $by_cast (call $by_non_null (call $by_failed_cast (call $by_ref))))))"#,
    );
    let functions = ["make", "by_ref", "by_cast", "by_failed_cast", "by_non_null", "by_null", "run"];
    folder.in_new_node().check_every_probe(&calls(functions.map(|name| (name, 1))));
}

#[test]
fn simd_atomics_several_memories_and_a_start_function() {
    let folder = Folder::with_wat(
        r#"(memory $wide i64 1) (memory $shared 1 1 shared)
           (func $start (i32.atomic.store $shared (i32.const 8) (i32.const 5)))
           (start $start)
           (func $splat (result v128) (i32x4.splat (i32.atomic.rmw.add $shared (i32.const 8) (i32.const 1))))
           (func $run (export "run") (result i32)
             (v128.store $wide (i64.const 16) (i32x4.add (call $splat) (call $splat)))
             (i32.load $wide (i64.const 20)))"#,
    );
    folder.in_new_node().check_every_probe(&calls([("start", 1), ("splat", 2), ("run", 1)]));
}

#[test]
fn functions_without_names_go_by_export_or_input_index() {
    let folder = Folder::with_wat(r#"(import "env" "fail" (func)) (func) (func (export "run") call 1 call 1)"#);
    folder.check_every_probe(&calls([("wasm-function[1]", 2), ("run", 1)]));
    support::assert_has(&folder.rewrite("hooks", &[]).stderr, "`--names`");
    folder.write("names.txt", "0:fail\n1:helper\n2:run\n");
    assert!(!folder.rewrite("hooks", &["--names", "names.txt"]).stderr.contains("`--names`"));
    let run = folder.mapped("run");
    assert_eq!([&run["id"], &run["before"]["index"], &run["after"]["index"]], [2, 2, 4]);
}

#[test]
fn a_module_without_functions_stays_valid() {
    let folder = Folder::with_wat("(module)");
    for probe in PROBES {
        folder.rewrite(probe, &[]);
        folder.script("await WebAssembly.instantiate(bytes)").succeeds();
        assert_eq!(folder.calls(), calls([]));
    }
}

#[test]
fn the_logger_takes_its_configured_name_and_reuses_an_import() {
    let folder = Folder::with_wat(
        r#"(import "game" "note" (func $note (param i32 i32)))
           (func $run (export "run") (call $note (i32.const 70) (i32.const 80)))"#,
    );
    folder.rewrite("log", &["--logger-module", "game", "--logger-name", "note"]);
    let script = "const { module, instance } = await WebAssembly.instantiate(bytes, { game: { note: console.log } });
        instance.exports.run();
        console.log(WebAssembly.Module.imports(module).length)";
    assert_eq!(folder.script(script).succeeds().stdout, "1 0\n70 80\n1\n");
}

#[test]
fn callbacks_in_the_module_do_not_recurse() {
    let folder = Folder::with_wat(
        r#"(global $events (mut i32) (i32.const 0))
           (table funcref (elem $add))
           (func $add (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
           (func $log_execution (export "__cyg_profile_func_enter") (param i32 i32)
             (global.set $events (call_indirect (param i32 i32) (result i32) (global.get $events) (i32.const 1) (i32.const 0))))
           (func $__cyg_profile_func_exit (param i32 i32)
             (global.set $events (call $add (global.get $events) (i32.const 100))))
           (func $run (export "run") (result i32) (drop (call $add (i32.const 1) (i32.const 2))) (global.get $events))"#,
    );
    for (probe, events) in [("log", "2"), ("hooks", "102")] {
        folder.rewrite(probe, &[]);
        let seen = folder.observe();
        assert_eq!(seen["result"], events);
        assert_eq!([as_calls(&seen["logged"]), as_calls(&seen["entered"])], [calls([]), calls([])]);
        assert_eq!(folder.calls(), calls([("add", 1), ("run", 1)]));
        assert_eq!(folder.mapped("log_execution")["reason"], "the probes call it");
    }
}

#[test]
fn a_logger_in_the_module_never_interrupts_what_it_calls() {
    let folder = Folder::with_wat(
        r#"(global $locked (mut i32) (i32.const 0))
           (func $split)
           (func $malloc
             (if (global.get $locked) (then unreachable))
             (global.set $locked (i32.const 1)) (call $split) (global.set $locked (i32.const 0)))
           (func $log_execution (param i32 i32) (call $malloc))
           (func $run (export "run") (result i32) (call $malloc) (i32.const 8))"#,
    );
    folder.rewrite("log", &[]);
    assert_eq!(folder.observe()["result"], "8");
    assert_eq!(folder.calls(), calls([("malloc", 1), ("run", 1)]));
    assert_eq!(folder.mapped("split")["status"], "skipped");
}

/// The functions have no names, and the exports are wrapped as wasm-ld wraps those of a WASI command.
#[test]
fn an_exported_logger_runs_without_the_constructors_and_exit_handlers() {
    let command = |logger: &str| {
        Folder::with_wat(&format!(
            r#"(global (export "starts") (mut i32) (i32.const 0))
               (global (export "logs") (mut i32) (i32.const 0))
               (global (export "ends") (mut i32) (i32.const 0))
               (func (global.set 0 (i32.add (global.get 0) (i32.const 1))))
               (func (param i32 i32) (global.set 1 (i32.add (global.get 1) (i32.const 1))))
               (func (global.set 2 (i32.add (global.get 2) (i32.const 1))))
               (func)
               (func (export "_start") call 0 call 3 call 2)
               (func (export "log_execution") (param i32 i32) call 0 {logger} call 2)"#
        ))
    };
    let folder = command("local.get 0 local.get 1 call 1");
    folder.rewrite("log", &[]);
    let script = "const { _start, starts, logs, ends } = (await WebAssembly.instantiate(bytes)).instance.exports;
        _start();
        console.log(starts.value, logs.value, ends.value)";
    assert_eq!(folder.script(script).succeeds().stdout, "1 4 1\n");
    assert!(command("local.get 0 global.set 1").rewriting("log", &[]).fails().stderr.contains("constructors"));
}

#[test]
fn a_logger_of_the_wrong_type_is_refused() {
    let folder = Folder::with_wat(r#"(func $log_execution (param f32)) (func $run)"#);
    let error = folder.rewriting("log", &[]).fails().stderr;
    assert!(error.contains("`log_execution`") && error.contains("(i32, i32)"), "{error}");
}

#[test]
fn asyncify_resumes_are_not_calls() {
    let folder = Folder::with_wat(
        r#"(import "env" "sleep" (func $sleep))
           (memory (export "memory") 1)
           (func $leaf (i32.store (i32.const 0) (i32.const 1)))
           (func $aside (export "aside") (call $leaf))
           (func $nap (call $sleep))
           (func $run (export "run") (result i32) (call $nap) (call $nap) (i32.const 3))"#,
    );
    let mut wasm_opt = folder.command(support::installed("binaryen/bin/wasm-opt"));
    wasm_opt.args(["in.wasm", "-g", "--asyncify", "--no-inline=*", "-O2", "-o", "in.wasm"]).succeeds();
    let expected = calls([("run", 1), ("nap", 2), ("aside", 4), ("asyncify_start_rewind", 2)]);
    check_resumes(&folder, "asyncify.mjs", &expected);
}

/// Go's convention: the argument says where to resume, and a result of 1 unwinds the stack. `$main` first finds the
/// stack too small, as Go's prologue does, and starts again.
#[test]
fn go_resumes_are_not_calls() {
    let folder = Folder::with_wat(
        r#"(@custom "go:buildid" "x")
           (global $sp (mut i32) (i32.const 64)) (global $g (mut i64) (i64.const 0))
           (memory 1) (data (i32.const 16) "\ff")
           (func $yields (param i32) (result i32) (i32.eqz (local.get 0)))
           (func $main (param i32) (result i32) (local $sp i32)
             (local.set $sp (global.get $sp))
             (if (i32.le_u (local.get $sp) (i32.load offset=16 (i32.wrap_i64 (global.get $g))))
               (then (i64.store (local.get $sp) (i64.const 0x10010000))
                     (global.set $sp (i32.const 4096))
                     (return (i32.const 1))))
             (call $yields (local.get 0)))
           (func $run (export "run") (result i32 i32 i32)
             (call $main (i32.const 0)) (call $main (i32.const 0)) (call $main (i32.const 4)))"#,
    );
    check_resumes(&folder, "observe.mjs", &calls([("run", 1), ("main", 1), ("yields", 1)]));
}

fn check_resumes(folder: &Folder, script: &str, expected: &crate::folder::Calls) {
    let selection: Vec<&str> = expected.keys().flat_map(|name| ["--functions", name]).collect();
    let result = &folder.node().arg(host(script)).arg("in.wasm").succeeds().json()["result"];
    for probe in PROBES {
        folder.rewrite(probe, &selection);
        let seen = folder.node_with_loader().arg(host(script)).arg("out.wasm").succeeds().json();
        assert_eq!((&seen["result"], &folder.calls()), (result, expected), "{probe}");
        if probe == "hooks" {
            assert_eq!([&as_calls(&seen["entered"]), &as_calls(&seen["exited"])], [expected, expected]);
        }
    }
}
