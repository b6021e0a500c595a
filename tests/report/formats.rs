//! Each format in a program that really reads it, with names that are markup, quotes and formulas.

use serde_json::{Value, json};
use support::{Run, TempDir, assert_has_all, command, installed, offline, repository, scratch};

use crate::layout::{ENTER, EXIT};
use crate::records::{Record, game};
use crate::traces::two_threads;
use crate::{pick, report, timings};

const NAMES: [&str; 3] =
    ["</script><img src=x onerror=\"alert(1)\">", "=1+2, 'a' & \"b\" /* data */", "<[u8; 4] as é>::f 12"];
const LABEL: &str = "@<b>x</b>";

/// A folder with a trace of the hostile names, and its report as `file`.
fn written(format: &str, file: &str) -> TempDir {
    let folder = scratch();
    two_threads(NAMES, LABEL).with(0, "file", "/home/me/src/main.rs").with(0, "line", 12).save(&folder, "a.iprof");
    report(&folder, &format!("a.iprof --format {format} -o {file}")).succeeds();
    folder
}

fn python(folder: &TempDir, program: &str) -> Value {
    command("python3", folder).args(["-X", "utf8", "-c", program]).succeeds().json()
}

/// The first thread's functions in the Firefox Profiler, with their total and self times.
fn read_by_mozilla(folder: &TempDir, file: &str) -> Value {
    let [mut listing] = support::read_by_mozilla(folder.path(), 1, [file]);
    for function in listing["functions"].as_array_mut().unwrap() {
        for time in ["totalSamples", "selfSamples"] {
            function[time] = json!(function[time].as_f64().unwrap().round() as u64);
        }
    }
    pick(&listing["functions"], &["name", "totalSamples", "selfSamples"])
}

#[test]
fn python_reads_the_csv() {
    let rows = python(
        &written("csv", "out"),
        "import csv, json; print(json.dumps(list(csv.DictReader(open('out', newline='')))))",
    );
    assert_eq!(
        pick(&rows, &["name", "label", "calls", "self_ns", "line"]),
        json!([
            [format!("'{}", NAMES[1]), format!("'{LABEL}"), "3", "37000000", ""],
            [NAMES[0], "app", "1", "61000000", "12"],
            [NAMES[2], format!("'{LABEL}"), "2", "9000000", ""],
            ["idle", "spare", "0", "0", ""],
        ])
    );
}

#[test]
fn chrome_devtools_reads_the_trace_events() {
    let folder = written("chrome", "out");
    let reader = repository("tests/report/readers/devtools.mjs");
    let [main, walk, leaf] = NAMES;
    assert_eq!(
        command(installed("node/bin/node"), &folder).arg(reader).arg("out").succeeds().json(),
        json!({
            "thread 7": [[main, 100_000, [walk, 40_000, [walk, 15_000, [leaf, 7000]]]]],
            "thread 8": [[main, 7000, [leaf, 6000, [walk, 4000]]]],
        })
    );
}

#[test]
fn a_name_that_ends_in_gz_is_gzipped() {
    let folder = written("chrome", "trace.json.gz");
    report(&folder, "a.iprof -o report.json.gz").succeeds();
    let keys = "[next(iter(json.load(gzip.open(f'{name}.json.gz')))) for name in ['trace', 'report']]";
    let keys = python(&folder, &format!("import gzip, json; print(json.dumps({keys}))"));
    assert_eq!(keys, json!(["displayTimeUnit", "version"]));
}

#[test]
fn the_firefox_profiler_finds_the_same_times() {
    let [main, walk, leaf] = NAMES;
    let times = read_by_mozilla(&written("firefox", "out.json"), "out.json");
    assert_eq!(times, json!([[main, 100, 60], [leaf, 7, 7], [walk, 40, 33]]));
}

#[test]
fn a_long_trace_is_sliced_for_firefox_and_keeps_its_totals() {
    let folder = scratch();
    let calls = (0..250_000).flat_map(|call| [(ENTER, 1, 4000 * call), (EXIT, 1, 4000 * call + 1000)]);
    let events: Vec<_> = [(ENTER, 0, 0)].into_iter().chain(calls).chain([(EXIT, 0, 1_000_000_000)]).collect();
    Record::new("app", "one", &[("main", "a", 1), ("tick", "a", 250_000)]).track(7, &events).save(&folder, "a.iprof");
    report(&folder, "a.iprof --format firefox -o out.json").succeeds();
    assert!(folder.path().join("out.json").metadata().unwrap().len() < 200_000);
    assert_eq!(read_by_mozilla(&folder, "out.json"), json!([["main", 1000, 750], ["tick", 250, 250]]));
}

#[test]
fn inferno_reads_the_folded_stacks_and_the_flame_graph_is_xml() {
    let folder = written("folded", "out.folded");
    let svg = std::fs::File::create(folder.path().join("theirs.svg")).unwrap();
    inferno::flamegraph::from_files(&mut Default::default(), &[folder.path().join("out.folded")], svg).unwrap();
    report(&folder, "a.iprof -o ours.svg").succeeds();
    for (file, unit) in [("theirs.svg", "samples"), ("ours.svg", "ns")] {
        let titles = format!("[t.text for t in E.parse('{file}').iter('{{http://www.w3.org/2000/svg}}title')]");
        let titles = python(&folder, &format!("import json, xml.etree.ElementTree as E; print(json.dumps({titles}))"));
        let titles = titles.as_array().unwrap();
        assert_eq!(titles.len(), 7, "{titles:?}");
        for expected in [
            format!("{} (107,000,000 {unit}, 100.00%)", NAMES[0]),
            format!("{} (40,000,000 {unit}, 37.38%)", NAMES[1]),
            format!("<[u8: 4] as é>::f_12 (7,000,000 {unit}, 6.54%)"),
        ] {
            assert!(titles.contains(&json!(expected)), "no {expected} in {titles:?}");
        }
    }
}

#[test]
fn control_characters_stay_out_of_terminals_and_lists() {
    let folder = scratch();
    game().with(0, "name", "a\nb\u{1b}[2J").with(0, "symbol", "a\nb").save(&folder, "a.iprof");
    assert_has_all(&report(&folder, ".").succeeds().stdout, &[r"a\nb\u{1b}[2J"]);
    assert_has_all(&report(&folder, ". --format folded").succeeds().stdout, &["game;a\\nb\\u{1b}[2J 1\n"]);
    assert_eq!(report(&folder, ". --format functions").succeeds().stdout.lines().count(), 3);
}

#[test]
fn the_page_works_in_chromium() {
    let folder = written("html", "small.html");
    report(&folder, "a.iprof --unused -o unused.html").succeeds();
    report(&folder, "a.iprof --sort size --limit 2 -o limited.html").succeeds();
    let before = [(ENTER, 0, 0), (ENTER, 1, 0), (EXIT, 1, 10_000_000), (EXIT, 0, 200_000_000)];
    Record::new("app", "old", &[(NAMES[0], "app", 1), (NAMES[1], LABEL, 1)]).track(7, &before).save(&folder, "old");
    report(&folder, "a.iprof --diff old -o changes.html").succeeds();
    timings::server("one", timings::NAMES, 1, 3820).save(&folder, "timed");
    report(&folder, "timed -o timed.html").succeeds();
    let mut names = Vec::from_iter((0..75_000).map(|id| (format!("m{}::f{id}", id % 50), format!("m{}", id % 50), id)));
    let text = "std::basic_string<char, std::char_traits<char>, std::allocator<char> >";
    names[1].0 = format!("std::map<{text}, std::vector<{text}> >::operator[]({text} const&)");
    let functions: Vec<_> = names.iter().map(|(name, label, calls)| (name.as_str(), label.as_str(), *calls)).collect();
    Record::new("large", "one", &functions).save(&folder, "large.iprof");
    report(&folder, "large.iprof -o large.html").succeeds();
    offline("node", &folder).arg(repository("tests/report/readers/page.mjs")).arg(LABEL).args(NAMES).succeeds();
}

#[test]
fn the_page_works_in_firefox() {
    let folder = written("html", "small.html");
    let seen = offline("node", &folder).arg(repository("tests/report/readers/firefox.mjs")).succeeds().json();
    let all = ["1", "3", "2", "never ran"];
    let expected = json!({
        "fits": true, "opened": all, "reloaded": ["id?e", ["never ran"]], "back": ["", all], "zoomed": ["3", "2"],
        "details": "idle",
    });
    assert_eq!(seen, expected);
}
