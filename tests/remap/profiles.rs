//! `merge` on the profiles of programs that we instrumented.

use serde_json::Value;
use support::{Run, assert_has_all};

use crate::{Folder, legacy};

/// Builds and runs a program that calls each `(symbol, result, calls)`. Its profile lands in the folder `name`.
fn record(folder: &Folder, name: &str, file: &str, flags: &str, functions: &[(&str, u32, u32)]) {
    let (mut source, mut main) = (String::new(), String::new());
    for (place, (symbol, result, calls)) in functions.iter().enumerate() {
        source += &format!("int f{place}(void) asm(\"{symbol}\");\nint f{place}(void) {{ return {result}; }}\n");
        main += &format!("for (int n = 0; n < {calls}; n++) f{place}();\n");
    }
    folder.write(&format!("{name}/app.c"), format!("{source}int main(void) {{ {main} }}\n"));
    folder.run(&format!("gcc {name}/app.c -o {name}/plain")).succeeds();
    folder.tool(&format!("rewrite {name}/plain -o {name}/{file} {flags}")).succeeds();
    folder.run(&format!("{name}/{file}")).env("INSTRUMENT_PROFILE_DIR", name).succeeds();
}

/// The calls of every function whose symbol starts so, in ascending order.
fn calls(folder: &Folder, profile: &str, symbol: &str) -> Vec<u64> {
    let report = folder.tool(&format!("report {profile} --format json")).succeeds().json();
    let is_wanted = |function: &&Value| function["symbol"].as_str().unwrap().starts_with(symbol);
    let functions = report["functions"].as_array().unwrap().iter().filter(is_wanted);
    let mut calls: Vec<_> = functions.map(|function| function["calls"].as_u64().unwrap()).collect();
    calls.sort_unstable();
    calls
}

#[test]
fn runs_are_added_with_their_weights_and_saturate() {
    let folder = Folder::with(&[("list", "10,one\n")]);
    record(&folder, "one", "app", "", &[("work", 1, 3), ("idle", 2, 0)]);
    folder.run("one/app").env("INSTRUMENT_PROFILE_DIR", "one").succeeds();
    // The second merge must not take the first's output for an input.
    for _ in 0..2 {
        folder.tool("merge one --weighted-input 100,one -f list -o one/all.iprof").succeeds();
        assert_eq!(calls(&folder, "one/all.iprof", "work"), [666]);
    }
    assert_eq!(calls(&folder, "one/all.iprof", "idle"), [0]);
    let said =
        folder.tool(&format!("merge --weighted-input {},one/all.iprof -o big", u64::MAX / 600)).succeeds().stderr;
    assert_has_all(&said, &["warning: `work`", "saturated"]);
    assert_eq!(calls(&folder, "big", "work"), [u64::MAX]);
}

#[test]
fn builds_are_added_by_function_and_never_by_id() {
    let generic = |hash| legacy("game::generic", hash);
    let twin = |hash| legacy("game::twin", hash);
    let folder = Folder::with(&[]);
    let old =
        [("work", 1, 1), ("gone", 2, 2), (&generic(1), 3, 3), (&generic(2), 4, 4), (&twin(1), 5, 5), (&twin(2), 5, 6)];
    record(&folder, "old", "app", "", &old);
    let new = [
        ("came", 2, 10),
        (&generic(3), 4, 40),
        (&twin(3), 5, 50),
        (&generic(4), 3, 30),
        ("work", 9, 20),
        (&twin(4), 5, 60),
    ];
    record(&folder, "new", "app", "", &new);
    let said = folder.tool("merge old new old -o all").succeeds().stderr;
    assert_has_all(&said, &["`game::twin` is ambiguous"]);
    let calls = |symbol| calls(&folder, "all", symbol);
    assert_eq!([calls("work"), calls("gone"), calls("came"), calls("main")], [[22], [4], [10], [3]]);
    assert_eq!(calls("_ZN4game7generic"), [36, 48]);
    assert_eq!(calls("_ZN4game4twin"), [10, 12, 50, 60]);

    // The sum is a profile like any other.
    folder.tool("merge all new -o more").succeeds();
    assert_eq!(self::calls(&folder, "more", "_ZN4game7generic"), [66, 88]);
    assert_eq!(self::calls(&folder, "more", "_ZN4game4twin"), [10, 12, 100, 120]);
}

#[test]
fn a_remap_file_joins_renamed_functions() {
    let folder = Folder::with(&[("rules", "step advance\n")]);
    record(&folder, "old", "app", "", &[("step", 1, 1), ("tick", 2, 2), ("kept", 3, 4)]);
    record(&folder, "new", "app", "", &[("kept", 3, 40), ("advance", 7, 10)]);
    folder.tool("merge old -o old.iprof").succeeds();
    folder.remap("old.iprof new/app.symbols.json -r rules");
    folder.write("remap", folder.read("out.remap") + "tick advance\n");
    folder.tool("merge new old -r remap -o all").succeeds();
    assert_eq!([calls(&folder, "all", "advance"), calls(&folder, "all", "kept")], [[13], [44]]);
    assert!(calls(&folder, "all", "step").is_empty());
}

#[test]
fn other_selections_and_probes_of_one_build_are_added() {
    let folder = Folder::with(&[]);
    let functions = [("first", 1, 1), ("second", 2, 2), ("third", 3, 3)];
    record(&folder, "one", "app", "--functions first --functions second", &functions);
    record(&folder, "two", "app", "--functions second --functions third --probe trace", &functions);
    assert_has_all(&folder.tool("merge one two -o all").succeeds().stderr, &["calls but no times"]);
    assert_eq!(calls(&folder, "all", ""), [1, 3, 4]);
}

#[test]
fn different_programs_stay_apart_and_other_formats_are_refused() {
    let folder = Folder::with(&[("llvm", ":ir\nf\n1\n1\n1\n")]);
    record(&folder, "one", "server", "", &[("serve", 1, 1)]);
    record(&folder, "two", "client", "", &[("ask", 1, 2), ("wait_for", 1, 2)]);
    folder.tool("merge one two -o all").succeeds();
    assert_eq!(calls(&folder, "all", "main"), [1, 1]);
    for arguments in ["all llvm", "llvm all", "all --sample", "all --sparse"] {
        assert_has_all(&folder.tool(&format!("merge {arguments} -o out")).fails().stderr, &[".iprof", "LLVM"]);
        assert!(!folder.has("out"));
    }
}

#[test]
fn a_report_on_the_sum_is_the_report_on_its_inputs() {
    let folder = Folder::with(&[]);
    let library = |hash| legacy("library::parse", hash);
    // Most of their names are the same, as in any two programs that link one library statically.
    record(&folder, "runs/a", "one", "", &[("step", 1, 1), ("copy", 2, 2), (&library(1), 3, 3)]);
    record(&folder, "runs/b", "two", "", &[("step", 4, 10), ("copy", 2, 20), (&library(2), 5, 30)]);
    record(&folder, "runs/c", "two", "", &[("step", 6, 100), ("copy", 2, 200)]);
    folder.tool("merge runs -o all").succeeds();
    for profile in ["runs", "all"] {
        let calls = |symbol| calls(&folder, profile, symbol);
        assert_eq!([calls("step"), calls("copy"), calls("_ZN7library")], [vec![1, 110], vec![222], vec![33]]);
    }
}

#[test]
fn identical_copies_of_a_rust_symbol_are_not_ambiguous() {
    let folder =
        Folder::with(&[("main.c", "extern int (*a)(void), (*b)(void);\nint main(void) { return a() + b(); }\n")]);
    for (build, hash) in [("old", 1), ("new", 2)] {
        let copy = format!("static int f(void) asm(\"{}\");\n", legacy("game::copied", hash));
        for unit in ["a", "b"] {
            let rest = format!("static int f(void) {{ return 0; }}\nint (*{unit})(void) = f;\n");
            folder.write(&format!("{unit}.c"), format!("{copy}{rest}"));
        }
        folder.run("gcc main.c a.c b.c -o plain").succeeds();
        folder.tool("rewrite plain -o app").succeeds();
        folder.run("./app").env("INSTRUMENT_PROFILE_DIR", build).succeeds();
    }
    folder.tool("merge old new -o all").succeeds();
    assert_eq!(calls(&folder, "all", "_ZN4game6copied"), [2, 2]);
}
