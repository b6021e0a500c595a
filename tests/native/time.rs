//! What the `time` probe adds up, and the flight recorder of a trace.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use support::{Run, assert_has};

use crate::cases::T;
use crate::runtime::{files, on_both_processors, run_into};
use crate::trace::{LEAF_CALLERS, leaf_stacks, stacks};
use crate::workshop::{Ran, Workshop, report, text};

const MS: u64 = 1_000_000;

fn build(shop: &Workshop, gcc: &str, options: &str) {
    shop.sh(&format!("{gcc} -O2 -pthread lasting.c -o program"));
    shop.rewrite(&format!("program -o out --strict {T} {options}"));
}

struct Rows(BTreeMap<String, Value>);

impl Rows {
    fn of(profiles: &Path) -> Self {
        Self(report(profiles).into_iter().map(|row| (text(&row["name"]), row)).collect())
    }

    #[track_caller]
    fn get(&self, name: &str, key: &str) -> u64 {
        self.0[name][key].as_u64().unwrap_or_else(|| panic!("no {key} in {}", self.0[name]))
    }
}

fn size(ran: &Ran) -> u64 {
    files(&ran.profiles).iter().map(|file| file.metadata().unwrap().len()).sum()
}

fn shown(ran: &Ran, options: &str) -> String {
    support::tool(&ran.profiles).args(["report", "."]).args(options.split_whitespace()).succeeds().stdout
}

#[test]
fn the_tree_is_right_after_exceptions_longjmp_threads_fork_and_sigkill() {
    for (shop, gcc) in on_both_processors() {
        assert_eq!(leaf_stacks(&shop, &gcc.replace("gcc", "g++"), "time"), LEAF_CALLERS);
    }
}

#[test]
fn percentiles_are_within_a_twentieth_of_what_the_program_measured() {
    let shop = Workshop::new();
    build(&shop, "gcc", "--probe time");
    let ran = shop.run("out lengths");
    let (rows, lines) = (Rows::of(&ran.profiles), Vec::from_iter(ran.outcome.stdout.lines()));
    for (key, line) in ["p50_ns", "p90_ns", "p99_ns", "max_ns"].into_iter().zip(&lines[..4]) {
        let (inner, outer) = line.split_once(' ').unwrap();
        let bounds = inner.parse::<u64>().unwrap() * 95 / 100..=outer.parse::<u64>().unwrap() * 105 / 100;
        assert!(bounds.contains(&rows.get("t_spin", key)), "{key} is not in {bounds:?}: {}", rows.0["t_spin"]);
    }
    assert_eq!(rows.0["t_spin"]["estimated"], false);
}

#[test]
fn tiny_hot_functions_are_counted_and_sampled_and_hide_no_slow_callee() {
    for (shop, gcc) in on_both_processors() {
        build(&shop, gcc, "--probe time");
        let ran = shop.compare("program workers twins", "out workers twins");
        ran.assert_stated_counts(gcc);
        let rows = Rows::of(&ran.profiles);
        assert!(rows.get("t_empty", "timed_calls") < 1_000_000, "{gcc}: {}", rows.0["t_empty"]);
        // Under an emulator these need not be tiny.
        for name in ["t_tiny", "t_spin"].into_iter().filter(|_| gcc == "gcc") {
            assert!(rows.get(name, "timed_calls") < 200_000 && rows.0[name]["estimated"] == true, "{}", rows.0[name]);
        }
        for name in ["t_tiny", "t_rare", "t_spin"] {
            assert!(
                rows.get(name, "max_ns") >= MS * 9 / 10 && rows.get(name, "total_ns") >= 3 * MS,
                "{}",
                rows.0[name]
            );
        }
        let slow = stacks(&ran).into_iter().filter(|stack| stack.ends_with("t_rare;t_spin"));
        assert_eq!(Vec::from_iter(slow), ["t_worker;t_tiny;t_rare;t_spin"]);
    }
}

#[test]
fn no_end_of_a_leaf_is_missed_where_stacks_are_close_or_deep() {
    let shop = Workshop::new();
    build(&shop, "gcc", "--probe time");
    let ran = shop.compare("program neighbours", "out neighbours");
    ran.assert_stated_counts("gcc");
    let rows = Rows::of(&ran.profiles);
    assert_eq!((rows.get("t_naps", "timed_calls"), &rows.0["t_naps"]["partly_timed"]), (2400, &Value::from(false)));
    assert!(rows.get("t_naps", "p50_ns") >= MS / 11, "{}", rows.0["t_naps"]);
    assert!(rows.get("t_empty", "timed_calls") < 120_000, "{}", rows.0["t_empty"]);
}

#[test]
fn space_grows_with_neither_depth_nor_paths_nor_threads_nor_processes() {
    let shop = Workshop::new();
    build(&shop, "gcc", "--probe time");
    let ran = shop.run("out wide deep churn");
    assert_eq!((ran.counts()["t_left"], ran.counts()["t_even"]), (131_072 + 640, 1501));
    assert!(size(&ran) < 2 << 20, "{}", size(&ran));
    let rows = Rows::of(&ran.profiles);
    assert!(
        rows.get("t_even", "total_ns") >= rows.get("t_spin", "total_ns") && rows.get("t_spin", "total_ns") > MS / 2
    );
    assert_eq!(size(&shop.run("out churn")), size(&shop.run("out churn churn churn")));

    build(&shop, "gcc", "--probe time --profile-per build");
    let script = |rounds| format!("for n in $(seq {rounds}); do ./out churn; done");
    let once = size(&run_into(&shop, "shared", "", &script(1)));
    let ran = run_into(&shop, "shared", "", &script(3));
    assert_eq!((size(&ran), Rows::of(&ran.profiles).get("t_request", "timed_calls")), (once, 320));
}

#[test]
fn an_open_call_has_its_time_so_far_until_the_program_is_killed() {
    let shop = Workshop::new();
    build(&shop, "gcc", "--probe time");
    let mut command = shop.command("./out waits");
    command.env("INSTRUMENT_PROFILE_DIR", "live").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(50));
    let running = Rows::of(&shop.path("live"));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(running.get("t_waits", "total_ns") >= 49 * MS && running.0["t_waits"]["partly_timed"] == false);
    assert_eq!(Rows::of(&shop.path("live")).0["t_waits"]["partly_timed"], true);
}

#[test]
fn a_ring_keeps_the_latest_calls_of_each_thread_with_their_callers() {
    for (shop, gcc) in on_both_processors() {
        build(&shop, gcc, "--probe trace --trace-keep last --trace-limit 1048576");
        let ran = shop.run("out workers");
        ran.assert_stated_counts(gcc);
        assert!(size(&ran) < (1 << 20) + (128 << 10), "{}", size(&ran));
        let stacks = stacks(&ran);
        assert!(
            stacks.iter().all(|stack| stack.starts_with("t_worker") || stack.starts_with("t_request")),
            "{stacks:?}"
        );
        assert!(stacks.contains("t_request;t_left") && stacks.contains("t_worker;t_tries"), "{stacks:?}");
        assert_has(&shown(&ran, ""), "latest calls");
        assert_has(&shown(&ran, "--format chrome"), " worker\"");
        // The chunks of threads and processes that have ended are used again.
        let rows = Rows::of(&shop.run("out churn deep").profiles);
        assert_eq!((rows.get("t_even", "timed_calls"), rows.get("t_spin", "timed_calls")), (1501, 1));
    }
}

#[test]
fn short_calls_leave_no_events_and_threads_have_their_names() {
    for (shop, gcc) in on_both_processors() {
        build(&shop, gcc, "--probe trace --trace-min 900us");
        let ran = shop.run("out workers");
        ran.assert_stated_counts(gcc);
        assert!(size(&ran) < 256 << 10, "{}", size(&ran));
        let timeline: Value = serde_json::from_str(&shown(&ran, "--format chrome")).unwrap();
        let (mut open, mut names) = (Vec::new(), Vec::new());
        for event in timeline["traceEvents"].as_array().unwrap() {
            let microseconds = event["ts"].as_f64().unwrap();
            match text(&event["ph"]).as_str() {
                "B" => open.push(microseconds),
                "E" => assert!(microseconds - open.pop().unwrap() > 890.0, "{event}"),
                _ if event["name"] == "thread_name" => names.push(text(&event["args"]["name"])),
                _ => {}
            }
        }
        names.sort();
        assert_eq!(names, ["first worker", "second worker"]);
        assert_eq!(Rows::of(&ran.profiles).get("t_rare", "timed_calls"), 4);
    }
}
