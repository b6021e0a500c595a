//! Profiles and stack traces that real Firefox and Chromium record of a page with two modules.

use support::{Run, assert_has};

use crate::project::{AUDIO_SPIN, GAME_SPIN, Project, assert_named, fixture, urls};

const GAME_URL: &str = "http://127.0.0.1:8000/@scope/game.wasm?v=1";

/// Leaves `profile.json` and `stacks.txt`.
fn record(browser: &str) -> Project {
    let project = Project::new();
    let chromium = project.command("which").arg("chromium").succeeds().stdout;
    let mut driver = project.offline("node");
    driver.arg(fixture("browser.mjs")).arg(browser).env("CHROMIUM", chromium.trim());
    project.write("stacks.txt", driver.succeeds().stdout);
    project
}

#[test]
fn firefox() {
    let project = record("firefox");
    let audio_url = "http://127.0.0.1:8000/ line 4 > WebAssembly.instantiate";
    let symbolicate = |arguments: &str| {
        let mut command = project.symbolicate(&format!("{arguments} --wasm {GAME_URL}=game.full.wasm --wasm"));
        command.arg(format!("{audio_url}=audio.full.wasm")).succeeds().stdout
    };

    let mut expected = project.read("profile.json");
    let game = [(1, GAME_SPIN), (2, "game::validate(int)"), (3, "work")].map(|function| (GAME_URL, function));
    let audio = [(2, AUDIO_SPIN), (3, "audio::validate(int)"), (4, "work")].map(|function| (audio_url, function));
    for (url, (index, name)) in game.into_iter().chain(audio) {
        expected = expected.replace(&format!("\"wasm-function[{index}] ({url}:"), &format!("\"{name} ({url}:"));
    }
    project.write("named.json", symbolicate("profile.json"));
    assert!(project.read("named.json") == expected, "more than the names changed");
    let [functions] = project.read_by_mozilla(["named.json"]);
    assert_named(&functions, &[GAME_SPIN, AUDIO_SPIN, "work"]);

    let stacks = symbolicate("stacks.txt");
    let source = fixture("demo.cpp").display().to_string();
    assert_has(&stacks, &format!("game::fail()@inlined [{source}:12:30]\ngame::check(int)@inlined [{source}:15:14]\n"));
    assert_has(&stacks, &format!("\ngame::validate(int)@{GAME_URL}:wasm-function[2]:0x"));
    assert_has(&stacks, &format!("\nwork@{audio_url}:wasm-function[4]:0x"));

    let swapped = project.symbolicate(&format!("profile.json --wasm {GAME_URL}=audio.full.wasm")).fails();
    assert_has(&swapped.stderr, "is the wrong build");
}

#[test]
fn chromium() {
    let project = record("chromium");
    let stacks = project.read("stacks.txt");
    let modules = format!("--wasm {GAME_URL}=game.full.wasm --wasm {}=audio.full.wasm", urls(&stacks)[1]);
    project.symbolicate(&format!("profile.json {modules} -o named.json.gz")).succeeds();
    let [functions] = project.read_by_mozilla(["named.json.gz"]);
    assert_named(&functions, &[GAME_SPIN, AUDIO_SPIN, "work"]);

    let named = project.symbolicate(&format!("stacks.txt {modules}")).succeeds().stdout;
    assert_has(&named, &format!("    at game::validate(int) ({GAME_URL}:wasm-function[2]:0x"));
    assert_has(&named, "    at audio::check(int) (inlined) [");
}
