//! The output's headers: what the program reads of them itself, and what packagers' tools do to them afterwards.

use crate::cases::T;
use crate::workshop::Workshop;

/// Debian's 0.14, and the last release that conda and wheels used for years.
fn patchelfs() -> [String; 2] {
    ["patchelf".to_owned(), support::installed("patchelf/bin/patchelf").display().to_string()]
}

const EDITS: [&str; 3] = [
    "--set-rpath $ORIGIN/../a/folder/with/a/rather/long/name",
    "--add-needed libm.so.6",
    "--set-interpreter /lib64/../lib64/../lib64/ld-linux-x86-64.so.2",
];

#[test]
fn a_program_survives_patchelf() {
    let shop = Workshop::new();
    for link in ["-pie", "-no-pie", "-fuse-ld=lld", "-fuse-ld=lld -no-pie", "-fuse-ld=gold", "-fuse-ld=mold"] {
        shop.sh(&format!("clang-19 -O2 {link} ipa_ra.c -o program"));
        // Hooks are imported, which moves the dynamic symbols.
        for probe in ["count", "hooks"] {
            shop.rewrite(&format!("program -o out --probe {probe} {T}"));
            for (patchelf, copy) in patchelfs().iter().flat_map(|tool| [(tool, "cp out"), (tool, "strip out -o")]) {
                shop.sh(&format!("{copy} patched"));
                for edit in EDITS {
                    shop.sh(&format!("{patchelf} {edit} patched"));
                    let (before, after) = (shop.run("program").outcome, shop.run("patched").outcome);
                    assert_eq!(before.stdout, after.stdout, "{link}, {probe}, {copy}, {patchelf} {edit}");
                }
            }
            if probe == "count" {
                shop.run("patched").assert_stated_counts(link);
            }
        }
    }
}

#[test]
fn a_library_survives_patchelf() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 system.c -o program");
    shop.sh("gcc -O2 -shared -fPIC library.c -o plain.so");
    for patchelf in patchelfs() {
        shop.rewrite("plain.so -o library.so");
        shop.sh(&format!("{patchelf} {} --set-soname libwith-a-hash-1a2b3c4d.so library.so", EDITS[0]));
        assert_eq!(shop.compare("program ./plain.so", "program ./library.so").counts()["t_exported"], 2);
    }
}

#[test]
fn a_note_that_depends_on_its_address_stays_there() {
    let (x86, arm) = (Workshop::new(), Workshop::aarch64(""));
    let builds = ["gcc", "gcc -no-pie", "gcc -static-pie", "clang-19 -fuse-ld=lld"].map(|build| (&x86, build));
    for (shop, build) in builds.into_iter().chain([(&arm, "aarch64-linux-gnu-gcc")]) {
        // Without local symbols, only the code shows that the note is used.
        for way in ["", "-DBY_SYMBOL", "-DBY_SYMBOL -Wl,-x"] {
            shop.sh(&format!("{build} -O2 {way} noted.c -o program"));
            shop.rewrite(&format!("program -o out {T}"));
            let ran = shop.compare("program", "out");
            assert!(ran.outcome.stdout.starts_with(if way.is_empty() { "hello" } else { "1.2.3.4, in place: 1" }));
            ran.assert_stated_counts(build);
        }
    }
    for (build, tool) in [("gcc", "strip"), ("gcc", "llvm-strip-19"), ("gcc -no-pie", "strip")] {
        x86.sh(&format!("{build} -O2 noted.c -o program"));
        x86.rewrite(&format!("program -o out {T}"));
        x86.sh(&format!("{tool} out"));
        x86.compare("program", "out").assert_stated_counts(tool);
    }
}
