//! A filter chooses rows, and changes no fact.

use serde_json::json;
use support::{Run, assert_has_all, scratch};

use crate::records::game;
use crate::traces::two_threads;
use crate::{json, pick, report};

#[test]
fn a_filtered_report_says_so_and_keeps_the_true_totals() {
    let folder = scratch();
    game().save(&folder, "a.iprof");
    let totals = json(&folder, ".")["totals"].clone();
    assert_eq!([&totals["functions"], &totals["called"], &totals["calls"]], [6, 3, 1231]);
    for filter in ["--unused", "--used", "--label audio", "--filter step", "--hide main"] {
        let said = format!("Filtered by `{filter}` to ");
        let table = report(&folder, &format!(". {filter}")).succeeds().stdout;
        assert!(table.starts_with(&format!("game: 3 of 6 functions ran, 1231 calls\n{said}")), "{table}");
        let document = json(&folder, &format!(". {filter}"));
        assert_eq!((&document["totals"], &document["filter"]), (&totals, &json!(filter)));
        for format in ["csv", "folded", "functions"] {
            let note = report(&folder, &format!(". {filter} --format {format}")).succeeds().stderr;
            assert_has_all(&note, &[&said, "In all, 3 of 6 functions ran"]);
        }
    }
    two_threads(["main", "walk", "leaf"], "tree").save(&folder, "trace");
    for format in ["html", "chrome", "firefox", "flamegraph"] {
        let written = report(&folder, &format!("trace --hide walk --format {format}")).succeeds().stdout;
        assert_has_all(&written, &["Filtered by `--hide walk` to 3 functions"]);
    }
    // A share is of the whole run's time.
    assert_has_all(&report(&folder, "trace --filter leaf").succeeds().stdout, &["107.0 ms on 2 threads", " 8.4% "]);
}

#[test]
fn a_row_of_which_any_part_ran_is_not_unused() {
    let folder = scratch();
    game().save(&folder, "a.iprof");
    let rows = |arguments: &str, list: &str| {
        pick(&json(&folder, &format!(". {arguments}"))[list], &["name", "called", "functions", "status"])
    };
    assert_eq!(rows("--unused --fold-generics", "groups"), json!([["audio::mix", 0, 1, "never_called"]]));
    assert_eq!(rows("--unused --by crate", "groups"), json!([["audio", 0, 1, "never_called"]]));
    assert_eq!(rows("--unused --by label", "labels"), json!([["audio", 0, 1, "never_called"]]));
    assert_eq!(rows("--unused", "labels"), json!([["audio", 0, 1, "never_called"], ["physics", 1, 2, "ran"]]));
    assert_eq!(rows("--used --fold-generics --label physics", "groups"), json!([["game::physics::step", 1, 2, "ran"]]));
    assert_eq!(rows("--unused --fold-generics --filter f64", "groups"), json!([]));
    let table = report(&folder, ". --by label --filter f64").succeeds().stdout;
    assert_has_all(&table, &["physics [1 more filtered out, of which some ran]"]);
    assert!(!report(&folder, ". --hide f32 --hide mix").succeeds().stdout.contains("with all of"));
}
