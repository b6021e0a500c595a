//! Every command's output leaves its inputs alone, and holds what its name says.

use support::Run;

use crate::common::{Folder, assert_says};

/// Also holds `counted` with its profile `run.iprof`, and the trace `trace.iprof`.
fn with_profiles() -> Folder {
    let folder = Folder::with_trio();
    folder.sh("$TOOL rewrite trio -o counted; $TOOL rewrite trio -o traced --probe trace
         ./counted || true; mv counted.*.iprof run.iprof; ./traced || true; mv traced.*.iprof trace.iprof");
    folder
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = with_profiles();
    folder.sh("cp trio new; ln -s trio link; ln -s . here; mkdir runs; cp run.iprof runs; echo run.iprof >list
         echo main >names; echo 'a b' >rules; echo '[instrument]' >own.toml; echo 'at wasm-function[0]' >log");
    let before = (folder.files(""), folder.files("runs"));
    for line in [
        "rewrite trio -o out --depfile trio",
        "rewrite trio -o out --depfile here/trio",
        "rewrite link -o out --depfile link",
        "rewrite link -o out --depfile trio",
        "rewrite trio -o out --instrument-config own.toml --depfile own.toml",
        "rewrite trio -o names --functions-file names",
        "rewrite trio -o runs/run.iprof --hot-only runs",
        "rewrite trio.wasm -o out --instrument-functions=@names --pass-arg=instrument-functions-map-file@names",
        "remap trio new -o new",
        "remap trio new -o link",
        "remap trio new -r rules -o rules",
        "merge run.iprof -r rules -o rules",
        "merge -f list -o list",
        "merge trace.iprof -o trace.iprof",
        "report runs -o runs/run.iprof",
        "report run.iprof --diff trace.iprof -o trace.iprof",
        "symbolicate log --wasm trio.wasm -o trio.wasm",
    ] {
        assert_says(&folder.tool(line, &[]).fails(), &["is an input"]);
        assert!((folder.files(""), folder.files("runs")) == before, "{line}");
    }
    for line in ["trio -o out --depfile out", "trio -o out --depfile ./out.remap", "trio -o trio --depfile trio"] {
        assert_says(&folder.tool("rewrite", &Vec::from_iter(line.split(' '))).fails(), &["two outputs are named"]);
        assert!(folder.files("") == before.0, "{line}");
    }
    // A running total loses nothing.
    folder.tool("merge run.iprof runs -o run.iprof", &[]).succeeds();
}

#[test]
fn a_file_holds_what_its_name_says() {
    let folder = with_profiles();
    for command in ["merge run.iprof", "remap trio trio", "report run.iprof --format csv"] {
        folder.sh(&format!("$TOOL {command} -o plain; $TOOL {command} -o packed.gz; gunzip <packed.gz | cmp - plain"));
    }
    folder.write("text.prof", "main:1:1\n 1: 1\n");
    let before = folder.files("");
    for (line, cause) in [
        ("rewrite trio.wasm -o app.wasm.xz", "write `app.wasm`"),
        ("rewrite trio -o app.br", "not compressed"),
        ("rewrite trio -o app.zst", "not compressed"),
        ("report run.iprof -o report.json.xz", "only `.gz`"),
        ("merge run.iprof -o sum.profdata", "not one of LLVM's"),
        ("merge run.iprof -o sum.proftext.gz", "not one of LLVM's"),
        ("merge run.iprof --text -o sum", "no text form"),
        ("merge text.prof -o sum.iprof", "indexed or text"),
    ] {
        assert_says(&folder.tool(line, &[]).fails(), &[cause]);
        assert!(folder.files("") == before, "{line}");
    }
}

#[test]
fn inputs_are_read_where_shared_mappings_are_refused() {
    let folder = with_profiles();
    folder.write(
        "refuse.c",
        "#include <errno.h>\n#include <sys/mman.h>\n#include <sys/syscall.h>\n#include <unistd.h>
         void *mmap64(void *at, size_t size, int rights, int flags, int file, off_t offset) {
           if (file >= 0 && flags & MAP_SHARED) return errno = ENODEV, MAP_FAILED;
           if (file >= 0) write(2, \"mapped\\n\", 7);
           return (void *)syscall(SYS_mmap, at, size, rights, flags, file, offset);
         }
         void *mmap(void *, size_t, int, int, int, off_t) __attribute__((alias(\"mmap64\")));",
    );
    let outcome = folder.sh("gcc -shared -fPIC refuse.c -o refuse.so; export LD_PRELOAD=$PWD/refuse.so
         $TOOL rewrite trio -o again/counted; cmp counted again/counted
         $TOOL list trio --hot-only run.iprof; $TOOL remap trio trio -o -; $TOOL report trace.iprof");
    assert_says(&outcome, &["mapped"]);
}

#[test]
fn an_output_that_loses_its_libraries_is_warned_of() {
    let folder = Folder::new();
    folder.sh(
        "mkdir bin lib; echo 'int f(void) { return 0; }' | gcc -shared -xc - -o lib/libf.so
         echo 'int f(void); int main(void) { return f(); }' | gcc -xc - -Llib -lf '-Wl,-rpath,$ORIGIN/../lib' -o bin/app",
    );
    for output in ["bin/counted", "other/app"] {
        let stderr = folder.sh(&format!("$TOOL rewrite bin/app -o {output}; {output}")).stderr;
        assert!(!stderr.contains("ORIGIN"), "{stderr}");
    }
    let moved = folder.tool("rewrite bin/app -o far/away/app", &[]).succeeds();
    assert_says(&moved, &["`far/away/app` will not find `libf.so`"]);
    folder.script("far/away/app").fails();
    let advice = moved.stderr.split('`').find(|part| part.starts_with("LD_LIBRARY_PATH=")).unwrap();
    folder.sh(&format!("{advice} far/away/app"));
}
