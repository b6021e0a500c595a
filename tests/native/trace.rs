//! The call tree and the times that the `trace` probe records.

use std::collections::BTreeSet;

use support::Run;

use crate::cases::T;
use crate::workshop::{Ran, Workshop, report};

pub fn stacks(ran: &Ran) -> BTreeSet<String> {
    let folded = support::tool(&ran.profiles).args(["report", ".", "--format", "folded"]).succeeds().stdout;
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
}

fn build(shop: &Workshop, compiler: &str, options: &str) {
    shop.sh(&format!("{compiler} -O2 -fno-ipa-icf -pthread timed.cpp -o program"));
    shop.rewrite(&format!("program -o out {T} --probe {options}"));
}

/// Returns the stacks that end in `t_leaf`.
pub fn leaf_stacks(shop: &Workshop, compiler: &str, probe: &str) -> Vec<String> {
    build(shop, compiler, probe);
    let ran = shop.compare("program", "out");
    ran.assert_stated_counts(compiler);
    let functions = report(&ran.profiles);
    let time =
        |name: &str, key: &str| functions.iter().find(|found| found["name"] == name).unwrap()[key].as_u64().unwrap();
    // Each of the leaf's calls sleeps for at least 200 µs.
    assert!(time("t_leaf", "self_ns") >= 8 * 200_000);
    assert!(time("t_recurse", "total_ns") <= time("t_recurse", "self_ns") + time("t_leaf", "total_ns"));
    stacks(&ran).iter().filter_map(|stack| stack.strip_suffix(";t_leaf")).map(str::to_owned).collect()
}

pub const LEAF_CALLERS: [&str; 6] =
    ["t_calls_tail", "t_catch", "t_fork;t_in_child", "t_recurse;t_recurse;t_recurse", "t_setjmp", "t_thread"];

#[test]
fn the_tree_is_right_after_exceptions_longjmp_threads_fork_and_sigkill() {
    let shop = Workshop::new();
    for compiler in ["g++", "g++ -static"] {
        assert_eq!(leaf_stacks(&shop, compiler, "trace"), LEAF_CALLERS);
    }
}

#[test]
fn signal_handlers_may_interrupt_a_probe() {
    let shop = Workshop::new();
    build(&shop, "g++", "trace");
    let ran = shop.run("out timer");
    ran.assert_stated_counts("timer");
    let allowed = ["t_hot", "t_hot;t_on_timer", "t_on_timer"].map(String::from).into();
    assert!(stacks(&ran).is_subset(&allowed), "{:?}", stacks(&ran));
    let events = support::tool(&ran.profiles).args(["report", ".", "--format", "chrome"]).succeeds().stdout;
    assert!(events.matches("\"t_on_timer\"").count() as u64 >= ran.stated()["t_on_timer"]);
}

#[test]
fn counts_stay_exact_past_the_limit() {
    let shop = Workshop::new();
    build(&shop, "g++", "trace --trace-limit 65536");
    let ran = shop.run("out timer");
    ran.assert_stated_counts("limited");
    let profile = ran.profiles.read_dir().unwrap().next().unwrap().unwrap();
    assert!(profile.metadata().unwrap().len() <= 65536 + 16384);
    let shown = support::tool(&ran.profiles).args(["report", "."]).succeeds();
    assert!((shown.stdout + &shown.stderr).contains("trace-limit"));
}

#[test]
fn a_handler_may_jump_out_of_a_probe() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 timeouts.c -o program");
    let stacks = |options: &str| {
        shop.rewrite(&format!("program -o out {T} --probe {options}"));
        let stacks = stacks(&shop.compare("program", "out"));
        Vec::from_iter(stacks.into_iter().filter(|stack| !stack.ends_with("t_on_timer")))
    };
    let expected = ["t_loop", "t_loop;t_work"].map(String::from);
    assert_eq!(stacks("trace"), expected);
    // These may leave a function no time of its own, and so no stack.
    for options in ["time", "trace --trace-min 1us", "trace --trace-keep last --trace-limit 65536"] {
        let found = stacks(options);
        assert!(!found.is_empty() && found.iter().all(|stack| expected.contains(stack)), "{options}: {found:?}");
    }
}

#[test]
fn a_limit_on_address_space_shortens_the_trace() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 ending.c -o program");
    shop.rewrite("program -o out --probe trace");
    let outcome = shop.command("prlimit --as=200000000 ./out").env("INSTRUMENT_PROFILE_DIR", "limited").succeeds();
    Ran { outcome, profiles: shop.path("limited") }.assert_stated_counts("limited");
}
