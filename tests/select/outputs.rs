//! A set of outputs is replaced whole or not at all, whatever goes wrong.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use support::Run;

use crate::common::{Folder, assert_says};

/// A folder whose `out/` holds the outputs of an earlier run.
fn rewritten() -> Folder {
    let folder = Folder::new();
    folder.tool("rewrite trio.wasm -o out/trio.wasm --functions foo", &[]).succeeds();
    folder
}

#[test]
fn permissions_follow_the_umask() {
    let folder = Folder::with_trio();
    folder.sh("umask 027; chmod a-x trio; $TOOL rewrite trio -o new/deep/trio; $TOOL rewrite trio.wasm -o module");
    let mode = |file| folder.path(file).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["new/deep/trio", "new/deep/trio.symbols.json", "module"].map(mode), [0o750, 0o640, 0o640]);
}

#[test]
fn a_device_is_written_to_and_gets_no_maps() {
    let folder = Folder::new();
    folder.sh("$TOOL rewrite trio.wasm -o out/trio.wasm
        $TOOL rewrite trio.wasm -o /dev/stdout | cat >piped
        $TOOL rewrite trio.wasm -o /dev/stdout >redirected
        mkfifo pipe; cat pipe >received & $TOOL rewrite trio.wasm -o pipe; wait; test -p pipe");
    for file in ["piped", "redirected", "received"] {
        assert_eq!(folder.read(file), folder.read("out/trio.wasm"), "{file}");
    }
    assert!(!folder.path("pipe.symbols.json").exists());
}

#[test]
fn an_input_that_is_its_own_output_is_kept() {
    let folder = Folder::new();
    let original = folder.read("trio.wasm");
    assert_says(&folder.tool("rewrite trio.wasm -o ./trio.wasm", &[]).succeeds(), &["trio.wasm.original"]);
    assert_ne!(folder.read("trio.wasm"), original);
    folder.tool("rewrite trio.wasm -o trio.wasm", &[]).fails();
    assert_eq!(folder.read("trio.wasm.original"), original);
}

#[test]
fn a_link_to_the_input_is_replaced_rather_than_written_through() {
    let folder = Folder::new();
    let original = folder.read("trio.wasm");
    folder.sh("ln -s trio.wasm link; $TOOL rewrite trio.wasm -o link; test ! -L link");
    assert_eq!(folder.read("trio.wasm"), original);
}

#[test]
fn an_output_may_not_replace_a_file_of_the_configuration() {
    let folder = Folder::new();
    folder.write("functions.json", "foo;a");
    let before = folder.files("");
    for flags in ["-o functions.json --functions-file functions.json", "-o out --instrument-functions=@functions.json"]
    {
        assert_says(&folder.tool(&format!("rewrite trio.wasm {flags}"), &[]).fails(), &["functions.json", "an input"]);
        assert_eq!(folder.files(""), before);
    }
}

#[test]
fn a_companion_that_no_longer_applies_is_removed() {
    let folder = rewritten();
    folder.tool("rewrite trio.wasm -o out/trio.wasm --probe log --labels-in-data", &[]).succeeds();
    assert!(!folder.path("out/trio.wasm.labels.json").exists());
}

#[test]
fn a_native_output_removes_a_stale_loader_but_not_the_users_script() {
    let folder = Folder::with_trio();
    folder.sh("$TOOL rewrite trio.wasm -o out; test -e out.mjs; $TOOL rewrite trio -o out; test ! -e out.mjs");
    folder.sh("echo '// Mine.' >out.mjs; $TOOL rewrite trio -o out");
    assert_eq!(folder.text("out.mjs"), "// Mine.\n");
}

#[test]
fn a_folder_in_the_way_leaves_the_old_outputs() {
    let folder = rewritten();
    folder.sh("rm out/trio.wasm.remap; mkdir out/trio.wasm.remap");
    let before = folder.files("out");
    assert_says(&folder.tool("rewrite trio.wasm -o out/trio.wasm", &[]).fails(), &["trio.wasm.remap", "a folder"]);
    assert_says(&folder.tool("rewrite trio.wasm -o out", &[]).fails(), &["`out`", "a folder"]);
    assert_eq!(folder.files("out"), before);
}

#[test]
fn a_write_that_fails_half_way_leaves_the_old_outputs() {
    let folder = rewritten();
    let before = folder.files("out");
    // The module fits below the limit, and its loader does not.
    let outcome = folder.script("ulimit -f 4; $TOOL rewrite trio.wasm -o out/trio.wasm").fails();
    assert_says(&outcome, &["cannot write", "File too large"]);
    assert_eq!(folder.files("out"), before);
}

#[test]
fn a_full_disk_leaves_the_old_outputs() {
    let folder = Folder::new();
    // Each round frees one more page, so the disk fills up at every file of the set in turn.
    let script = r#"mkdir disk; mount -t tmpfs -o size=1m,huge=never tmpfs disk
        $TOOL -q rewrite trio.wasm -o disk/out/trio.wasm --functions foo; cp -r disk/out old
        $TOOL -q rewrite trio.wasm -o new/trio.wasm
        cat /dev/zero >disk/filler || true
        until $TOOL -q rewrite trio.wasm -o disk/out/trio.wasm; do
            diff -r old disk/out; test -s disk/filler; truncate -s -4K disk/filler
        done
        diff -r new disk/out"#;
    folder.write("fill.sh", script);
    let outcome = folder.sh("unshare --map-root-user --mount bash -e fill.sh");
    assert_says(&outcome, &["cannot write `disk/out/trio.wasm.mjs`: No space left"]);
}

#[test]
fn a_kill_between_two_renames_leaves_the_old_artifact_and_a_map_that_says_so() {
    for rename in [2, 6] {
        let folder = rewritten();
        let (artifact, map) = (folder.read("out/trio.wasm"), folder.json("out/trio.wasm.symbols.json"));
        let kill = format!("strace -o /dev/null -e inject=/^rename:signal=KILL:when={rename}");
        folder.script(&format!("{kill} $TOOL rewrite trio.wasm -o out/trio.wasm")).fails();
        assert_eq!(folder.read("out/trio.wasm"), artifact);
        assert_ne!(folder.json("out/trio.wasm.symbols.json")["output"]["hash"], map["output"]["hash"]);
    }
}

#[test]
fn a_read_only_folder_leaves_the_old_outputs() {
    let folder = rewritten();
    let before = folder.files("out");
    // Root writes anywhere unless it gives that capability up.
    let script = "chmod a-w out; trap 'chmod u+w out' EXIT
        [ $UID != 0 ] || limited='setpriv --bounding-set -dac_override'
        $limited $TOOL rewrite trio.wasm -o out/trio.wasm";
    assert_says(&folder.script(script).fails(), &["cannot write `out/trio.wasm`", "Permission denied"]);
    assert_eq!(folder.files("out"), before);
}

#[test]
fn an_interrupt_leaves_the_old_outputs_and_no_temporary_file() {
    let folder = rewritten();
    let before = folder.files("out");
    folder.sh("mkfifo pipe");
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        // Nobody reads the depfile's pipe, so the tool waits there with its other outputs staged.
        let mut tool =
            folder.script("exec env --default-signal $TOOL rewrite trio.wasm -o out/trio.wasm --depfile pipe");
        let mut tool = tool.spawn().unwrap();
        while folder.files("out").len() < 2 * before.len() {
            assert_eq!(tool.try_wait().unwrap(), None);
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        folder.sh(&format!("kill -{name} {}", tool.id()));
        assert_eq!(tool.wait().unwrap().signal(), Some(number));
        assert_eq!(folder.files("out"), before);
    }
}

#[test]
fn concurrent_runs_leave_the_outputs_of_one() {
    let folder = Folder::new();
    let names = "for name in foo bar baz play; do";
    folder.sh(&format!("{names} $TOOL rewrite trio.wasm -o $name/m --functions= --label $name=$name; done"));
    for _ in 0..5 {
        folder.sh(&format!("{names} $TOOL rewrite trio.wasm -o out/m --functions= --label $name=$name & done; wait"));
        let winner = &folder.instrumented("out/m")[0];
        assert!(folder.files("out") == folder.files(winner));
    }
}
