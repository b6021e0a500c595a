//! Async Rust: a poll function goes by the name of its `async fn`, in patterns and in reports.

use serde_json::{Value, json};
use support::{Run, assert_has_all};

use crate::common::Folder;

/// The calls of each function that ran, and whether they are polls.
fn ran(folder: &Folder, options: &str, list: &str) -> Value {
    folder.sh(&format!("rm -f *.iprof; $TOOL rewrite futures -o out {options}; ./out"));
    let report = folder.sh("$TOOL report . --used --format json").json();
    let rows = report[list].as_array().unwrap().iter();
    rows.map(|row| (row["name"].as_str().unwrap().to_owned(), json!([row["calls"], row["async"] == true]))).collect()
}

#[test]
fn polls_are_told_from_closures_under_both_manglings_with_and_without_dwarf() {
    let folder = Folder::new();
    let legacy = ["futures::Store::get", "futures::main::{async_block}", "futures::apply::{{closure}}"];
    let v0 = ["<futures::Store>::get", "futures::main::{async_block#0}", "futures::apply::{closure#0}"];
    for (flags, [method, block, closure]) in [("-O", legacy), ("-O -g -Csymbol-mangling-version=v0", v0)] {
        folder.sh(&format!("rustc --edition 2024 {flags} futures.rs"));
        let all = ran(&folder, "--functions 'futures::*'", "functions");
        let rows = Value::from_iter(["futures::handle", method, block, closure].map(|name| all[name].clone()));
        assert_eq!(rows, json!([[4, true], [2, true], [3, true], [1, false]]), "{flags}: {all}");

        let named = ran(&folder, "--functions futures::handle --functions futures::Store::get", "functions");
        assert_eq!(named, json!({"futures::handle": [4, true], method: [2, true]}));
        assert_has_all(&folder.sh("$TOOL report .").stdout, &["futures::handle [polls]", "are its polls"]);

        let missed = folder.script("$TOOL list futures --functions futures::small --strict").fails().stderr;
        assert!(missed.contains("the future that awaits it") && !missed.contains("inline(never)"), "{missed}");
    }
    let inlined = ran(&folder, "--probe lines --functions futures::small", "source_functions");
    assert_eq!(inlined["futures::small"][1], true, "{inlined}");

    // Unoptimised, the function that makes the future has code of its own.
    folder.sh("rustc --edition 2024 -g futures.rs");
    let both = ran(&folder, "--functions futures::small", "functions");
    assert_eq!(both, json!({"futures::small": [6, true], "futures::small::{make_future}": [3, false]}));
}
