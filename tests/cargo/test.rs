//! `test`: one report over the test binaries and the binaries that they spawn.

use support::{Run, assert_has};

use crate::project::{Project, assert_lacks};

#[test]
fn one_report_covers_the_tests_and_what_they_spawn() {
    let project = Project::new("app");
    project.cargo("test --no-run").succeeds();
    let original = project.read("target/debug/app");

    project.append("app.1.iprof", "an earlier run's");
    let all = project.cargo("instrument test").succeeds();
    assert_has(&all.stdout, "test unit ... ok");
    assert_has(&all.stderr, "Running `target/debug/instrumented/deps/spawn-");
    assert_has(&all.stderr, "app::step");
    // The unit test, then app, helper and demo, and the doctest.
    assert_eq!(project.calls("app::step"), 1 + 10 + 100 + 10_000 + 1);

    let left = || support::command("sh", &project.root).args(["-c", "ls *.iprof"]).succeeds().stdout;
    assert_eq!(left(), "app.1.iprof\n");

    let one = project.cargo("instrument test --test spawn by_ -- --nocapture").succeeds();
    assert_lacks(&one.stderr, "Compiling");
    assert_lacks(&one.stderr, "Rewriting");
    assert_eq!(project.calls("app::step"), 10);

    let failed = project.cargo("instrument test").env("FAIL_UNIT", "").outcome();
    assert_eq!(failed.status.code(), Some(101));
    assert_has(&failed.stderr, "error: test failed: `target/debug/instrumented/deps/app-");
    assert_eq!(project.calls("app::step"), 1);
    let failed = project.cargo("instrument test --no-fail-fast").env("FAIL_UNIT", "").outcome();
    assert_eq!(failed.status.code(), Some(101));
    assert_eq!(project.calls("app::step"), 10_112);

    // A profile outside the run's folder could be that of a run at the same time.
    let other_run = std::fs::File::open(project.path("target/instrument/runs/1/.lock")).unwrap();
    other_run.lock().unwrap();
    assert_has(&project.cargo("instrument test --test spawn by_").succeeds().stderr, "may be of another run");
    assert_eq!((project.calls("app::step"), left().lines().count()), (6, 2));

    assert!(project.read("target/debug/app") == original);
    assert_lacks(&project.cargo("test --no-run").succeeds().stderr, "Compiling");
}

#[test]
fn a_test_that_lacks_the_projects_logger_still_runs() {
    let project = Project::new("hooked");
    let spawns =
        r#"#[test] fn spawns() { std::process::Command::new(env!("CARGO_BIN_EXE_hooked")).status().unwrap(); }"#;
    project.append("tests/cli.rs", spawns);
    let run = project.cargo("instrument test --test cli --logger-name my_logger --functions hooked::work").succeeds();
    assert_has(&run.stdout, "logs 5");
    assert_has(&run.stderr, "gets no probes, since it does not link the crate that defines `my_logger`");
    assert_lacks(&run.stderr, "must supply it");
}
