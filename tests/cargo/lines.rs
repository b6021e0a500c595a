//! `--probe lines` needs no set-up.

use support::{Run, assert_has, assert_has_all, copy_folder, repository};

use crate::project::{Project, assert_lacks};

/// Requires lcov in which an inlined function ran, under a path from the workspace's root.
#[track_caller]
fn assert_covered(project: &Project, file: &str) {
    let lcov = String::from_utf8(project.read(file)).unwrap();
    assert_has_all(
        &lcov,
        &["SF:src/text.rs\n", "FNDA:34,wordfreq::text::normalise\n", "FNDA:0,wordfreq::main::{{closure}}\n"],
    );
    assert_has(&lcov, ",wordfreq::text::normalise::{{closure}}\n");
}

fn wordfreq() -> Project {
    let project = Project::empty();
    copy_folder(repository("examples/wordfreq"), &project.root);
    project
}

#[test]
fn a_release_build_gets_dwarf_in_a_folder_of_its_own_and_is_compared() {
    let project = wordfreq();
    let run = || {
        project
            .cargo("instrument run --release --probe lines -o lcov.info")
            .current_dir(project.path("src"))
            .succeeds()
            .stderr
    };
    // Without DWARF the private folder is another, so this build's libraries are not taken for fresh.
    project.cargo("instrument --release --config profile.release.strip=true").succeeds();
    let first = run();
    assert_has_all(&first, &["with `lines`: ", "can change the code slightly"]);
    assert_lacks(&first, "building again");
    assert_covered(&project, "src/lcov.info");
    assert!(!project.path("target/release/wordfreq").exists());

    project.cargo("build --release").succeeds();
    assert_has(&run(), "Compared the code is the same as in");
    // A build of other sources says nothing about debug information.
    project.append("src/main.rs", "\n");
    assert_has(&run(), "can change the code slightly");
}

#[test]
fn code_that_differs_from_the_users_build_is_warned_of() {
    let project = wordfreq();
    // Whether debug information changes any code depends on the compiler, so this wrapper stands in for it.
    let wrapper = r#"case "$*" in *debuginfo=limited*) exec "$@" -Copt-level=1;; *) exec "$@";; esac"#;
    support::write_script(project.path("wrapper"), wrapper);
    let cargo = |line| project.cargo(line).env("RUSTC_WRAPPER", project.path("wrapper")).succeeds().stderr;
    cargo("build --release");
    assert_has_all(
        &cargo("instrument --release --probe lines"),
        &["warning: debug information changed the code", "functions differ"],
    );
}

#[test]
fn stripping_and_split_debug_information_are_undone() {
    let project = wordfreq();
    for (settings, rustflags) in [
        ("strip = true\nlto = true", ""),
        ("debug = true\nsplit-debuginfo = 'packed'", ""),
        ("debug = 'line-tables-only'\nstrip = 'debuginfo'", ""),
        ("debug = true", "-Clink-arg=-Wl,--strip-debug -Clink-arg=-s"),
    ] {
        std::fs::write(project.path("profile.toml"), format!("[profile.release]\n{settings}")).unwrap();
        let mut run = project.cargo("instrument run --release --config profile.toml --probe lines -o lcov.info");
        assert_lacks(&run.env("RUSTFLAGS", rustflags).succeeds().stderr, "building again");
        assert_covered(&project, "lcov.info");
    }
}

#[test]
fn a_build_that_has_dwarf_is_used_as_it_is_and_gates_decide_the_exit_code() {
    let project = wordfreq();
    let plain = project.cargo("run").succeeds().stdout;
    let run = project.cargo("instrument run --probe lines --by file --fail-under-lines 50").succeeds();
    assert_eq!(run.stdout, plain);
    assert_has(&run.stderr, "src/tally.rs");
    assert_lacks(&run.stderr, "Compiling");
    let failed = project.cargo("instrument run -q --probe lines --only-label json --fail-under-lines 100").fails();
    assert_eq!(failed.status.code(), Some(1));
    assert_has(&failed.stderr, "under 100%");
    assert_lacks(&project.cargo("instrument run --release --tree --format csv").fails().stderr, "Compiling");
}
