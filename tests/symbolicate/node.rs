//! CPU profiles that real Node records.

use support::{Run, assert_has};

use crate::project::{AUDIO_SPIN, GAME_SPIN, Project, assert_named, text, urls};

/// The name of every node of a profile whose module has this URL.
fn names(profile: &str, url: &str) -> Vec<String> {
    let profile: serde_json::Value = serde_json::from_str(profile).unwrap();
    let frames = profile["nodes"].as_array().unwrap().iter().map(|node| &node["callFrame"]);
    frames.filter(|frame| frame["url"] == url).map(|frame| text(&frame["functionName"])).collect()
}

#[test]
fn only_the_names_change_and_mozillas_reader_loads_the_result() {
    let project = Project::new();
    project.record(&["game.wasm"]);
    let recorded = project.read("node.cpuprofile");
    let outcome = project.symbolicate("node.cpuprofile --wasm game.full.wasm -o named.cpuprofile").succeeds();
    let expected = recorded
        .replace("wasm-function[1]", GAME_SPIN)
        .replace("wasm-function[2]", "game::validate(int)")
        .replace("wasm-function[3]", "work");
    assert_eq!(project.read("named.cpuprofile"), expected);
    assert_has(
        &outcome.stderr,
        &format!("{} frames renamed, 0 with no name", recorded.matches("wasm-function").count()),
    );
    let [functions] = project.read_by_mozilla(["named.cpuprofile"]);
    assert_named(&functions, &[GAME_SPIN, "work"]);

    let raw = project.symbolicate("--symbolicate-wasm game.full.wasm --no-demangle node.cpuprofile").succeeds();
    assert_has(&raw.stdout, r#""functionName":"_ZN4game4spinEj""#);
}

#[test]
fn modules_are_told_apart_by_url() {
    let project = Project::new();
    project.record(&["game.wasm", "audio.wasm"]);
    let stacks = project.read("node.txt");
    let [game, audio] = urls(&stacks)[..] else { panic!("{stacks}") };

    let both = format!("node.cpuprofile --wasm {game}=game.full.wasm {audio}=audio.full.wasm");
    let both = project.symbolicate(&both).succeeds().stdout;
    assert!(names(&both, game).contains(&GAME_SPIN.to_owned()));
    assert!(names(&both, audio).contains(&AUDIO_SPIN.to_owned()));
    let by_elimination = format!("node.cpuprofile --wasm audio.full.wasm --wasm {game}=game.full.wasm");
    assert_eq!(project.symbolicate(&by_elimination).succeeds().stdout, both);

    let one = project.symbolicate(&format!("node.cpuprofile --wasm {game}=game.full.wasm")).succeeds();
    assert_eq!(names(&one.stdout, audio), names(&project.read("node.cpuprofile"), audio));
    assert_has(&one.stderr, &format!("no file is given for {audio}"));

    for (arguments, cause) in [
        ("--wasm game.full.wasm", "cannot tell which wasm module `game.full.wasm` is"),
        ("--wasm http://elsewhere/a.wasm=game.full.wasm", "has the URL `http://elsewhere/a.wasm`"),
    ] {
        let error = project.symbolicate(&format!("node.cpuprofile {arguments}")).fails().stderr;
        [cause, game, audio].iter().for_each(|part| assert_has(&error, part));
    }
}

#[test]
fn another_build_is_refused() {
    let project = Project::new();
    project.record(&["game.wasm"]);
    for input in ["node.cpuprofile", "node.txt"] {
        let error = project.symbolicate(&format!("{input} --wasm audio.full.wasm -o out")).fails().stderr;
        assert_has(&error, "`audio.full.wasm` is the wrong build");
        assert!(!project.path("out").exists());
    }
    let forced = project.symbolicate("node.txt --wasm audio.full.wasm --ignore-offsets").succeeds().stdout;
    assert_has(&forced, AUDIO_SPIN);
    assert!(!forced.contains("demo.cpp"), "{forced}");
}

#[test]
fn stripping_may_move_the_code() {
    let project = Project::new();
    project.record(&["game.wasm"]);
    let lines = |stack: String| stack.lines().filter_map(|line| Some(line.rsplit_once(" [")?.1.to_owned())).collect();
    let expected: Vec<String> = lines(project.symbolicate("node.txt --wasm game.full.wasm").succeeds().stdout);
    assert_eq!(expected.len(), 4);

    let full = std::fs::read(project.path("game.full.wasm")).unwrap();
    project.write("game.full.wasm", [&full[..8], b"\0\x40\x04note", &[0; 59], &full[8..]].concat());
    assert_has(&project.symbolicate("node.cpuprofile --wasm game.full.wasm").succeeds().stdout, GAME_SPIN);
    assert_eq!(lines(project.symbolicate("node.txt --wasm game.full.wasm").succeeds().stdout), expected);
}
