//! Rewrites programs for this machine, and runs them against their originals.

use support::{Run, assert_has, copy_folder, repository, scratch, tool};

use crate::workshop::Workshop;

#[test]
fn c_programs_behave_as_before_and_their_counts_are_exact() {
    let shop = Workshop::new();
    for source in ["shapes.c", "ipa_ra.c"] {
        for flags in ["-O0", "-O2", "-Os -fno-pie -no-pie"] {
            let context = format!("{flags} {source}");
            shop.sh(&format!("cc {context} hooks.c -o program"));
            for probe in ["count", "trace"] {
                shop.rewrite(&format!("program -o out --probe {probe}"));
                shop.compare("program", "out").assert_stated_counts(&context);
            }
            shop.rewrite("program -o out --probe hooks --functions t_*");
            shop.compare("program", "out").assert_stated_hooks(0, &context);
        }
    }
}

#[test]
fn counts_survive_threads_fork_and_sigkill() {
    let shop = Workshop::new();
    shop.sh("cc -O2 -pthread killed.c -o program");
    shop.rewrite("program -o out");
    shop.compare("program", "out").assert_stated_counts("killed.c");
}

#[test]
fn a_cargo_project_is_run_and_its_profiles_are_merged_and_reported() {
    let project = scratch();
    copy_folder(repository("examples/wordfreq"), &project);
    let run = |line: &str| tool(&project).args(line.split(' ')).succeeds();
    let plain = support::command("cargo", &project).args(["run", "--release"]).succeeds();
    let first = run("run --release");
    assert_eq!(first.stdout, plain.stdout);
    assert_has(&first.stderr, "wordfreq::output::json");
    assert_has(&run("run --release").stderr, "Fresh target/release/instrumented/wordfreq");

    run("merge target/instrument/runs -o both.iprof");
    let report = run("report both.iprof --format json").json();
    let functions = report["functions"].as_array().unwrap();
    let calls = |name: &str| &functions.iter().find(|function| function["name"] == name).unwrap()["calls"];
    assert_eq!(calls("wordfreq::text::normalise"), 2 * 34);
    assert_eq!(calls("wordfreq::output::json"), 0);
}
