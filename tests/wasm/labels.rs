//! Labels in data: they survive the statics, the stack and the heap, or the module is refused.

use support::Run;

use crate::folder::Folder;

const ZEROED_STATICS: &str = "tests/cases/wasm/zeroed_statics.c";
const STACK: &str = "tests/wasm/programs/stack.c";
const NO_LIBC: [&str; 2] = ["-nostdlib", "-Wl,--no-entry"];
const LABEL: &str = "größe; \"ui\"";

/// The label is read after `run` has returned.
#[track_caller]
fn check_intact(folder: &Folder) {
    for probe in ["log", "hooks"] {
        folder.rewrite(probe, &["--labels-in-data", "--label", &format!("{LABEL}=run")]);
        let seen = folder.observe();
        assert_eq!([&seen["result"], &seen["labels"]["run"]], ["0", LABEL], "{probe}");
    }
}

#[track_caller]
fn check_refused(folder: &Folder, label: &str, why: &str) {
    let label = format!("{label}=*");
    let error = folder.rewriting("log", &["--labels-in-data", "--label", &label]).fails().stderr;
    assert!(error.contains(why) && error.contains("labels.json"), "{error}");
    assert!(!folder.path("out.wasm").exists());
}

#[test]
fn under_wasi_libc_in_either_layout_and_without_names() {
    for layout in ["-Wl,--no-entry", "-Wl,--stack-first"] {
        check_intact(&Folder::with_c(ZEROED_STATICS, &["-mexec-model=reactor", layout]));
    }
    check_intact(&Folder::with_c(STACK, &[&NO_LIBC[..], &["-Wl,--strip-all"]].concat()));
}

#[test]
fn in_a_64_bit_memory() {
    check_intact(&Folder::with_c(STACK, &[&NO_LIBC[..], &["--target=wasm64"]].concat()).in_new_node());
}

#[test]
fn in_a_shared_memory() {
    let threads = ["--target=wasm32", "-matomics", "-mbulk-memory", "-Wl,--shared-memory,--max-memory=262144"];
    check_intact(&Folder::with_c(STACK, &[&NO_LIBC[..], &threads].concat()));
}

#[test]
fn in_a_side_module() {
    let shared = ["--target=wasm32-emscripten", "-fPIC", "-c"];
    let folder = Folder::with_c("tests/wasm/programs/side.c", &shared);
    std::fs::rename(folder.path("in.wasm"), folder.path("side.o")).unwrap();
    folder.command("wasm-ld-19").args(["--experimental-pic", "-shared", "side.o", "-o", "in.wasm"]).succeeds();
    check_intact(&folder);
}

#[test]
fn a_small_stack_is_refused() {
    let label = "x".repeat(1500);
    let small = "-Wl,-z,stack-size=1024";
    check_refused(&Folder::with_c(ZEROED_STATICS, &["-mexec-model=reactor", small]), &label, "stack-size");
    check_refused(
        &Folder::with_c(STACK, &[&NO_LIBC[..], &[small, "-Wl,--stack-first"]].concat()),
        &label,
        "stack-size",
    );
    check_refused(&Folder::with_c(STACK, &[&NO_LIBC[..], &[small]].concat()), &label, "stack-size");
}

#[test]
fn modules_with_no_safe_place_are_refused() {
    check_refused(&Folder::with_wat("(func)"), "a", "no memory");
    check_refused(&Folder::with_wat("(memory 1) (func)"), "a", "no recognisable stack pointer");
    let resets =
        "(memory 1) (global $__stack_pointer (mut i32) (i32.const 4096)) (func (global.set 0 (i32.const 4096)))";
    check_refused(&Folder::with_wat(resets), "a", "fixed address");
    let main = std::fs::read(support::repository("node_modules/web-tree-sitter/web-tree-sitter.wasm")).unwrap();
    check_refused(&Folder::with_module(&main), "a", "relocatable main module");
}
