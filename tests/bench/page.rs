//! The HTML report in Chromium, with 200,000 functions beside 2,000.

use support::{Run, offline, repository, scratch, tool};

use crate::measure::{median, row};

pub fn run() {
    let folder = scratch();
    for functions in [2_000, 200_000] {
        let names =
            (0..functions).map(|id| format!("crate{}::module{}::Type{}::method{id}", id % 200, id % 31, id % 997));
        let bodies = names.enumerate().map(|(id, name)| format!("(func ${name} {})", "nop ".repeat(id % 50)));
        let module = wat::parse_str(format!("(module {} (start 0))", String::from_iter(bodies))).unwrap();
        std::fs::write(folder.path().join("in.wasm"), module).unwrap();
        tool(&folder).args(["rewrite", "in.wasm", "-o", "out.wasm"]).succeeds();
        let start = "new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync('out.wasm')))";
        let profiles = functions.to_string();
        let mut node = offline("node", &folder);
        node.args(["--import", "./out.wasm.mjs", "-e", start]).env("INSTRUMENT_PROFILE_DIR", &profiles).succeeds();
        tool(&folder).args(["report", &profiles, "-o", &format!("{functions}.html")]).succeeds();
    }
    let mut node = offline("node", &folder);
    let rounds = node.arg(repository("tests/bench/page.mjs")).args(["200000.html", "2000.html"]).succeeds().json();
    for (key, measure) in [("open", "Open a page of 200,000 functions"), ("key", "The slowest key of a search in it")] {
        let time =
            |page: usize| median(rounds.as_array().unwrap().iter().map(|round| round[page][key].as_f64().unwrap()));
        row(measure, "ms", time(0), "2,000 functions", time(1));
    }
}
