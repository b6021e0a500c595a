//! The native rewriter and its probes beside BOLT, uftrace, and the instrumentation of gcc and rustc.

use std::path::Path;
use std::process::Command;

use support::Run;

use crate::measure::{compare, compare_cold, median, row};

const UFTRACE: &str = "uftrace record --no-libcall --no-event";

/// Command lines without quoting, in one folder. `tool` is ours, and `bolt` is BOLT by its real path.
struct Bench<'a>(&'a Path);

impl Bench<'_> {
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match words.next().unwrap() {
            "tool" => support::tool(self.0),
            "bolt" => support::command("/usr/lib/llvm-19/bin/llvm-bolt", self.0),
            program => support::command(program, self.0),
        };
        command.args(words).env("INSTRUMENT_PROFILE_DIR", self.0.join("profiles"));
        command
    }

    fn sh(&self, line: &str) -> String {
        self.command(line).succeeds().stdout
    }

    /// The median of what each command says a call took, in nanoseconds.
    fn per_call<const N: usize>(&self, rounds: usize, lines: [&str; N]) -> [f64; N] {
        let run = |line: &str| {
            self.sh("rm -rf profiles uftrace.data");
            self.sh(line).trim().parse().unwrap()
        };
        let runs: Vec<[f64; N]> = (0..rounds).map(|_| lines.map(run)).collect();
        std::array::from_fn(|n| median(runs.iter().map(|round| round[n])))
    }
}

pub fn run() {
    let folder = support::scratch();
    let bench = Bench(folder.path());
    calls(&bench);
    traces(&bench);
    timings(&bench);
    let ripgrep_cost = rewriting(&bench);
    searching(&bench);
    optimising(&bench);
    scaling(&bench, ripgrep_cost);
}

fn calls(bench: &Bench) {
    std::fs::copy(support::repository("tests/bench/calls.c"), bench.0.join("calls.c")).unwrap();
    bench.sh("gcc -O2 -pthread -DHOOKS calls.c -o plain");
    bench.sh("gcc -O2 -pthread -DHOOKS -finstrument-functions calls.c -o compiled");
    for probe in ["count", "hooks", "trace", "time"] {
        bench.sh(&format!("tool rewrite plain -o {probe} --probe {probe} --functions hot"));
    }
    let lines = ["./plain 1 100", "./count 1 100", "./count 2 100", "./hooks 1 100", "./compiled 1 100"];
    let [plain, one, two, hooks, compiled] = bench.per_call(15, lines);
    row("A counted call, two threads in one function", "ns", two, "one thread", one);
    row("Added to a call by `count`", "ns", one - plain, "gcc's empty hooks", compiled - plain);
    row("Added to a call by empty `hooks`", "ns", hooks - plain, "gcc's empty hooks", compiled - plain);
}

fn traces(bench: &Bench) {
    let peer = format!("{UFTRACE} -P hot ./plain 1 10");
    let [plain, ours, uftrace] = bench.per_call(15, ["./plain 1 10", "./trace 1 10", &peer]);
    row("Added to a call by `trace`", "ns", ours - plain, "uftrace record", uftrace - plain);
    bench.sh("./trace 1 10");
    let [ours, uftrace] = compare(3, [&bench.command("tool report profiles"), &bench.command("uftrace report")]);
    row("Report on a trace of 10 million calls", "s", ours.seconds, "uftrace report", uftrace.seconds);
    row("Its peak memory", "MB", ours.peak_megabytes, "uftrace report", uftrace.peak_megabytes);
}

fn timings(bench: &Bench) {
    std::fs::copy(support::repository("tests/bench/timed.c"), bench.0.join("timed.c")).unwrap();
    bench.sh("gcc -O2 timed.c -o seldom");
    bench.sh("tool rewrite seldom -o timed --probe time --functions hot*");
    let peer = format!("{UFTRACE} -P ^hot ./seldom");
    let [plain, ours, uftrace, clock] = bench.per_call(31, ["./seldom", "./timed", &peer, "./seldom clock"]);
    row("Added to a call that `time` does not throttle", "ns", ours - plain, "uftrace record", uftrace - plain);
    bench.sh("gcc -O2 -DCALLERS timed.c -o callers");
    bench.sh("tool rewrite callers -o nested --probe time --functions hot* --functions main");
    let peer = format!("{UFTRACE} -P ^hot -P main ./callers");
    let [plain, ours, uftrace] = bench.per_call(31, ["./callers", "./nested", &peer]);
    row("The same, if it is no leaf and has a timed caller", "ns", ours - plain, "uftrace record", uftrace - plain);
    let [plain, traced] = bench.per_call(15, ["./plain 1 10", "./trace 1 10"]);
    row("Added to a call by `trace`", "ns", traced - plain, "two readings of the clock", clock);
    let [plain, counted, throttled] = bench.per_call(15, ["./plain 1 100", "./count 1 100", "./time 1 100"]);
    row("Added to a call that `time` throttles", "ns", throttled - plain, "`count`", counted - plain);
}

/// Most of its two billion calls take a few nanoseconds. It is a group of its own, since it takes five minutes.
pub fn zopfli() {
    let folder = support::scratch();
    let bench = Bench(folder.path());
    let root = support::installed("").join("zopfli");
    bench.command("cargo install -q zopfli@0.8.4 --root").arg(&root).succeeds();
    std::fs::copy(root.join("bin/zopfli"), bench.0.join("zopfli")).unwrap();
    let headers = "find /usr/include -type f -name '*.h' | sort | xargs cat 2>/dev/null | head -c 8000000 >text";
    bench.command("sh -c").arg(headers).succeeds();
    bench.sh("tool rewrite zopfli -o zopfli.time --probe time --functions zopfli::* --functions <zopfli::*");
    let [plain, timed] = compare_cold(3, [&bench.command("./zopfli text"), &bench.command("./zopfli.time text")]);
    row("zopfli on 8 MB, with `time` on its own functions", "s", timed.seconds, "the original", plain.seconds);

    bench.sh("rm -rf profiles");
    bench.sh("./zopfli.time text");
    let profile = bench.0.join("profiles").read_dir().unwrap().next().unwrap().unwrap();
    row("Its profile", "MB", profile.metadata().unwrap().len() as f64 / 1e6, "the input", 8.0);
    let report = bench.command("tool report profiles --format json").succeeds().json();
    let functions = report["functions"].as_array().unwrap();
    let self_time = |name: Option<&str>| -> f64 {
        let named = functions.iter().filter(|function| name.is_none_or(|name| function["name"] == name));
        named.filter_map(|function| function["self_ns"].as_f64()).sum()
    };
    bench.sh("perf record -q -o perf.data ./zopfli text");
    for line in bench.sh("perf report -i perf.data -q --stdio --sort symbol --percent-limit 10").lines() {
        let Some((share, name)) = line.split_once("%  [.] ") else { continue };
        let (share, name) = (share.trim().parse().unwrap(), name.split("  ").next().unwrap().trim());
        row(
            &format!("Its share of self time in `{name}`"),
            "%",
            100.0 * self_time(Some(name)) / self_time(None),
            "perf",
            share,
        );
    }
}

/// Returns the seconds and the megabytes of memory that `count` takes for each megabyte of code.
fn rewriting(bench: &Bench) -> [f64; 2] {
    // BOLT needs the relocations, and both tools get the same file. It is built once, beside the plain one.
    let target = support::installed("").join("ripgrep-for-bolt");
    let mut cargo = support::command("cargo", support::installed("ripgrep"));
    cargo.args(["rustc", "-q", "--release", "--locked", "--bin", "rg", "--target-dir"]).arg(&target);
    cargo.args(["--", "-Clink-arg=-Wl,--emit-relocs"]).succeeds();
    std::fs::copy(target.join("release/rg"), bench.0.join("rg")).unwrap();
    let lines = [
        "tool rewrite rg -o rg.count",
        "tool rewrite rg -o rg.hooks --probe hooks",
        "tool rewrite rg -o rg.lines --probe lines",
        "bolt rg --instrument --instrumentation-file=bolt.fdata -o rg.bolt",
    ];
    let [count, hooks, blocks, bolt] = compare_cold(9, lines.map(|line| bench.command(line)).each_ref());
    row("Rewrite all of ripgrep, `count`", "s", count.seconds, "BOLT", bolt.seconds);
    row("Its peak memory", "MB", count.peak_megabytes, "BOLT", bolt.peak_megabytes);
    row("Rewrite all of ripgrep, `hooks`", "s", hooks.seconds, "BOLT", bolt.seconds);
    row("Rewrite all of ripgrep, `lines`", "s", blocks.seconds, "BOLT", bolt.seconds);
    row("Its peak memory", "MB", blocks.peak_megabytes, "BOLT", bolt.peak_megabytes);
    [count.seconds, count.peak_megabytes].map(|cost| cost / megabytes_of_code(bench, "rg"))
}

fn searching(bench: &Bench) {
    let target = support::installed("").join("ripgrep-with-coverage");
    let mut cargo = support::command("cargo", support::installed("ripgrep"));
    cargo.args(["build", "-q", "--release", "--locked", "--target-dir"]).arg(&target);
    cargo.env("RUSTFLAGS", "-Cinstrument-coverage").env("LLVM_PROFILE_FILE", bench.0.join("built.profraw")).succeeds();
    std::fs::copy(target.join("release/rg"), bench.0.join("rg.coverage")).unwrap();
    let searches = [("a rare word", "-c pthread_barrier"), ("a pattern with many matches", "-n \\w+_t\\s+\\w+")];
    for (name, pattern) in searches {
        let search =
            |program: &str| bench.command(&format!("{program} -j1 --no-config {pattern} /usr/include /usr/lib/gcc"));
        let programs = ["./rg", "./rg.count", "./rg.lines", "./rg.bolt", "./rg.coverage"].map(search);
        let [plain, count, lines, bolt, coverage] = compare(21, programs.each_ref());
        let [traced] = compare(3, [&search(&format!("{UFTRACE} -P . ./rg"))]);
        let costs = [
            ("`count` on every function", count),
            ("`lines` on every function", lines),
            ("BOLT's instrumentation", bolt),
            ("`-Cinstrument-coverage`", coverage),
            ("uftrace", traced),
        ];
        for (by, cost) in costs {
            row(&format!("ripgrep searches for {name}, with {by}"), "s", cost.seconds, "the original", plain.seconds);
        }
    }
}

/// BOLT optimises ripgrep for one search, from its own profile and from ours.
fn optimising(bench: &Bench) {
    let search = |program: &str| format!("{program} -j1 --no-config -n \\w+_t\\s+\\w+ /usr/include /usr/lib/gcc");
    bench.sh("rm -rf profiles bolt.fdata");
    bench.sh(&search("./rg.bolt"));
    bench.sh(&search("./rg.lines"));
    bench.sh("tool report profiles -o ours.fdata");
    let [ours, own] = ["ours", "bolt"].map(|profile| {
        let passes = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold -dyno-stats";
        let log = bench.sh(&format!("bolt rg -o rg.by-{profile} -data {profile}.fdata {passes}"));
        let taken = log.lines().filter_map(|line| line.split_once(" : taken branches")?.0.trim().parse().ok());
        let [before, after]: [f64; 2] = Vec::from_iter(taken).try_into().unwrap();
        100.0 * (1.0 - after / before)
    });
    row("Fall in taken branches when BOLT optimises ripgrep by our profile", "%", ours, "by its own", own);
    let programs = ["./rg", "./rg.by-ours", "./rg.by-bolt"].map(|program| bench.command(&search(program)));
    let [plain, ours, own] = compare(21, programs.each_ref());
    row("That search, optimised by our profile", "s", ours.seconds, "the original", plain.seconds);
    row("That search, optimised by BOLT's own", "s", own.seconds, "the original", plain.seconds);
}

fn scaling(bench: &Bench, ripgrep: [f64; 2]) {
    let node = bench.sh("node -p process.execPath");
    let size = megabytes_of_code(bench, node.trim());
    let [cost] = compare(3, [&bench.command(&format!("tool rewrite {node} -o node.count"))]);
    let functions = support::read_json(bench.0.join("node.count.symbols.json"))["functions"].as_array().unwrap().len();
    let name = format!("Rewrite Node ({functions} functions, {size:.0} MB of code), per MB of code");
    row(&name, "s", cost.seconds / size, "ripgrep", ripgrep[0]);
    row("Its peak memory, per MB of code", "MB", cost.peak_megabytes / size, "ripgrep", ripgrep[1]);
}

fn megabytes_of_code(bench: &Bench, file: &str) -> f64 {
    let sections = bench.sh(&format!("size -A {file}"));
    let text = sections.lines().find_map(|line| line.strip_prefix(".text ")?.split_whitespace().next());
    text.unwrap().parse::<f64>().unwrap() / f64::from(1 << 20)
}
