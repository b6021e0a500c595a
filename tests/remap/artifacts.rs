//! `remap` on wasm modules, ELF files and their symbol maps.

use support::{Run, assert_has_all, repository};

use crate::{Folder, Pairs, expected, legacy, name};

const V0: &str = "-Csymbol-mangling-version=v0";

fn rustc(folder: &Folder, flags: &str) {
    let mut command = folder.run(&format!("rustc --edition 2024 {flags}"));
    command.arg(repository("tests/remap/cases/generics.rs")).with_cross_rust().succeeds();
}

/// Writes a module whose functions are `(symbol, instructions)`.
fn module(folder: &Folder, file: &str, functions: &[(&str, &str)]) {
    let function = |(symbol, code): &(&str, &str)| match symbol {
        &"" => format!("(func (result i32) {code})"),
        _ => format!("(func ${symbol} (result i32) {code})"),
    };
    let text = format!("(module {})", functions.iter().map(function).collect::<String>());
    folder.write(file, wat::parse_str(text).unwrap());
}

fn own(pairs: &Pairs) -> Pairs {
    let is_own = |old: &str| name(old).starts_with("generics::") || name(old).contains("generics::Weigh");
    pairs.clone().into_iter().filter(|(old, _)| is_own(old) && !old.contains(';')).collect()
}

/// Going by way of the other mangling must end where going straight does, which v0 names decide alone.
#[test]
fn symbols_are_paired_from_one_mangling_to_the_other() {
    for target in ["x86_64-unknown-linux-gnu", "wasm32-unknown-unknown"] {
        let folder = Folder::with(&[]);
        for (build, mangling) in [("a", V0), ("b", ""), ("c", ""), ("d", V0)] {
            rustc(&folder, &format!("--target {target} -Cmetadata={build} {mangling} -Cstrip=debuginfo -o {build}"));
        }
        let steps = ["a b", "b c", "c d"].map(|builds| folder.remap(builds));
        let straight = folder.remap("a d");
        let legacy = own(&steps[1]);
        assert_eq!(legacy.len(), 13, "{legacy:#?}");
        let mut travelled = 0;
        for (first, last) in straight.iter().filter(|(first, _)| !first.contains(';')) {
            assert_eq!(name(first), name(last));
            if let Some(end) = steps.iter().try_fold(first, |symbol, step| step.get(symbol)) {
                assert_eq!(end, last);
                travelled += usize::from(legacy.contains_key(&steps[0][first]));
            }
        }
        assert_eq!(travelled, legacy.len(), "{target}");
    }
}

#[test]
fn instances_are_told_apart_by_shape_callees_and_callers_but_never_by_order() {
    let folder = Folder::with(&[]);
    let symbol = |path: &str, instance: u64, build: u64| legacy(&format!("game::{path}"), build * 100 + instance);
    for build in [1, 2] {
        let call = |path, instance| format!("call ${}", symbol(path, instance, build));
        let mut functions = [
            ("shaped", 1, "i32.const 1".to_owned()),
            ("shaped", 2, "i32.const 1 i32.clz".to_owned()),
            ("calling", 1, call("shaped", 1)),
            ("calling", 2, call("shaped", 2)),
            ("called", 1, "i32.const 3".to_owned()),
            ("called", 2, "i32.const 3".to_owned()),
            ("left", 0, call("called", 1)),
            ("right", 0, call("called", 2)),
            ("edited", 1, format!("{} i32.const {build} i32.add", call("left", 0))),
            ("edited", 2, format!("{} i32.const {build} i32.add", call("right", 0))),
            ("twin", 1, "i32.const 4".to_owned()),
            ("twin", 2, "i32.const 4".to_owned()),
            ("replaced", 1, "i32.const 5".to_owned()),
            ("replaced", 2, format!("i32.const {}", 5 + build)),
        ]
        .map(|(path, instance, code)| (symbol(path, instance, build), code));
        if build == 2 {
            functions.reverse();
        }
        module(&folder, &format!("{build}.wasm"), &functions.each_ref().map(|(symbol, code)| (&**symbol, &**code)));
    }
    let both = ["shaped", "calling", "called", "edited"].into_iter().flat_map(|path| [(path, 1), (path, 2)]);
    let paired = both.chain([("left", 0), ("right", 0), ("replaced", 1)]);
    let wanted: Pairs = paired.map(|(path, instance)| (symbol(path, instance, 1), symbol(path, instance, 2))).collect();
    assert_eq!(folder.remap("1.wasm 2.wasm"), wanted);
    assert_eq!(folder.listed("ambiguous"), [symbol("twin", 1, 1), symbol("twin", 2, 1), symbol("replaced", 2, 1)]);

    // A symbol map holds the same evidence, and `baseline` puts the same file beside the output.
    folder.tool("rewrite 1.wasm -o out/1.wasm").succeeds();
    folder.tool("rewrite 2.wasm -o out/2.wasm --baseline out/1.wasm.symbols.json").succeeds();
    assert_eq!(folder.remap("out/1.wasm.symbols.json 2.wasm"), wanted);
    assert_eq!(folder.read("out/2.wasm.remap"), folder.read("out.remap"));
}

#[test]
fn a_function_without_a_name_is_known_by_its_code_and_not_its_index() {
    let folder = Folder::with(&[]);
    module(&folder, "old.wasm", &[("", "i32.const 1"), ("", "i32.const 2"), ("", "i32.const 3")]);
    module(&folder, "new.wasm", &[("", "i32.const 2"), ("", "i32.const 1"), ("", "i32.const 9")]);
    let swapped = [("wasm-function[0]", "wasm-function[1]"), ("wasm-function[1]", "wasm-function[0]")];
    assert_eq!(folder.remap("old.wasm new.wasm"), expected(&swapped));
    assert_eq!(folder.listed("ambiguous"), ["wasm-function[2]"]);
}

#[test]
fn debug_information_tells_apart_instances_with_the_same_code() {
    let source = |types: &str| {
        let calls = types.split(' ').map(|name| format!("same(1{name});")).collect::<String>();
        format!("fn same<T>(value: T) -> T {{ value }}\nfn main() {{ {calls} }}\n")
    };
    let folder = Folder::with(&[("old/app.rs", &source("u32 i32 u64")), ("new/app.rs", &source("i32 u32 i64"))]);
    let dwarf = ["old", "new"].map(|build| {
        folder.run(&format!("rustc -g -Cmetadata={build} {build}/app.rs -o {build}/app")).with_cross_rust().succeeds();
        folder.run(&format!("llvm-dwarfdump-19 --regex --name ^same< {build}/app")).succeeds().stdout
    });
    let symbol = |build: usize, argument: &str| {
        let before = dwarf[build].split_once(&format!("(\"same<{argument}>\")")).unwrap().0;
        before.rsplit('"').nth(1).unwrap().to_owned()
    };
    let pairs = folder.remap("old/app new/app");
    for argument in ["u32", "i32"] {
        assert_eq!(pairs[&symbol(0, argument)], symbol(1, argument));
    }
    assert!(!pairs.contains_key(&symbol(0, "u64")), "`same::<i64>` has the same code, but is another function");

    for build in ["old", "new"] {
        folder.tool(&format!("rewrite {build}/app -o {build}/counted")).succeeds();
    }
    let from_maps = folder.remap("old/counted.symbols.json new/counted.symbols.json");
    assert_eq!(from_maps[&symbol(0, "u32")], symbol(1, "u32"));
    assert!(!from_maps.contains_key(&symbol(0, "u64")));
}

#[test]
fn the_one_instance_that_the_compiler_kept_of_several_is_ambiguous() {
    let folder = Folder::with(&[]);
    for build in ["old", "new"] {
        let line = format!("rustc --edition 2024 -O -Ccodegen-units=1 -Cstrip=debuginfo -Cmetadata={build} -o {build}");
        folder.run(&line).arg(repository("tests/remap/cases/merged.rs")).with_cross_rust().succeeds();
    }
    let own = |symbols: Vec<String>| {
        let names = symbols.iter().filter(|symbol| !symbol.contains(';')).map(|symbol| name(symbol));
        let mut names = Vec::from_iter(names.filter(|name| name.contains("merged::")));
        names.sort();
        names.iter().map(|name| name.rsplit(':').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(own(folder.remap("old new").into_keys().collect()), "weight weight instance instance main plain");
    assert_eq!(own(folder.listed("ambiguous")), "in_vtables called_by_instances");

    // A rule settles it, and our own counts are of the code, whichever instance names it.
    let kept = ["old", "new"].map(|build| {
        folder.tool(&format!("rewrite {build} -o probed/app --functions *in_vtables")).succeeds();
        folder.run("probed/app").env("INSTRUMENT_PROFILE_DIR", "runs").succeeds();
        let symbols = folder.run(&format!("nm --just-symbols {build}")).succeeds().stdout;
        symbols.lines().find(|symbol| symbol.contains("in_vtables")).unwrap().to_owned()
    });
    folder.write("rules", kept.join(" "));
    assert_eq!(folder.remap("old new -r rules")[&kept[0]], kept[1]);
    assert_eq!(folder.tool("report runs --format folded").succeeds().stdout, "merged;merged::Flag::in_vtables 4\n");
}

#[test]
fn static_functions_of_one_name_stay_with_their_files() {
    let unit = |own: &str, n: u32| {
        format!("static int helper(void) {{ return {n}; }}\nint {own}(void) {{ return helper(); }}\n")
    };
    let main = "int a(void), b(void);\nint main(void) { return a() + b(); }\n";
    let folder =
        Folder::with(&[("a.c", &unit("a", 1)), ("b.c", &unit("b", 2)), ("c.c", &unit("b", 2)), ("main.c", main)]);
    folder.run("gcc main.c a.c b.c -o old").succeeds();
    folder.run("gcc main.c c.c a.c -o new").succeeds();
    assert_eq!(folder.remap("old new"), expected(&[("b.c;helper", "c.c;helper")]));
}

#[test]
fn an_input_that_names_nothing_is_an_error() {
    let folder = Folder::with(&[("list", "main\n"), ("empty", "# nothing\n"), ("map.json", "{\"version\": 1")]);
    folder.write("cut.wasm", b"\0asm\x01\0\0\0\x01\x7f");
    folder.write("picture", b"\x89PNG\r\n\x1a\n\0\0");
    for input in ["empty", "map.json", "cut.wasm", "picture", "missing"] {
        assert_has_all(&folder.tool(&format!("remap list {input} -o out")).fails().stderr, &[input]);
        assert!(!folder.has("out"));
    }
}
