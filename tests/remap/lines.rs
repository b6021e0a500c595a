//! Stored `lines` profiles, and `merge` on them.

use serde_json::{Value, json};
use support::{Run, assert_has_all, repository};

use crate::Folder;

/// Holds `lines.c`, and as `stored` the profile of one run of it. That file is never regenerated.
fn folder() -> Folder {
    let folder = Folder::with(&[]);
    for (name, fixture) in [("stored", "lines.v2.iprof"), ("lines.c", "lines.c")] {
        folder.write(name, std::fs::read(repository("tests/report/fixtures").join(fixture)).unwrap());
    }
    folder
}

fn report(folder: &Folder, profiles: &str) -> Value {
    folder.tool(&format!("report {profiles} --format json")).succeeds().json()
}

/// The calls of each source function, by name.
fn calls(report: &Value) -> Value {
    let functions = report["source_functions"].as_array().unwrap().iter();
    Value::Object(functions.map(|it| (it["name"].as_str().unwrap().to_owned(), it["calls"].clone())).collect())
}

fn line_count(report: &Value, line: u64) -> Value {
    report["files"][0]["lines"].as_array().unwrap().iter().find(|it| it["line"] == line).unwrap()["count"].clone()
}

#[test]
fn a_profile_of_version_2_opens_whole() {
    let folder = folder();
    assert_has_all(&folder.tool("report stored --format fdata").succeeds().stdout, &[" 1 work 0 0 10\n"]);
    let report = report(&folder, "stored");
    assert_eq!(calls(&report), json!({"main": 1, "work": 10, "twice": 10, "never": 0}));
    assert_eq!(report["files"][0]["path"], "lines.c");
    assert_eq!([5, 13, 15].map(|line| line_count(&report, line)), [10, 5, 0]);
}

#[test]
fn blocks_are_added_with_their_weights_and_under_new_names() {
    let folder = folder();
    folder.write("remap", "twice double\n");
    folder.tool("merge stored --weighted-input 2,stored -r remap -o sum").succeeds();
    let report = report(&folder, "sum");
    assert_eq!(calls(&report), json!({"main": 3, "work": 30, "double": 30, "never": 0}));
    assert_eq!(line_count(&report, 13), 15);
}

#[test]
fn a_report_on_the_sum_of_builds_is_the_report_on_its_inputs() {
    let folder = folder();
    for (build, probe) in [("-O0", "lines"), ("-O2", "lines"), ("-O1", "count")] {
        folder.run(&format!("gcc -g {build} lines.c -o plain")).succeeds();
        folder.tool(&format!("rewrite plain -o app --probe {probe} --functions work --functions twice")).succeeds();
        for _ in 0..2 {
            folder.run("./app").env("INSTRUMENT_PROFILE_DIR", "runs").succeeds();
        }
    }
    folder.tool("merge runs -o sum").succeeds();
    let [inputs, sum] = ["runs", "sum"].map(|profiles| report(&folder, profiles));
    assert_eq!(calls(&sum)["twice"], 40);
    assert_eq!([&sum["files"], &sum["totals"], &calls(&sum)], [&inputs["files"], &inputs["totals"], &calls(&inputs)]);
}

#[test]
fn blocks_that_are_cut_off_stay_unknown_in_the_sum() {
    let folder = folder();
    let stored = std::fs::read(folder.0.path().join("stored")).unwrap();
    let counters = u64::from_le_bytes(*stored[40..].first_chunk().unwrap()) as usize;
    folder.write("cut", &stored[..counters + 8]);
    assert_has_all(&folder.tool("merge stored cut -o sum").succeeds().stderr, &["`cut` is cut short"]);
    let report = report(&folder, "sum");
    assert_eq!([line_count(&report, 13), line_count(&report, 15)], [json!(5), json!(null)]);
}
