//! `profile-per = "build"`: the processes of a build count into one file.

use support::Run;

use crate::cases::T;
use crate::runtime::{files, on_both_processors, run_into};
use crate::workshop::Workshop;

const SOURCE: &str = "#include <signal.h>
    __attribute__((noipa)) int t_leaf(int x) { return x + 1; }
    int main(int count, char **arguments) {
        for (int i = 0; i < 100000; i++) t_leaf(i);
        if (count > 1) raise(SIGKILL);
    }";

fn build(shop: &Workshop, gcc: &str, probe: &str) {
    shop.write("short.c", SOURCE);
    shop.sh(&format!("{gcc} -O2 -g short.c -o program"));
    shop.rewrite(&format!("program -o out --probe {probe} --profile-per build {T}"));
}

#[test]
fn processes_that_race_or_are_killed_count_exactly() {
    for (shop, gcc) in on_both_processors() {
        for probe in ["count", "lines"] {
            build(&shop, gcc, probe);
            let out = if gcc == "gcc" { "./out" } else { "qemu-aarch64 -L /usr/aarch64-linux-gnu ./out" };
            let script = format!("for round in 1 2 3; do for n in 1 2 3 4; do {out} & {out} kill & done; wait; done");
            let ran = run_into(&shop, probe, "", &script);
            assert_eq!((ran.counts()["t_leaf"], files(&ran.profiles).len()), (2_400_000, 1), "{gcc} {probe}");
        }
    }
}

#[test]
fn one_that_is_killed_as_it_creates_the_file_harms_no_other() {
    let shop = Workshop::new();
    for probe in ["count", "lines"] {
        build(&shop, "gcc", probe);
        let script = "for call in pwrite64 fallocate renameat2; do
            ! strace -o /dev/null -e inject=$call:signal=KILL ./out || exit 1; done; ./out; ./out";
        assert_eq!(run_into(&shop, probe, "", script).counts()["t_leaf"], 200_000);
    }
}

#[test]
fn the_file_does_not_grow_with_the_runs() {
    let shop = Workshop::new();
    for probe in ["count", "lines"] {
        build(&shop, "gcc", probe);
        let size = |script| files(&run_into(&shop, probe, "", script).profiles)[0].metadata().unwrap().len();
        assert_eq!(size("./out"), size("for n in $(seq 50); do ./out; done"));
    }
}

#[test]
fn another_selection_or_a_damaged_file_is_left_alone() {
    let shop = Workshop::new();
    build(&shop, "gcc", "count");
    let shared = files(&run_into(&shop, "profiles", "", "./out").profiles).remove(0);
    shop.rewrite("program -o out --profile-per build");
    let ran = run_into(&shop, "profiles", "", "./out; ./out");
    assert_eq!((ran.counts()["t_leaf"], files(&ran.profiles).len()), (300_000, 2));

    build(&shop, "gcc", "count");
    shop.command("truncate -s 200").arg(&shared).succeeds();
    let ran = run_into(&shop, "profiles", "", "./out");
    assert_eq!((files(&ran.profiles).len(), shared.metadata().unwrap().len()), (3, 200));
}
