//! Naming the frames of 100 MB profiles, beside Node parsing the same file and writing it again.

use std::fmt::Write;

use serde_json::json;

use crate::measure::{compare, row};

const SIZE: usize = 100_000_000;
const FUNCTIONS: usize = 20_000;
const URL: &str = "https://example.com/app.wasm";
const ROUND_TRIP: &str =
    "fs.writeFileSync('node.json', JSON.stringify(JSON.parse(fs.readFileSync('in.json', 'utf8'))))";

pub fn run() {
    let folder = support::scratch();
    let functions = (0..FUNCTIONS).map(|n| format!("(func $_ZN3app6module9step{n:05}17h0123456789abcdefE)"));
    let module = wat::parse_str(format!("(module {})", functions.collect::<String>())).unwrap();
    let offsets: Vec<usize> = (wasmparser::Parser::new(0).parse_all(&module))
        .filter_map(|payload| match payload.unwrap() {
            wasmparser::Payload::CodeSectionEntry(body) => Some(body.range().start),
            _ => None,
        })
        .collect();
    std::fs::write(folder.path().join("app.wasm"), module).unwrap();

    let mut ours = support::tool(&folder);
    ours.args(["symbolicate", "in.json", "--wasm", "app.wasm", "-o", "ours.json"]);
    let mut node = support::command("node", &folder);
    node.args(["-e", ROUND_TRIP]);
    for (format, profile) in [("V8 CPU profile", v8(&offsets)), ("processed Firefox profile", processed(&offsets))] {
        std::fs::write(folder.path().join("in.json"), profile).unwrap();
        let [ours, node] = compare(5, [&ours, &node]);
        let peer = "Node's parse and write";
        row(&format!("100 MB {format}, time"), "s", ours.seconds, peer, node.seconds);
        row(&format!("100 MB {format}, memory"), "MB", ours.peak_megabytes, peer, node.peak_megabytes);
    }
}

/// Nothing but wasm nodes, each of which needs an edit: the most work that a file of this size can be.
fn v8(offsets: &[usize]) -> String {
    let mut text = String::from(r#"{"startTime":0,"endTime":1,"samples":[1],"timeDeltas":[1],"nodes":["#);
    for id in 1.. {
        let index = id * 7919 % FUNCTIONS;
        let frame = json!({
            "functionName": format!("wasm-function[{index}]"), "scriptId": "7", "url": URL,
            "lineNumber": 0, "columnNumber": offsets[index],
        });
        write!(text, "{}", json!({"id": id, "callFrame": frame, "hitCount": id % 5})).unwrap();
        if text.len() >= SIZE {
            break;
        }
        text.push(',');
    }
    text + "]}"
}

/// Mostly columns of numbers, as a long recording is.
fn processed(offsets: &[usize]) -> String {
    let strings: Vec<String> = (0..FUNCTIONS).map(|n| format!("wasm-function[{n}]")).chain([URL.to_owned()]).collect();
    let shared = json!({
        "stringArray": strings,
        "sources": {"filename": [FUNCTIONS]},
        "funcTable": {"name": Vec::from_iter(0..FUNCTIONS), "source": vec![0; FUNCTIONS], "lineNumber": offsets},
    });
    let stacks: Vec<usize> = (0..100_000).map(|n| n * 7919 % 500_000).collect();
    let times: Vec<f64> = (0..100_000).map(|n| f64::from(n * 1013) / 1000.0).collect();
    let thread = json!({"samples": {"stack": stacks, "time": times}}).to_string();
    let threads = vec![thread.as_str(); SIZE / thread.len()].join(",");
    format!(r#"{{"meta":{{"preprocessedProfileVersion":60}},"shared":{shared},"threads":[{threads}]}}"#)
}
