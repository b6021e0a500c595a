//! The files beside an output.

use serde_json::json;
use support::Run;

use crate::common::{Folder, assert_says, function};

#[test]
fn a_wasm_map_gives_every_function_before_and_after() {
    let folder = Folder::new();
    folder.tool("rewrite trio.wasm -o out --probe log --functions bar --label", &["a \"b\"=foo"]).succeeds();
    let map = folder.json("out.symbols.json");
    assert_eq!((&map["version"], &map["format"]), (&json!(1), &json!("wasm")));
    for (build, file) in [("input", "trio.wasm"), ("output", "out")] {
        let bytes = folder.read(file);
        assert_eq!(map[build], json!({"file": file, "size": bytes.len(), "hash": blake3::hash(&bytes).to_string()}));
    }
    let (foo, baz) = (function(&map, "foo"), function(&map, "baz"));
    assert_eq!([&foo["id"], &foo["label"], &foo["status"]], [&json!(1), &json!("a \"b\""), &json!("instrumented")]);
    assert_eq!([&foo["before"]["index"], &foo["after"]["index"]], [1, 2]);
    assert_eq!([&baz["label"], &baz["status"]], [&json!(null), &json!("unselected")]);
    assert_eq!(folder.json("out.labels.json"), json!({"0": "a \"b\"", "1": "unlabeled"}));
    assert_eq!(folder.json("out.functions.json")["4"], "<[u8; 4] as game::Unit>::scale::h0123456789abcdef");
    assert!(folder.text("out.remap").lines().all(|line| line.starts_with('#')));
}

#[test]
fn a_native_map_agrees_with_nm() {
    let folder = Folder::with_trio();
    folder.tool("rewrite trio -o out", &[]).succeeds();
    let map = folder.json("out.symbols.json");
    let symbols = folder.sh("nm -S trio").stdout;
    let functions = map["functions"].as_array().unwrap();
    assert!(functions.iter().enumerate().all(|(rank, function)| function["id"] == rank));
    assert!(functions.is_sorted_by_key(|function| function["before"]["address"].as_u64()));
    let foo = function(&map, "foo");
    let [address, size] = [&foo["before"]["address"], &foo["size"]].map(|number| number.as_u64().unwrap());
    assert!(symbols.contains(&format!("{address:016x} {size:016x} T foo")), "{foo}\n{symbols}");
    assert_eq!(function(&map, "baz")["aliases"], json!(["baz_alias"]));
}

#[test]
fn outputs_depend_on_neither_folder_nor_threads() {
    let (one, other) = (Folder::with_trio(), Folder::new());
    other.write("trio", one.read("trio"));
    for (folder, threads) in [(&one, "1"), (&other, "4")] {
        folder.write("list.txt", "foo;a\nbar;b\n");
        for file in ["trio", "trio.wasm"] {
            let mut rewrite = folder.tool("rewrite --functions * --all-maps", &[]);
            rewrite.arg(folder.path(file)).arg("-o").arg(folder.path("out").join(file));
            rewrite.arg("--functions-file").arg(folder.path("list.txt")).env("RAYON_NUM_THREADS", threads).succeeds();
        }
    }
    assert_eq!(one.files("out").len(), 12);
    assert!(one.files("out") == other.files("out"));
}

#[test]
fn a_version_1_map_serves_as_a_baseline() {
    let folder = Folder::new();
    let source = folder.text("trio.wat").replace("h0123456789abcdef", "hfedcba9876543210").replace("$foo", FOO);
    folder.write("next.wasm", wat::parse_str(source).unwrap());
    folder.tool("rewrite next.wasm -o out --baseline version-1.symbols.json", &[]).succeeds();
    let pair = format!("_ZN4game3foo17h0000000000000001E {}\n", &FOO[1..]);
    assert!(folder.text("out.remap").contains(&pair), "{}", folder.text("out.remap"));
}

const FOO: &str = "$_ZN4game3foo17h0000000000000002E";

#[test]
fn a_later_version_or_another_file_is_no_baseline() {
    let folder = Folder::new();
    folder.write("later.json", r#"{"version": 2, "functions": {}}"#);
    let rewrite = |baseline| folder.tool("rewrite trio.wasm -o out --baseline", &[baseline]).fails();
    assert_says(&rewrite("later.json"), &["later.json", "version 2", "update cargo-instrument"]);
    assert_says(&rewrite("trio.c"), &["trio.c", "not a symbol map"]);
}

#[test]
fn make_and_ninja_rerun_when_a_file_of_the_depfile_changes() {
    let folder = Folder::new();
    folder.write("a $b #c/c.toml", "[instrument]\nfunctions-file = 'list.txt'");
    folder.write("a $b #c/list.txt", "foo");
    let rewrite = "$$TOOL rewrite trio.wasm -o out --instrument-config a*/c.toml --depfile out.d && echo rewrote";
    folder.write("Makefile", format!("out:\n\t@{rewrite}\n-include out.d\n"));
    folder.write(
        "build.ninja",
        format!("rule r\n command = {rewrite}\n description = r\n depfile = out.d\nbuild out: r\n"),
    );
    for build in ["make", "ninja"] {
        let reruns = |before: &str| folder.sh(&format!("{before}; {build}")).stdout.contains("rewrote");
        assert!(reruns("rm -f out"));
        assert!(!reruns("true"), "{build}");
        assert!(reruns("sleep 0.05; touch a*/list.txt"), "{build}");
    }
}
