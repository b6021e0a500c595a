//! Source lines and inlining marks, from DWARF through the profile to the report.

use serde_json::{Value, json};
use support::Run;

use crate::common::{Folder, assert_says, function};

/// Rewrites `program`, runs it by `start`, and gives the report.
fn report(folder: &Folder, start: &str) -> Value {
    folder.sh(&format!("rm -f *.iprof; $TOOL rewrite program -o out; {start}"));
    folder.tool("report . --format json", &[]).succeeds().json()
}

#[track_caller]
fn assert_described(folder: &Folder, start: &str, compiler: &str) {
    let report = report(folder, start);
    let source = |name| {
        let function = function(&report, name);
        json!([function["file"], function["line"], function["inlined"] == true])
    };
    assert_eq!(source("apart"), json!(["inlined.c", 6, false]), "{compiler}");
    assert_eq!(source("both"), json!(["inlined.c", 4, true]), "{compiler}");
    let outcome = folder.tool("list program --functions only_inlined", &[]).succeeds();
    assert_says(&outcome, &["`only_inlined` was inlined"]);
}

#[test]
fn native_functions_get_their_lines_and_inlining() {
    let folder = Folder::new();
    for compiler in ["gcc -g", "gcc -gdwarf-4 -gz=zlib", "gcc -g -flto -rdynamic", "clang-19 -g -gz=zstd -fuse-ld=lld"]
    {
        folder.sh(&format!("{compiler} -O1 inlined.c -o program"));
        assert_described(&folder, "./out", compiler);
    }
}

#[test]
fn wasm_functions_get_their_lines_and_inlining() {
    let folder = Folder::new();
    folder.sh("clang-19 --target=wasm32 -g -O1 -c inlined.c; wasm-ld-19 --no-entry --export=main inlined.o -o program");
    let play = "WebAssembly.instantiate(fs.readFileSync('out')).then(it => it.instance.exports.main())";
    assert_described(&folder, &format!("node --import ./out.mjs -e \"{play}\""), "wasm");
}

#[test]
fn an_instance_is_marked_if_another_of_its_function_is_inlined() {
    let folder = Folder::new();
    folder.write(
        "twice.cpp",
        "template <class T> inline __attribute__((always_inline)) T twice(T n) { return *(volatile T *)&n * 2; }
         long (*volatile pointer)(long) = twice<long>;
         int main(int count, char **) { return twice(count) - 2; }",
    );
    folder.sh("g++ -g -O1 twice.cpp -o program");
    let report = report(&folder, "./out");
    let instance = function(&report, "long twice<long>(long)");
    assert_eq!(json!([instance["calls"], instance["inlined"]]), json!([0, true]));
}

#[test]
fn line_tables_alone_give_lines() {
    let folder = Folder::new();
    folder.sh("clang-19 -gline-tables-only -O1 inlined.c -o program");
    assert_eq!(function(&report(&folder, "./out"), "apart")["line"], 6);
}

#[test]
fn broken_dwarf_does_not_fail_a_rewrite() {
    let folder = Folder::new();
    folder.sh("gcc -g -O1 inlined.c -o whole");
    for section in [".debug_info", ".debug_abbrev", ".debug_line", ".debug_str"] {
        folder.sh(&format!("objcopy --dump-section {section}=section whole"));
        let mut bytes = folder.read("section");
        bytes.iter_mut().skip(20).step_by(7).for_each(|byte| *byte = !*byte);
        folder.write("section", bytes);
        folder.sh(&format!("objcopy --update-section {section}=section whole program"));
        assert_eq!(function(&report(&folder, "./out"), "apart")["calls"], 1, "{section}");
    }
}

#[test]
fn dwarf_that_shares_without_bound_is_left_unread() {
    let folder = Folder::new();
    // Every unit names the same line table, of a megabyte of instructions that do nothing.
    let dwarf = r#"
        .section .debug_abbrev; .byte 1, 0x11, 0, 0x10, 0x17, 0, 0, 0
        .section .debug_info; .rept 50000; .long 12; .short 4; .long 0; .byte 8, 1; .long 0; .endr
        .section .debug_line; .long 2f - 1f; 1: .short 4; .long 20; .byte 1, 1, 1, -5, 14, 13
        .fill 14, 1, 0; .fill 1 << 20, 1, 6; 2:
        .section .note.GNU-stack
    "#;
    folder.write("shared.s", dwarf);
    let outcome = folder.sh("gcc -O1 inlined.c shared.s -o program; $TOOL rewrite program -o out; ./out");
    assert_says(&outcome, &["source lines are missing", "32 times its size"]);
}
