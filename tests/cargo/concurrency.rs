//! Two runs in one project at once.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use support::{Run, assert_has};

use crate::project::{Project, start};

#[test]
fn runs_with_different_tables_each_get_their_own_binary_and_profile() {
    let project = Project::new("app");
    let lines = ["--label first=app::step 11", "--label second=app::step 22"];
    let runs = std::thread::scope(|scope| {
        let run = |line| project.cargo(&format!("instrument run --release --functions app::step {line}")).succeeds();
        lines.map(|line| scope.spawn(move || run(line))).map(|thread| thread.join().unwrap())
    });
    assert_has(&runs[0].stderr, "first");
    assert_has(&runs[1].stderr, "second");

    let mut found = ["1", "2"].map(|run| {
        let report = project.cargo(&format!("instrument report --format json target/instrument/runs/{run}")).succeeds();
        let step = &report.json()["functions"][0];
        format!("{} {}", step["label"].as_str().unwrap(), step["calls"])
    });
    found.sort();
    assert_eq!(found, ["first 11", "second 22"]);
}

#[test]
fn a_running_program_holds_up_a_rewrite_only_if_a_runner_may_yet_open_it() {
    let project = Project::new("app");
    let server = start(&mut project.cargo("instrument run --release 5 cat"));
    project.cargo("instrument run --release --functions app::step 6").succeeds();
    assert!(server.wait_with_output().unwrap().status.success());
    assert_eq!(project.calls_in("target/instrument/runs/1", "app::step"), 5);
    assert_eq!(project.calls("app::step"), 6);

    project.append(".cargo/config.toml", "[target.'cfg(all())']\nrunner = \"env\"\n");
    let server = start(&mut project.cargo("instrument run --release 7 cat"));
    project.cargo("instrument run --release 8").succeeds();
    let mut other =
        project.cargo("instrument --release --bin app --min-size 1").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(other.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Blocking waiting for a run of")));
    assert!(server.wait_with_output().unwrap().status.success());
    assert!(other.wait().unwrap().success());
}
