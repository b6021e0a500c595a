//! `shrink` beside wasm-split, from the same profile: the first download, the speed of the profiled work, and the time
//! that splitting takes.

use std::path::Path;
use std::process::Command;

use support::Run;

use crate::measure::{compare_cold, median, row};
use crate::wasm::FEATURES;

const ROUNDS: usize = 3;
/// A difference of 2% needs more runs to show.
const QUERY_ROUNDS: usize = 31;

pub fn run() {
    let folder = support::scratch();
    split(folder.path(), "sql.js", "sql.js/dist/sql-wasm.wasm", "sql");
    let [ours, peer] = split(folder.path(), "@swc/wasm", "@swc/wasm/wasm_bg.wasm", "swc");
    let mut quiet = shrink(folder.path(), &support::repository("node_modules/@swc/wasm/wasm_bg.wasm"), "swc");
    let [ours, quiet, peer] = compare_cold(ROUNDS, [&ours, quiet.arg("--quiet"), &peer]);
    row("Shrink @swc/wasm", "s", ours.seconds, "wasm-split", peer.seconds);
    row("The same with `--quiet`, which compresses nothing", "s", quiet.seconds, "wasm-split", peer.seconds);
    row("Peak memory for that", "MB", quiet.peak_megabytes, "wasm-split", peer.peak_megabytes);
    query(folder.path());
}

fn shrink(folder: &Path, module: &Path, profiles: &str) -> Command {
    let mut tool = support::tool(folder);
    tool.arg("shrink").arg(module).args(["--profile", profiles, "-o", "small.wasm"]);
    tool
}

/// Node, about to run `counted.wasm` and to save its profile in the folder `profiles`.
fn profiling(folder: &Path, module: &Path, profiles: &str) -> Command {
    support::tool(folder).arg("rewrite").arg(module).args(["-o", "counted.wasm"]).succeeds();
    let mut node = support::command("node", folder);
    node.env("INSTRUMENT_PROFILE_DIR", profiles).arg("--import=./counted.wasm.mjs");
    node
}

/// Profiles a `job` of tests/wasm/hosts/package.mjs, compares the sizes, and gives the commands of both tools.
fn split(folder: &Path, name: &str, module: &str, job: &str) -> [Command; 2] {
    let module = support::repository("node_modules").join(module);
    let host = support::repository("tests/wasm/hosts/package.mjs");
    profiling(folder, &module, job).arg(host).arg(job).arg(&module).arg("counted.wasm").succeeds();
    support::tool(folder).args(["report", job, "--format", "wasm-split", "-o", "split.prof"]).succeeds();
    let mut peer = support::command(support::installed("binaryen/bin/wasm-split"), folder);
    peer.arg(&module).args(["--profile", "split.prof", "-o1", "peer.wasm", "-o2", "peer-rest.wasm"]).args(FEATURES);
    let mut ours = shrink(folder, &module, job);
    ours.succeeds();
    peer.succeeds();

    let kilobytes = |file: &Path| {
        let gzip = support::command("gzip", folder).args(["-9", "--stdout"]).arg(file).output().unwrap();
        gzip.stdout.len() as f64 / 1000.0
    };
    let [first, loader, primary] = ["small.wasm", "small.wasm.mjs", "peer.wasm"].map(|file| kilobytes(file.as_ref()));
    // Two digits would hide the difference.
    println!(
        "| First download of {name} ({:.0} KB gzipped), with the loader | {:.0} KB | wasm-split, without one: {primary:.0} KB | {:.3} |",
        kilobytes(&module),
        first + loader,
        (first + loader) / primary
    );
    [ours, peer]
}

fn query(folder: &Path) {
    let module = support::repository("node_modules/sql.js/dist/sql-wasm.wasm");
    let seconds = |node: &mut Command, module: &Path| -> f64 {
        node.arg(support::repository("tests/bench/sql-query.mjs")).arg(module).arg("500000");
        node.succeeds().stdout.trim().parse().unwrap()
    };
    seconds(&mut profiling(folder, &module, "query"), "counted.wasm".as_ref());
    shrink(folder, &module, "query").arg("--quiet").succeeds();
    let node = || support::command("node", folder);
    let round =
        |_| [seconds(node().arg("--import=./small.wasm.mjs"), "small.wasm".as_ref()), seconds(&mut node(), &module)];
    let rounds: Vec<_> = (0..QUERY_ROUNDS).map(round).collect();
    let [ours, plain] = [0, 1].map(|n| median(rounds.iter().map(|round| round[n])));
    println!("| The profiled sql.js query, shrunk | {ours:.3} s | the original: {plain:.3} s | {:.3} |", ours / plain);
}
