//! A module with deferred functions behaves as the original in every host, whatever the profile missed.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use support::{Run, assert_has, assert_has_all};

use crate::bindgen::{self, MODULE};
use crate::folder::{Folder, host};
use crate::runtimes::runtime;

const INSTANTIATE: &str =
    "const host = { eager: 0, reenter() {}, memory: new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true }) };
    const { exports } = new WebAssembly.Instance(new WebAssembly.Module(bytes), { host });";

/// Its code needs two rest files, which call each other in both directions.
fn large_module() -> Vec<u8> {
    use wasm_encoder::*;
    let (mut types, mut functions, mut code) = (TypeSection::new(), FunctionSection::new(), CodeSection::new());
    types.ty().function([ValType::I32], [ValType::I32]);
    for index in 0..3 {
        let mut function = Function::new([]);
        let mut body = function.instructions();
        body.local_get(0).if_(BlockType::Empty).local_get(0).i32_const(1).i32_sub().call((index + 1) % 3);
        body.i32_const(10)
            .i32_mul()
            .i32_const(index.cast_signed() + 1)
            .i32_add()
            .return_()
            .end()
            .i32_const(0)
            .return_();
        for _ in 0..160_000 {
            body.v128_const(0).drop();
        }
        body.end();
        functions.function(0);
        code.function(&function);
    }
    let mut module = Module::new();
    module.section(&types).section(&functions).section(ExportSection::new().export("run", ExportKind::Func, 0));
    module.section(&code);
    module.finish()
}

/// The files that hosts/shrunk/main.mjs runs.
static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let folder = Folder::with_module(&large_module());
    folder.record("nothing", &[], "new WebAssembly.Instance(new WebAssembly.Module(bytes))");
    folder.shrinking("-q --profile nothing -o site/large.wasm").succeeds();
    assert!(folder.path("site/large.wasm.rest2.wasm").exists());

    folder.write("in.wasm", wat::parse_file(support::repository("tests/cases/wasm/split.wat")).unwrap());
    folder.record("none", &[], INSTANTIATE);
    folder.record("warm", &[], &format!("{INSTANTIATE} exports.warm(0); exports.even(0)"));
    folder.shrinking("-q --profile none -o site/none.wasm").succeeds();
    assert_eq!(folder.reasons("site/none.wasm")["uses-segment"], "segments");
    for name in ["warm", "flaky", "idle", "waiting"] {
        folder.shrinking(&format!("-q --profile warm -o site/{name}.wasm")).succeeds();
    }
    folder.write("site/stale.wasm", folder.read("site/none.wasm.rest.wasm"));
    folder.write("site/in.wasm", folder.read("in.wasm"));
    support::copy_folder(host("shrunk"), folder.path("site"));
    let names =
        std::fs::read_dir(folder.path("site")).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names.map(|name| (name.clone(), folder.read(&format!("site/{name}")))).collect()
});

fn site() -> Folder {
    let folder = Folder::empty().in_new_node();
    FILES.iter().for_each(|(name, bytes)| folder.write(name, bytes));
    folder
}

fn check(folder: &Folder, name: &str, seen: &Value) {
    assert!(seen["original"].as_array().is_some_and(|all| all.len() > 30), "{name}: {seen}");
    for run in ["none", "warm", "worker", "thread"] {
        assert_eq!(seen[run], seen["original"], "{name} {run}");
    }
    assert_eq!([&seen["counted"], &seen["retried"], &seen["large"]], [1, 12, 21321], "{name}");
    for (run, cause) in [("missing", ""), ("stale", "it is of another build")] {
        let message = seen[run]["message"].as_str().unwrap_or_else(|| panic!("{name}: {}", seen[run]));
        assert_has_all(message, &["cannot load the deferred code in ", "flaky.wasm.rest.wasm", cause]);
    }
    // Bun's frames have no index.
    for error in seen["stacks"].as_array().unwrap().iter().filter(|_| name != "bun") {
        let named = folder.symbolicate("warm.wasm", error["stack"].as_str().unwrap()).stdout;
        let frames = named.lines().filter(|line| line.contains("wasm-function["));
        let names = frames.map(|line| line.trim_start_matches("    at ").split([' ', '@']).next().unwrap());
        // A stub may have a frame of its own.
        let mut names = Vec::from_iter(names);
        names.dedup();
        assert_eq!(names, ["quotient", "divide"], "{name}: {named}");
    }
}

#[test]
fn deferred_code_runs_in_node_deno_and_bun() {
    let folder = site();
    for name in ["node20", "node26", "deno", "bun"] {
        check(&folder, name, &runtime(&folder, name, &[]).arg("main.mjs").succeeds().json());
    }
    folder.command("gzip").arg("none.wasm.mjs").succeeds();
    assert!(folder.read("none.wasm.mjs.gz").len() < 3000);
}

#[test]
fn deferred_code_runs_in_pages_and_their_workers() {
    let folder = site();
    // examples/wasm-page, profiled while it greets quietly.
    folder.write("page.wasm", &*MODULE);
    bindgen::bindgen(&folder, "page.wasm", "web");
    folder.write("pkg/package.json", r#"{"type": "module"}"#);
    let page = Folder::with_module(&folder.read("pkg/wasm_page_bg.wasm"));
    let glue = folder.path("pkg/wasm_page.js");
    page.record(
        "quiet",
        &[],
        &format!("const it = await import({glue:?}); it.initSync({{ module: bytes }}); it.greet('a', false)"),
    );
    let mut shrink = support::tool(support::repository("examples/wasm-page"));
    shrink.with_cross_rust().first_on_path(support::installed("wasm-bindgen/bin"));
    shrink
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("wasm-page"));
    shrink.args([
        "shrink",
        "-q",
        "--locked",
        "--target",
        "wasm32-unknown-unknown",
        "--wasm-bindgen",
        "web",
        "--profile",
    ]);
    std::fs::remove_dir_all(folder.path("pkg")).unwrap();
    shrink.arg(page.path("quiet")).arg("-o").arg(folder.path("pkg/wasm_page_bg.wasm")).succeeds();
    assert_has(&folder.reasons("pkg/wasm_page_bg.wasm")["never-ran"], "wasm_page::text::shout");

    for name in ["chromium", "firefox"] {
        let seen = folder.node().arg(host("visit.mjs")).args([name, "main.mjs"]).succeeds().json();
        check(&folder, name, &seen);
        assert_eq!(seen["classic"], seen["original"], "{name}");
        assert_eq!([&seen["idle"], &seen["waited"]], [12, 12], "{name}");
        assert_has(seen["unready"].as_str().unwrap(), "this host cannot fetch during a call");
        assert_eq!(seen["page"], json!(["HELLO, STRASSE!", 168]), "{name}");
    }
}

#[test]
fn an_imported_module_finds_its_loader_and_no_other_will_do() {
    let folder = Folder::with_wat(
        r#"(global $n (mut i32) (i32.const 0)) (start $start) (func $start (global.set $n (i32.const 40)))
        (func (export "add") (param i32) (result i32) (i32.add (local.get 0) (global.get $n)))"#,
    );
    folder.record("none", &[], "new WebAssembly.Instance(new WebAssembly.Module(bytes))");
    folder.shrinking("-q --profile none -o app.wasm").succeeds();
    folder.write("app.mjs", "import { add } from './app.wasm'; console.log(`${add(2)}`)");
    for name in ["node24", "node26", "deno"] {
        assert_eq!(runtime(&folder, name, &[]).arg("app.mjs").succeeds().stdout, "42\n", "{name}");
    }

    folder.shrinking("-q --profile none --keep add -o other/app.wasm").succeeds();
    let instantiate = ["-e", "WebAssembly.instantiate(fs.readFileSync('app.wasm'), {})"];
    assert_has(&folder.node().args(instantiate).fails().stderr, "./app.wasm.mjs");
    let stale = folder.node().args(["--import", "./other/app.wasm.mjs"]).args(instantiate).fails();
    assert_has(&stale.stderr, "other/app.wasm.mjs is of another build");
}
