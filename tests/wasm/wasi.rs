//! `save = "wasi"`, and `run` on a file.

use support::{Run, assert_has, assert_has_all};
use wasmparser::{Parser, Payload};

use crate::folder::{Folder, calls, host};

const SAVE: [&str; 2] = ["--save", "wasi"];

#[test]
fn a_command_saves_what_the_loader_would_however_it_ends() {
    let folder = Folder::with_c("tests/wasm/programs/command.c", &["-g"]);
    // It returns, exits and aborts.
    let runs = [(&[][..], 0, ""), (&["3", "4"][..], 2, "9\n16\n"), (&["5", "-1"][..], 134, "25\n")];
    for probe in ["count", "lines"] {
        let mut counts = Vec::new();
        for flags in [&[][..], &SAVE] {
            folder.rewrite(probe, flags);
            // The C library flushes its first line at once, and so the abort loses none.
            for (args, status, output) in runs {
                let outcome = folder.tool().args(["run", "out.wasm", "-q", "--"]).args(args).outcome();
                assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(status), output), "{}", outcome.stderr);
            }
            assert_eq!(folder.calls()["show"], 4);
            counts.push(folder.take_counts());
        }
        assert_eq!(counts[0], counts[1], "{probe}");
    }

    let wasmtime = |args: &str| folder.engine("wasmtime", args).outcome();
    let homeless = wasmtime("out.wasm 3 4");
    assert_eq!((homeless.status.code(), &*homeless.stdout, homeless.stderr.lines().count()), (Some(2), "9\n16\n", 1));
    assert_has(&homeless.stderr, "no preopened folder");
    std::fs::create_dir_all(folder.path("near/far")).unwrap();
    for (flags, place, warns) in [
        ("--dir near::/other --dir .", "", false),
        ("--dir near::/other", "near", false),
        ("--dir . --dir near::/out/ --env INSTRUMENT_PROFILE_DIR=/out/far", "near/far", false),
        ("--dir . --dir near::/out --env INSTRUMENT_PROFILE_DIR=/outer", "", true),
    ] {
        let stderr = wasmtime(&format!("{flags} out.wasm 7")).stderr;
        assert_eq!(stderr.contains("INSTRUMENT_PROFILE_DIR"), warns, "{stderr}");
        assert_eq!(folder.calls()["show"], 1);
        folder.command("sh").args(["-c", &format!("rm ./{place}/out.wasm.*.iprof")]).succeeds();
    }
    folder.write(
        "host.mjs",
        r#"import fs from "node:fs"; import { WASI } from "node:wasi";
        const wasi = new WASI({ version: "preview1", args: ["app", "6"], preopens: { ".": "." } });
        const module = new WebAssembly.Module(fs.readFileSync("out.wasm"));
        wasi.start(new WebAssembly.Instance(module, { wasi_snapshot_preview1: wasi.wasiImport }));"#,
    );
    for (engine, flags) in [("deno/bin/deno", &["run", "--allow-all"][..]), ("bun/bin/bun", &[])] {
        assert_eq!(folder.command(support::installed(engine)).args(flags).arg("host.mjs").outcome().stdout, "36\n");
    }
    assert_eq!(folder.calls()["show"], 2);
    // A stack trace still has the right names, though every function has moved.
    assert_has_all(&wasmtime("out.wasm -1").stderr, &["!abort\n", "!show\n"]);
}

/// Refers to functions in every way that there is, and fills its memory.
const TANGLE: &str = r#"(module
  (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (type $plain (func))
  (memory (export "memory") 1 1)
  (table $listed 4 funcref)
  (table $filled 1 funcref (ref.func $initial))
  (global $held funcref (ref.func $global))
  (elem (table $listed) (i32.const 0) func $element $exit)
  (elem (table $listed) (i32.const 2) funcref (ref.func $expression))
  (elem declare func $referenced)
  (data (i32.const 16) "own data")
  (start $fill)
  (func $element) (func $expression) (func $initial) (func $global) (func $referenced) (func $last)
  (func $tail (return_call $last))
  (func $fill (local $at i32)
    (loop $words
      (i32.store offset=32 (local.get $at) (i32.mul (local.get $at) (i32.const 0x9e3779b1)))
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (i32.lt_u (local.get $at) (i32.const 65000)) (@metadata.code.branch_hint "\01") br_if $words))
  (func $use (param funcref) (table.set $listed (i32.const 3) (local.get 0)) (call_indirect $listed (i32.const 3)))
  (func $main (export "_start")
    (drop (call $close (i32.const 3)))
    (call_indirect $listed (i32.const 0)) (call_indirect $listed (i32.const 2)) (call_indirect $filled (i32.const 0))
    (call $use (global.get $held)) (call $use (ref.func $referenced)) (call $tail)
    (call_indirect $listed (param i32) (i32.const 9) (i32.const 1))))"#;

fn imports(module: &[u8]) -> u32 {
    let count = |payload| if let Ok(Payload::ImportSection(section)) = payload { section.count() } else { 0 };
    Parser::new(0).parse_all(module).map(count).sum()
}

#[test]
fn saving_leaves_the_programs_memory_and_descriptors_as_they_were() {
    let folder = Folder::with_wat(TANGLE).in_new_node();
    let run = |module: &str| folder.node().arg(host("ending.mjs")).arg(module).succeeds();
    let original = run("in.wasm");
    assert_eq!((&original.json()["status"], original.json()["open"].to_string()), (&9.into(), "[4]".into()));
    let once = ["element", "expression", "initial", "global", "referenced", "last", "tail", "fill", "main"];
    let mut expected = calls(once.map(|name| (name, 1)));
    expected.insert("use".into(), 2);
    for probe in ["count", "lines"] {
        assert!(!folder.rewrite(probe, &SAVE).stderr.contains("warning"));
        assert_eq!(run("out.wasm"), original, "{probe}");
        assert_eq!(folder.calls(), expected, "{probe}");
    }
    // The hint and the names of locals and labels are those of the same function as before.
    let text = folder.engine("jco", "print out.wasm").succeeds().stdout;
    let fill = text.split("\n  (func $").find(|function| function.starts_with("fill")).unwrap();
    assert_has_all(fill, &["$at", "loop $words", "branch_hint"]);

    folder.rewrite("count", &[]);
    assert_eq!(imports(&folder.read("out.wasm")), 2);

    folder.rewrite("lines", &["--save", "wasi", "--embed-names=false"]);
    run("out.wasm");
    assert!(!folder.read("out.wasm").windows(10).any(|bytes| bytes == b"referenced"));
    assert_has(&folder.tool().args(["report", "."]).fails().stderr, "holds no names");
    assert_has(
        &folder.tool().args(["report", ".", "--symbols", "out.wasm.symbols.json"]).succeeds().stdout,
        "referenced",
    );
}

#[test]
fn what_cannot_save_is_refused() {
    let start = r#"(func (export "_start"))"#;
    for (probe, text, why) in [
        ("trace", format!(r#"(memory (export "memory") 1) {start}"#), "only with the probes `count` and `lines`"),
        ("count", r#"(memory (export "memory") 1) (func)"#.to_owned(), "exports no `_start`"),
        ("count", format!(r#"(memory (export "memory") 1 1 shared) {start}"#), "other threads"),
        ("count", format!(r#"(memory (export "memory") i64 1) {start}"#), "32-bit addresses"),
        ("count", format!("(memory 1) {start}"), "exported as `memory`"),
    ] {
        let folder = Folder::with_wat(&text);
        assert_has_all(&folder.rewriting(probe, &SAVE).fails().stderr, &["in.wasm", why, "--save loader"]);
        assert!(!folder.path("out.wasm").exists());
    }
}

#[test]
fn run_takes_a_file_and_reports_that_run_alone() {
    let folder = Folder::with_c("tests/wasm/programs/command.c", &[]);
    let source = support::repository("tests/wasm/programs/command.c");
    folder.command("gcc").args(["-O1", "-o", "native"]).arg(source).succeeds();
    let tool = |line: &str| {
        let mut tool = folder.tool();
        tool.args(line.split(' ')).env("INSTRUMENT_PROFILE_DIR", "profiles");
        tool
    };
    for (runs, (input, output)) in
        (1..).zip([("native --profile-per build", "counted"), ("in.wasm --embed-names=false", "out.wasm.br")])
    {
        tool(&format!("rewrite {input} -o {output} --functions show")).succeeds();
        let short = tool(&format!("run {output} 2")).outcome();
        assert_eq!((short.status.code(), &*short.stdout), (Some(1), "4\n"), "{}", short.stderr);
        assert_has_all(&short.stderr, &["1 call", "show", "profiles/"]);
        assert_eq!(tool(&format!("run {output} -o run.json -- 3 -o --")).outcome().stdout, "9\n0\n0\n");
        assert_eq!(support::read_json(folder.path("run.json"))["functions"][0]["calls"], 3);
        assert_eq!(std::fs::read_dir(folder.path("profiles")).unwrap().count(), 2 * runs);
    }
    assert_has(&tool("run native").fails().stderr, "`native` is not instrumented");
    assert_has(&tool("run absent").fails().stderr, "cannot read `absent`");
    assert_has(&tool("run out.wasm.br").env("PATH", "").fails().stderr, "`node`, which is not on PATH");
    std::fs::remove_file(folder.path("out.wasm.br.mjs")).unwrap();
    assert_has(&tool("run out.wasm.br").fails().stderr, "out.wasm.br.mjs` is missing");
}

#[test]
fn cargo_commands_keep_the_users_runner() {
    let folder = Folder::empty();
    std::fs::create_dir(folder.path("src")).unwrap();
    folder.write("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]");
    folder.write(
        "src/main.rs",
        r#"fn step() { println!("{:?} {:?}", std::env::var("BY"), std::env::args().nth(1)) }
        fn main() { step(); step() }
        #[test] fn steps() { step() }"#,
    );
    let engines = folder.engine_folder("wasmtime");
    support::write_script(engines.join("other-engine"), r#"exec wasmtime --dir . "$@""#);
    let tool = |line: &str, runner: &str| {
        let mut tool = folder.tool();
        tool.with_cross_rust().first_on_path(&engines).env("CARGO_BUILD_TARGET", "wasm32-wasip1");
        tool.env("CARGO_TARGET_WASM32_WASIP1_RUNNER", runner).args(line.split(' '));
        tool
    };
    let steps = || {
        let report = tool("report --format json --filter app::step", "none").succeeds().json();
        report["functions"][0]["calls"].clone()
    };
    const RUNNER: &str = "wasmtime run --env BY=runner";
    assert_has(&tool("run", RUNNER).succeeds().stderr, "using Node");
    for (line, runner, by, calls) in [
        ("run --save wasi", RUNNER, "runner", 2),
        ("test --save wasi -- --nocapture", RUNNER, "runner", 1),
        ("run --save wasi", "other-engine --env BY=other", "other", 2),
    ] {
        assert_has(&tool(line, runner).succeeds().stdout, &format!("Ok(\"{by}\")"));
        assert_eq!((steps(), folder.profiles().len()), (calls.into(), 0), "{line}");
    }

    // In a project, even an instrumented file is an argument for the project's program.
    let output = "target/wasm32-wasip1/debug/instrumented/app.wasm";
    assert_has(&tool(&format!("run-file {output}"), RUNNER).succeeds().stdout, "None");
    let passed_on = tool(&format!("run --save wasi {output}"), RUNNER).succeeds();
    assert!(passed_on.stdout.contains(output) && passed_on.stderr.contains("run-file"), "{passed_on:?}");

    // This is how `wasm32-wasip2` links, for which the tests have no standard library.
    let mut component = tool("run --probe lines", RUNNER);
    let flags = "-Clinker=wasm-component-ld -Clinker-flavor=wasm-ld";
    assert_has(&component.env("RUSTFLAGS", flags).succeeds().stdout, "Ok(\"runner\")");
    assert_eq!((steps(), &folder.read(output)[6..8]), (2.into(), &[1, 0][..]));
    let early = tool("run --target wasm32-wasip2 --probe trace", RUNNER).fails().stderr;
    assert!(early.contains("`count` and `lines`") && !early.contains("Compiling"), "{early}");
}
