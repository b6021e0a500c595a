//! Building: cargo's flags, its untouched artifacts, freshness, and builds that must differ from the user's.

use serde_json::Value;
use support::{Run, assert_has, read_json, write_script};

use crate::project::{Project, assert_lacks};

fn names(project: &Project, output: &str, status: &str) -> Vec<String> {
    let map = read_json(project.path(&format!("{output}.symbols.json")));
    let functions = map["functions"].as_array().unwrap().iter().filter(|function| function["status"] == status);
    functions.map(|function| function["name"].as_str().unwrap().to_owned()).collect()
}

/// Requires that `cargo build` with these flags has nothing to do, and that `file` still holds `bytes`.
#[track_caller]
fn assert_undisturbed(project: &Project, flags: &str, file: &str, bytes: &[u8]) {
    assert!(project.read(file) == bytes, "{file} changed");
    assert_lacks(&project.cargo(&format!("build {flags}")).succeeds().stderr, "Compiling");
    assert!(project.read(file) == bytes, "{file} changed");
}

#[test]
fn only_what_changed_is_rewritten_and_cargos_artifacts_stay_fresh() {
    let project = Project::new("app");
    project.cargo("build --release --bin app").succeeds();
    let original = project.read("target/release/app");
    let instrument = || project.cargo("instrument --release --bin app").succeeds().stderr;
    let output = "target/release/instrumented/app";
    let modified = || project.path(output).metadata().unwrap().modified().unwrap();

    let first = instrument();
    assert_lacks(&first, "Compiling");
    assert_has(&first, "   Rewriting target/release/app\n");
    assert_has(&first, "next, run `target/release/instrumented/app`");
    let selected = names(&project, output, "instrumented");
    assert!(selected.contains(&"app::step".into()) && !selected.iter().any(|name| name.starts_with("std::")));
    let files = ["", ".symbols.json", ".functions.json", ".labels.json", ".remap"];
    let contents = || files.map(|suffix| project.read(&format!("{output}{suffix}")));
    let (written, time) = (contents(), modified());

    assert_has(&instrument(), "       Fresh target/release/instrumented/app\n");
    assert_eq!(modified(), time);

    std::fs::remove_file(project.path(&format!("{output}.labels.json"))).unwrap();
    assert_has(&instrument(), "Rewriting");
    assert!(contents() == written, "the same input gave other bytes");

    project.append("list.txt", "app::step\n");
    project.append("Cargo.toml", "[package.metadata.instrument]\nfunctions-file = \"list.txt\"\n");
    assert_lacks(&instrument(), "Compiling");
    assert_eq!(names(&project, output, "instrumented"), ["app::step"]);
    project.append("list.txt", "app::main\n");
    assert_lacks(&instrument(), "Compiling");
    assert_eq!(names(&project, output, "instrumented").len(), 2);

    assert_undisturbed(&project, "--release --bin app", "target/release/app", &original);
}

#[test]
fn a_workspace_gives_binaries_examples_and_cdylibs_as_json_messages() {
    let project = Project::new("app");
    let line = "instrument --workspace --bins --examples --lib --target-dir out --message-format json";
    let stdout = project.cargo(line).succeeds().stdout;
    let messages: Vec<Value> = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(messages.iter().any(|message| message["reason"] == "compiler-artifact"));
    assert_eq!(messages.last().unwrap(), &serde_json::json!({"reason": "build-finished", "success": true}));
    let ours = messages.iter().filter(|message| message["reason"] == "instrumented-artifact");
    let outputs: Vec<_> = ours.map(|message| std::path::PathBuf::from(message["output"].as_str().unwrap())).collect();
    let expected = ["app", "examples/demo", "helper", "libplugin.so"];
    assert_eq!(outputs, expected.map(|file| project.path("out/debug/instrumented").join(file)));
    assert!(names(&project, "out/debug/instrumented/libplugin.so", "instrumented").contains(&"plugin_answer".into()));
    assert!(project.path("out/CACHEDIR.TAG").exists() && !project.path("target").exists());

    assert_has(&project.cargo("instrument --lib --target-dir out").fails().stderr, "no executable");
}

#[test]
fn strip_lto_and_abort_keep_the_code_that_ships() {
    let project = Project::new("app");
    project.append("Cargo.toml", "[profile.release]\nstrip = true\nlto = true\npanic = \"abort\"\n");
    project.append("Cargo.toml", "[profile.ship]\ninherits = \"release\"\n");
    project.cargo("build --profile ship --bin app").succeeds();
    let original = project.read("target/ship/app");

    let run = project.cargo("instrument run --profile ship -- 5").succeeds();
    assert_lacks(&run.stderr, "building again");
    assert_eq!(project.calls("app::step"), 5);
    let code = |file: &str| {
        support::command("objcopy", &project.root).args(["-Obinary", "-j.text", file, "code"]).succeeds();
        project.read("code")
    };
    assert!(code("target/ship/app") == code("target/instrument/build/ship/app"), "the code differs");

    let again = project.cargo("instrument --profile ship --bin app").succeeds().stderr;
    assert_lacks(&again, "Compiling");
    assert_has(&again, "Fresh target/ship/instrumented/app");
    assert_undisturbed(&project, "--profile ship --bin app", "target/ship/app", &original);
}

#[test]
fn stripping_by_the_linker_is_undone_with_the_users_wrapper_and_build_folder() {
    let project = Project::new("hooked");
    // Nothing shows this before the build.
    project.append("build.rs", r#"fn main() { println!("cargo::rustc-link-arg=-s\ncargo::rerun-if-changed=src"); }"#);
    project.append(".cargo/config.toml", "[build]\nrustc-wrapper = \"./wrapper\"\nbuild-dir = \"parts\"\n");
    write_script(project.path("wrapper"), r#"echo "$*" >>"$(dirname "$0")/wrapped"; exec "$@""#);
    project.cargo("build").succeeds();
    let original = project.read("target/debug/hooked");

    assert_has(&project.cargo("instrument run").succeeds().stderr, "building again");
    assert_eq!(project.calls("hooked::work"), 5);
    assert_has(&String::from_utf8_lossy(&project.read("wrapped")), "instrument/build/debug");
    assert_undisturbed(&project, "", "target/debug/hooked", &original);
}

#[test]
fn hooks_and_a_logger_in_the_users_crate_survive_the_linker_and_lto() {
    let project = Project::new("hooked");
    project.append("Cargo.toml", "[profile.release]\nlto = true\n");
    project.cargo("build --release").succeeds();
    let original = project.read("target/release/hooked");
    let run = |flags| project.cargo(&format!("instrument run --release --functions hooked::work {flags}")).succeeds();

    assert_eq!(run("--probe hooks").stdout, "total 15, enters 5, exits 5, logs 0\n");
    assert_eq!(run("--logger-name my_logger").stdout, "total 15, enters 0, exits 0, logs 5\n");
    assert_lacks(&run("--logger-name my_logger --labels-in-data").stderr, "Compiling");
    assert_undisturbed(&project, "--release", "target/release/hooked", &original);
}

#[test]
fn the_remap_file_starts_from_the_last_different_build() {
    let project = Project::new("app");
    let step_after = |flags: &str| {
        project.cargo(&format!("instrument --release --bin app {flags}")).succeeds();
        let map = read_json(project.path("target/release/instrumented/app.symbols.json"));
        let step = map["functions"].as_array().unwrap().iter().find(|function| function["name"] == "app::step");
        step.unwrap()["symbol"].as_str().unwrap().to_owned()
    };
    let remap = || String::from_utf8(project.read("target/release/instrumented/app.remap")).unwrap();

    let old = step_after("");
    assert!(remap().lines().all(|line| line.starts_with('#')), "{}", remap());
    let new = step_after("--features extra");
    assert_ne!(old, new);
    assert_has(&remap(), &format!("\n{old} {new}\n"));
    // Another table makes no other build.
    step_after("--features extra --functions app::main");
    assert_has(&remap(), &format!("\n{old} {new}\n"));
    step_after("");
    assert_has(&remap(), &format!("\n{new} {old}\n"));
}

#[test]
fn a_pattern_is_missed_only_if_no_artifact_has_it_and_strict_replaces_nothing() {
    let project = Project::new("app");
    let found =
        project.cargo("instrument --release --strict --functions helper::main --functions app::main").succeeds();
    assert_lacks(&found.stderr, "warning");
    let before = project.read("target/release/instrumented/app");

    assert_has(&project.cargo("instrument --release --strict --functions app::stpe").fails().stderr, "app::stpe");
    assert!(project.read("target/release/instrumented/app") == before);
    for _fresh in [false, true] {
        assert_has(&project.cargo("instrument --release --functions app::stpe").succeeds().stderr, "warning");
    }
}

#[test]
fn cargos_errors_and_exit_code_come_through() {
    let project = Project::new("hooked");
    project.append("src/main.rs", "const WRONG: u8 = \"\";\n");
    let failed = project.cargo("instrument run").fails();
    assert_eq!(failed.status.code(), Some(101));
    assert_eq!(failed.stderr.matches("mismatched types").count(), 1, "{}", failed.stderr);
    assert_has(&project.cargo("instrument --message-format short").fails().stderr, ":19: error[E0308]");
    let json = project.cargo("instrument --message-format json").fails().stdout;
    assert_has(&json, r#""reason":"compiler-message""#);
    assert!(json.ends_with("{\"reason\":\"build-finished\",\"success\":false}\n"), "{json}");
}
