//! `init`.

use support::Run;

use crate::common::{Folder, assert_says};

const MANIFEST: &str = "# mine\n[package]\nname   =  'my-game' # odd spacing\nedition = \"2024\"\n\n[dependencies]\n";

#[test]
fn the_rest_of_the_manifest_is_kept_byte_for_byte() {
    let folder = Folder::new();
    folder.write("src/main.rs", "fn main() {}");
    for manifest in [MANIFEST, MANIFEST.trim_end(), &format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"))] {
        folder.write("Cargo.toml", manifest);
        folder.tool("init", &[]).current_dir(folder.path("src")).succeeds();
        let after = folder.text("Cargo.toml");
        let added = after.strip_prefix(manifest).unwrap();
        assert_eq!(added.matches('\n').count() == added.matches("\r\n").count(), manifest.contains('\r'));

        let metadata = folder.sh("cargo metadata --no-deps --format-version 1");
        assert_eq!(metadata.json()["packages"][0]["metadata"], serde_json::json!({"instrument": {}}));
        assert_eq!(metadata.stderr, "");
        assert_says(&folder.tool("init", &[]).succeeds(), &["already has"]);
        assert_eq!(folder.text("Cargo.toml"), after);
    }
}

#[test]
fn the_commented_keys_are_valid() {
    let folder = Folder::new();
    folder.write("Cargo.toml", MANIFEST);
    folder.tool("init", &[]).succeeds();
    folder.sh(r"sed -i -E 's/^# ([a-z-]+ = |\[)/\1/' Cargo.toml; echo foo >funcs.txt");
    folder.write("last.iprof", "0 [unknown] 0 1 foo 0 0 1");
    assert!(folder.text("Cargo.toml").contains("\nfunctions = [\"my_game::*\"]"));
    assert_eq!(folder.selected("trio.wasm --instrument-config Cargo.toml", &[]), ["foo"]);
}

#[test]
fn a_virtual_manifest_gets_the_workspace_table() {
    let folder = Folder::new();
    folder.write("root/Cargo.toml", "[workspace]\n");
    folder.tool("init --manifest-path root/Cargo.toml", &[]).succeeds();
    assert!(folder.text("root/Cargo.toml").contains("\n[workspace.metadata.instrument]\n"));
}

#[test]
fn a_manifest_that_cannot_take_the_table_is_left_alone() {
    let folder = Folder::new();
    for (manifest, cause) in [("[package]\nmetadata = { a = 1 }\n", "inline table"), ("[package\n", "Cargo.toml:1")] {
        folder.write("Cargo.toml", manifest);
        assert_says(&folder.tool("init", &[]).fails(), &[cause]);
        assert_eq!(folder.text("Cargo.toml"), manifest);
    }
}
