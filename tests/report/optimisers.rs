//! The profiles for BOLT, clang, rustc and lld, each read by its tool.

use std::fs;
use std::process::Command;

use support::{Run, TempDir, assert_has, assert_has_all, command, repository, scratch, tool};

use crate::report;

const BOLT: &str = "/usr/lib/llvm-19/bin/llvm-bolt";

/// Holds `skewed.c` and `skewed.rs`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = scratch();
        for name in ["skewed.c", "skewed.rs"] {
            fs::copy(repository("tests/report/fixtures").join(name), folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match words.next().unwrap() {
            "tool" => tool(&self.0),
            program => command(program, &self.0),
        };
        // Sample PGO is not stable in rustc.
        command.args(words).env("INSTRUMENT_PROFILE_DIR", "profiles").env("RUSTC_BOOTSTRAP", "1");
        command
    }

    #[track_caller]
    fn sh(&self, line: &str) -> String {
        self.command(line).succeeds().stdout
    }

    /// Runs `app` with these flags of `rewrite`, and returns what it printed.
    #[track_caller]
    fn profile(&self, runner: &str, flags: &str) -> String {
        self.sh("rm -rf profiles");
        self.sh(&format!("tool rewrite app -o counted {flags}"));
        self.sh(&format!("{runner} ./counted"))
    }

    /// The branches that are taken before BOLT's reordering and after it, going by this profile.
    fn taken_branches(&self, profile: &str) -> Vec<u64> {
        let log = self.sh(&format!(
            "{BOLT} app -o optimised -data {profile} -reorder-blocks=ext-tsp -reorder-functions=cdsort -dyno-stats"
        ));
        assert!(!log.contains("invalid (possibly stale) profile"), "{log}");
        log.lines().filter_map(|line| line.split_once(" : taken branches")?.0.trim().parse().ok()).collect()
    }
}

#[test]
fn bolt_learns_what_its_own_instrumentation_would_tell_it() {
    let folder = Folder::new();
    for compiler in ["gcc -fno-reorder-blocks-and-partition", "clang-19"] {
        folder.sh(&format!("{compiler} -O2 skewed.c -Wl,--emit-relocs -o app"));
        folder.sh(&format!("{BOLT} app -instrument -instrumentation-file=own.fdata -o bolted"));
        let output = folder.sh("./bolted");
        folder.profile("", "--probe lines");
        folder.sh("tool report profiles -o ours.fdata");
        let [own, ours] = ["own.fdata", "ours.fdata"].map(|profile| folder.taken_branches(profile));
        assert_eq!(ours, own, "{compiler}");
        assert!(ours[1] < ours[0] * 3 / 4, "{compiler}: {ours:?}");
        assert_eq!(folder.sh("./optimised"), output);
    }
    // The profile also selects functions, as one of BOLT's does.
    let listed = folder.sh("tool list app --hot-only ours.fdata");
    let cold = Vec::from_iter(listed.lines().filter(|line| line.contains("did not run")));
    assert!(matches!(cold[..], [only] if only.contains(" never ")), "{listed}");
}

#[test]
fn bolt_reorders_aarch64_code() {
    let (folder, qemu) = (Folder::new(), "qemu-aarch64 -L /usr/aarch64-linux-gnu");
    folder.sh("aarch64-linux-gnu-gcc -O2 skewed.c -Wl,--emit-relocs -o app");
    let output = folder.profile(qemu, "--probe lines");
    folder.sh("tool report profiles -o ours.fdata");
    let taken = folder.taken_branches("ours.fdata");
    assert!(taken[1] < taken[0] / 2, "{taken:?}");
    assert_eq!(folder.sh(&format!("{qemu} ./optimised")), output);
}

#[test]
fn clang_weighs_branches_and_inlines_by_the_sample_profile() {
    let (folder, clang) = (Folder::new(), "clang-19 -O2 -g -fdebug-info-for-profiling skewed.c");
    folder.sh(&format!("{clang} -o app"));
    folder.profile("", "--probe lines");
    folder.sh("tool report profiles --format llvm-sample -o app.prof");
    let shown = folder.sh("llvm-profdata-19 show --sample --function work app.prof");
    assert_has_all(&shown, &["3: inlined callee: mix", "2: 100, calls: rarely:100", "6: 10000, calls: choose:10000"]);

    let flags = "-fprofile-sample-use=app.prof -Rpass=sample-profile-inline -S -emit-llvm -o -";
    let compiled = folder.command(&format!("{clang} {flags}")).succeeds();
    assert_has(&compiled.stderr, "'mix' inlined into 'work' to match profiling context");
    // LLVM adds 1 to each count.
    assert_has_all(
        &compiled.stdout,
        &["\"branch_weights\", i32 101, i32 9901}", "\"function_entry_count\", i64 10001}"],
    );
}

#[test]
fn rustc_takes_a_sample_profile_that_was_carried_to_the_next_build() {
    for mangling in ["v0", "legacy"] {
        let folder = Folder::new();
        let rustc = format!("rustc -O -g skewed.rs -Zunstable-options -Csymbol-mangling-version={mangling}");
        folder.sh(&format!("{rustc} -Cmetadata=1 -o app"));
        folder.sh(&format!("{rustc} -Cmetadata=2 -o next"));
        folder.profile("", "--probe lines --functions skewed::*");
        folder.sh("tool report profiles --format llvm-sample -o app.prof");
        folder.sh("tool remap app next -o next.remap");
        folder.sh("tool merge app.prof -r next.remap --text -o next.prof");
        // Each instance of `mix` has its own weights, and neither has a symbol outside DWARF.
        let weights = |metadata: u8, profile: &str| {
            let code =
                folder.sh(&format!("{rustc} -Cmetadata={metadata} -Zprofile-sample-use={profile} --emit llvm-ir -o -"));
            ["i32 101, i32 9901}", "i32 201, i32 9801}"].map(|weights| code.contains(weights))
        };
        assert_eq!(weights(1, "app.prof"), [true; 2], "{mangling}");
        assert_eq!(weights(2, "app.prof"), [false; 2], "{mangling}");
        assert_eq!(weights(2, "next.prof"), [true; 2], "{mangling}");
    }
}

#[test]
fn lld_lays_functions_out_by_first_call_or_else_by_heat() {
    let (folder, clang) = (Folder::new(), "clang-19 -O2 -ffunction-sections -fuse-ld=lld skewed.c");
    let own = ["main", "start", "work", "choose", "rarely", "never"];
    let selection = own.map(|name| format!("--functions {name}")).join(" ");
    folder.sh(&format!("{clang} -o app"));
    let orders = [
        ("trace", ["main", "start", "work", "choose", "rarely", "never"]),
        ("count", ["choose", "rarely", "main", "start", "work", "never"]),
        ("lines", ["work", "choose", "rarely", "main", "start", "never"]),
    ];
    for (probe, expected) in orders {
        folder.profile("", &format!("--probe {probe} {selection}"));
        folder.sh("tool report profiles -o app.order");
        folder.sh(&format!("{clang} -Wl,--symbol-ordering-file=app.order,--fatal-warnings -o ordered"));
        let symbols = folder.sh("nm -nj ordered");
        assert_eq!(Vec::from_iter(symbols.lines().filter(|name| own.contains(name))), expected, "{probe}");
    }
}

#[test]
fn a_profile_that_lacks_what_a_format_needs_is_refused() {
    let folder = Folder::new();
    folder.sh("gcc -O2 skewed.c -o app");
    folder.profile("", "--probe count");
    for format in ["fdata", "llvm-sample"] {
        assert_has(&report(&folder.0, &format!("profiles --format {format} -o out")).fails().stderr, "--probe lines");
    }
    folder.profile("", "--probe lines");
    assert_has(&report(&folder.0, "profiles --format llvm-sample -o out").fails().stderr, "build it with `-g`");
    folder.sh("gcc -O1 skewed.c -o app");
    folder.sh("tool rewrite app -o counted --probe lines");
    folder.sh("./counted");
    assert_has(&report(&folder.0, "profiles --format fdata -o out").fails().stderr, "one file at a time");
    assert!(!folder.0.path().join("out").exists());
}
