//! `report` and `merge` on 100,000 posts from visitors, beside the same on three.

use std::fs;
use std::path::Path;

use support::Run;

use crate::measure::{compare, row};

const MANY: u64 = 100_000;
const FEW: u64 = 3;
/// Where a post has the number of its visit.
const VISIT: std::ops::Range<usize> = 152..160;

pub fn run() {
    let scratch = support::scratch();
    let folder = scratch.path();
    let mut post = sql_post(folder);
    for count in [MANY, FEW] {
        fs::create_dir(folder.join(count.to_string())).unwrap();
        for number in 1..=count {
            let visit = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            post[VISIT].copy_from_slice(&visit.to_le_bytes());
            fs::write(folder.join(format!("{count}/{visit:016x}.iprof")), &post).unwrap();
        }
    }
    for (command, output) in [("report", "report.json"), ("merge", "sum.iprof")] {
        let [many, few] = [MANY, FEW].map(|count| {
            let mut tool = support::tool(folder);
            tool.args([command, &count.to_string(), "--symbols", "sql-wasm.wasm.symbols.json", "-o", output]);
            tool
        });
        let [many, few] = compare(1, [&many, &few]);
        let measure = format!("`{command}` of 100,000 posts of sql.js");
        row(&format!("{measure}, memory"), "MB", many.peak_megabytes, "3 posts", few.peak_megabytes);
        row(&format!("{measure}, time"), "s", many.seconds, "3 posts", few.seconds);
    }
}

/// What Chromium posts after a query.
fn sql_post(folder: &Path) -> Vec<u8> {
    let package = support::repository("node_modules/sql.js/dist");
    fs::copy(package.join("sql-wasm.js"), folder.join("sql-wasm.js")).unwrap();
    let flags = ["-o", "sql-wasm.wasm", "--embed-names=false", "--collect-url", "/profiles"];
    support::tool(folder).arg("rewrite").arg(package.join("sql-wasm.wasm")).args(flags).succeeds();
    support::command("node", folder).arg(support::repository("tests/bench/posts.mjs")).succeeds();
    fs::read(folder.join("post")).unwrap()
}
