//! Components, in wasmtime and through jco.

use support::{Run, assert_has, assert_has_all, installed};

use crate::folder::{Folder, calls};

fn command_component() -> Folder {
    let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let linker = installed(&format!("rust/lib/rustlib/{triple}/bin/wasm-component-ld"));
    Folder::with_c("tests/wasm/programs/command.c", &["-g", &format!("-fuse-ld={}", linker.display())])
}

/// The imports and exports of a component, as jco lists them.
fn interface(folder: &Folder, file: &str) -> Vec<String> {
    let text = folder.engine("jco", &format!("wit {file}")).succeeds().stdout;
    let world = text.lines().skip_while(|line| !line.starts_with("world")).take_while(|&line| line != "}");
    world.map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_command_gives_one_profile_in_both_engines() {
    let folder = command_component();
    folder.rewrite("lines", &[]);
    let mut expected = interface(&folder, "in.wasm");
    expected.push("export instrument-profile: func() -> list<u8>;".to_owned());
    assert_eq!(interface(&folder, "out.wasm"), expected);
    assert_has(&folder.tool().args(["rewrite", "out.wasm", "-o", "again"]).fails().stderr, "already instrumented");

    let coverage = |engine: &str| {
        let mut run = folder.tool();
        run.env("PATH", folder.engine_folder(engine)).args(["run", "out.wasm", "-o", "run.info", "--", "3", "4"]);
        let outcome = run.outcome();
        // WASI 0.2 exits only with success or failure.
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(1), "9\n16\n"), "{}", outcome.stderr);
        assert_eq!(["show", "proc_exit"].map(|name| folder.calls()[name]), [2, 1]);
        folder.remove_profiles();
        let text = String::from_utf8(folder.read("run.info")).unwrap();
        text.split("end_of_record").find(|record| record.contains("programs/command.c")).unwrap().to_owned()
    };
    let lines = coverage("wasmtime");
    assert_has_all(&lines, &["DA:11,2\n", "FNDA:2,show"]);
    assert_eq!(coverage("jco"), lines);
    let mut without_engines = folder.tool();
    assert_has(&without_engines.env("PATH", "").args(["run", "out.wasm"]).fails().stderr, "`wasmtime` or `jco`");

    folder.rewrite("count", &["--save", "wasi"]);
    assert_eq!(folder.engine("wasmtime", "--dir . out.wasm").succeeds().stderr, "");
    assert_has(&folder.engine("wasmtime", "--dir . out.wasm -1").fails().stderr, "unreachable");
    assert_eq!(["main", "show"].map(|name| folder.calls()[name]), [2, 1]);
    let homeless = folder.engine("wasmtime", "out.wasm 5").outcome();
    assert_eq!((&*homeless.stdout, homeless.stderr.matches("no preopened folder").count()), ("25\n", 1));
}

const COMPOSED: &str = include_str!("programs/composed.component.wat");

const IN_WASMTIME: &str = r#"
import wasmtime
from wasmtime import component
store = wasmtime.Store()
instance = component.Linker(store.engine).instantiate(store, component.Component.from_file(store.engine, "out.wasm"))
print(instance.get_func(store, "eight")(store, 5))
open("read.iprof", "wb").write(bytes(instance.get_func(store, "instrument-profile")(store)))"#;

#[test]
fn a_host_reads_the_counts_of_nested_components() {
    let folder = Folder::with_wat(COMPOSED).in_new_node();
    let expected = calls([("double", 3), ("eight", 1)]);
    for probe in ["lines", "count"] {
        assert_has(&folder.rewrite(probe, &[]).stderr, "instances of it cannot be read");
        let mut python = folder.command("python3");
        assert_eq!(python.env("PYTHONPATH", installed("wasmtime")).args(["-c", IN_WASMTIME]).succeeds().stdout, "40\n");
        assert_eq!(folder.calls(), expected, "{probe}");
    }
    let [functions, _] = folder.take_counts();
    let calls_of = |name: &str| &functions.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["calls"];
    assert_eq!((calls_of("never"), calls_of("unseen").is_null()), (&0.into(), true));
    assert_has_all(&folder.tool().args(["list", "in.wasm"]).succeeds().stdout, &["double", "skipped", "eight"]);

    // Through jco the export gives a profile and so does the loader, here with the names left out of both.
    folder.rewrite("count", &["--embed-names=false"]);
    folder.engine("jco", "transpile out.wasm -q -o . --name app").succeeds();
    folder.write("package.json", r#"{"type": "module"}"#);
    let script = "const app = await import('./app.js'); app.eight(5);
        fs.writeFileSync('read.iprof', app.instrumentProfile());
        try { app.fail() } catch (error) { fs.writeFileSync('stack.txt', error.stack) }";
    folder.script(script).succeeds();
    std::fs::create_dir(folder.path("symbols")).unwrap();
    folder.write("symbols/out.json", folder.read("out.wasm.symbols.json"));
    assert_eq!(folder.calls(), calls([("double", 6), ("eight", 2), ("fail", 1), ("crash", 1)]));
    let mut symbolicate = folder.tool();
    symbolicate.args(["symbolicate", "stack.txt", "--wasm", "out.wasm.symbols.json"]);
    assert_has_all(&symbolicate.succeeds().stdout, &["at crash (", "at fail ("]);

    assert_has(&folder.tool().args(["run", "out.wasm"]).fails().stderr, "no command");
    assert_has(&folder.rewriting("count", &["--save", "wasi"]).fails().stderr, "no command");
    assert_has(&folder.rewriting("trace", &[]).fails().stderr, "only the probes `count` and `lines`");
}

#[test]
fn a_stripped_component_takes_names_from_its_copy() {
    let text = |one: &str, other: &str| {
        format!("(component (core module (func {one})) (core module (func) (func {other} call 0)))")
    };
    let folder = Folder::with_wat(&text("", ""));
    folder.write("named.wasm", wat::parse_str(text("$first", "$second")).unwrap());
    let list = |flags: &[&str]| folder.tool().args(["list", "in.wasm"]).args(flags).succeeds().stdout;
    assert_has_all(&list(&[]), &["wasm-function[0]", "wasm-function[2]"]);
    assert_has_all(&list(&["--names", "named.wasm"]), &["first", "second"]);
    folder.rewrite("count", &[]);
    let call = folder.mapped("wasm-function[2]")["before"]["offset"].as_u64().unwrap() + 1;
    folder.write("stack.txt", format!("    at wasm://wasm/1:wasm-function[1]:{call:#x}\n"));
    assert_has(&folder.tool().args(["symbolicate", "stack.txt", "--wasm", "named.wasm"]).succeeds().stdout, "second");
    folder.tool().args(["remap", "named.wasm", "named.wasm", "-o", "out.remap"]).succeeds();
}

#[test]
fn a_damaged_or_excessive_component_is_refused() {
    let whole = wat::parse_str(COMPOSED).unwrap();
    let wrap = |inner: Vec<u8>| {
        let mut outer = wasm_encoder::Component::new();
        outer.section(&wasm_encoder::RawSection {
            id: wasm_encoder::ComponentSectionId::Component.into(),
            data: &inner,
        });
        outer.finish()
    };
    let doubling =
        |inner: String, _| format!("(component {inner} (instance (instantiate 0)) (instance (instantiate 0)))");
    let leaf = "(component (core module (func)) (core instance (instantiate 0)))".to_owned();
    for (bytes, cause) in [
        (whole[..whole.len() / 2].to_vec(), "truncated or damaged"),
        (wat::parse_str("(component (core instance (instantiate 3)))").unwrap(), "component is invalid"),
        ((0..32).fold(whole.clone(), |inner, _| wrap(inner)), "more than 32 deep"),
        (wat::parse_str((0..10).fold(leaf, doubling)).unwrap(), "more than 1000 instances"),
        (wat::parse_str("(component (core module (func i32.add)))").unwrap(), "in its core module 0"),
    ] {
        let folder = Folder::with_module(&bytes);
        assert_has_all(&folder.rewriting("count", &[]).fails().stderr, &["in.wasm", cause]);
        assert!(!folder.path("out.wasm").exists());
    }
}

#[test]
fn a_command_that_is_written_by_hand_or_composed_saves_too() {
    let command = include_str!("programs/command.component.wat");
    let folder = Folder::with_wat(command);
    folder.rewrite("lines", &["--save", "wasi"]);
    assert_eq!(folder.engine("wasmtime", "--dir . out.wasm").succeeds().stderr, "");
    assert_eq!(folder.calls(), calls([("run", 1), ("after", 1)]));

    let composed = format!(
        r#"(component
          (import "wasi:cli/exit@0.2.0" (instance $exit (export "exit" (func (param "status" (result))))))
          {command}
          (instance $inner (instantiate 0 (with "wasi:cli/exit@0.2.0" (instance $exit))))
          (export "wasi:cli/run@0.2.0" (instance $inner "wasi:cli/run@0.2.0")))"#
    );
    folder.write("in.wasm", wat::parse_str(composed).unwrap());
    assert_has(&folder.rewrite("count", &["--save", "wasi"]).stderr, "composed of others");
    folder.engine("wasmtime", "--dir . out.wasm").succeeds();
    assert_eq!(folder.calls(), calls([("run", 1), ("after", 1)]));
}
