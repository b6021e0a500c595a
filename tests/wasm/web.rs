//! Collecting from real pages: `embed-names`, `collect-url` and bundlers.

use std::io::Write;

use flate2::write::GzEncoder;
use support::{Run, assert_has};

use crate::bindgen;
use crate::folder::{Folder, PROBES, calls};

/// A module whose first function is `name`, with so many others, whose names do not compress.
fn module(name: &str, others: u32) -> Vec<u8> {
    let other = |number: u32| format!("(func $secret_{})", &blake3::hash(&number.to_le_bytes()).to_hex()[..32]);
    let others = String::from_iter((0..others).map(other));
    wat::parse_str(format!(r#"(func ${name} (export "{name}") (if (i32.const 1) (then nop))) {others}"#)).unwrap()
}

#[test]
fn without_names_the_loader_is_small_and_the_symbol_map_names_the_profile() {
    let folder = Folder::with_module(&module("run", 2000));
    let script = "(await WebAssembly.instantiate(bytes)).instance.exports.run();
        console.log(JSON.stringify(instrument['out.wasm'].snapshot().calls));";
    let flags =
        ["--embed-names=false", "--collect-url", "https://example.com/profiles", "--exclude-functions", "*[0-7]"];
    for probe in PROBES {
        folder.rewrite(probe, &flags);
        assert_eq!(folder.script(script).succeeds().stdout, "{\"0\":1}\n");
        assert!(!String::from_utf8_lossy(&folder.read("out.wasm")).contains("secret_"), "{probe}");
        let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
        packed.write_all(&folder.read("out.wasm.mjs")).unwrap();
        assert!(packed.finish().unwrap().len() < 8000 || !["count", "lines"].contains(&probe), "{probe}");
        // The catalog has a few dozen bytes where each name would take sixteen.
        let profile = std::fs::read(&folder.profiles()[0]).unwrap();
        assert!(u64::from_le_bytes(*profile[32..].first_chunk().unwrap()) < 200, "{probe}");
        let report = folder.tool().args(["report", ".", "--used", "--symbols", "out.wasm.symbols.json"]).succeeds();
        assert_has(&report.stdout, "  run\n");
    }

    assert_has(&folder.tool().args(["report", "."]).fails().stderr, "holds no names");
    folder.tool().args(["rewrite", "in.wasm", "-o", "other/out.wasm", "--embed-names=false"]).succeeds();
    for command in [&["report"][..], &["merge", "-o", "sum"]] {
        let other = folder.tool().args(command).args([".", "--symbols", "other/out.wasm.symbols.json"]).fails();
        assert_has(&other.stderr, "is of another build");
    }
    folder.tool().args(["merge", ".", "-o", "sum.iprof", "--symbols", "."]).succeeds();
    std::fs::create_dir(folder.path("symbols")).unwrap();
    folder.write("symbols/any.json", folder.read("out.wasm.symbols.json"));
    assert_eq!(folder.calls(), calls([("run", 2)]));
}

#[test]
fn a_visit_counts_once_however_its_posts_are_repeated_damaged_or_merged() {
    let post = std::fs::read(support::repository("tests/report/fixtures/post.v2.iprof")).unwrap();
    let with = |visit: u64, sequence: u64| {
        [&post[..152], &visit.to_le_bytes(), &sequence.to_le_bytes(), &post[168..]].concat()
    };
    let folder = Folder::empty();
    for (name, visit, sequence) in [("a", 1, 2), ("b", 1, 1), ("c", 1, 2), ("d", 2, 1)] {
        folder.write(&format!("{name}.iprof"), with(visit, sequence));
    }
    folder.write("e.iprof", &with(2, 2)[..post.len() - 1]);
    let twice = calls([("tick", 2), ("leaf", 4)]);
    assert_eq!(folder.calls(), twice);
    assert_has(&folder.report("json").stderr, "a post that is cut short");

    folder.tool().args(["merge", ".", "-o", "sum.iprof"]).succeeds();
    folder.write("e.iprof", with(2, 2));
    assert_eq!(folder.calls(), twice);
    assert_has(&folder.report("json").stderr, "1 visit went on after being merged");
    folder.write("copy.iprof", folder.read("sum.iprof"));
    assert_has(&folder.report("json").stderr, "the merged profiles share 2 visits");
}

#[test]
fn it_warns_where_side_effects_would_drop_the_loader() {
    let folder = Folder::with_module(&module("run", 0));
    let cases = [("false", true), (r#"["./out.js", "./sub/*"]"#, true), (r#"["*.mjs"]"#, false), ("true", false)];
    for (value, warns) in cases {
        folder.write("package.json", format!(r#"{{"sideEffects": {value}}}"#));
        assert_eq!(folder.rewrite("count", &[]).stderr.contains(r#"add "./out.wasm.mjs""#), warns, "{value}");
    }
    assert_has(&folder.rewriting("count", &["--collect-url", "file:///x"]).fails().stderr, "expected a path such as");
}

#[test]
fn pages_post_from_chromium_and_firefox_with_vite_webpack_and_neither() {
    let folder = Folder::with_module(&bindgen::MODULE).in_new_node();
    let web = support::repository("tests/wasm/web");
    support::copy_folder(web.join("plain"), folder.path("plain"));
    let posting = ["--collect-url", "/profiles"];
    let modules = [
        ("named", 3000, &posting[..]),
        ("lines", 9000, &[posting[0], posting[1], "--probe=lines", "--embed-names=false"]),
        ("time", 1, &[posting[0], posting[1], "--probe=time", "--embed-names=false"]),
        ("trace", 1, &[posting[0], posting[1], "--probe=trace"]),
        ("silent", 1, &[]),
    ];
    for (name, others, flags) in modules {
        folder.write("plain.wasm", module(name, others));
        folder.tool().args(["rewrite", "plain.wasm", "-o", &format!("plain/{name}.wasm")]).args(flags).succeeds();
    }

    support::copy_folder(web.join("bundled"), folder.path("bundled"));
    bindgen::bindgen(&folder, "in.wasm", "web");
    std::fs::rename(folder.path("pkg"), folder.path("bundled/pkg")).unwrap();
    folder.write("bundled/pkg/package.json", r#"{"type": "module", "sideEffects": ["./snippets/*"]}"#);
    folder.write("bundled/package.json", r#"{"type": "module"}"#);
    folder.write("bundled/Cargo.toml", std::fs::read(support::repository("examples/wasm-page/Cargo.toml")).unwrap());
    std::fs::create_dir(folder.path("bundled/public")).unwrap();
    for path in ["imported", "initialised", "handed", "public/published"] {
        folder.write(&format!("bundled/{path}.wasm"), module(path.trim_start_matches("public/"), 1));
    }
    let usage = folder.tool().args(["generate", "vite", "bundled/tools"]).succeeds();
    assert_has(&usage.stdout, r#"import instrument from "./tools/index.mjs";"#);

    let path = format!("{}:{}", support::tool_path().parent().unwrap().display(), std::env::var("PATH").unwrap());
    folder.node().arg(web.join("main.mjs")).env("PATH", path).succeeds();
}
