//! `merge` on 1,000 profiles: its memory beside that of merging three, and its cost beside llvm-profdata's.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use support::Run;

use crate::measure::{compare, row};

const MANY: usize = 1000;
const FEW: usize = 3;
const ROUNDS: usize = 3;
const LLVM_FUNCTIONS: u64 = 2000;

pub fn run() {
    let scratch = support::scratch();
    let folder = scratch.path();

    ripgrep_profiles(folder);
    let [many, few] = [MANY, FEW].map(|count| merge(support::tool(folder), folder, "iprof", count));
    let [many, few] = compare(ROUNDS, [&many, &few]);
    let measure = "1,000 profiles of two ripgrep builds";
    row(&format!("{measure}, memory"), "MB", many.peak_megabytes, "3 profiles", few.peak_megabytes);
    row(&format!("{measure}, time"), "s", many.seconds, "3 profiles", few.seconds);

    llvm_profiles(folder);
    let [many, few] = [MANY, FEW].map(|count| merge(support::tool(folder), folder, "proftext", count));
    let mut peer = merge(support::command("llvm-profdata-19", folder), folder, "proftext", MANY);
    let [many, few, peer] = compare(ROUNDS, [&many, &few, peer.arg("--text")]);
    let measure = "1,000 LLVM text profiles of 2,000 functions";
    row(&format!("{measure}, memory"), "MB", many.peak_megabytes, "3 profiles", few.peak_megabytes);
    row(&format!("{measure}, memory"), "MB", many.peak_megabytes, "llvm-profdata", peer.peak_megabytes);
    row(&format!("{measure}, time"), "s", many.seconds, "llvm-profdata", peer.seconds);
}

/// Merges `count` inputs, which are `0.EXTENSION` and `1.EXTENSION` in turn. Each is read anew every time.
fn merge(mut program: Command, folder: &Path, extension: &str, count: usize) -> Command {
    let list = format!("{count}-{extension}.txt");
    let lines: Vec<_> = (0..count).map(|input| format!("{}.{extension}", input % 2)).collect();
    fs::write(folder.join(&list), lines.join("\n")).unwrap();
    program.args(["merge", "--input-files", &list, "-o", &format!("sum.{extension}")]);
    program
}

/// A search by each of two builds, with every function counted.
fn ripgrep_profiles(folder: &Path) {
    for (build, version) in ["15.2.0", "15.2.1"].into_iter().enumerate() {
        let original = support::installed(&format!("ripgrep-versions/rg-{version}"));
        support::tool(folder).arg("rewrite").arg(original).args(["-o", "rg"]).succeeds();
        let mut search = support::command(folder.join("rg"), folder);
        search
            .arg("fn main")
            .arg(support::installed("ripgrep/crates"))
            .env("INSTRUMENT_PROFILE_DIR", version)
            .succeeds();
        let profile = fs::read_dir(folder.join(version)).unwrap().next().unwrap().unwrap().path();
        fs::rename(profile, folder.join(format!("{build}.iprof"))).unwrap();
    }
}

fn llvm_profiles(folder: &Path) {
    for run in 0..2 {
        let mut text = ":ir\n".to_owned();
        for function in 0..LLVM_FUNCTIONS {
            let counters = 1 + function % 12;
            writeln!(text, "_ZN4game7physics4step17h{function:016x}E\n{function}\n{counters}").unwrap();
            (0..counters).for_each(|counter| writeln!(text, "{}", function * counter * (run + 1)).unwrap());
        }
        fs::write(folder.join(format!("{run}.proftext")), text).unwrap();
    }
}
