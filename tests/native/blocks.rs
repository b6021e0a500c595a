//! The `lines` probe counts each basic block exactly.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use support::Run;

use crate::cases::T;
use crate::executed::{self, CALLGRIND, Executed};
use crate::workshop::{Ran, Workshop};

#[derive(Debug)]
struct Block {
    function: u64,
    addresses: std::ops::Range<u64>,
    count: Option<u64>,
    /// Taken, and not taken.
    branch: Option<[u64; 2]>,
}

fn blocks(profiles: &Path) -> Vec<Block> {
    let report = support::tool(profiles).args(["report", ".", "--format", "json"]).succeeds().json();
    let block = |block: &Value| {
        let number = |key: &str| block[key].as_u64().unwrap();
        Block {
            function: number("function"),
            addresses: number("address")..number("address") + number("size"),
            count: block["count"].as_u64(),
            branch: serde_json::from_value(block["branch"].clone()).unwrap(),
        }
    };
    report["blocks"].as_array().unwrap().iter().map(block).collect()
}

/// Requires that every instruction of a counted block ran as often as its count says. Returns the share of blocks
/// that have a count, and the number that ran.
#[track_caller]
fn assert_equal(blocks: &[Block], executed: &Executed, repeated: &BTreeSet<u64>, context: &str) -> (f64, usize) {
    let is_wrong = |block: &&Block| {
        let Some(count) = block.count else { return false };
        let mut found = executed.range(block.addresses.clone()).filter(|(address, _)| !repeated.contains(address));
        let never_ran = executed.range(block.addresses.clone()).next().is_none();
        let next = executed.get(&block.addresses.end).copied().unwrap_or(0);
        let branch_is_wrong =
            block.branch.is_some_and(|[taken, not_taken]| taken + not_taken != count || not_taken > next);
        found.any(|(_, &times)| times != count) || never_ran != (count == 0) || branch_is_wrong
    };
    let show = |block: &Block| format!("{block:x?}: {:x?}\n", Vec::from_iter(executed.range(block.addresses.clone())));
    let wrong: Vec<_> = blocks.iter().filter(is_wrong).collect();
    assert!(
        wrong.is_empty(),
        "{context}: {} differ\n{}",
        wrong.len(),
        String::from_iter(wrong.into_iter().take(10).map(show))
    );
    for pair in blocks.windows(2).filter(|pair| pair[0].function == pair[1].function) {
        let gap = pair[0].addresses.end..pair[1].addresses.start;
        // Only padding is left out, and a part of the function may be far away.
        let ran = (gap.end - gap.start < 16).then(|| executed.range(gap).count());
        assert!(ran.unwrap_or(0) <= 2, "{context}: code ran between {pair:x?}");
    }
    let known = blocks.iter().filter(|block| block.count.is_some()).count();
    (known as f64 / blocks.len() as f64, blocks.iter().filter(|block| block.count > Some(0)).count())
}

/// Compares the blocks of `t_*` in `program` with an emulator's counts.
#[track_caller]
pub fn check_blocks(shop: &Workshop, context: &str) -> Ran {
    shop.rewrite(&format!("program -o blocks --probe lines {T}"));
    let ran = shop.compare("program", "blocks");
    let (executed, repeated) = if context.contains("aarch64") {
        (executed::by_qemu(shop, "program"), BTreeSet::new())
    } else {
        shop.sh(&format!("{CALLGRIND} ./program"));
        executed::by_callgrind(shop, "program")
    };
    let (known, run) = assert_equal(&blocks(&ran.profiles), &executed, &repeated, context);
    // The hand-written functions have data and code that nothing reaches.
    let floor = if context.contains("awkward") { 0.8 } else { 0.9 };
    assert!(known > floor && run > 10, "{context}: {known} known, {run} ran");
    ran
}

#[test]
fn loops_tables_and_exceptions_on_x86_64() {
    let shop = Workshop::new();
    for build in [
        "gcc -O2 shapes.c",
        "gcc -Os -static shapes.c",
        "clang-19 -O2 -fcf-protection -gdwarf-4 shapes.c",
        "clang-19 -O2 -gdwarf-4 shapes.c",
        "clang-19 -O0 -gdwarf-4 shapes.c",
        "g++ -O2 unwind.cpp",
        "clang++-19 -Os -fno-pie -no-pie unwind.cpp",
        "gcc -O1 awkward.c awkward.s",
    ] {
        shop.sh(&format!("{build} -o program"));
        check_blocks(&shop, build).assert_stated_counts(build);
    }
}

#[test]
fn loops_tables_and_exceptions_on_aarch64() {
    let shop = Workshop::aarch64("-cpu max,pauth-impdef=on");
    for build in [
        "aarch64-linux-gnu-gcc -O2 -mbranch-protection=standard shapes.c",
        "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -Os shapes.c",
        "aarch64-linux-gnu-g++ -O2 unwind.cpp",
    ] {
        shop.sh(&format!("{build} -fno-pie -no-pie -o program"));
        check_blocks(&shop, build).assert_stated_counts(build);
    }
}

#[test]
fn every_block_of_ripgrep_has_callgrinds_count() {
    let shop = Workshop::new();
    support::copy_folder(support::installed("ripgrep/crates/core"), shop.path("sources"));
    // Both runs must hash alike, and see the same processor.
    shop.write(
        "same.c",
        "long getrandom(char *bytes, long length) { __builtin_memset(bytes, 7, length); return length; }",
    );
    shop.sh("gcc -shared -fPIC same.c -o same.so");
    let search = |valgrind: &str| {
        let mut search =
            shop.command(&format!("{valgrind} ./rg -j1 --no-config -i -C2 --color=always --column --sort=path -trust -g!*.md -n fn\\s+\\w+_(path|file) sources"));
        search.env("LD_PRELOAD", "./same.so").env("INSTRUMENT_PROFILE_DIR", "profiles").succeeds().stdout
    };
    shop.sh(&format!("objcopy --strip-debug {} rg", support::installed("ripgrep/target/release/rg").display()));
    let expected = search(CALLGRIND);
    let (executed, repeated) = executed::by_callgrind(&shop, "rg");
    std::fs::rename(shop.path("rg"), shop.path("original")).unwrap();
    // callgrind credits a file only with its `.text`.
    shop.rewrite("original -o rg --probe lines --exclude-functions _init --exclude-functions _fini");
    assert_eq!(search(CALLGRIND), expected);
    let (known, run) = assert_equal(&blocks(&shop.path("profiles")), &executed, &repeated, "ripgrep");
    assert!(known > 0.99 && run > 10_000, "{known} known, {run} ran");
}

/// The most that any one block of a function ran.
fn hottest(ran: &Ran) -> u64 {
    blocks(&ran.profiles).iter().filter_map(|block| block.count).max().unwrap()
}

#[test]
fn threads_children_signals_and_coroutines_lose_no_count() {
    let x86_64 = ["gcc", "gcc -no-pie", "gcc -static", "gcc -DUSES_GS"].map(|build| (Workshop::new(), build));
    for (shop, build) in
        x86_64.into_iter().chain([(Workshop::aarch64(""), "aarch64-linux-gnu-gcc -mno-outline-atomics")])
    {
        shop.sh(&format!("{build} -O2 -pthread racing.c -o program"));
        shop.rewrite(&format!("program -o out --probe lines {T}"));
        let ran = shop.run("out");
        assert!(ran.outcome.status.success(), "{build}: {:?}", ran.outcome);
        assert_eq!(hottest(&ran), ran.outcome.stdout.trim().parse::<u64>().unwrap(), "{build}");
        // The 300 children that run one after the other take turns with one shard.
        let profile = std::fs::read_dir(&ran.profiles).unwrap().next().unwrap().unwrap();
        assert!(profile.metadata().unwrap().len() < 400 << 10, "{build}");
    }
}

#[test]
fn a_program_that_the_loader_maps_above_its_threads_counts_too() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -pthread racing.c -o program");
    shop.rewrite(&format!("program -o out --probe lines {T}"));
    std::os::unix::fs::symlink("/lib64/ld-linux-x86-64.so.2", shop.path("loader")).unwrap();
    let ran = shop.run("loader ./out");
    assert_eq!(hottest(&ran), ran.outcome.stdout.trim().parse::<u64>().unwrap());
}

#[test]
fn a_load_that_throws_is_still_caught() {
    let shop = Workshop::new();
    for level in ["-O0", "-O2"] {
        shop.sh(&format!("g++ {level} -fnon-call-exceptions throwing_load.cpp -o program"));
        for selected in ["*", "between_calls*"] {
            shop.rewrite(&format!("program -o out --probe lines --functions {selected}"));
            assert_eq!(shop.compare("program", "out").outcome.stdout, "caught 1 caught 2 cleaned\n");
        }
    }
}
