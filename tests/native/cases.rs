//! The programs in tests/cases/native, in every build, give their stated counts under every probe.

use std::os::unix::process::ExitStatusExt;

use crate::workshop::Workshop;

const LINKS: [&str; 4] = ["-fPIE -pie", "-fno-pie -no-pie", "-static", "-fcf-protection"];

/// Checks one program, which leaves `abandoned` frames without returning, in one build.
pub fn check(shop: &Workshop, build: &str, source: &str, selected: &str, abandoned: u64) {
    let context = format!("{build} {source}");
    let c = build
        .replace("clang++", "clang")
        .replace("flang-new", "clang")
        .replace("g++", "gcc")
        .replace("gfortran", "gcc");
    shop.sh(&format!("{c} -c hooks.c"));
    shop.sh(&format!("{build} -pthread {source} hooks.o -o program"));
    shop.rewrite(&format!("program -o some {selected}"));
    shop.compare("program", "some").assert_stated_counts(&context);
    for probe in ["lines", "count"] {
        shop.rewrite(&format!("program -o all --probe {probe}"));
        shop.compare("program", "all").assert_stated_counts(&format!("{context}, {probe}"));
    }
    if source == "killed.c" {
        return assert_eq!(shop.run("all").outcome.status.signal(), Some(9));
    }
    shop.rewrite(&format!("program -o some --probe hooks {selected}"));
    shop.compare("program", "some").assert_stated_hooks(abandoned, &context);
    shop.rewrite("program -o all --probe hooks");
    let ran = shop.compare("program", "all");
    assert!(ran.hook_calls()[0] > ran.stated().values().sum(), "{context}");
    let warnings = shop.rewrite("program -o all --probe trace").stderr;
    shop.compare("program", "all").assert_stated_counts(&format!("{context}\n{warnings}"));
}

pub const T: &str = "--functions t_*";
/// Half of the calls of `t_throw`, `t_cleanup` and `t_longjmp`.
pub const ABANDONED: u64 = 150;

fn in_every_build(compiler: &str, source: &str, abandoned: u64) {
    let shop = Workshop::new();
    for level in ["-O0", "-O2", "-Os"] {
        for link in LINKS {
            check(&shop, &format!("{compiler} {level} {link}"), source, T, abandoned);
        }
    }
}

#[test]
fn shapes_with_gcc() {
    in_every_build("gcc", "shapes.c", 0);
}

#[test]
fn shapes_with_clang() {
    in_every_build("clang-19", "shapes.c", 0);
}

#[test]
fn registers_kept_across_calls_with_gcc() {
    in_every_build("gcc", "ipa_ra.c", 0);
}

#[test]
fn registers_kept_across_calls_with_clang() {
    in_every_build("clang-19", "ipa_ra.c", 0);
}

#[test]
fn threads_fork_and_sigkill_with_gcc() {
    in_every_build("gcc", "killed.c", 0);
}

#[test]
fn threads_fork_and_sigkill_with_clang() {
    in_every_build("clang-19", "killed.c", 0);
}

#[test]
fn unwinding_with_gcc() {
    in_every_build("g++", "unwind.cpp", ABANDONED);
}

#[test]
fn unwinding_with_clang() {
    in_every_build("clang++-19", "unwind.cpp", ABANDONED);
}

#[test]
fn other_links() {
    let shop = Workshop::new();
    for link in
        ["-fuse-ld=lld", "-fuse-ld=lld -no-pie", "-fuse-ld=lld -static", "-static-pie", "-Wl,-z,pack-relative-relocs"]
    {
        check(&shop, &format!("clang++-19 -O2 {link}"), "unwind.cpp", T, ABANDONED);
    }
    for flags in [
        "-fuse-ld=gold",
        "-Wl,-z,noseparate-code",
        "-fno-asynchronous-unwind-tables",
        "-fno-plt -Wl,-q",
        "-mcmodel=large",
    ] {
        check(&shop, &format!("gcc -O2 {flags}"), "shapes.c", T, 0);
    }
}

#[test]
fn fortran() {
    let shop = Workshop::new();
    for build in ["gfortran -O0", "gfortran -O2 -fno-inline", "gfortran -Os -fno-inline -static", "flang-new-19 -O0"] {
        check(&shop, build, "solver.f90", "--functions grid::relax --functions t_step_", 0);
    }
}

#[test]
fn one_byte_functions_are_redirected_with_relocations_and_skipped_without() {
    let shop = Workshop::new();
    let selected = "--functions foo --functions bar --functions baz";
    for link in ["-pie", "-no-pie", "-static"] {
        check(&shop, &format!("gcc -Wl,-q {link}"), "adjacent.s", selected, 0);
    }
    shop.sh("gcc adjacent.s -o plain");
    let warning = shop.rewrite(&format!("plain -o out {selected}")).stderr;
    assert!(warning.contains("-Wl,-q"), "{warning}");
    assert_eq!(shop.skipped("out").len(), 3);
    assert!(shop.compare("plain", "out").counts().is_empty());
}

#[test]
fn pointers_to_one_byte_functions_still_compare_equal() {
    let shop = Workshop::new();
    for link in ["-fPIE -pie", "-fno-pie -no-pie", "-fPIC -no-pie", "-fPIC -rdynamic"] {
        check(&shop, &format!("gcc -Os -fno-ipa-icf -Wl,-q {link}"), "tiny.c", T, 0);
    }
}
