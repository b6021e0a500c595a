//! Symbol maps in place of a module, and instrumented modules, whose indices and offsets are not the original's.

use support::{Run, assert_has};

use crate::project::{GAME_SPIN, Project};

/// The names on a stack's frames, innermost first.
fn names(stack: &str) -> Vec<&str> {
    let frames = stack.lines().filter(|line| line.contains("wasm://") || line.contains("(inlined)"));
    frames.map(|line| line.trim_start_matches("    at ").split_once(" (").unwrap().0).collect()
}

/// Leaves `out.wasm` with its maps, and its stripped copy `shipped.wasm`.
fn instrumented(probe: &str) -> Project {
    let project = Project::new();
    project.tool(&format!("rewrite game.full.wasm -o out.wasm --probe {probe}")).succeeds();
    project.command("wasm-strip").args(["out.wasm", "-o", "shipped.wasm"]).succeeds();
    project
}

#[test]
fn one_map_serves_the_instrumented_module_and_the_original() {
    // The logger is one more import, which shifts every index. Counters add functions.
    for probe in ["log", "count"] {
        let project = instrumented(probe);
        for module in ["shipped.wasm", "game.wasm"] {
            project.record(&[module]);
            let profile = project.symbolicate("node.cpuprofile --wasm out.wasm.symbols.json").succeeds().json();
            let nodes = profile["nodes"].as_array().unwrap().iter();
            let in_wasm = nodes.filter(|node| node["callFrame"]["url"].as_str().unwrap().starts_with("wasm://"));
            let hottest = in_wasm.max_by_key(|node| node["hitCount"].as_u64()).unwrap();
            assert_eq!(hottest["callFrame"]["functionName"], GAME_SPIN, "{probe}, {module}");
            let stack = project.symbolicate("node.txt --wasm out.wasm.symbols.json").succeeds().stdout;
            assert_eq!(names(&stack), ["game::validate(int)", "work"], "{probe}, {module}");
        }
        project.record(&["audio.wasm"]);
        let error = project.symbolicate("node.cpuprofile --wasm out.wasm.symbols.json").fails().stderr;
        assert_has(&error, "is the wrong build");
    }
}

#[test]
fn the_rewritten_module_gives_lines_and_the_original_is_refused() {
    let project = instrumented("log");
    project.record(&["shipped.wasm"]);
    let stack = project.symbolicate("node.txt --wasm out.wasm").succeeds();
    assert_eq!(names(&stack.stdout), ["game::fail()", "game::check(int)", "game::validate(int)", "work"]);
    assert_has(&stack.stdout, "demo.cpp:15:14]");
    assert!(!stack.stderr.contains("warning"), "{}", stack.stderr);
    assert_has(
        &project.symbolicate("node.cpuprofile --wasm game.full.wasm").fails().stderr,
        "give its `.symbols.json`",
    );
}

#[test]
fn without_offsets_a_map_stands_for_the_instrumented_module() {
    let project = instrumented("log");
    project.write("in.txt", "at u:a:wasm-function[2]\n");
    assert_has(&project.symbolicate("in.txt --wasm out.wasm.symbols.json").succeeds().stdout, GAME_SPIN);
}

#[test]
fn an_emscripten_map_gives_names_with_a_warning() {
    let project = Project::new();
    project.record(&["game.wasm"]);
    let mut binaryen = project.command(support::installed("binaryen/bin/wasm-opt").to_str().unwrap());
    project.write("game.symbols", binaryen.args(["game.full.wasm", "--print-function-map"]).succeeds().stdout);
    let outcome = project.symbolicate("node.txt --wasm game.symbols").succeeds();
    assert_eq!(names(&outcome.stdout), ["game::validate(int)", "work"]);
    assert_has(&outcome.stderr, "this map has no offsets");
}
