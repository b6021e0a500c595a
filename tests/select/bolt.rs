//! BOLT's command lines and its `.fdata` profiles.

use support::{Run, repository};

use crate::common::{Folder, as_people_save, assert_says};

#[test]
fn a_list_and_a_profile_give_the_four_outcomes() {
    let folder = Folder::new();
    folder.sh(&format!("gcc -Wl,-q '{}' -o adjacent", repository("tests/cases/native/adjacent.s").display()));
    folder.write("two.txt", "foo\nbar\n");
    folder.write("empty.txt", "");
    folder.write("foo.fdata", "0 [unknown] 0 1 foo 0 0 100\n");
    let bolt = |flags: &str| folder.tool(&format!("rewrite adjacent -o out {flags}"), &[]);
    let original = folder.sh("./adjacent").stdout;
    let cases: [(&str, &[&str]); 5] = [
        ("--instrument --instrument-funcs-file=two.txt", &["bar", "foo"]),
        ("--instrument --instrument-funcs-file=two.txt --data foo.fdata", &["bar", "foo"]),
        ("--instrument --instrument-funcs-file=two.txt --instrument-hot-only --data foo.fdata", &["foo"]),
        ("-instrument -instrument-funcs-file two.txt -instrument-hot-only -data=foo.fdata", &["foo"]),
        ("--instrument --instrument-funcs-file=empty.txt", &[]),
    ];
    for (flags, expected) in cases {
        bolt(flags).succeeds();
        assert_eq!(folder.instrumented("out"), expected, "{flags}");
        assert_eq!(folder.sh("./out").stdout, original);
    }
    assert_says(&bolt("--instrument --instrument-funcs-file=missing.txt").fails(), &["missing.txt"]);
    assert_says(&bolt("--instrument --instrument-hot-only").fails(), &["--data"]);
}

/// The file symbol of each instrumented function of `out`, or else its name.
fn units(folder: &Folder) -> Vec<String> {
    let map = folder.json("out.symbols.json");
    let functions = map["functions"].as_array().unwrap().iter().filter(|it| it["status"] == "instrumented");
    functions.map(|it| it["unit"].as_str().or(it["name"].as_str()).unwrap().to_owned()).collect()
}

#[test]
fn a_local_symbol_is_found_by_number_or_by_file() {
    let folder = Folder::with_trio();
    let cases: [(&str, &[&str]); 6] = [
        ("local", &["trio.c", "other.c"]),
        ("local/1", &["trio.c"]),
        ("local/2", &["other.c"]),
        ("local/other.c/1", &["other.c"]),
        ("local/3", &[]),
        ("local/absent.c/1", &[]),
    ];
    for (name, expected) in cases {
        folder.write("list.txt", name);
        folder.tool("rewrite trio -o out --instrument --instrument-funcs-file=list.txt", &[]).succeeds();
        assert_eq!(units(&folder), expected, "{name}");
    }
}

#[test]
fn a_profile_from_real_bolt_keeps_what_ran() {
    let folder = Folder::with_trio();
    folder
        .sh("$(llvm-config-19 --bindir)/llvm-bolt trio --instrument --instrumentation-file=$PWD/real.fdata -o bolted");
    folder.sh("./bolted");
    let some = "--functions foo --functions ba? --functions local --functions other";
    folder.tool(&format!("rewrite trio -o out {some} --hot-only real.fdata"), &[]).succeeds();
    assert_eq!(units(&folder), ["foo", "other.c", "other"]);
}

#[test]
fn every_form_of_fdata_is_read() {
    let folder = Folder::new();
    let branches = "1 play 1a 1 foo 0 0 3\n1 play 2 1 bar 0 0 0\n4 baz 1 3 [heap] 0 9\n";
    let samples = "no_lbr cycles:u:\n1 <[u8;\\ 4]\\ as\\ game::Unit>::scale 4 2\n1 foo 0 0\n";
    for (text, expected) in [(branches, &["foo", "play"][..]), (samples, &[crate::common::SCALE])] {
        for saved in as_people_save(text) {
            folder.write("p.fdata", saved);
            assert_eq!(folder.selected("trio.wasm --hot-only p.fdata", &[]), expected);
        }
    }
    folder.write("p.fdata", "0 [unknown] 0 1 foo 0 0 100\nfoo 100\n");
    assert_says(&folder.tool("list trio.wasm --hot-only p.fdata", &[]).fails(), &["p.fdata:2", "is_sym from_name"]);
    folder.write("p.fdata", "0 [unknown] 0 1 elsewhere 0 0 100\n");
    assert_says(&folder.tool("list trio.wasm --hot-only p.fdata", &[]).succeeds(), &["no function", "p.fdata"]);
}
