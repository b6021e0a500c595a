//! Each layout of the Firefox Profiler's processed format. Mozilla's reader confirms that these profiles are valid.

use serde_json::{Value, json};
use support::{Run, assert_has};

use crate::project::{AUDIO_SPIN, GAME_SPIN, Project, assert_named};

const GAME: &str = "https://example.com/game.wasm?v=1";
const AUDIO: &str = "https://example.com/audio.wasm";

/// One stack of three functions, of which the last two and a marker share the string `wasm-function[2]`.
fn profile(project: &Project, version: u32) -> Value {
    let strings = json!(["wasm-function[1]", "wasm-function[2]", GAME, AUDIO, GAME_SPIN]);
    let (zeros, nulls, none) = (json!([0, 0, 0]), json!([null, null, null]), json!([-1, -1, -1]));
    let offsets = [project.body("game.wasm", 1), project.body("game.wasm", 2), project.body("audio.wasm", 2)];
    let mut tables = json!({
        "funcTable": {
            "length": 3, "name": [0, 1, 1], "resource": none, "lineNumber": offsets, "columnNumber": nulls,
            "isJS": [true, true, true], "relevantForJS": [false, false, false],
        },
        "frameTable": {
            "length": 3, "func": [0, 1, 2], "address": none, "inlineDepth": zeros, "category": zeros,
            "subcategory": zeros, "nativeSymbol": nulls, "innerWindowID": zeros, "line": nulls, "column": nulls,
        },
        "stackTable": {"length": 3, "frame": [0, 1, 2], "prefix": [null, 0, 1]},
        "resourceTable": {"length": 0, "lib": [], "name": [], "host": [], "type": []},
        "nativeSymbols": {"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []},
    });
    let mut thread = json!({
        "name": "GeckoMain", "isMainThread": true, "processType": "default", "pid": "1", "tid": 1,
        "processStartupTime": 0, "processShutdownTime": null, "registerTime": 0, "unregisterTime": null,
        "pausedRanges": [],
        "samples": {"length": 2, "stack": [2, 2], "time": [0, 1], "weight": null, "weightType": "samples"},
        "markers": {
            "length": 1, "name": [1], "startTime": [0], "endTime": [null], "phase": [0], "category": [0], "data": [null],
        },
    });
    let mut shared = json!({});
    (if version < 56 { &mut thread } else { &mut shared })["stringArray"] = strings;
    if version < 58 {
        tables["funcTable"]["fileName"] = json!([2, 2, 3]);
    } else {
        tables["funcTable"]["source"] = json!([0, 0, 1]);
        shared["sources"] = json!({"length": 2, "id": [null, null], "filename": [2, 3]});
    }
    if version >= 75 {
        extend(&mut tables["funcTable"], json!({"flags": [25, 25, 25], "resource": zeros, "originalLocation": zeros}));
        extend(&mut tables["frameTable"], json!({"flags": [4, 4, 4], "lib": zeros, "originalLocation": zeros}));
        tables["stackTable"]["prefixOffset"] = json!([0, 1, 1]);
        tables["sourceLocationTable"] = json!({"length": 0, "source": [], "line": [], "column": []});
        let (ones, nulls) = (json!([1, 1]), json!([null, null]));
        let columns = json!({"startLine": ones, "startColumn": ones, "sourceMapURL": nulls, "content": nulls});
        extend(&mut shared["sources"], columns);
    }
    extend(if version < 60 { &mut thread } else { &mut shared }, tables);
    let mut profile = json!({
        "meta": {
            "version": 34, "preprocessedProfileVersion": version, "interval": 1, "startTime": 0, "processType": 0,
            "product": "Firefox", "stackwalk": 0, "symbolicated": true, "markerSchema": [],
            "categories": [{"name": "Other", "color": "grey", "subcategories": ["Other"]}],
        },
        "libs": [], "threads": [thread], "unknown": {"id": u64::MAX},
    });
    if version >= 56 {
        profile["shared"] = shared;
    }
    profile
}

fn extend(object: &mut Value, more: Value) {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
}

/// The thread or the shared part, whichever has this table.
fn table<'a>(profile: &'a mut Value, name: &str) -> &'a mut Value {
    let holder = if profile["shared"].get(name).is_some() { "/shared" } else { "/threads/0" };
    &mut profile.pointer_mut(holder).unwrap()[name]
}

#[test]
fn every_layout_is_named_and_still_loads() {
    let project = Project::new();
    let versions = [55, 56, 58, 60, 75];
    for version in versions {
        let mut expected = profile(&project, version);
        project.write("in.json", serde_json::to_string_pretty(&expected).unwrap());
        let modules = format!("--wasm {GAME}=game.full.wasm --wasm {AUDIO}=audio.full.wasm");
        project.symbolicate(&format!("in.json {modules} -o {version}.json")).succeeds();

        // The first name was among the strings already.
        table(&mut expected, "funcTable")["name"] = json!([4, 5, 6]);
        let strings = table(&mut expected, "stringArray").as_array_mut().unwrap();
        strings.extend([json!("game::validate(int)"), json!(AUDIO_SPIN)]);
        assert_eq!(support::read_json(project.path(&format!("{version}.json"))), expected, "version {version}");
    }
    let files = versions.map(|version| format!("{version}.json"));
    for functions in project.read_by_mozilla(files.each_ref().map(String::as_str)) {
        assert_named(&functions, &[GAME_SPIN, "game::validate(int)", AUDIO_SPIN]);
    }
}

#[test]
fn a_shared_string_is_renamed_for_the_chosen_module_only() {
    let project = Project::new();
    for version in [55, 75] {
        let mut expected = profile(&project, version);
        project.write("in.json", expected.to_string());
        let named = project.symbolicate(&format!("in.json --wasm {AUDIO}=audio.full.wasm")).succeeds().json();
        table(&mut expected, "funcTable")["name"] = json!([0, 1, 5]);
        table(&mut expected, "stringArray").as_array_mut().unwrap().push(json!(AUDIO_SPIN));
        assert_eq!(named, expected);

        let error = project.symbolicate(&format!("in.json --wasm {GAME}=audio.full.wasm")).fails().stderr;
        assert_has(&error, "is the wrong build");
    }
}

#[test]
fn without_offsets_imports_are_named_and_unknown_indices_are_counted() {
    let project = Project::new();
    let mut profile = profile(&project, 60);
    table(&mut profile, "funcTable")["lineNumber"] = json!([null, null, null]);
    let input = profile.to_string().replace("wasm-function[1]", "wasm-function[0]");
    project.write("in.json", input.replace("wasm-function[2]", "wasm-function[99]"));
    let outcome = project.symbolicate(&format!("in.json --wasm {GAME}=game.full.wasm")).succeeds();
    assert_has(&outcome.stderr, "1 frame renamed, 1 with no name");
    assert_eq!(outcome.json()["shared"]["stringArray"][5], "tick(int)");
}

#[test]
fn a_profile_imported_from_chrome_has_its_offsets_in_the_columns() {
    let project = Project::new();
    let mut profile = profile(&project, 60);
    let functions = table(&mut profile, "funcTable");
    let offsets = std::mem::replace(&mut functions["lineNumber"], json!([1, 1, 1]));
    functions["columnNumber"] = offsets.as_array().unwrap().iter().map(|offset| offset.as_u64().unwrap() + 1).collect();
    project.write("in.json", profile.to_string());
    assert_has(&project.symbolicate(&format!("in.json --wasm {AUDIO}=audio.full.wasm")).succeeds().stdout, AUDIO_SPIN);
    project.symbolicate(&format!("in.json --wasm {GAME}=audio.full.wasm")).fails();
}
