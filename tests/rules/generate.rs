//! What `generate` writes, prints and leaves alone.

use std::path::Path;

use support::{Outcome, Run, assert_has};

use crate::common::{append, write};

fn generate(folder: &Path, arguments: &str) -> Outcome {
    support::tool(folder).arg("generate").args(arguments.split(' ')).outcome()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn it_writes_every_file_of_the_repositorys_rules() {
    for system in ["bazel", "cmake", "vite"] {
        let root = support::scratch();
        assert!(generate(root.path(), &format!("{system} a/b")).status.success());
        for file in std::fs::read_dir(support::repository("rules").join(system)).unwrap().map(Result::unwrap) {
            if file.file_name() != "MODULE.bazel" {
                assert_eq!(read(root.path().join("a/b").join(file.file_name())), read(file.path()));
            }
        }
        assert!(!root.path().join("a/b/instrument.toml").exists());
        assert!(!generate(root.path(), &format!("{system} a/b")).stderr.contains("Generated"));
    }
}

#[test]
fn labels_start_at_the_workspaces_root() {
    let root = support::scratch();
    write(root.path().join("MODULE.bazel"), "");
    write(root.path().join("src/BUILD"), "");
    let source = root.path().join("src");
    assert_has(&generate(&source, "bazel ../tools/./rules/").stdout, r#"load("//tools/rules:defs.bzl""#);
    assert_has(&generate(&source, "bazel ../../elsewhere").stderr, "is in no Bazel workspace");
    assert_has(&generate(&source, "bazel .").stderr, "has a BUILD file");
}

#[test]
fn an_edited_file_is_kept() {
    let root = support::scratch();
    generate(root.path(), "bazel out");
    let (edited, converted) = (root.path().join("out/defs.bzl"), root.path().join("out/toolchain.bzl"));
    append(&edited, "# mine\n");
    write(&converted, read(&converted).replace('\n', "\r\n"));
    let again = generate(root.path(), "bazel out");
    assert!(again.status.success() && read(&edited).ends_with("# mine\n"));
    assert_has(&again.stderr, "kept your edits in `out/defs.bzl`");
    assert_eq!(again.stderr.matches("kept").count(), 1);
    assert!(generate(root.path(), "bazel out --force").status.success() && !read(&edited).contains("# mine"));
}

#[test]
fn an_earlier_releases_rules_are_updated_unless_edited() {
    for edit in ["", "# mine\n"] {
        let root = support::scratch();
        support::copy_folder(support::repository("tests/rules/fixtures/version-1"), root.path());
        let rules = root.path().join("CargoInstrument.cmake");
        append(&rules, edit);
        let outcome = generate(root.path(), "cmake .");
        assert_eq!(outcome.status.success(), edit.is_empty(), "{}", outcome.stderr);
        assert_eq!(read(&rules).contains("instrument_target"), edit.is_empty());
        assert_eq!(root.path().join("FindCargoInstrument.cmake").exists(), edit.is_empty());
    }
}

#[test]
fn a_file_of_the_users_own_and_a_newer_record_are_refused() {
    let root = support::scratch();
    write(root.path().join("own/BUILD.bazel"), "# mine\n");
    assert_has(&generate(root.path(), "bazel own").stderr, "would be overwritten in `own/BUILD.bazel`");
    assert_eq!(std::fs::read_dir(root.path().join("own")).unwrap().count(), 1);
    write(root.path().join("new/.cargo-instrument.json"), r#"{"version": 2}"#);
    assert_has(&generate(root.path(), "bazel new").stderr, "from a newer cargo-instrument");
}

#[test]
fn the_table_is_carried_over_with_the_workspaces_defaults() {
    let root = support::scratch();
    write(root.path().join("Cargo.toml"), "[workspace.metadata.instrument]\nmin-size = 8\nhot-only = 'last.fdata'\n");
    write(root.path().join("game/Cargo.toml"), "[package]\n[instrument]\nmin-size = 16\n");
    let outcome = generate(root.path(), "bazel tools --manifest-path game/Cargo.toml");
    let config = root.path().join("tools/instrument.toml");
    assert_eq!(read(&config), "[instrument]\nhot-only = \"../last.fdata\"\nmin-size = 16\n");
    assert_has(&outcome.stdout, r#"config = "//tools:instrument.toml""#);
    assert_has(&outcome.stderr, "config_data");
    assert_has(&outcome.stderr, "has no `functions`");

    append(&config, "# mine\n");
    assert!(generate(root.path(), "bazel tools").status.success() && read(&config).ends_with("# mine\n"));
    generate(root.path(), "bazel bare --no-config");
    assert!(root.path().join("bare/defs.bzl").exists() && !root.path().join("bare/instrument.toml").exists());
}
