//! Names for a stripped wasm module.

use support::{Run, installed};

use crate::common::{Folder, SCALE, assert_says};

const ALL: [&str; 5] = [SCALE, "bar", "baz", "foo", "play"];

fn stripped() -> Folder {
    let folder = Folder::new();
    folder.sh("wasm-strip trio.wasm -o stripped.wasm");
    folder
}

#[test]
fn a_function_without_a_name_goes_by_its_export_or_index() {
    let folder = stripped();
    let selected = folder.selected("stripped.wasm --functions play --functions wasm-function[2]", &[]);
    assert_eq!(selected, ["play", "wasm-function[2]"]);
    assert_says(&folder.tool("list stripped.wasm --functions foo", &[]).succeeds(), &["no names", "--names"]);
}

#[test]
fn names_come_from_an_unstripped_copy() {
    let folder = stripped();
    folder.tool("rewrite stripped.wasm -o out.wasm --names trio.wasm", &[]).succeeds();
    assert_eq!(folder.instrumented("out.wasm"), ALL);
}

#[test]
fn names_come_from_the_symbol_map_that_binaryen_writes() {
    let folder = stripped();
    folder.sh(&format!(
        "'{}' trio.wasm --print-function-map >trio.symbols",
        installed("binaryen/bin/wasm-opt").display()
    ));
    folder.write("c.toml", "[instrument]\nnames = 'trio.symbols'");
    assert_eq!(folder.selected("stripped.wasm --instrument-config c.toml", &[]), ALL);
}

#[test]
fn names_of_another_build_are_refused() {
    let folder = stripped();
    let source = folder.text("trio.wat");
    folder.write("constant.wasm", wat::parse_str(source.replace("i32.const 7", "i32.const 8")).unwrap());
    folder.write("longer.wasm", wat::parse_str(source.replace("(func $foo", "(func $new) (func $foo")).unwrap());
    folder.write("shorter.symbols", "0:tick\n1:foo\n");
    for (names, cause) in [
        ("constant.wasm", "not the same build: the code of `baz` differs"),
        ("longer.wasm", "not the same build"),
        ("shorter.symbols", "its last function is 1, and the module's is 5"),
        ("stripped.wasm", "no name section"),
        ("trio.c", "line 1 is not `index:name`"),
    ] {
        assert_says(&folder.tool("rewrite stripped.wasm -o out --names", &[names]).fails(), &[names, cause]);
    }
}
