//! The command lines of Unity's `wasm-opt --instrument-functions`, with the result run under Node.

use serde_json::json;
use support::Run;

use crate::common::{Folder, SCALE, assert_says};

/// Plays `out.wasm` and gives the calls to its logger, with a label in data read from memory.
fn play(folder: &Folder, module: &str, logger: &str) -> serde_json::Value {
    let script = format!(
        "const calls = [];
        const imports = {{ env: {{ tick() {{}} }} }};
        const text = (address) => Buffer.from(exports.memory.buffer, address).toString().split('\\0')[0];
        (imports.{module} ??= {{}}).{logger} = (id, label) => calls.push([id, label > 1000 ? text(label) : label]);
        const bytes = (await import('node:fs')).readFileSync('out.wasm');
        const {{ exports }} = (await WebAssembly.instantiate(bytes, imports)).instance;
        exports.play();
        console.log(JSON.stringify(calls));"
    );
    folder.write("play.mjs", script);
    folder.sh("node play.mjs").json()
}

#[test]
fn a_file_gives_label_ids_in_order_of_first_appearance() {
    let folder = Folder::new();
    folder.write("list.txt", format!("bar;second part\nfoo;replaced\n{SCALE};a;b\nfoo;second part\n"));
    let line =
        "rewrite trio.wasm --instrument-functions=@list.txt --output out.wasm -all -g --enable-simd --disable-gc";
    folder.tool(line, &[]).succeeds();
    assert_eq!(play(&folder, "env", "log_execution"), json!([[1, 0], [2, 0], [4, 2]]));
    assert_eq!(folder.json("labels.json"), json!({"0": "second part", "1": "replaced", "2": "a;b"}));
    assert_eq!(folder.json("functions.json")["2"], "bar");
    assert_eq!(folder.read("labels.json"), folder.read("out.wasm.labels.json"));
    assert_eq!(folder.read("functions.json"), folder.read("out.wasm.functions.json"));
}

#[test]
fn pass_arguments_name_the_logger_and_the_maps() {
    let folder = Folder::new();
    let pass = "--pass-arg=instrument-functions";
    let line = format!(
        "rewrite trio.wasm -o out.wasm {pass}-labels-file@maps/l@1.json {pass}-map-file@maps/f.json \
         {pass}-logger-function@note {pass}-logger-function-module@host"
    );
    folder.tool(&line, &[&format!("--instrument-functions={SCALE};x;foo;y;")]).succeeds();
    assert_eq!(play(&folder, "host", "note"), json!([[1, 1], [4, 0]]));
    assert_eq!(folder.json("maps/l@1.json"), json!({"0": "x", "1": "y"}));
    assert_eq!(folder.json("maps/f.json")["1"], "foo");
    assert!(!folder.path("labels.json").exists() && !folder.path("functions.json").exists());
}

#[test]
fn labels_in_data_reach_the_logger_as_strings() {
    let folder = Folder::new();
    let line = "rewrite trio.wasm -o out.wasm --instrument-functions=foo;label_0;bar;label_1";
    folder.tool(line, &["--pass-arg=instrument-functions-labels-in-data"]).succeeds();
    assert_eq!(play(&folder, "env", "log_execution"), json!([[1, "label_0"], [2, "label_1"]]));
    assert!(!folder.path("labels.json").exists() && !folder.path("out.wasm.labels.json").exists());
}

#[test]
fn a_wrong_pass_argument_is_an_error() {
    let folder = Folder::new();
    let rewrite = |argument| folder.tool("rewrite trio.wasm -o out.wasm --pass-arg", &[argument]).fails();
    assert_says(&rewrite("instrument-functions-label-file@a"), &["`instrument-functions-labels-file`?"]);
    assert_says(&rewrite("instrument-functions-map-file"), &["a value must follow `@`"]);
}
