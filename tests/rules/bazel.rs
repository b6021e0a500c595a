//! The Bazel examples under real Bazel. Each checkout has a server, whose JVM is most of the cost.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use support::{Run, assert_has};

use crate::common::{
    ODD_NAMES, append, assert_odd_names_arrived, calls, copy_example, counts, instrumented, odd_label, odd_module,
    path_with, write,
};

/// A copy of an example, which takes the rules as a module, with a package `extra` that takes generated ones.
struct Checkout<'a> {
    version: &'a str,
    root: &'a Path,
    folder: PathBuf,
    /// The variable that leads to the tool.
    tool: (&'a str, String),
}

const EXTRA: &str = r#"
load("//tools/instrument:defs.bzl", "instrumented_binary", "instrumented_test", "shrunk_wasm")
load(":probe.bzl", "describe")

instrumented_binary(name = "odd", binary = "odd one.wasm", functions = [], labels = LABELS, strict = True)

instrumented_binary(name = "listed", binary = "odd one.wasm", config = "my config.toml", config_data = ["my list.txt"])

instrumented_test(name = "far_test", size = "small", binary = "//:app", functions = ["main"])

shrunk_wasm(name = "small", binary = "odd one.wasm", profile = ["idle.profile"], keep = ["plain"], by = "function")

describe(name = "description", target = ":odd")

filegroup(name = "maps", srcs = [":odd"], output_group = "maps")

genrule(name = "map_names", srcs = [":maps"], outs = ["maps.txt"], cmd = "ls $(RULEDIR)/odd.out >$@")
"#;

const PROBE: &str = r#"
load("//tools/instrument:defs.bzl", "InstrumentedInfo")

def _impl(ctx):
    info, out = ctx.attr.target[InstrumentedInfo], ctx.actions.declare_file("description.txt")
    ctx.actions.write(out, " | ".join([info.original.short_path, info.artifact.short_path, info.symbols.short_path]))
    return DefaultInfo(files = depset([out]))

describe = rule(implementation = _impl, attrs = {"target": attr.label()})
"#;

const PINNED: &str = r#"
load("//tools/instrument:defs.bzl", "cargo_instrument_toolchain")

cargo_instrument_toolchain(name = "pinned", tool = "tool")

toolchain(name = "pinned_toolchain", toolchain = ":pinned", toolchain_type = "//tools/instrument:toolchain_type")
"#;

impl<'a> Checkout<'a> {
    fn new(version: &'a str, example: &str, root: &'a Path, name: &str) -> Self {
        let folder = copy_example(&root.join(name), example);
        let printed = support::tool(&folder).args(["generate", "bazel", "tools/instrument"]).succeeds().stdout;
        let (module, build) = printed.split_once("\n\n").unwrap();
        append(folder.join("MODULE.bazel"), &format!("{module}\n"));
        write(folder.join("printed/BUILD"), format!("{build}alias(name = 'app', actual = '//:app')\n"));

        let extra = folder.join("extra/deep");
        let labels: Value = ODD_NAMES.iter().map(|&name| (odd_label(name), [name].to_vec())).collect();
        write(extra.join("BUILD"), EXTRA.replace("LABELS", &labels.to_string()));
        write(extra.join("probe.bzl"), PROBE);
        write(extra.join("odd one.wasm"), odd_module());
        support::tool(root).arg("rewrite").arg(extra.join("odd one.wasm")).args(["-o", "counted.wasm"]).succeeds();
        let mut node = support::command("node", root);
        node.args(["--import", "./counted.wasm.mjs", "-e", "WebAssembly.instantiate(fs.readFileSync('counted.wasm'))"]);
        node.env("INSTRUMENT_PROFILE_DIR", root.join("idle")).succeeds();
        let profile = std::fs::read_dir(root.join("idle")).unwrap().next().unwrap().unwrap().path();
        std::fs::rename(profile, extra.join("idle.profile")).unwrap();
        write(extra.join("my config.toml"), "[instrument]\nfunctions-file = 'my list.txt'\n");
        write(extra.join("my list.txt"), "plain\n");
        Self { version, root, folder, tool: ("PATH", path_with(support::tool_path().parent().unwrap())) }
    }

    fn client(&self) -> Command {
        let mut bazel = support::command(support::repository("tests/tools/offline-bazel"), &self.folder);
        bazel.arg(support::installed(self.version)).arg(self.root.join("state"));
        // A JVM that lives for seconds gains nothing from its optimising compiler.
        bazel.arg("--host_jvm_args=-XX:TieredStopAtLevel=1");
        bazel
    }

    fn bazel(&self, command: &str) -> Command {
        let mut bazel = self.client();
        bazel.arg(command);
        bazel.arg(format!("--disk_cache={}", self.root.join("cache").display()));
        bazel.arg(format!("--execution_log_json_file={}", self.root.join("log.json").display()));
        bazel.env(self.tool.0, &self.tool.1);
        bazel
    }

    /// The commands that the last invocation ran or took from the disk cache.
    fn spawns(&self) -> Vec<Value> {
        let log = std::fs::read(self.root.join("log.json")).unwrap();
        serde_json::Deserializer::from_slice(&log).into_iter().map(Result::unwrap).collect()
    }

    fn rewrites(&self) -> Vec<Value> {
        self.spawns().into_iter().filter(|spawn| spawn["mnemonic"] == "CargoInstrument").collect()
    }

    fn output(&self, path: &str) -> PathBuf {
        self.folder.join("bazel-bin").join(path)
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.output(path)).unwrap()
    }

    fn test_outputs(&self, test: &str) -> PathBuf {
        self.folder.join("bazel-testlogs").join(test).join("test.outputs")
    }
}

impl Drop for Checkout<'_> {
    fn drop(&mut self) {
        self.client().arg("shutdown").outcome();
    }
}

fn assert_lines_cover_a_shared_library(checkout: &Checkout) {
    let load = "load('//tools/instrument:defs.bzl', 'instrumented_test')";
    write(
        checkout.folder.join("lines/BUILD"),
        format!("{load}\ninstrumented_test(name = 'test', binary = '//:app', probe = 'lines')"),
    );
    checkout.bazel("test").args(["//lines:test", "--test_output=errors", "--nozip_undeclared_test_outputs"]).succeeds();
    let outputs = checkout.test_outputs("lines/test");
    let lcov = std::fs::read_to_string(outputs.join("lcov.info")).unwrap();
    support::assert_has_all(&lcov, &["SF:vowels.cc\n", "FNDA:9,vowels::in_word", "SF:letters.c\n"]);
    assert_eq!(calls(&outputs)["main"], 1);
    std::fs::remove_dir_all(checkout.folder.join("lines")).unwrap();
}

const KEYS: &str = r#"
load("//tools/instrument:defs.bzl", "instrumented_binary", "instrumented_test")

instrumented_test(name = "slow", binary = "//:app", probe = "trace", trace_keep = "last", trace_min = "100s")

instrumented_binary(name = "nameless", binary = "odd.wasm", embed_names = False, collect_url = "/posted")
"#;

fn assert_attributes_reach_the_tool(checkout: &Checkout) {
    write(checkout.folder.join("keys/BUILD"), KEYS);
    write(checkout.folder.join("keys/odd.wasm"), odd_module());
    checkout.bazel("test").args(["//keys:all", "--test_output=errors", "--nozip_undeclared_test_outputs"]).succeeds();
    let report =
        |format| support::tool(checkout.test_outputs("keys/slow")).args(["report", ".", "--format", format]).succeeds();
    let trace = &report("json").json()["trace"];
    assert_eq!((&trace["keep"], &trace["min_ns"]), (&"last".into(), &100_000_000_000_u64.into()));
    assert_has(&report("table").stdout, ", at least 0 ns\n");
    support::assert_has_all(&checkout.read("keys/nameless.out/odd.wasm.mjs"), &["/posted", "__instrument_selected"]);
    std::fs::remove_dir_all(checkout.folder.join("keys")).unwrap();
}

fn example(version: &str, name: &str, file: &str, prints: &str, hot: (&str, u64)) {
    let root = support::scratch();
    let first = Checkout::new(version, name, root.path(), "first");
    first.bazel("test").args(["//...", "--test_output=errors", "--nozip_undeclared_test_outputs"]).succeeds();
    assert_eq!(calls(&first.test_outputs("app_test")), counts([hot]));
    assert_eq!(calls(&first.test_outputs("extra/deep/far_test")), counts([("main", 1)]));
    assert_odd_names_arrived(&first.output("extra/deep/odd.out/odd one.wasm"));
    assert_eq!(Vec::from_iter(instrumented(&first.output("extra/deep/listed.out/odd one.wasm")).keys()), ["plain"]);
    assert!(instrumented(&first.output(&format!("printed/app_instrumented.out/{file}"))).contains_key(hot.0));
    assert_eq!(
        first.read("extra/deep/description.txt"),
        "extra/deep/odd one.wasm | extra/deep/odd.out/odd one.wasm | extra/deep/odd.out/odd one.wasm.symbols.json"
    );
    let shrunk = support::read_json(first.output("extra/deep/small.out/odd one.wasm.symbols.json"));
    let statuses = Vec::from_iter(shrunk["functions"].as_array().unwrap().iter().map(|function| &function["status"]));
    assert_eq!(statuses, ["deferred", "deferred", "deferred", "deferred", "kept"]);
    assert!(first.output("extra/deep/small.out/odd one.wasm.rest.wasm").is_file());
    assert_eq!(first.read("extra/deep/maps.txt").lines().count(), 5);

    let rewrites = first.rewrites();
    assert_eq!(rewrites.len(), 6);
    for rewrite in &rewrites {
        assert_has(rewrite["runner"].as_str().unwrap(), "sandbox");
        let action = [&rewrite["commandArgs"], &rewrite["environmentVariables"]].map(Value::to_string).concat();
        assert!(!action.contains("\"/") && !action.contains("=/"), "an absolute path in {action}");
    }

    if name == "bazel" {
        assert_lines_cover_a_shared_library(&first);
        assert_attributes_reach_the_tool(&first);
    }

    // Another folder, and the tool in another place: every rewrite is in the cache.
    let mut second = Checkout::new(version, name, root.path(), "second/check out");
    let moved = root.path().join("moved tool");
    std::fs::copy(support::tool_path(), &moved).unwrap();
    second.tool = ("CARGO_INSTRUMENT", moved.display().to_string());
    second.bazel("build").arg("//...").succeeds();
    assert_eq!(Vec::from_iter(second.rewrites().iter().map(|rewrite| &rewrite["runner"])), ["disk cache hit"; 6]);

    // After an edit there is one rewrite and no compile. With no cache in common, both checkouts make the same bytes.
    for checkout in [&first, &second] {
        append(checkout.folder.join("instrument.toml"), "labels = { start = ['main'] }\n");
        let empty = format!("--disk_cache={}", checkout.folder.with_file_name("empty cache").display());
        let run = checkout.bazel("run").args([&empty, "//:app_instrumented"]).succeeds();
        assert_eq!(Vec::from_iter(checkout.spawns().iter().map(|spawn| &spawn["mnemonic"])), ["CargoInstrument"]);
        assert_eq!((run.stdout.as_str(), calls(&checkout.folder)), (prints, counts([hot, ("main", 1)])));
    }
    for suffix in ["", ".symbols.json", ".functions.json", ".labels.json", ".remap", ".mjs"] {
        let bytes =
            |checkout: &Checkout| std::fs::read(checkout.output(&format!("app_instrumented.out/{file}{suffix}")));
        assert!(bytes(&first).unwrap() == bytes(&second).unwrap(), "{file}{suffix} differs");
    }

    let load = "load('//tools/instrument:defs.bzl', 'instrumented_binary')\nfilegroup(name = 'two', srcs = ['a', 'b'])";
    let faults = [
        ("binary = '//:app', function = ['f']", "no such attribute 'function'"),
        ("binary = '//:app', probe = 'cuont'", "instead of 'cuont'"),
        ("binary = '//extra/deep:odd one.wasm', save = 'wasi'", "exports no `_start`"),
        ("binary = ':two'", "must yield one ELF or wasm file"),
        ("binary = '//extra/deep:odd one.wasm', config = '//extra/deep:my config.toml'", "my list.txt"),
    ];
    append(first.folder.join("extra/deep/BUILD"), "exports_files(['odd one.wasm', 'my config.toml'])\n");
    for (number, (attributes, _)) in faults.iter().enumerate() {
        write(
            first.folder.join(format!("bad/{number}/BUILD")),
            format!("{load}\ninstrumented_binary(name = 'x', {attributes})"),
        );
    }
    // With the default toolchain's tool gone, a pinned one serves the generated rules but not the module's.
    std::fs::rename(moved, first.folder.join("printed/tool")).unwrap();
    append(first.folder.join("printed/BUILD"), PINNED);
    let mut build = first.bazel("build");
    build.args(["--keep_going", "--repo_env=PATH=/usr/bin:/bin", "--extra_toolchains=//printed:pinned_toolchain"]);
    let error = build.args(["//bad/...", "//:app_instrumented"]).fails().stderr;
    faults.iter().for_each(|(_, cause)| assert_has(&error, cause));
    assert_has(&error, "no toolchain supplies cargo-instrument");
    assert_has(&first.rewrites()[0]["commandArgs"].to_string(), "printed/tool");
}

#[test]
fn version_7_on_a_cc_binary_with_runfiles_environment_and_a_shared_library() {
    example("bazel7", "bazel", "app", "11 vowels\n", ("vowels::in_word(char const*)", 9));
}

#[test]
fn version_9_on_another_compilers_output() {
    example("bazel9", "bazel-prebuilt", "cooling", "9 minutes\n", ("newton::after_a_minute", 9));
}
