//! `run`: the program behaves as under `cargo run`, and is reported on however it ends.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use support::{Run, assert_has, command, tool_path, write_script};

use crate::project::{Project, assert_lacks, start};

#[test]
fn it_runs_the_chosen_program_and_exits_as_that_did() {
    let project = Project::new("app");
    assert_has(&project.cargo("instrument report").fails().stderr, "cargo instrument run");

    let run = project.cargo("instrument run --release -- 4").succeeds();
    assert_eq!(run.stdout, "22\n");
    assert_has(&run.stderr, "     Running `target/release/instrumented/app 4`\n");
    assert_has(&run.stderr, "app::step");
    assert_eq!(project.calls("app::step"), 4);
    assert!(!project.path("target/release/helper").exists(), "only the default binary is built");

    for (count, how) in [(5, "exit"), (6, "abort"), (7, "panic")] {
        let plain = project.cargo(&format!("run --release {count} {how}")).outcome();
        let ours = project.cargo(&format!("instrument run --release {count} {how}")).outcome();
        assert_eq!((ours.status.code(), ours.status.signal()), (plain.status.code(), plain.status.signal()));
        assert_eq!(ours.stdout, plain.stdout);
        assert_has(&ours.stderr, "app::step");
        assert_eq!(project.calls("app::step"), count);
    }

    assert_has(&project.cargo("instrument run --release --embed-names=false -- 3").succeeds().stderr, "app::step");
    assert_eq!(project.calls("app::step"), 3);

    assert_eq!(project.cargo("instrument -q run --release --example demo").succeeds().stderr, "");
    assert_eq!(project.calls("app::step"), 10_000);
    assert_eq!(project.cargo("instrument run --release --bin helper").succeeds().stdout, "helper 14950\n");
    assert_eq!(project.path("target/instrument/runs").read_dir().unwrap().count(), 5);

    let manifest = String::from_utf8(project.read("Cargo.toml")).unwrap();
    std::fs::write(project.path("Cargo.toml"), manifest.replace("default-run", "#")).unwrap();
    assert_has(&project.cargo("instrument run --release").fails().stderr, "available binaries: app, helper");
}

#[test]
fn the_program_gets_cargos_environment_and_our_stdin() {
    let project = Project::new("app");
    project.append(".cargo/config.toml", "[env]\nFROM_CONFIG = \"yes\"\n");
    project.append("build.rs", r#"fn main() { println!("cargo::rustc-env=FROM_SCRIPT=yes"); }"#);
    let variables = |line| BTreeSet::from_iter(project.cargo(line).succeeds().stdout.lines().map(str::to_owned));
    let (plain, ours) = (variables("run --release 1 env"), variables("instrument run --release 1 env"));
    assert!(plain.contains("FROM_CONFIG=\"yes\"") && plain.contains("FROM_SCRIPT=\"yes\""));
    let changed: Vec<_> = plain.symmetric_difference(&ours).filter(|line| !line.starts_with("RUST")).collect();
    assert_eq!(changed, [&format!("INSTRUMENT_PROFILE_DIR={:?}", project.path("target/instrument/runs/1"))]);

    let mut child = start(&mut project.cargo("instrument run --release 1 cat"));
    child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"typed\n");
}

#[test]
fn an_interrupted_program_is_still_reported() {
    let project = Project::new("app");
    // A terminal signals the whole group, and a supervisor only the process that it started.
    for (count, signal, number, prefix) in [(8, "INT", 2, "-"), (9, "TERM", 15, "")] {
        // A shell's background job ignores SIGINT, and its children would inherit that.
        let mut run = command("env", &project.root);
        run.arg("--default-signal").arg(tool_path()).args(["run", "--release", &count.to_string(), "cat"]);
        let mut child = start(run.env("CARGO_INCREMENTAL", "0").process_group(0));
        let _open = child.stdin.take();
        let kill = format!("kill -s {signal} -- {prefix}{}", child.id());
        command("sh", &project.root).args(["-c", &kill]).succeeds();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.signal(), Some(number));
        assert_has(&String::from_utf8_lossy(&output.stderr), "app::step");
        assert_eq!(project.calls("app::step"), count);
    }
}

#[test]
fn libraries_are_still_found_through_origin() {
    let project = Project::new("linked");
    project.append("answer.c", "int answer(void) { return 42; }\n");
    std::fs::create_dir_all(project.path("target/lib")).unwrap();
    command("gcc", &project.root).args(["-shared", "answer.c", "-o", "target/lib/libanswer.so"]).succeeds();
    let flags = "-Clink-arg=-Ltarget/lib -lanswer -Clink-arg=-Wl,-rpath,$ORIGIN/../lib";
    for more in ["", "-Cstrip=symbols -Clink-arg=-Wl,--disable-new-dtags"] {
        let run = project.cargo("instrument run --release").env("RUSTFLAGS", format!("{flags} {more}")).succeeds();
        assert_eq!(run.stdout, "42\n");
        assert_lacks(&run.stderr, "building again");
    }
}

#[test]
fn the_users_runner_is_used_wherever_it_is_configured() {
    let project = Project::new("app");
    write_script(project.path("runner"), r#"echo "$1 ${2#"$PWD"/}"; shift; exec "$@""#);
    let version = project.cargo("-vV").succeeds().stdout;
    let host = version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let variable = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    let check = |command: &mut std::process::Command, source: &str| {
        assert_eq!(command.arg("2").succeeds().stdout, format!("{source} target/release/instrumented/app\n5\n"));
    };
    let run = || project.cargo("instrument run --release");

    check(run().args(["--config", "target.'cfg(unix)'.runner='./runner flag'"]), "flag");
    project.append(".cargo/config.toml", "[target.'cfg(all())']\nrunner = \"./runner cfg\"\n");
    check(&mut run(), "cfg");
    check(run().env(&variable, "./runner variable"), "variable");
    check(run().args(["--config", &format!("target.{host}.runner=['./runner', 'array']")]), "array");

    // Cargo splits a runner at spaces, and the tool is one for a moment.
    project.append(".cargo/config.toml", &format!("[target.{host}]\nrunner = \"./runner triple\"\n"));
    command("cp", &project.root).arg(tool_path()).arg(".").succeeds();
    check(command(project.path("cargo-instrument"), &project.root).args(["run", "--release"]), "triple");
    assert_eq!(project.calls("app::step"), 2);
}
