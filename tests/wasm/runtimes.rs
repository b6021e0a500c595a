//! The loader in each JavaScript runtime: Node from 20 to 26, Deno and Bun.

use std::process::Command;

use support::Run;

use crate::folder::{Folder, PROBES, calls};

const TICK: &str = r#"(func $tick (export "tick")) (func $spin (export "spin") (loop (br 0)))"#;
const OPENING: &str =
    "import './out.wasm.mjs'; import fs from 'node:fs'; import { execSync } from 'node:child_process';
    const { tick, spin } = (await WebAssembly.instantiate(fs.readFileSync('out.wasm'))).instance.exports;";

/// The command that runs a script, with the runtime's own flags.
pub fn runtime(folder: &Folder, name: &str, flags: &[&str]) -> Command {
    let mut command = match name {
        "node20" => folder.command("node"),
        "node24" => folder.command(support::installed("node/bin/node")),
        "node26" => folder.command(support::installed("node26/bin/node")),
        _ => folder.command(support::installed(&format!("{name}/bin/{name}"))),
    };
    command.env("DENO_NO_UPDATE_CHECK", "1").env("DENO_DIR", folder.path("cache")).env("DO_NOT_TRACK", "1");
    if name == "deno" {
        command.args(["run", "--no-prompt"]).args(flags.is_empty().then_some("--allow-all"));
    }
    command.args(flags);
    command
}

#[test]
fn every_probe_counts_in_every_runtime_without_a_word() {
    let folder = Folder::with_wat(TICK);
    folder.write("app.mjs", format!("{OPENING} tick(); await new Promise((done) => setTimeout(done, 20)); tick();"));
    for probe in PROBES {
        folder.rewrite(probe, &[]);
        for name in ["node26", "deno", "bun"] {
            assert_eq!(runtime(&folder, name, &[]).arg("app.mjs").succeeds().stderr, "", "{name} {probe}");
        }
        assert_eq!((folder.profiles().len(), folder.calls()), (3, calls([("tick", 6)])), "{probe}");
    }
}

#[test]
fn deno_and_bun_end_as_they_would_and_leave_the_profile() {
    let shared = [
        "tick(); process.exit(3)",
        "tick(); process.exitCode = 4",
        "tick(); throw new Error()",
        "setTimeout(() => { tick(); throw new Error(); })",
        "tick(); Promise.reject(new Error())",
        "process.on('exit', tick)",
        "process.once('exit', () => { tick(); process.exit(5); })",
        "tick(); process.kill(process.pid, 'SIGKILL')",
    ];
    let only_deno = [
        "tick(); Deno.exit(6)",
        "addEventListener('unload', tick); Deno.exit(7)",
        "tick(); Deno.kill(Deno.pid, 'SIGKILL')",
    ];
    let folder = Folder::with_wat(TICK);
    for probe in ["count", "trace"] {
        folder.rewrite(probe, &[]);
        for (name, endings) in [("bun", shared.to_vec()), ("deno", [&shared[..], &only_deno].concat())] {
            for ending in endings {
                folder.write("plain.mjs", format!("const tick = () => {{}}; {ending}"));
                folder.write("app.mjs", format!("{OPENING} {ending}"));
                let [plain, loaded] =
                    ["plain.mjs", "app.mjs"].map(|app| runtime(&folder, name, &[]).arg(app).outcome());
                assert_eq!(loaded.status, plain.status, "{name} {probe} {ending}: {}", loaded.stderr);
                assert_eq!(folder.calls(), calls([("tick", 1)]), "{name} {probe} {ending}");
                folder.remove_profiles();
            }
        }
    }
}

#[test]
fn a_trace_outlives_a_kill_in_deno_and_bun() {
    let folder = Folder::with_wat(TICK);
    folder.rewrite("trace", &[]);
    // The file grows by a chunk once another thread has saved the events.
    let kill = "const name = fs.readdirSync('.').find((name) => name.includes(`.${process.pid}.`));
        const size = fs.statSync(name).size;
        tick();
        for (const end = Date.now() + 20000; fs.statSync(name).size === size && Date.now() < end; ) execSync('sleep 0.1');
        execSync(`sleep 0.2; kill -KILL ${process.pid}`);";
    folder.write("app.mjs", format!("{OPENING} {kill}"));
    for name in ["deno", "bun"] {
        assert_eq!(runtime(&folder, name, &[]).arg("app.mjs").outcome().status.code(), None);
        assert_eq!(folder.calls(), calls([("tick", 1)]), "{name}");
        folder.remove_profiles();
    }
}

/// conda-forge's Bun 1.3 crashes as any worker ends, with or without a loader, so there the workers are only outlived.
#[test]
fn workers_have_saved_when_deno_and_bun_end_them() {
    let folder = Folder::with_wat(TICK);
    let answer =
        "const { parentPort } = await import('node:worker_threads'); (parentPort ?? globalThis).postMessage(1);";
    folder.write("worker.mjs", format!("{OPENING} setInterval(() => {{}}, 1000); tick(); {answer}"));
    let app = "import './out.wasm.mjs'; import threads from 'node:worker_threads';
        const url = new URL('worker.mjs', import.meta.url);
        const [node, web] = [new threads.Worker(url), new Worker(url, { type: 'module' })];
        await Promise.all([new Promise((done) => node.on('message', done)), new Promise((done) => (web.onmessage = done))]);
        if (globalThis.Deno) node.terminate();
        process.exit(0);";
    folder.write("app.mjs", app);
    for probe in ["count", "trace", "time"] {
        folder.rewrite(probe, &[]);
        for name in ["deno", "bun"] {
            assert_eq!(runtime(&folder, name, &[]).arg("app.mjs").succeeds().stderr, "", "{name} {probe}");
        }
        assert_eq!(folder.calls(), calls([("tick", 4)]), "{probe}");
    }
}

#[test]
fn a_runtime_that_forbids_what_the_loader_needs_still_runs_the_program() {
    let folder = Folder::with_wat(TICK);
    folder.write("app.mjs", format!("{OPENING} tick(); console.log('ran');"));
    folder.write("idle.mjs", "import './out.wasm.mjs'; console.log('ran');");
    let restricted: [(_, &[_], _); 4] = [
        ("deno", &["--allow-read"], "app.mjs"),
        ("node24", &["--permission", "--allow-fs-read=*"], "app.mjs"),
        ("node24", &["--frozen-intrinsics"], "idle.mjs"),
        ("node20", &["--jitless"], "idle.mjs"),
    ];
    for probe in ["count", "trace"] {
        folder.rewrite(probe, &[]);
        for (name, flags, app) in restricted {
            let outcome = runtime(&folder, name, flags).arg(app).succeeds();
            assert_eq!(outcome.stdout, "ran\n", "{name} {flags:?}");
            support::assert_has(&outcome.stderr, "cannot");
        }
    }
}

/// A module that imports from a JavaScript module, which the test also names as that of the logger.
fn imported() -> Folder {
    let folder = Folder::with_wat(
        r#"(import "./host.mjs" "two" (func $two (result i32)))
           (func $add (export "add") (param i32) (result i32) (i32.add (local.get 0) (call $two)))"#,
    );
    folder.write("host.mjs", "export const two = () => 2; export const note = (id) => console.log(`logged ${id}`);");
    folder.write("app.mjs", "import { add } from './out.wasm'; console.log(add(3));");
    folder
}

#[test]
fn node_imports_the_module_as_an_es_module() {
    let folder = imported();
    let beside_own = |name| ["--logger-module", "./host.mjs", "--logger-name", name];
    let (given, missing) = (beside_own("note"), beside_own("absent"));
    let own = [("log", &given[..], "logged 1\n5\n"), ("log", &missing, "5\n")];
    for (probe, flags, output) in PROBES.map(|probe| (probe, &[][..], "5\n")).into_iter().chain(own) {
        folder.rewrite(probe, flags);
        for (name, flag) in
            [("node20", "--experimental-wasm-modules"), ("node24", "--no-warnings"), ("node26", "--throw-deprecation")]
        {
            let mut node = runtime(&folder, name, &[flag, "--import", "./out.wasm.mjs", "app.mjs"]);
            assert_eq!(node.succeeds().stdout, output, "{name} {probe}");
        }
        assert_eq!(folder.calls(), calls([("add", 3)]), "{probe}");
    }
}

#[test]
fn deno_imports_the_module_with_the_loader_in_its_import_map() {
    let folder = imported();
    folder.write("deno.json", r#"{"imports": {"env": "./out.wasm.mjs", "cargo-instrument": "./out.wasm.mjs"}}"#);
    for probe in PROBES {
        folder.rewrite(probe, &[]);
        let mut deno = runtime(&folder, "deno", &["--allow-all", "--import", "./out.wasm.mjs", "app.mjs"]);
        assert_eq!(deno.succeeds().stdout, "5\n", "{probe}");
        assert_eq!(folder.calls(), calls([("add", 1)]), "{probe}");
    }
}
