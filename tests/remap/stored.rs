//! Symbol maps and a remap file that version 1 wrote for `fixtures/pick.*`. They are never regenerated.

use support::{Run, copy_folder, repository};

use crate::{Folder, legacy, pairs};

#[test]
fn stored_shapes_tell_instances_apart_in_a_new_build() {
    let folder = Folder::with(&[]);
    copy_folder(repository("tests/remap/fixtures"), &folder.0);
    let rehashed = |source| folder.read(source).replace("0a1E", "0b2E").replace("0a2E", "0b1E");
    folder.write("wasm", wat::parse_str(rehashed("pick.wat")).unwrap());
    folder.write("new.s", rehashed("pick.s"));
    folder.run("gcc new.s -o native").succeeds();
    let mut wanted = pairs(&folder.read("pick.v1.remap"));
    wanted.retain(|old, _| !old.contains(';'));
    assert_eq!(wanted[&legacy("game::pick", 0xa1)], legacy("game::pick", 0xb2));
    for format in ["wasm", "native"] {
        let mut found = folder.remap(&format!("{format}.v1.symbols.json {format}"));
        found.retain(|old, _| !old.contains(';'));
        assert_eq!(found, wanted, "{format}");
    }
}

#[test]
fn a_stored_remap_file_renames() {
    let folder = Folder::with(&[("old", &format!("{}:5:1\n", legacy("game::pick", 0xa2)))]);
    let merged = folder.tool("merge old -o - -r").arg(repository("tests/remap/fixtures/pick.v1.remap")).succeeds();
    assert_eq!(merged.stdout, format!("{}:5:1\n", legacy("game::pick", 0xb1)));
}
