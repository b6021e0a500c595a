//! The main job on a real project, with no configuration.

use support::{Run, assert_has, command, installed, scratch};

use crate::project::Project;

#[test]
fn ripgrep_is_built_rewritten_run_and_reported() {
    let project = Project::empty();
    // With the times kept, cargo has nothing to compile.
    command("cp", ".").arg("-a").arg(installed("ripgrep")).arg(&project.root).succeeds();
    let haystack = scratch();
    for number in 0..7 {
        std::fs::write(haystack.path().join(format!("{number}.txt")), "hay\nneedle\nhay\n").unwrap();
    }
    let search = "--release --locked -- --sort path needle";
    let ours = project.cargo(&format!("instrument run {search}")).arg(haystack.path()).succeeds();
    let plain = project.cargo(&format!("run {search}")).arg(haystack.path()).succeeds();
    assert_eq!(ours.stdout, plain.stdout);
    assert_eq!(ours.stdout.lines().count(), 7);
    assert_has(&ours.stderr, "rg::");
    assert_eq!(project.calls("rg::main"), 1);
    assert_eq!(project.calls("rg::search::SearchWorker<W>::search"), 7);
}
