//! The gates on a comparison, and the Markdown that goes with them into a pull request.

use support::{Run, TempDir, assert_has, assert_has_all, command, scratch};

use crate::layout::{ENTER, EXIT};
use crate::records::Record;
use crate::report;

fn runs(old: &[(&str, &str, u64)], new: &[(&str, &str, u64)]) -> TempDir {
    let folder = scratch();
    Record::new("app", "one", old).save(&folder, "old");
    Record::new("app", "two", new).save(&folder, "new");
    folder
}

#[test]
fn growing_calls_fail_the_gate_by_name() {
    let folder = runs(
        &[("hash", "a", 100), ("edge", "a", 100), ("woke", "b", 0), ("fell", "b", 9000)],
        &[("hash", "a", 8300), ("edge", "a", 110), ("woke", "b", 1), ("fell", "b", 1)],
    );
    let gate = |more: &str| report(&folder, &format!("new --diff old --fail-if-calls-grow {more}"));
    let failed = gate("10").fails();
    assert_eq!(failed.status.code(), Some(1));
    assert_has(&failed.stdout, "Changed most");
    let expected =
        "error: calls grew by more than 10%\n  = `hash`: calls 100 to 8300 (+8200.0%)\n  = `woke`: calls 0 to 1\n";
    assert_eq!(failed.stderr, expected);
    gate("10% --hide hash --hide woke").succeeds();
    assert_has(&gate("9.9 --filter edge").fails().stderr, "`edge`");
    assert_has(&gate("10 --by label").fails().stderr, "`a`: calls 200 to 8410");
    assert_has(&gate("10 --filter absent").fails().stderr, "nothing to judge");
    assert_has(&report(&folder, "new --fail-if-calls-grow 1").fails().stderr, "--diff");
    assert_has(&report(&folder, "new --diff old --fail-if-slower 1").fails().stderr, "needs times");
}

#[test]
fn a_new_function_is_judged_as_part_of_the_sum() {
    let folder = runs(&[("main", "a", 100)], &[("main", "a", 100), ("added", "a", 30)]);
    let gate = |percent: u32| report(&folder, &format!("new --diff old --fail-if-calls-grow {percent}"));
    assert_has_all(&gate(50).succeeds().stderr, &["warning: these rows are new", "`added`"]);
    assert_has_all(&gate(20).fails().stderr, &["all rows together: 100 to 130", "`added`: calls 0 to 30"]);
}

#[test]
fn an_unknown_figure_never_passes_in_silence() {
    let folder = scratch();
    let record = || Record::new("app", "one", &[("main", "a", 1), ("lost", "a", 5), ("never", "a", 0)]);
    record().with(2, "skipped", "too short").save(&folder, "old");
    record().with(1, "skipped", "too short").with(2, "skipped", "too short").save(&folder, "new");
    let gate = |more: &str| report(&folder, &format!("new --diff old --fail-if-calls-grow 10 {more}"));
    assert_has_all(&gate("").fails().stderr, &["cannot tell whether calls grew", "`lost`"]);
    assert_has_all(&gate("--hide lost").succeeds().stderr, &["warning: these rows have no counts", "`never`"]);
}

#[test]
fn slower_functions_fail_the_gate_and_noise_does_not() {
    const MS: u64 = 1_000_000;
    let folder = scratch();
    for (file, tiny, slow, calls) in [("old", 10, 20 * MS, 1), ("new", 900, 30 * MS, 1), ("partial", 10, MS, 2)] {
        let events = [
            (ENTER, 0, 0),
            (ENTER, 1, 0),
            (EXIT, 1, tiny),
            (ENTER, 2, tiny),
            (EXIT, 2, tiny + slow),
            (EXIT, 0, tiny + slow),
        ];
        Record::new("app", "one", &[("main", "a", 1), ("tiny", "a", 1), ("slow", "a", calls)])
            .track(7, &events)
            .save(&folder, file);
    }
    let gate = |line: &str| report(&folder, &format!("--diff old --fail-if-slower {line}"));
    let error = gate("20 new").fails().stderr;
    assert_has_all(
        &error,
        &["time grew by more than 20%", "`slow`: self 20.0 ms to 30.0 ms (+50.0%)\n  = `main`: total"],
    );
    assert!(!error.contains("tiny"), "{error}");
    gate("60 new").succeeds();
    assert_has_all(&gate("20 partial").fails().stderr, &["cannot tell whether time grew", "`slow`"]);
}

#[test]
fn markdown_is_read_by_github_with_names_as_text() {
    let names = ["<a href=x>|b</a>", "operator||", "`tick`` **bold**", r"back\|slash", "[x](y) @user #1 &amp;"];
    let functions = |calls| names.map(|name| (name, "<b>_l_|", calls));
    let folder = runs(&functions(1), &functions(7));
    Record::new("<i>*app*`", "three", &functions(7)).with(0, "skipped", "<hr>").save(&folder, "odd");
    for arguments in ["new", "new --diff old", "odd"] {
        report(&folder, &format!("{arguments} -o out.md")).succeeds();
        let mut github = command("cmark-gfm", &folder);
        let html = github.args(["--unsafe", "-e", "table", "-e", "strikethrough", "out.md"]).succeeds().stdout;
        for name in names {
            let escaped = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            assert_has(&html, &format!("<code>{escaped}</code>"));
        }
        assert_has(&html, "<td align=\"right\">7</td>");
        assert!(
            ["<a ", "<b>", "<i>", "<em>", "<hr", "<del>", "\x1b"].iter().all(|markup| !html.contains(markup)),
            "{html}"
        );
    }
}
