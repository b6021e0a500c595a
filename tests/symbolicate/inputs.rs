//! Encodings, JSON that must survive untouched, and bad input.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use support::{Run, assert_has};

use crate::project::{GAME_SPIN, Project};

const FRAME: &str = r#"{"url": "http:\/\/h\/a.wasm", "nested": {"url": "b"}, "functionName" : "wasm-function[1]"}"#;

fn cpu_profile() -> String {
    let odd = r#"[18446744073709551617, 1.10, 1e999, "\ud800 \\", "\"functionName\": \"wasm-function[2]\" }"]"#;
    format!("{{ \"odd\": {odd},\r\n  \"meta\": 7, \"nodes\": [{{\"callFrame\": {FRAME}}}] }}\n")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut compressor = GzEncoder::new(Vec::new(), Compression::best());
    compressor.write_all(bytes).unwrap();
    compressor.finish().unwrap()
}

#[test]
fn every_encoding_gives_the_same_bytes() {
    let project = Project::new();
    let profile = cpu_profile();
    let expected = profile.replace("wasm-function[1]", GAME_SPIN);
    let marked = format!("\u{feff}{profile}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [profile.clone().into_bytes(), gzip(profile.as_bytes()), marked.into_bytes(), utf16] {
        project.write("in", bytes);
        assert_eq!(project.symbolicate("in --wasm http://h/a.wasm=game.full.wasm").succeeds().stdout, expected);
    }
    project.symbolicate("in --wasm game.full.wasm -o out.gz").succeeds();
    let mut unpacked = String::new();
    GzDecoder::new(&std::fs::read(project.path("out.gz")).unwrap()[..]).read_to_string(&mut unpacked).unwrap();
    assert_eq!(unpacked, expected);

    project.symbolicate("in --wasm game.full.wasm -o in").succeeds();
    assert_eq!(project.read("in"), expected);
}

#[test]
fn a_trace_may_leave_its_array_open_and_use_text_format_names() {
    let project = Project::new();
    let script = r#"{"functionName": "$func1", "url": "app.js"}"#;
    let trace =
        format!("[{script}, {{\"args\": {{\"stackTrace\": [{}]}}}},\n", FRAME.replace("wasm-function[1]", "NAME"));
    project.write("in", trace.replace("NAME", "$func1"));
    assert_eq!(project.symbolicate("in --wasm game.full.wasm").succeeds().stdout, trace.replace("NAME", GAME_SPIN));
}

#[test]
fn a_name_stays_text() {
    let project = Project::new();
    project.write("a=b.wasm", wat::parse_str(r#"(module (func) (func $"a\"b\\c\n<d>"))"#).unwrap());
    project.write("in", cpu_profile().replace("1e999", "1").replace("\\ud800", ""));
    for module in ["a=b.wasm", "http://h/a.wasm=a=b.wasm"] {
        let named = project.symbolicate(&format!("in --wasm {module}")).succeeds().json();
        assert_eq!(named["nodes"][0]["callFrame"]["functionName"], "a\"b\\c\n<d>");
    }
}

#[test]
fn a_bad_input_is_named_with_its_fault() {
    let project = Project::new();
    let profile = cpu_profile();
    let deep = format!("{{\"nodes\":{}0{}}}", "{\"a\":".repeat(100_001), "}".repeat(100_001));
    let deep_processes = format!("{}{}", "{\"processes\":[".repeat(500), "]}".repeat(500));
    let cases: [(Vec<u8>, &str); 10] = [
        (b"\0asm\x01\0\0\0".into(), "it is binary"),
        (Vec::new(), "no `wasm-function[N]` frames"),
        (br#"{"nodes": []}"#.into(), "no `wasm-function[N]` frames"),
        (br#"{"name": "x"}"#.into(), "not a Firefox profile, a V8 CPU profile or a Chrome trace"),
        (br#"{"threads": 3}"#.into(), "not a Firefox profile in a known layout"),
        (profile[..profile.len() - 9].into(), "at line 2 column"),
        (format!("[{FRAME}, {{\"args").into(), "cut short"),
        (gzip(profile.as_bytes())[..40].into(), "gzip data is damaged"),
        (deep.into(), "nest over 100000 deep"),
        (deep_processes.into(), "recursion limit"),
    ];
    project.write("out", "old");
    for (bytes, cause) in cases {
        project.write("bad.json", bytes);
        let error = project.symbolicate("bad.json --wasm game.full.wasm -o out").fails().stderr;
        assert_has(&error, "`bad.json`");
        assert_has(&error, cause);
        assert_eq!(project.read("out"), "old");
    }
}

#[test]
fn a_huge_input_is_refused_in_little_memory() {
    let project = Project::new();
    project.write("bomb", gzip(&[0; 1 << 20]).repeat(10_000));
    let mut capped = support::tool_within(project.path(""), 1024);
    assert_has(&capped.args(["symbolicate", "bomb", "--wasm", "game.full.wasm"]).fails().stderr, "over 256 MiB");
    std::fs::File::create(project.path("huge")).unwrap().set_len(5 << 30).unwrap();
    assert_has(&project.symbolicate("huge --wasm game.full.wasm").fails().stderr, "more than 4 GiB");
    assert_has(&project.symbolicate("/dev/zero --wasm game.full.wasm").fails().stderr, "it is binary");
}

#[test]
fn a_bad_module_is_named_with_its_fault() {
    let project = Project::new();
    project.write("in", cpu_profile());
    project.write("cut.wasm", &std::fs::read(project.path("game.full.wasm")).unwrap()[..100]);
    project.write("notes.txt", "notes");
    for (module, cause) in [
        ("game.wasm", "has no function names"),
        ("cut.wasm", "truncated"),
        ("notes.txt", "neither a wasm module nor a symbol map"),
        ("in", "not a symbol map"),
        ("absent.wasm", "cannot read"),
    ] {
        let error = project.symbolicate(&format!("in --wasm {module}")).fails().stderr;
        assert_has(&error, &format!("`{module}`"));
        assert_has(&error, cause);
    }
}
