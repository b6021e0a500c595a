//! Shipped modules, rewritten whole and loaded by their own unmodified JavaScript.

use support::Run;

use crate::folder::{Folder, PROBES, as_calls, host};

/// `module` is the path in node_modules that the glue loads, and `script` the host that does some work with it.
fn check(folder: Folder, module: &str, script: &str, at_least: usize) {
    let module = support::repository("node_modules").join(module);
    folder.write("in.wasm", std::fs::read(&module).unwrap());
    let run = |mut node: std::process::Command, replacement: &str| {
        node.arg(host("package.mjs")).arg(script).arg(&module).arg(replacement).succeeds().json()
    };
    let original = run(folder.node(), "in.wasm");
    let mut counted = None;
    for probe in PROBES {
        // Node validates the output here.
        folder.rewriting(probe, &["--strict"]).succeeds();
        let seen = run(folder.node_with_loader(), "out.wasm");
        assert_eq!(seen["result"], original["result"], "{probe}");
        let calls = folder.calls();
        assert!(calls.len() >= at_least, "{probe}: {}", calls.len());
        assert!(*counted.get_or_insert_with(|| calls.clone()) == calls, "{probe} differs from count");
        for (_, callback) in
            [("log", "logged"), ("hooks", "entered"), ("hooks", "exited")].iter().filter(|c| c.0 == probe)
        {
            assert!(as_calls(&seen[callback]) == calls, "{callback} differs from count");
        }
        std::fs::remove_file(&folder.profiles()[0]).unwrap();
    }
}

#[test]
fn sql_js() {
    check(Folder::empty(), "sql.js/dist/sql-wasm.wasm", "sql", 400);
}

#[test]
fn swc() {
    // Its blocks are more than globals can count, and Node 20 has no second memory.
    check(Folder::empty().in_new_node(), "@swc/wasm/wasm_bg.wasm", "swc", 500);
}

#[test]
fn sql_js_keeps_its_labels_in_data() {
    let module = support::repository("node_modules/sql.js/dist/sql-wasm.wasm");
    let folder = Folder::with_module(&std::fs::read(&module).unwrap());
    folder.rewrite("log", &["--labels-in-data", "--label", "sqlite=*"]);
    let seen = folder.node().arg(host("package.mjs")).arg("sql").arg(module).arg("out.wasm").succeeds().json();
    let labels = seen["labels"].as_object().unwrap();
    assert!(!labels.is_empty() && labels.values().all(|label| label == "sqlite"), "{labels:?}");
}
