//! The output as a file that other tools read, and the profile that it writes.

use support::Run;

use crate::cases::T;
use crate::workshop::Workshop;

#[test]
fn the_output_is_well_formed_and_survives_strip() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -c hooks.c");
    for link in ["-pie", "-no-pie", "-static", "-static-pie", "-fuse-ld=lld", "-fuse-ld=lld -static"] {
        shop.sh(&format!("clang++-19 -O2 -g {link} unwind.cpp hooks.o -o program"));
        for probe in ["count", "hooks"] {
            shop.rewrite(&format!("program -o out --probe {probe} {T}"));
            for reader in ["readelf -W -l -S -d -r -s --debug-dump=frames", "llvm-readelf-19 -l -S -d -r -s"] {
                let read = shop.sh(&format!("{reader} out"));
                assert_eq!(read.stderr, "", "{link}");
                assert!(!read.stdout.contains(" RWE "), "{link}");
            }
            // llvm-strip refuses what GNU ld links statically.
            for strip in ["strip", if link == "-static" { "strip -g" } else { "llvm-strip-19" }] {
                assert_eq!(shop.sh(&format!("{strip} out -o stripped")).stderr, "", "{link}");
                let ran = shop.compare("program", "stripped");
                match probe {
                    "count" => ran.assert_stated_counts(link),
                    _ => ran.assert_stated_hooks(crate::cases::ABANDONED, link),
                }
            }
        }
    }
}

#[test]
fn counts_survive_every_ending() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 ending.c -o program");
    shop.rewrite("program -o out");
    for way in ["return", "abort", "_exit", "exec"] {
        let ran = shop.compare(&format!("program {way}"), &format!("out {way}"));
        ran.assert_stated_counts(way);
        assert_eq!(ran.profiles.read_dir().unwrap().count(), if way == "exec" { 2 } else { 1 });
    }
}

#[test]
fn the_profile_goes_to_the_current_folder_by_default() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 ending.c -o program");
    shop.rewrite("program -o out");
    let mut child = shop.command("./out").stdout(std::process::Stdio::null()).spawn().unwrap();
    assert!(child.wait().unwrap().success());
    assert!(shop.path(&format!("out.{}.iprof", child.id())).is_file());
}

#[test]
fn an_unwritable_profile_is_one_warning() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 ending.c -o program");
    let expected = shop.sh("./program").stdout;
    for probe in ["count", "trace"] {
        shop.rewrite(&format!("program -o out --probe {probe}"));
        let in_a_file = shop.command("./out").env("INSTRUMENT_PROFILE_DIR", "program/profiles").succeeds();
        let too_big = shop.command("prlimit --fsize=100 ./out").succeeds();
        for (outcome, cause) in [(in_a_file, "no such folder"), (too_big, "no space left")] {
            assert_eq!(outcome.stdout, expected);
            assert!(outcome.stderr.lines().count() == 1 && outcome.stderr.contains(cause), "{}", outcome.stderr);
        }
    }
    assert!(shop.path("").read_dir().unwrap().all(|file| file.unwrap().path().extension() != Some("iprof".as_ref())));
}

#[test]
fn libraries_write_profiles_of_their_own() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 system.c hooks.c -rdynamic -o program");
    shop.rewrite(&format!("program -o out {T}"));
    for link in ["", "-fuse-ld=lld", "-nostartfiles", "-nostartfiles -fuse-ld=lld"] {
        shop.sh(&format!("clang-19 -O2 -shared -fPIC {link} library.c -o plain.so"));
        for probe in ["count", "trace"] {
            shop.rewrite(&format!("plain.so -o library.so --probe {probe}"));
            let ran = shop.compare("program ./plain.so", "out ./library.so");
            ran.assert_stated_counts(link);
            assert_eq!(ran.profiles.read_dir().unwrap().count(), 3);
        }
        shop.rewrite(&format!("plain.so -o library.so --probe hooks {T}"));
        assert_eq!(shop.compare("program ./plain.so", "program ./library.so").hook_calls(), [8, 8, 0], "{link}");
    }
}

#[test]
fn programs_that_no_patch_is_safe_in_are_refused() {
    let shop = Workshop::new();
    shop.write("go.c", "__attribute__((section(\".gopclntab\"))) const int table = 1; int main(void) { return 0; }");
    shop.write("huge.c", "char huge[3UL << 30]; int main(int n, char **v) { return huge[n]; }");
    shop.sh("gcc go.c -o go");
    shop.sh("gcc -mcmodel=medium huge.c -o huge");
    shop.sh("gcc -shared -fno-pic -mcmodel=large library.c -Wl,-z,notext -o text.so");
    for (file, cause) in [("go", "Go program"), ("huge", "2 GiB"), ("text.so", "text relocations")] {
        let error = shop.tool(&format!("rewrite {file} -o out")).fails().stderr;
        assert!(error.contains(cause) && !shop.path("out").exists(), "{error}");
    }
}
