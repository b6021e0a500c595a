//! Source functions and lines of an optimised program, and the tools that read coverage files.

use std::fs;

use serde_json::{Value, json};
use support::{Run, TempDir, assert_has_all, command, repository, scratch, tool};

use crate::{in_terminal, json, pick, report};

const SOURCE: &str = include_str!("fixtures/game.cpp");

/// The number of the line that ends in this comment.
fn line(comment: &str) -> usize {
    SOURCE.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() + 1
}

/// A project with `src/game.cpp`, whose instrumented `game` has run ten turns into the folder `ten`.
fn project(compiler: &str, flags: &str, probe: &str) -> TempDir {
    let folder = scratch();
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::copy(repository("tests/report/fixtures/game.cpp"), folder.path().join("src/game.cpp")).unwrap();
    build(&folder, compiler, flags, probe);
    run(&folder, "ten", "10");
    folder
}

fn build(folder: &TempDir, compiler: &str, flags: &str, probe: &str) {
    command(compiler, folder).args(flags.split(' ')).args(["src/game.cpp", "-o", "plain"]).succeeds();
    let selection = ["--functions", "main", "--functions", "game::*", "--label", "cheats=game::cheat*"];
    let selection = if probe == "lines" && flags.contains("-g") { &selection[..] } else { &selection[..4] };
    tool(folder).args(["rewrite", "plain", "-o", "game", "--probe", probe]).args(selection).succeeds();
}

fn run(folder: &TempDir, profiles: &str, arguments: &str) {
    let mut game = command(folder.path().join("game"), folder);
    game.args(arguments.split(' ')).env("INSTRUMENT_PROFILE_DIR", profiles).succeeds();
}

/// Some fields of each source function, in order of line.
fn source_functions(document: &Value, fields: &[&str]) -> Value {
    let mut functions = Vec::from_iter(document["source_functions"].as_array().unwrap());
    functions.sort_by_key(|function| function["line"].as_u64());
    functions.iter().map(|function| fields.iter().map(|&field| function[field].clone()).collect::<Value>()).collect()
}

fn count_of(document: &Value, line: usize) -> &Value {
    let lines = document["files"][0]["lines"].as_array().unwrap();
    lines.iter().find(|found| found["line"] == line).map_or(&Value::Null, |found| &found["count"])
}

#[test]
fn inlined_copies_and_instances_fold_into_source_functions() {
    for compiler in ["g++", "clang++-19"] {
        let folder = project(compiler, "-O2 -g", "lines");
        let document = json(&folder, "ten");
        assert_eq!(
            source_functions(&document, &["line", "status", "calls", "estimated"]),
            json!([
                [11, "ran", 11, true],
                [18, "never_ran", 0, false],
                [22, "ran", 1, true],
                [27, "ran", 10, false],
                [34, "never_ran", 0, false],
                [40, "ran", 1, false],
            ]),
            "{compiler}"
        );
        assert_eq!(pick(&document["functions"], &["name"]), json!([["game::spare()"], ["game::step(int)"], ["main"]]));
        assert_eq!(document["files"][0]["path"], "src/game.cpp");
        let expected =
            [("every call", 11), ("some calls", 3), ("never", 0), ("an inlined call", 10), ("never called", 0)];
        for (comment, count) in expected {
            assert_eq!(count_of(&document, line(comment)), count, "{compiler}: {comment}");
        }
        let blocks = document["blocks"].as_array().unwrap();
        assert!(blocks.iter().any(|block| block["count"] == 10 && block["address"].is_u64()));

        let table = report(&folder, "ten").succeeds().stdout;
        assert_has_all(
            &table,
            &["game: 4 of 6 source functions ran, and ", "  ~11  ", "src/game.cpp:11", "cheats [never ran]"],
        );
        assert!(in_terminal(&folder, "ten", 60).lines().all(|line| line.chars().count() <= 60));
        let unfolded = json(&folder, "ten --unfold --filter clamp");
        let mut copies = Vec::from_iter(unfolded["source_functions"][0]["copies"].as_array().unwrap());
        copies.sort_by_key(|copy| copy["call_line"].as_u64());
        let copies = Vec::from_iter(copies.iter().map(|copy| json!([copy["inlined_into"], copy["calls"]])));
        assert_eq!(copies, [json!(["game::step(int)", 10]), json!(["main", 1])]);
        assert_has_all(&report(&folder, "ten --unfold").succeeds().stdout, &["twice<double>", "[inlined in main]"]);
        let csv = report(&folder, "ten --format csv --filter clamp").succeeds().stdout;
        assert_has_all(&csv, &["estimated,lines_ran", ",src/game.cpp,11,"]);
        assert_eq!(report(&folder, "ten --format csv --unfold --filter clamp").succeeds().stdout.lines().count(), 3);
        assert_has_all(&report(&folder, "ten --by symbol").succeeds().stdout, &["2 of 3 functions ran", "bytes ran"]);
    }
}

#[test]
fn source_is_listed_with_counts_and_says_when_it_is_not_what_was_built() {
    let folder = project("g++", "-O2 -g", "lines");
    let listing = report(&folder, "--source ten").succeeds().stdout;
    let expected = [" 3 | 14 |         puts(\"high\");", " 0 | 19 |     puts(", "\n   |  2 | #include <cstdio>\n"];
    assert_has_all(&listing, &expected);
    assert_eq!(report(&folder, "ten --source *.cpp").succeeds().stdout, listing);
    assert_has_all(&report(&folder, "ten --source other.c").fails().stderr, &["`other.c`", "--by file"]);

    // Another checkout, with other line endings.
    let moved = scratch();
    support::copy_folder(&folder, &moved);
    fs::write(moved.path().join("src/game.cpp"), SOURCE.replace('\n', "\r\n")).unwrap();
    fs::write(folder.path().join("src/game.cpp"), format!("\n{SOURCE}")).unwrap();
    assert_eq!(report(&moved, "ten --source").succeeds().stdout, listing);
    assert_has_all(&report(&folder, "ten --source").succeeds().stdout, &["has changed since it was built"]);
    fs::remove_file(folder.path().join("src/game.cpp")).unwrap();
    assert_has_all(&report(&folder, "ten --source").succeeds().stdout, &["not on this machine", " 3 | 14 |\n"]);
}

#[test]
fn genhtml_reads_the_lcov_and_diff_cover_the_cobertura() {
    let folder = project("g++", "-O2 -g", "lines");
    let lines = json(&folder, "ten")["totals"]["lines"].clone();
    let [ran, unused] = ["ran", "unused"].map(|key| lines[key].as_u64().unwrap());
    report(&folder, "ten -o lcov.info").succeeds();
    let lcov = fs::read_to_string(folder.path().join("lcov.info")).unwrap();
    assert_has_all(&lcov, &["SF:src/game.cpp\n", "FNDA:11,game::clamp\n", "DA:14,3\n", "DA:19,0\n"]);
    let ways = lcov.lines().filter_map(|record| record.strip_prefix(&format!("BRDA:{},", line("the test"))));
    let mut ways = Vec::from_iter(ways.map(|way| way.rsplit(',').next().unwrap()));
    ways.sort_unstable();
    assert_eq!(ways, ["0", "1", "3", "7"]);
    let genhtml = command("genhtml", &folder).args(["--branch-coverage", "lcov.info", "-o", "pages"]).succeeds();
    assert_eq!(genhtml.stderr, "");
    assert_has_all(
        &genhtml.stdout,
        &[&format!("({ran} of {} lines)", ran + unused), "(4 of 6 functions)", " branches)"],
    );

    report(&folder, "ten -o coverage.xml").succeeds();
    let git =
        "git init -q -b base . && git -c user.name=test -c user.email=test@invalid commit -q --allow-empty -m base";
    command("sh", &folder).args(["-c", &format!("{git} && git add src")]).succeeds();
    command("diff-cover", &folder)
        .args(["coverage.xml", "--compare-branch=base", "--json-report=read.json"])
        .succeeds();
    let read = support::read_json(folder.path().join("read.json"));
    assert_eq!([&read["total_num_lines"], &read["total_num_violations"]], [ran + unused, unused]);
    assert!(read["src_stats"]["src/game.cpp"]["violation_lines"].as_array().unwrap().contains(&json!(line("never"))));
}

#[test]
fn the_page_shows_the_source_unless_it_is_told_not_to() {
    let folder = project("g++", "-O2 -g", "lines");
    report(&folder, "ten -o lines.html").succeeds();
    report(&folder, "ten --no-source -o bare.html").succeeds();
    assert!(!fs::read_to_string(folder.path().join("bare.html")).unwrap().contains("cstdio"));
    support::offline("node", &folder).arg(repository("tests/report/readers/source.mjs")).succeeds();
}

#[test]
fn gates_and_comparisons_go_by_source_functions_and_lines() {
    let folder = project("g++", "-O2 -g", "lines");
    run(&folder, "all", "60 spare");
    report(&folder, "ten --fail-under-lines 50 --fail-if-used cheats").succeeds();
    report(&folder, "all --fail-under-lines 100 --fail-if-unused cheats").succeeds();
    let failed = report(&folder, "ten --used --fail-under-lines 99.5% --fail-if-unused cheats").fails();
    assert_has_all(&failed.stderr, &["which is under 99.5%", "`cheats` is unused"]);
    assert_has_all(&report(&folder, "all --fail-if-used cheats").fails().stderr, &["`game::cheat` (~9)"]);
    assert_has_all(&report(&folder, "ten --fail-under-lines 101").fails().stderr, &["from 0 to 100"]);

    let diff = &json(&folder, "all --diff ten")["diff"];
    assert_eq!(pick(&diff["newly_ran"], &["name", "new/calls"]), json!([["game::cheat", 9], ["game::spare()", 1]]));
    assert!(diff["lines"]["newly_ran"][0]["lines"].as_array().unwrap().contains(&json!(line("no caller ran"))));
    assert_has_all(&report(&folder, "ten --diff all").succeeds().stdout, &["~-9", "Lines that no longer run"]);
}

#[test]
fn builds_are_joined_by_source_function() {
    let folder = project("g++", "-O2 -g", "lines");
    build(&folder, "g++", "-O0 -g", "lines");
    run(&folder, "other", "60");
    let both = json(&folder, "ten other");
    assert_eq!(source_functions(&both, &["calls"]), json!([[72], [9], [2], [70], [0], [2]]));
    assert_eq!(count_of(&both, line("some calls")), 3 + 53);
    tool(&folder).args(["merge", "ten", "other", "-o", "sum.iprof"]).succeeds();
    assert_eq!(json(&folder, "sum.iprof")["files"], both["files"]);

    // Functions still add up after an edit, but lines are those of the text on disk.
    fs::write(folder.path().join("src/game.cpp"), format!("\n{SOURCE}")).unwrap();
    build(&folder, "g++", "-O2 -g", "lines");
    run(&folder, "edited", "8");
    for order in ["ten edited", "edited ten"] {
        let outcome = report(&folder, &format!("{order} --format json")).succeeds();
        assert_has_all(&outcome.stderr, &["`src/game.cpp` was edited between the builds"]);
        assert_eq!(source_functions(&outcome.json(), &["calls"]), json!([[20], [0], [2], [18], [0], [2]]));
        assert_eq!(count_of(&outcome.json(), line("some calls") + 1), 1);
    }
    assert_eq!(json(&folder, "edited --diff ten")["diff"]["lines"]["edited"], json!(["src/game.cpp"]));

    build(&folder, "g++", "-O2 -g", "count");
    run(&folder, "counted", "1 spare");
    assert_has_all(&report(&folder, "edited counted").succeeds().stdout, &["Some profiles are not of `lines`"]);
    let diff = &json(&folder, "counted --diff edited")["diff"];
    assert_eq!(pick(&diff["newly_ran"], &["name"]), json!([["game::spare()"]]));
    assert_eq!(diff["no_longer_runs"], json!([]));
}

#[test]
fn what_was_not_counted_or_was_merged_is_unknown() {
    let folder = project("g++", "-O2 -g", "lines");
    let profile = fs::read_dir(folder.path().join("ten")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(profile).unwrap();
    // A thread got no counters.
    bytes[std::mem::offset_of!(crate::layout::Header, events_dropped)] = 1;
    fs::write(folder.path().join("lacking"), bytes).unwrap();
    let document = json(&folder, "lacking");
    let statuses = json!([["ran", 11], ["unknown", null], ["ran", 1], ["ran", 10], ["unknown", null], ["ran", 1]]);
    assert_eq!(source_functions(&document, &["status", "calls"]), statuses);
    assert_eq!(document["totals"]["lines"]["unused"], 0);
    assert_has_all(&report(&folder, "lacking --source").succeeds().stdout, &[" ? | 19 |"]);
    let lcov = report(&folder, "lacking --format lcov --fail-under-lines 100 --fail-if-unused cheats").succeeds();
    assert!(!lcov.stdout.contains("DA:19,") && !lcov.stdout.contains("cheat"), "{}", lcov.stdout);
    assert_has_all(&lcov.stderr, &["whose count is unknown", "cannot tell whether 100%", "label `cheats`"]);

    let twins = "volatile int sink;\nvoid one(void) { sink = 1; }\nvoid two(void) { sink = 1; }\n";
    fs::write(folder.path().join("twins.cpp"), twins).unwrap();
    fs::write(
        folder.path().join("main.cpp"),
        "void one(void), two(void);\nint main(int n, char **_) { n > 1 ? one() : two(); }",
    )
    .unwrap();
    let flags = "-O1 -g -w -ffunction-sections -fuse-ld=lld -Wl,--icf=all twins.cpp main.cpp -o twins";
    command("clang++-19", &folder).args(flags.split(' ')).succeeds();
    tool(&folder).args("rewrite twins -o game --probe lines --functions one --functions two".split(' ')).succeeds();
    run(&folder, "merged", "once");
    let merged = pick(&json(&folder, "merged")["source_functions"], &["name", "status"]);
    assert_eq!(merged, json!([["one()", "unknown"], ["two()", "unknown"]]));
}

#[test]
fn without_dwarf_each_function_has_its_share_of_bytes() {
    let folder = project("g++", "-O2", "lines");
    let functions = &json(&folder, "ten --sort name")["functions"];
    let shares = functions.as_array().unwrap().iter();
    let shares = Vec::from_iter(shares.map(|it| ["ran", "unused"].map(|key| it["bytes"][key].as_u64().unwrap() > 0)));
    assert_eq!(shares, [[false, true], [true, true], [true, true]]);
    assert_has_all(&report(&folder, "ten").succeeds().stdout, &["% of the bytes", "bytes ran", "Without DWARF"]);
    for arguments in ["--source", "-o lcov.info", "--fail-under-lines 1"] {
        assert_has_all(&report(&folder, &format!("ten {arguments}")).fails().stderr, &["no debug information", "-g"]);
    }
    assert!(!folder.path().join("lcov.info").exists());
}
