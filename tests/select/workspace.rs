//! The tables of a cargo workspace, and what is selected there by default.

use support::Run;

use crate::common::Folder;

/// A workspace whose member `game` links a C function. The standard library is left out, for speed.
fn workspace(root_tables: &str, member_tables: &str) -> Folder {
    let folder = Folder::new();
    folder.write("Cargo.toml", format!("[workspace]\nmembers = ['game']\nresolver = '3'\n{root_tables}"));
    folder.write("game/Cargo.toml", format!("[package]\nname = 'game'\nedition = '2024'\n{member_tables}"));
    folder.write("game/src/main.rs", folder.read("game.rs"));
    folder.sh("echo 'int from_c(void) { return 1; }' | gcc -xc -c - -o from_c.o");
    let link = format!("-Clink-args={} -Wl,-u,from_c", folder.path("from_c.o").display());
    folder.write(".cargo/config.toml", format!("build.rustflags = ['-Cprefer-dynamic', '{link}']"));
    folder
}

#[test]
fn the_default_is_the_workspace_crates_and_their_unmangled_functions() {
    let folder = workspace("", "");
    assert_eq!(folder.selected("--release --functions from_c", &[]), ["from_c"]);
    let (own, others): (Vec<_>, Vec<_>) =
        folder.selected("--release", &[]).into_iter().partition(|name| name.contains("game::"));
    assert!(own.len() >= 8, "{own:#?}");
    assert_eq!(others, ["game_version"]);
}

#[test]
fn a_library_adds_its_exports_but_not_its_runtime() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[package]\nname = 'game'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']");
    let export =
        r#"macro_rules! export { ($name:ident, $n:expr) => { #[unsafe(no_mangle)] fn $name() -> u8 { $n } } }"#;
    folder.write("src/lib.rs", format!("{export} export!(made_by_macro, 1); export!(__runtime_helper, 2);"));
    for target in ["", "--target wasm32-unknown-unknown"] {
        let list = format!("list --release --selected --format json {target}");
        let listing = folder.tool(&list, &[]).with_cross_rust().succeeds().json();
        let names: Vec<_> = listing["functions"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
        assert_eq!(names, ["made_by_macro"], "{target}");
    }
}

#[test]
fn the_workspace_table_gives_defaults_key_by_key() {
    let root = "[workspace.metadata.instrument]\nfunctions = ['*::mass']\nfunctions-file = 'list.txt'\nexclude = ['*']";
    let folder = workspace(root, "[package.metadata.instrument]\nexclude = []\nlabels.sound = ['*::mix']");
    folder.write("list.txt", "game_version;listed");
    let expected = ["game::audio::mix=sound", "game::physics::Body::mass=game", "game_version=listed"];
    assert_eq!(folder.labelled("--release", &[]), expected);

    folder.write("own.toml", "[instrument]\nfunctions = ['game::main']");
    assert_eq!(folder.selected("--release --instrument-config own.toml", &[]), ["game::main"]);
}
