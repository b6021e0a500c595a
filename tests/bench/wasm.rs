//! The wasm rewriter beside `wasm-opt --log-execution`, and what its probes cost a running module.

use std::path::Path;

use support::Run;

use crate::measure::{compare_cold, median, row};

const ROUNDS: usize = 3;
const QUERY_ROUNDS: usize = 9;
const PROBES: [&str; 5] = ["count", "lines", "log", "hooks", "trace"];

struct Engine<'a> {
    /// What a row adds to its name.
    said: &'a str,
    program: &'a str,
    flags: &'a [&'a str],
}

const NODE: Engine = Engine { said: "", program: "node", flags: &[] };

pub fn run() {
    let folder = support::scratch();
    rewriting(folder.path());
    for probe in ["count", "lines", "log", "time"] {
        running(folder.path(), &NODE, probe, 500_000);
    }
    // Few enough that every event fits the default `trace-limit`.
    running(folder.path(), &NODE, "trace", 20_000);

    let node_24 = support::installed("node/bin/node");
    let newer = Engine { said: ", in Node 24", program: node_24.to_str().unwrap(), flags: &[] };
    let flags = &["--no-turbo-use-mid-tier-regalloc-for-huge-functions"];
    for engine in [newer, Engine { said: ", with V8's usual register allocator", flags, ..NODE }] {
        running(folder.path(), &engine, "lines", 500_000);
    }
}

fn rewrite(folder: &Path, input: &Path, probe: &str) -> std::process::Command {
    let mut tool = support::tool(folder);
    tool.arg("rewrite").arg(input).args(["-o", &format!("{probe}.wasm"), "--probe", probe]);
    tool
}

fn rewriting(folder: &Path) {
    let binaryen = |program: &str| support::command(support::installed("binaryen/bin").join(program), folder);
    let swc = support::repository("node_modules/@swc/wasm/wasm_bg.wasm");
    // Two copies in one module show whether the costs are linear.
    let mut merge = binaryen("wasm-merge");
    merge.args([&swc, Path::new("a"), &swc, Path::new("b")]);
    merge.args(["--rename-export-conflicts", "--mvp-features", "-o", "doubled.wasm"]).args(FEATURES).succeeds();

    for (name, input) in [("@swc/wasm", swc), ("two copies of it", folder.join("doubled.wasm"))] {
        let megabytes = std::fs::metadata(&input).unwrap().len() as f64 / f64::from(1 << 20);
        let mut wasm_opt = binaryen("wasm-opt");
        wasm_opt.arg(&input).args(["--log-execution", "-g", "-o", "peer.wasm"]).args(FEATURES);
        let [count, lines, log, hooks, trace] = PROBES.map(|probe| rewrite(folder, &input, probe));
        let [ours @ .., peer] = compare_cold(ROUNDS, [&count, &lines, &log, &hooks, &trace, &wasm_opt]);
        for (probe, cost) in PROBES.into_iter().zip(ours) {
            let subject = format!("{name} ({megabytes:.0} MB), `{probe}`");
            row(&format!("Rewrite {subject}"), "s", cost.seconds, "wasm-opt --log-execution -g", peer.seconds);
            row(&format!("Peak memory for {subject}"), "MB", cost.peak_megabytes, "wasm-opt", peer.peak_megabytes);
        }
    }
}

pub const FEATURES: [&str; 7] = [
    "--enable-bulk-memory",
    "--enable-sign-ext",
    "--enable-nontrapping-float-to-int",
    "--enable-reference-types",
    "--enable-multivalue",
    "--enable-multimemory",
    "--enable-simd",
];

/// `rows` sets the size of the query.
fn running(folder: &Path, engine: &Engine, probe: &str, rows: u32) {
    let original = support::repository("node_modules/sql.js/dist/sql-wasm.wasm");
    rewrite(folder, &original, probe).succeeds();
    let query = |flags: &[String], module: &Path| -> f64 {
        let profiles = support::scratch();
        let mut node = support::command(engine.program, folder);
        node.env("INSTRUMENT_PROFILE_DIR", profiles.path()).args(engine.flags).args(flags);
        node.arg(support::repository("tests/bench/sql-query.mjs")).arg(module).arg(rows.to_string());
        node.succeeds().stdout.trim().parse().unwrap()
    };
    let (loader, rewritten) = ([format!("--import=./{probe}.wasm.mjs")], folder.join(format!("{probe}.wasm")));
    let rounds: Vec<_> = (0..QUERY_ROUNDS).map(|_| [query(&loader, &rewritten), query(&[], &original)]).collect();
    let [ours, plain] = [0, 1].map(|n| median(rounds.iter().map(|round| round[n])));
    let name = format!("A sql.js query of {rows} rows, every function under `{probe}`{}", engine.said);
    row(&name, "s", ours, "the original", plain);
}
