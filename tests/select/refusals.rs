//! Inputs that cannot be instrumented: the error says what the file is and what to do, and nothing is written.

use support::Run;

use crate::common::{Folder, assert_says};

#[track_caller]
fn assert_refused(folder: &Folder, file: &str, parts: &[&str]) {
    let outcome = folder.tool("rewrite -o out/refused", &[file]).fails();
    assert_says(&outcome, &[&format!("`{file}`")]);
    assert_says(&outcome, parts);
    assert!(!folder.path("out").exists());
}

#[test]
fn other_formats_and_processors_are_named() {
    let folder = Folder::new();
    folder.write("f.c", "int f(void) { return 1; }");
    let link =
        |target: &str, linker: &str| folder.sh(&format!("clang-19 --target={target} -c f.c -o f.o; {linker} f.o"));
    link("x86_64-apple-macos11", "ld64.lld-19 -arch x86_64 -platform_version macos 11 11 -dylib -o mac");
    assert_refused(&folder, "mac", &["Mach-O", "build for a Linux or wasm target"]);
    link("x86_64-pc-windows-msvc", "lld-link-19 /entry:f /subsystem:console /out:win.exe");
    assert_refused(&folder, "win.exe", &["PE file", "Windows"]);
    link("riscv64-linux-gnu", "ld.lld-19 -e f -o riscv");
    assert_refused(&folder, "riscv", &["RISC-V", "x86-64"]);
    link("i686-linux-gnu", "ld.lld-19 -e f -o i686");
    assert_refused(&folder, "i686", &["32-bit", "x86-64"]);
    link("x86_64-linux-gnu", "ar rc libf.a");
    assert_refused(&folder, "libf.a", &["archive", "link it"]);
    assert_refused(&folder, "f.o", &["object file", "link"]);
}

#[test]
fn what_is_no_binary_is_named() {
    let folder = Folder::new();
    folder.sh("touch empty; mkdir folder; mkfifo pipe; gzip -k trio.c; echo '#!/bin/sh' >script");
    for (file, what) in [
        ("empty", "is empty"),
        ("folder", "a folder"),
        ("pipe", "a pipe"),
        ("absent", "No such file"),
        ("trio.c.gz", "compressed"),
        ("script", "a script"),
        ("trio.wat", "text format"),
        ("trio.c", "a text file"),
    ] {
        assert_refused(&folder, file, &[what]);
    }
}

#[test]
fn a_truncated_file_is_called_that() {
    let folder = Folder::with_trio();
    for file in ["trio", "trio.wasm"] {
        let whole = folder.read(file);
        for length in [2, 6, 40, whole.len() / 2, whole.len() - 1] {
            folder.write("cut", &whole[..length]);
            assert_refused(&folder, "cut", &["truncated"]);
        }
    }
}

#[test]
fn a_debug_file_alone_is_refused() {
    let folder = Folder::with_trio();
    folder.sh("objcopy --only-keep-debug trio");
    assert_refused(&folder, "trio", &["no code", "--names"]);
}

#[test]
fn an_instrumented_file_is_refused_but_can_be_listed() {
    let folder = Folder::with_trio();
    for file in ["trio", "trio.wasm"] {
        folder.tool("rewrite -o once", &[file]).succeeds();
        assert_refused(&folder, "once", &["already instrumented", "original"]);
        assert_says(&folder.tool("list once", &[]).succeeds(), &["already instrumented"]);
    }
}

#[test]
fn a_huge_text_file_is_refused_unread() {
    let folder = Folder::new();
    std::fs::File::create(folder.path("huge")).unwrap().set_len(2 << 30).unwrap();
    for flag in ["--functions-file", "--hot-only", "--names", "--baseline"] {
        assert_says(&folder.tool("rewrite trio.wasm -o out", &[flag, "huge"]).fails(), &["`huge`", "1 GiB"]);
    }
    for file in ["huge", "/dev/zero"] {
        assert_says(&folder.tool("list trio.wasm --instrument-config", &[file]).fails(), &[file, "16 MiB"]);
    }
}

#[test]
fn deeply_nested_toml_is_refused() {
    let folder = Folder::new();
    for text in ["a = ".to_owned() + &"[".repeat(81), "a = {".repeat(81), "a.".repeat(81) + "a = 1"] {
        folder.write("deep.toml", text);
        let outcome = folder.tool("list trio.wasm --instrument-config deep.toml", &[]).fails();
        assert_says(&outcome, &["deep.toml:1:", "the limit of 80 levels"]);
    }
}
