//! Which functions leave the first download, what the user is told, and what is refused.

use std::collections::BTreeMap;

use support::{Run, assert_has, assert_has_all};

use crate::folder::Folder;

const GAME: &str = r#"(import "env" "beep" (func $beep)) (import "env" "tick" (func $tick))
    (memory 1) (data $song "a song that only the player reads") (data (i32.const 1024) "title")
    (func $game::main (export "main") (param i32) (result i32)
        (call $tick) (if (local.get 0) (then (call $audio::play))) (i32.const 7))
    (func $game::quit (export "quit") (result i32) (call $text::format))
    (func $audio::play (call $audio::mix))
    (func $audio::mix (memory.init $song (i32.const 0) (i32.const 0) (i32.const 1)) (call $beep))
    (func $text::format (result i32) (i32.const 8))"#;
const INSTANTIATE: &str =
    "const { exports } = new WebAssembly.Instance(new WebAssembly.Module(bytes), { env: { beep() {}, tick() {} } });";

fn game() -> Folder {
    let folder = Folder::with_wat(GAME);
    folder.record("quiet", &[], &format!("{INSTANTIATE} exports.main(0)"));
    folder
}

#[track_caller]
fn assert_reasons<const N: usize>(folder: &Folder, flags: &str, expected: [(&str, &str); N]) {
    folder.shrinking(&format!("-q -o small.wasm {flags}")).succeeds();
    let expected = BTreeMap::from(expected.map(|(reason, names)| (reason.to_owned(), names.to_owned())));
    assert_eq!(folder.reasons("small.wasm"), expected, "{flags}");
}

/// Runs a script on small.wasm, without a loader.
fn run_small(folder: &Folder, script: &str) -> std::process::Command {
    let mut node = folder.node();
    node.args(["-e", &format!("const bytes = fs.readFileSync('small.wasm'); {INSTANTIATE} {script}")]);
    node
}

#[test]
fn a_removed_function_traps_and_is_named() {
    let folder = game();
    folder.shrinking("-q --profile quiet -o small.wasm").succeeds();
    let all_but_main = "game::quit audio::play audio::mix text::format";
    assert_reasons(&folder, "--profile quiet --unused trap", [("ran", "game::main"), ("never-ran", all_but_main)]);
    assert!(!folder.path("small.wasm.mjs").exists() && !folder.path("small.wasm.rest.wasm").exists());
    let text = String::from_utf8_lossy(&folder.read("small.wasm")).into_owned();
    assert_eq!(["tick", "title", "beep", "song"].map(|word| text.contains(word)), [true, true, false, false]);

    let run = run_small(&folder, "console.log(exports.main(0)); exports.main(1)").fails();
    assert_eq!(run.stdout, "7\n");
    let named = folder.symbolicate("small.wasm", &run.stderr);
    assert_has_all(&named.stdout, &["unreachable\n    at audio::play (", "at game::main ("]);
    assert_has(&named.stderr, "`audio::play` was called, but `shrink` removed it");
    folder.write("stack.txt", "    at wasm://wasm/1:wasm-function[1]:0x999");
    let wrong = folder.tool().args(["symbolicate", "stack.txt", "--wasm", "small.wasm.symbols.json"]).fails();
    assert_has(&wrong.stderr, "is the wrong build");

    let kept = [("ran", "game::main"), ("keep", "game::quit"), ("called-by-kept", "text::format")];
    let [ran, keep, called] = kept;
    assert_reasons(
        &folder,
        "--profile quiet --unused trap --keep *quit",
        [ran, keep, called, ("never-ran", "audio::play audio::mix")],
    );
    assert_eq!(run_small(&folder, "console.log(exports.quit())").succeeds().stdout, "8\n");
}

#[test]
fn only_what_every_profile_knows_to_be_unused_leaves() {
    let folder = game();
    folder.record("quit", &[], &format!("{INSTANTIATE} exports.quit()"));
    let ran = ("ran", "game::main game::quit text::format");
    assert_reasons(
        &folder,
        "--profile quiet quit",
        [ran, ("never-ran", "audio::play"), ("uses-segment", "audio::mix")],
    );

    folder.record(
        "partial",
        &["--functions", "game::*", "--functions", "*play"],
        &format!("{INSTANTIATE} exports.main(0)"),
    );
    let (ran, never_ran) = (("ran", "game::main"), ("never-ran", "game::quit audio::play"));
    assert_reasons(
        &folder,
        "--profile quiet --profile partial",
        [ran, never_ran, ("unknown", "audio::mix text::format")],
    );
    assert_reasons(
        &folder,
        "--profile partial --unused trap",
        [ran, never_ran, ("unreachable", "audio::mix text::format")],
    );

    let in_use = ("label-in-use", "game::quit");
    let flags = "--profile quiet --unused trap --by label";
    assert_reasons(&folder, flags, [ran, in_use, ("never-ran", "audio::play audio::mix text::format")]);
    folder.write("shrink.toml", "[instrument.labels]\ncore = ['game::*', 'text::*']\n[instrument.shrink]\nprofile = ['quiet']\nunused = 'trap'\nby = 'label'\n");
    let in_use = ("label-in-use", "game::quit text::format");
    assert_reasons(&folder, "--instrument-config shrink.toml", [ran, in_use, ("never-ran", "audio::play audio::mix")]);

    folder.record("nameless", &["--embed-names=false"], &format!("{INSTANTIATE} exports.main(1)"));
    assert_has(&folder.shrinking("--profile nameless -o small.wasm").fails().stderr, "holds no names");
    let ran = ("ran", "game::main audio::play audio::mix");
    assert_reasons(
        &folder,
        "--profile nameless --symbols out.wasm.symbols.json",
        [ran, ("never-ran", "game::quit text::format")],
    );
}

#[test]
fn an_earlier_build_is_paired_with_or_without_names() {
    let folder = game();
    let next_week = GAME.replace("(func $game::main", "(func $game::save (export \"save\") nop) (func $game::main");
    folder.write("in.wasm", wat::parse_str(&next_week).unwrap());
    let told = folder.shrinking("--profile quiet -o small.wasm --unused trap").succeeds().stderr;
    assert_has_all(
        &told,
        &["removed 4 of 6 functions", "kept 1 function (3 B) that cannot be paired", "left out the names"],
    );
    let size = folder.read("small.wasm").len();
    let row = told.lines().find(|line| line.ends_with("first download")).unwrap();
    assert!(row.contains(&format!(" {size} B")) && row.matches("->").count() == 3, "{told}");
    assert_has_all(&told, &["gzip", "brotli", "code of `audio`"]);
    assert_eq!(folder.reasons("small.wasm")["unpaired"], "game::save");

    // Each index means another function now, and the twins can be told apart by nothing.
    let build = |first: &str| {
        format!(
            r#"{first} (table 4 funcref) (elem (i32.const 0) func 0 1 2 3) (func (drop (i32.const 1)))
        (func (drop (i32.const 2))) (func (drop (i32.const 3))) (func (drop (i32.const 3))) (export "table" (table 0))"#
        )
    };
    let folder = Folder::with_wat(&build(""));
    folder.record("old", &[], &format!("{INSTANTIATE} exports.table.get(0)(); exports.table.get(2)()"));
    folder.write("in.wasm", wat::parse_str(build("(func nop)")).unwrap());
    let unpaired = ("unpaired", "wasm-function[0] wasm-function[3] wasm-function[4]");
    assert_reasons(
        &folder,
        "--profile old",
        [("ran", "wasm-function[1]"), ("never-ran", "wasm-function[2]"), unpaired],
    );
}

#[test]
fn what_cannot_be_shrunk_is_refused_and_leaves_no_file() {
    let folder = game();
    folder.shrinking("-q --profile quiet -o shrunk.wasm").succeeds();
    folder.write("unbound.wasm", wat::parse_str(r#"(@custom "__wasm_bindgen_unstable" "")"#).unwrap());
    folder.write("other.wasm", wat::parse_str("(func $other)").unwrap());
    folder.write("invalid.wasm", wat::parse_str("(func call 9)").unwrap());
    folder.write("bad.toml", "[instrument.shrink]\nunused = 'defr'");
    for (line, problem) in [
        ("in.wasm", "no profile is given"),
        ("out.wasm --profile quiet", "it is instrumented"),
        ("shrunk.wasm --profile quiet", "it is already shrunk"),
        ("unbound.wasm --profile quiet", "run wasm-bindgen first"),
        ("other.wasm --profile quiet", "has no function in common"),
        ("invalid.wasm --profile quiet", "this wasm module is invalid"),
        ("bad.toml --profile quiet", "it is not a wasm module"),
        ("in.wasm --profile bad.toml", "cannot read the profile `bad.toml`"),
        ("in.wasm --profile quiet --keep nothing --strict", "pattern `nothing` in `keep` matches no function"),
        ("in.wasm --profile quiet --release", "cargo's flags have no meaning"),
        ("in.wasm --instrument-config bad.toml", "did you mean `defer`?"),
    ] {
        assert_has(
            &folder.tool().args(["shrink", "-q", "-o", "dist/a.wasm"]).args(line.split(' ')).fails().stderr,
            problem,
        );
        assert_eq!(std::fs::read_dir(folder.path("dist")).map_or(0, Iterator::count), 0, "{line}");
    }
}
