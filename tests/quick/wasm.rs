//! Rewrites a wasm module. Running one takes an engine, which tests/wasm has.

use support::{Run, read_json, scratch, tool};

const MODULE: &str = r#"(module
  (memory (export "memory") 1)
  (func $double (param i32) (result i32) (i32.add (local.get 0) (local.get 0)))
  (func $main (export "main") (result i32) (call $double (i32.const 21))))"#;

#[test]
fn every_probe_gives_a_valid_module_with_its_maps() {
    let folder = scratch();
    std::fs::write(folder.path().join("in.wasm"), wat::parse_str(MODULE).unwrap()).unwrap();
    for probe in ["count", "log", "hooks", "trace"] {
        tool(&folder).args(["rewrite", "in.wasm", "-o", "out.wasm", "--strict", "--probe", probe]).succeeds();
        wasmparser::validate(&std::fs::read(folder.path().join("out.wasm")).unwrap()).unwrap();
        let map = read_json(folder.path().join("out.wasm.symbols.json"));
        let found = map["functions"].as_array().unwrap().iter().map(|it| [&it["name"], &it["status"]]);
        assert_eq!(Vec::from_iter(found), [["double", "instrumented"], ["main", "instrumented"]], "{probe}");
    }
}
