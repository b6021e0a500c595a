//! The time of calls that end in a tail call, a throw or `longjmp`.

use support::Run;

use crate::cases::T;
use crate::trace::stacks;
use crate::workshop::{Workshop, report, text};

/// In endings.cpp, in nanoseconds.
const UNIT: u64 = 20_000_000;
const REST: u64 = 300_000_000;

const SEEN: [&str; 14] = [
    "t_wrapper",
    "t_before_a_call",
    "t_before_a_branch",
    "t_chained",
    "t_by_pointer",
    "t_last",
    "t_sort",
    "t_throws",
    "t_cleans_up",
    "t_jumps",
    "t_lib_throws",
    "t_lib_each",
    "t_callback",
    "t_ends_thread",
];

fn check(shop: &Workshop, compiler: &str, probe: &str) {
    shop.sh(&format!("{compiler} -O2 -shared -fPIC -DLIBRARY endings.cpp -o library.so"));
    shop.sh(&format!("{compiler} -O2 -pthread endings.cpp ./library.so -o program"));
    shop.sh("mv library.so plain.so");
    shop.rewrite(&format!("plain.so -o library.so --probe {probe} --strict {T}"));
    shop.rewrite(&format!("program -o out --probe {probe} --strict {T}"));
    let ran = shop.run("out");
    ran.assert_stated_counts(compiler);

    let functions = report(&ran.profiles);
    let total = |name: &str| functions.iter().find(|f| text(&f["name"]) == name).unwrap()["total_ns"].as_u64().unwrap();
    // Under `time` each file has its own tree, so the library does not see the program's throw.
    let apart = Some("t_lib_each").filter(|_| probe == "time");
    for name in SEEN.into_iter().filter(|&name| Some(name) != apart) {
        assert!((UNIT * 9 / 10..REST).contains(&total(name)), "{compiler}: {name} took {} ns", total(name));
    }
    assert!(total("t_unseen_throw") < REST && total("t_unseen") < REST, "{compiler}");

    let table = support::tool(&ran.profiles).args(["report", ".", "--top", "100"]).succeeds().stdout;
    let rows = table.lines().skip_while(|line| !line.starts_with("calls")).take_while(|line| !line.is_empty());
    let mut marked: Vec<_> =
        rows.filter(|row| row.contains('≥')).filter_map(|row| row.split(' ').next_back()).collect();
    marked.sort_unstable();
    assert_eq!(marked, Vec::from_iter(apart.into_iter().chain(["t_unseen", "t_unseen_throw"])), "{compiler}: {table}");

    support::assert_has(&table, "a lower bound");
    assert!(!table.contains("dropped"), "{table}");

    let stacks = stacks(&ran);
    let callback = if apart.is_some() { "t_scenario;t_callback" } else { "t_scenario;t_lib_each;t_callback" };
    for stack in ["t_scenario;t_sort;t_compare", callback, "t_scenario;t_rest"] {
        assert!(stacks.contains(stack), "{compiler}: no {stack} in {stacks:?}");
    }
    assert_eq!(stacks.iter().filter(|stack| stack.ends_with("t_rest")).count(), 1, "{compiler}: {stacks:?}");
}

#[test]
fn a_call_is_timed_to_its_end_or_else_marked() {
    for compiler in ["g++", "g++ -fno-plt -fcf-protection", "clang++-19 -Dnoipa=noinline,weak -fuse-ld=lld"] {
        check(&Workshop::new(), compiler, "trace");
    }
}

#[test]
fn so_it_is_under_time() {
    check(&Workshop::new(), "g++", "time");
}

#[test]
fn so_it_is_on_aarch64() {
    let shop = Workshop::aarch64("-cpu max,pauth-impdef=on");
    for compiler in ["aarch64-linux-gnu-g++", "aarch64-linux-gnu-g++ -mbranch-protection=standard"] {
        check(&shop, compiler, "trace");
    }
}
