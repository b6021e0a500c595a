//! Reports of programs that were really instrumented and run.

use std::path::Path;

use serde_json::json;
use support::{Run, TempDir, assert_has_all, command, repository, scratch, tool};

use crate::{json, pick, report};

fn compiled() -> TempDir {
    let folder = scratch();
    let source = repository("tests/report/fixtures/program.c");
    command("gcc", &folder).args(["-g", "-Wl,--emit-relocs", "-o", "program"]).arg(source).succeeds();
    folder
}

/// Instruments `program` and runs it.
fn record(folder: &TempDir, probe: &str) {
    let selection = ["main", "fib", "leaf", "never"].into_iter().flat_map(|name| ["--functions", name]);
    tool(folder).args(["rewrite", "program", "-o", "probed", "--probe", probe]).args(selection).succeeds();
    command(folder.path().join("probed"), folder).succeeds();
}

#[test]
fn a_real_trace_adds_up() {
    let folder = compiled();
    record(&folder, "trace");
    let times = json(&folder, ". --sort name");
    let functions = &times["functions"];
    assert_eq!(
        pick(functions, &["name", "calls", "line"]),
        json!([["fib", 177, 2], ["leaf", 3, 4], ["main", 1, 8], ["never", 0, 6]])
    );
    let own: u64 = functions.as_array().unwrap().iter().map(|function| function["self_ns"].as_u64().unwrap()).sum();
    assert!(own > 0);
    assert_eq!(functions[2]["total_ns"], own);
    assert_eq!(functions[0]["total_ns"], functions[0]["self_ns"]);
    assert_has_all(&report(&folder, ". --tree").succeeds().stdout, &["    fib [recursive]\n", "measured cost"]);
}

#[test]
fn bolt_and_functions_file_read_the_functions_that_ran() {
    let folder = compiled();
    record(&folder, "count");
    report(&folder, ". --format functions -o ran.txt").succeeds();

    tool(&folder).args(["rewrite", "program", "-o", "again", "--strict", "--functions-file", "ran.txt"]).succeeds();
    let mut map = support::read_json(folder.path().join("again.symbols.json"));
    map["functions"].as_array_mut().unwrap().retain(|function| function["status"] == "instrumented");
    assert_eq!(pick(&map["functions"], &["name"]), json!([["fib"], ["leaf"], ["main"]]));

    // BOLT finds its own files only when it is called by its real path.
    let bolt = Path::new(command("llvm-config-19", &folder).arg("--bindir").succeeds().stdout.trim()).join("llvm-bolt");
    let arguments = ["program", "-o", "bolted", "--funcs-file-no-regex=ran.txt", "--print-cfg"];
    let log = command(bolt, &folder).args(arguments).succeeds().stdout;
    let taken: Vec<_> =
        log.lines().filter_map(|line| line.strip_prefix("Binary Function \"")?.split(['"', '(']).next()).collect();
    assert_eq!(taken, ["fib/1", "leaf", "main"]);
}
