//! wasm-bindgen before and after the rewrite, in Node and in a page with a worker.

use std::sync::LazyLock;

use support::Run;

use crate::folder::{Calls, Folder, PROBES, calls, host};

/// Debug builds keep the functions that wasm-bindgen interprets apart, so they are the harder case.
pub static MODULE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let target = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("wasm-page");
    let mut cargo = support::command("cargo", support::repository("examples/wasm-page"));
    cargo.with_cross_rust().env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_TARGET_DIR", &target);
    cargo.args(["build", "--locked", "--target", "wasm32-unknown-unknown"]).succeeds();
    std::fs::read(target.join("wasm32-unknown-unknown/debug/wasm_page.wasm")).unwrap()
});

pub fn bindgen(folder: &Folder, module: &str, target: &str) {
    let mut bindgen = folder.command(support::installed("wasm-bindgen/bin/wasm-bindgen"));
    bindgen.args([module, "--target", target, "--out-dir", "pkg", "--out-name", "wasm_page"]).succeeds();
}

fn instrument_before(folder: &Folder, probe: &str, target: &str) {
    folder.rewrite(probe, &[]);
    bindgen(folder, "out.wasm", target);
    std::fs::copy(folder.path("out.wasm.mjs"), folder.path("pkg/wasm_page_bg.wasm.mjs")).unwrap();
}

fn instrument_after(folder: &Folder, probe: &str, target: &str) {
    bindgen(folder, "in.wasm", target);
    let module = "pkg/wasm_page_bg.wasm";
    folder.tool().args(["rewrite", module, "-o", module, "--probe", probe]).succeeds();
}

/// Takes the calls of the example's own modules out of the folder.
fn take_calls(folder: &Folder) -> Calls {
    let mut calls = folder.calls();
    calls.retain(|name, _| name.ends_with("::welcome") || name.ends_with("::shout") || name.ends_with("::is_prime"));
    folder.remove_profiles();
    calls
}

fn expected() -> Calls {
    calls([("wasm_page::text::welcome", 1), ("wasm_page::primes::is_prime", 1000)])
}

fn check_in_node(folder: &Folder, load: &str) {
    let script = format!("{load}; console.log(wasm.greet('world', false), wasm.count_primes(1000))");
    let mut node = folder.node();
    node.args(["--import", "./pkg/wasm_page_bg.wasm.mjs", "--input-type=module", "--eval", &script]);
    assert_eq!(node.succeeds().stdout, "Hello, world! 168\n");
    assert_eq!(take_calls(folder), expected());
}

const COMMON_JS: &str = "import wasm from './pkg/wasm_page.js'";

#[test]
fn before_wasm_bindgen() {
    for probe in PROBES {
        let folder = Folder::with_module(&MODULE);
        instrument_before(&folder, probe, "nodejs");
        check_in_node(&folder, COMMON_JS);
    }
    let folder = Folder::with_module(&MODULE);
    instrument_before(&folder, "log", "experimental-nodejs-module");
    check_in_node(&folder, "import * as wasm from './pkg/wasm_page.js'");

    // A newer Node has another kind of resolution hook, which `require` goes through too.
    let folder = folder.in_new_node();
    check_in_node(&folder, "import * as wasm from './pkg/wasm_page.js'");
    for (probe, target) in [("log", "nodejs"), ("trace", "nodejs"), ("trace", "bundler"), ("hooks", "bundler")] {
        instrument_before(&folder, probe, target);
        let is_common_js = target == "nodejs";
        folder.write("pkg/package.json", if is_common_js { "{}" } else { r#"{"type": "module"}"# });
        check_in_node(&folder, if is_common_js { COMMON_JS } else { "import * as wasm from './pkg/wasm_page.js'" });
    }
}

#[test]
fn after_wasm_bindgen() {
    let folder = Folder::with_module(&MODULE);
    instrument_after(&folder, "hooks", "nodejs");
    check_in_node(&folder, COMMON_JS);
}

#[test]
fn the_page_and_its_worker_in_chromium() {
    let (after, before) = (Folder::with_module(&MODULE), Folder::with_module(&MODULE));
    instrument_after(&after, "count", "web");
    instrument_before(&before, "trace", "web");
    let mut node = after.node();
    node.arg(host("page.mjs"));
    for folder in [&after, &before] {
        support::copy_folder(support::repository("examples/wasm-page"), folder.path(""));
        node.arg(folder.path(""));
    }
    node.succeeds();
    let folded = before.report("folded").stdout;
    assert!(folded.lines().any(|stack| stack.starts_with("count_primes") && stack.contains("is_prime")));
    assert_eq!([take_calls(&after), take_calls(&before)], [expected(), expected()]);
}
