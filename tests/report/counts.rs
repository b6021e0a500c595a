//! Sums, tables, comparisons and gates, over count profiles.

use serde_json::json;
use support::{Run, assert_has_all, scratch};
use unicode_width::UnicodeWidthStr;

use crate::records::{Record, game};
use crate::{in_terminal, json, pick, report};

#[test]
fn json_lists_every_function_and_label() {
    let folder = scratch();
    game().save(&folder, "a.iprof");
    let report = json(&folder, "a.iprof --hide Drop");
    assert_eq!(
        pick(&report["functions"], &["id", "name", "label", "size", "calls", "inlined"]),
        json!([
            [3, "audio::mix", "audio", 400, 0, true],
            [0, "game::main", "game", 100, 1, false],
            [1, "game::physics::step::<f32>", "physics", 200, 1200, false],
            [2, "game::physics::step::<f64>", "physics", 300, 0, false],
            [5, "tiny", "asm", 600, null, false],
        ])
    );
    assert_eq!(
        pick(&report["labels"], &["name", "functions", "called", "size", "calls", "unused_size"]),
        json!([
            ["asm", 1, 0, 600, null, 0],
            ["audio", 1, 0, 400, 0, 400],
            ["game", 1, 1, 100, 1, 0],
            ["physics", 2, 1, 500, 1200, 300]
        ])
    );
    assert!(report["functions"][0].get("total_ns").is_none());
}

#[test]
fn the_overview_says_what_never_ran_and_what_is_not_counted() {
    let folder = scratch();
    game().save(&folder, "a.iprof");
    let table = report(&folder, ".").succeeds().stdout;
    assert_has_all(
        &table,
        &[
            "game: 3 of 6 functions ran, 1231 calls",
            " 1200  200 B  physics  game::physics::step::<f32>\n",
            "audio [never called, inlined too]",
            "asm [1 skipped]",
            "Never called, but may have run where they were inlined: 1 function, 400 B of 2.1 KiB (19.0%)",
            "Unused instances of generic functions that ran: 1 function, 300 B",
            "step::<f64> [another instance ran]",
            "Without DWARF, this report cannot tell",
            "`--probe lines`",
            "audio::mix [inlined too]",
            "Skipped\n`tiny`: too short for a jump",
            "inlined elsewhere are not counted, and identical functions that it merged count as one",
        ],
    );
    report(&folder, ". -o table.txt --color always").succeeds();
    assert_eq!(std::fs::read_to_string(folder.path().join("table.txt")).unwrap(), table);
    assert!(!table.contains("Never ran"), "{table}");
    assert!(!report(&folder, ". --unused").succeeds().stdout.contains("tiny"));

    let declared = game().with(2, "file", "a.rs").with(3, "file", "a.rs").with(3, "inlined", false);
    declared.with(1, "file", "a.rs").save(&folder, "a.iprof");
    let table = report(&folder, ". --unused").succeeds().stdout;
    assert_has_all(
        &table,
        &["Never ran: 1 function, 400 B of 2.1 KiB (19.0%), with all of 1 label", "Unused instances"],
    );
    assert!(!table.contains("cannot tell"), "{table}");
    for arguments in ["-o lcov.info", "-o coverage.xml", "--source", "--unfold", "--fail-under-lines 1"] {
        assert_has_all(&report(&folder, &format!(". {arguments}")).fails().stderr, &["`--probe lines`"]);
    }
}

#[test]
fn tables_fit_the_width() {
    let folder = scratch();
    game().with(0, "name", "漢字".repeat(60)).with(1, "label", "long ".repeat(30)).save(&folder, "a.iprof");
    for width in [20, 33, 40, 60, 80, 120] {
        let table = in_terminal(&folder, ".", width);
        assert!(table.lines().all(|line| line.width() <= width), "over {width}:\n{table}");
        assert!(width != 40 || table.contains("mix [inlined too]"), "{table}");
        assert!(width != 60 || table.contains("<Vec<…> as Drop>::drop"), "{table}");
    }
    assert_has_all(&in_terminal(&folder, ". --sort size", 50), &["600 B", "1,200"]);
    let piped = report(&folder, ".").env("COLUMNS", "50").succeeds().stdout;
    assert_eq!(piped, report(&folder, ".").succeeds().stdout);
}

#[test]
fn rows_are_filtered_grouped_and_sorted() {
    let folder = scratch();
    game().save(&folder, "a.iprof");
    let names = |arguments: &str, list: &str| {
        let report = json(&folder, &format!(". {arguments}"));
        report[list].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("--unused --sort size", "functions"), "audio::mix game::physics::step::<f64>");
    assert_eq!(names("--used --label physics", "functions"), "game::physics::step::<f32>");
    assert_eq!(names("--filter game::* --sort name --limit 1", "functions"), "game::main");
    assert_eq!(names("--filter mix", "labels"), "audio");
    assert_eq!(names("--by crate", "groups"), "game alloc (none) audio");
    let folded = json(&folder, ". --fold-generics --label physics");
    assert_eq!(
        pick(&folded["groups"], &["name", "functions", "called", "calls"]),
        json!([["game::physics::step", 2, 1, 1200]])
    );
    assert_has_all(&report(&folder, ". --fold-generics").succeeds().stdout, &["step [1 of 2 instances ran]"]);
    assert_has_all(&report(&folder, ". --filter nothing").succeeds().stderr, &["`nothing` matches no function"]);
    assert_has_all(&report(&folder, ". --label fysics").fails().stderr, &["did you mean `physics`?"]);
}

#[test]
fn files_folders_and_records_are_summed() {
    let folder = scratch();
    let app = Record::new("app", "one", &[("main", "app", 1), ("work", "app", u64::MAX / 2 + 1)]);
    let library = Record::new("libm.so", "two", &[("sine", "m", 5)]);
    app.save(&folder, "runs/deeper/app.1.iprof");
    std::fs::write(folder.path().join("runs/notes.txt"), "no profile").unwrap();
    std::fs::write(folder.path().join("both"), [library.bytes(false), app.bytes(true)].concat()).unwrap();
    let outcome = report(&folder, "runs both ./both --format json").succeeds();
    let expected = json!([["main", "app", 2], ["sine", "libm.so", 5], ["work", "app", u64::MAX]]);
    assert_eq!(pick(&outcome.json()["functions"], &["name", "module", "calls"]), expected);
    assert_has_all(&outcome.stderr, &["given twice", "too large to sum"]);
}

#[test]
fn builds_are_summed_by_function_and_not_by_id() {
    let folder = scratch();
    Record::new("app", "one", &[("f", "app", 1), ("g", "app", 10), ("h", "app", 0)]).save(&folder, "1.iprof");
    let rebuilt = Record::new("app", "two", &[("new", "app", 100), ("f", "app", 1000), ("h", "app", 0)]);
    rebuilt.with(2, "skipped", "no room").save(&folder, "2.iprof");
    let expected = json!([["f", 1001], ["g", 10], ["h", null], ["new", 100]]);
    assert_eq!(pick(&json(&folder, ".")["functions"], &["name", "calls"]), expected);
}

#[test]
fn test_binaries_share_a_library_function_but_not_their_main() {
    let folder = scratch();
    Record::new("game-0123456789abcdef", "one", &[("main", "c", 1), ("game::step", "game", 2)])
        .with(1, "symbol", "_ZN4game4step17h0000000000000001E")
        .save(&folder, "1.iprof");
    Record::new("cli-fedcba9876543210", "two", &[("game::step", "game", 40), ("main", "c", 5)])
        .with(0, "symbol", "_ZN4game4step17h0000000000000002E")
        .save(&folder, "2.iprof");
    let expected = json!([["game::step", 42], ["main", 5], ["main", 1]]);
    assert_has_all(&report(&folder, ".").succeeds().stdout, &["cli and game: 3 of 3 functions ran"]);
    assert_eq!(pick(&json(&folder, ".")["functions"], &["name", "calls"]), expected);
}

#[test]
fn a_diff_compares_two_builds() {
    let folder = scratch();
    let old = [
        ("same", "a", 5),
        ("gone", "a", 2),
        ("stops", "a", 3),
        ("starts", "a", 0),
        ("less", "a", 900),
        ("more", "a", 1),
    ];
    let unpaired = [("twin", "a", 4), ("twin", "a", 6), ("blind", "a", 7)];
    Record::new("v1", "one", &[&old[..], &unpaired].concat()).save(&folder, "old.iprof");
    let new = [
        ("added", "b", 8),
        ("more", "a", 11),
        ("less", "a", 100),
        ("starts", "a", 1),
        ("stops", "a", 0),
        ("same", "a", 5),
    ];
    let new = Record::new("v2", "two", &[&[("blind", "a", 0)], &new[..], &unpaired[..2]].concat());
    new.with(0, "skipped", "no room").with(7, "size", 1).with(8, "size", 2).save(&folder, "new.iprof");

    let diff = &json(&folder, "new.iprof --diff old.iprof")["diff"];
    let calls = |list: &str| pick(&diff[list], &["name", "old/calls", "new/calls"]);
    assert_eq!(calls("newly_ran"), json!([["added", null, 8], ["starts", 0, 1]]));
    assert_eq!(calls("no_longer_runs"), json!([["gone", 2, null], ["stops", 3, 0]]));
    assert_eq!(calls("unknown"), json!([["blind", 7, null]]));
    assert_eq!(calls("changed"), json!([["less", 900, 100], ["more", 1, 11]]));

    let table = report(&folder, "new.iprof --diff old.iprof").succeeds().stdout;
    assert_has_all(&table, &["Newly ran", "No longer runs", " -800  900  100  less\n  +10    1   11  more\n"]);
    let csv = report(&folder, "new.iprof --diff old.iprof --format csv --by label").succeeds().stdout;
    assert_has_all(&csv, &["newly_ran,b,,8,,\n", "changed,a,928,127,,\n"]);
    assert_has_all(&report(&folder, "new.iprof --diff new.iprof").succeeds().stdout, &["No difference"]);
    assert_has_all(
        &report(&folder, "new.iprof --diff old.iprof --format folded").fails().stderr,
        &["`--diff` works with"],
    );
}

#[test]
fn gates_fail_on_what_is_known() {
    let folder = scratch();
    game().save(&folder, "inlined");
    for gate in ["--fail-if-used", "--fail-if-unused"] {
        assert_has_all(&report(&folder, &format!("inlined {gate} audio")).succeeds().stderr, &["was also inlined"]);
    }
    game().with(3, "inlined", false).save(&folder, "a.iprof");
    report(&folder, ". --fail-if-unused physics --fail-if-used audio --unused").succeeds();
    let failed = report(&folder, ". --fail-if-unused audio --fail-if-used physics --format json").fails();
    assert_has_all(&failed.stderr, &["`audio` is unused", "`physics` was used", "step::<f32>` (1200)"]);
    assert_eq!(failed.json()["labels"].as_array().unwrap().len(), 4);
    for gate in ["--fail-if-used", "--fail-if-unused"] {
        assert_has_all(&report(&folder, &format!(". {gate} asm")).succeeds().stderr, &["cannot tell"]);
        assert_has_all(&report(&folder, &format!(". {gate} audo")).fails().stderr, &["did you mean `audio`?"]);
    }
}

#[test]
fn namesakes_show_their_ids_in_a_diff_and_where_they_never_ran() {
    let folder = scratch();
    for (file, calls) in [("old", 1), ("new", 5)] {
        let functions = [("twin", "a", calls), ("twin", "a", 2 * calls), ("idle", "a", 0), ("idle", "a", 0)];
        Record::new("app", "one", &functions).save(&folder, file);
    }
    assert_has_all(&report(&folder, "new --diff old").succeeds().stdout, &["10  twin [#1]\n", "5  twin [#0]\n"]);
    assert_has_all(&report(&folder, "new").succeeds().stdout, &["idle [#2]", "idle [#3]"]);
}

#[test]
fn saturated_counts_are_drawn_in_larger_units() {
    let folder = scratch();
    Record::new("app", "one", &[("f", "a", u64::MAX), ("g", "a", u64::MAX)]).save(&folder, "a.iprof");
    assert_has_all(&report(&folder, ". --format flamegraph").succeeds().stdout, &["× 2049 calls, 50.00%"]);
}
