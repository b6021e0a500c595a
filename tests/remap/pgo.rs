//! Profiles for PGO apply again after a remap, as the real compilers judge it.

use support::{Run, assert_has_all, repository};

use crate::Folder;

#[test]
fn the_example_gets_its_profile_back_after_a_version_bump() {
    let folder = Folder::with(&[]);
    let mut script = support::command(repository("examples/pgo/run.sh"), &folder.0);
    // That Rust has an llvm-profdata.
    let outcome = script.first_on_path(support::tool_path().parent().unwrap()).with_cross_rust().succeeds();
    println!("{}{}", outcome.stdout, outcome.stderr);
    let count = |line: &str| line.split(": ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    let [own, stale, remapped]: [u32; 3] = outcome.stdout.lines().map(count).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!((own, remapped), (0, 0));
    assert!(stale >= 10, "the version bump cost only {stale} functions their data");
}

#[test]
fn every_kind_of_input_reaches_the_names_in_a_rust_profile() {
    let folder = Folder::with(&[]);
    let rustc = |flags: String| {
        let mut command = folder.run(&format!("rustc --edition 2024 -O --crate-name sieve {flags}"));
        command.arg(repository("examples/pgo/src/main.rs")).with_cross_rust().succeeds();
    };
    let functions = |profile: &str| {
        let text = folder.tool(&format!("merge {profile} -o -")).with_cross_rust().succeeds().stdout;
        let lines: Vec<_> = text.lines().collect();
        let records = lines.windows(3).filter(|lines| lines[1] == "# Func Hash:");
        records.map(|lines| format!("{} {}", lines[0], lines[2])).collect::<std::collections::BTreeSet<_>>()
    };
    for (build, mangling) in [("old", ""), ("new", ""), ("v0", "-Csymbol-mangling-version=v0")] {
        rustc(format!("-Cmetadata={build} {mangling} -Cprofile-generate -o {build}"));
        folder.run(&format!("./{build}")).env("LLVM_PROFILE_FILE", format!("{build}.profraw")).succeeds();
    }
    rustc("-Cmetadata=new -o optimised".to_owned());
    let applied = |inputs: &str, target: &str| {
        folder.tool(&format!("remap {inputs} -o out.remap")).with_cross_rust().succeeds();
        let (remapped, wanted) = (functions("old.profraw -r out.remap"), functions(target));
        (remapped.intersection(&wanted).count(), wanted.len())
    };
    for build in ["v0", "new"] {
        let (found, all) = applied(&format!("old {build}"), &format!("{build}.profraw"));
        assert_eq!(found, all, "{}", folder.read("out.remap"));
    }
    // A profile has no code, so it cannot tell apart the instances that have the same control flow.
    let complete = crate::pairs(&folder.read("out.remap"));
    for inputs in ["old.profraw new", "old new.profraw", "old.profraw new.profraw"] {
        let (found, all) = applied(inputs, "new.profraw");
        let text = folder.read("out.remap");
        assert!(found + folder.listed("ambiguous").len() >= all && 3 * found > 2 * all, "{inputs}:\n{text}");
        assert!(crate::pairs(&text).iter().all(|(old, new)| complete.get(old) == Some(new)), "{inputs}:\n{text}");
    }
    // What was inlined has no symbol in an optimised build.
    let (found, all) = applied("old optimised", "new.profraw");
    assert!((4..all).contains(&found), "{found} of {all}:\n{}", folder.read("out.remap"));
}

#[test]
fn a_static_c_function_follows_its_file_and_keeps_its_folders() {
    let source = |helper: &str| {
        format!("static int {helper}(int n) {{ return n > 2 ? n : 0; }}\nint main(int n) {{ return {helper}(n); }}\n")
    };
    let folder = Folder::with(&[("src/app.c", &source("helper")), ("rules", "helper assist\n")]);
    folder.run("clang-19 -w -fprofile-generate src/app.c -o old").succeeds();
    folder.run("./old").env("LLVM_PROFILE_FILE", "old.profraw").succeeds();
    folder.write("src/app.c", source("assist"));
    folder.run("clang-19 -w src/app.c -o new").succeeds();
    folder.remap("old.profraw new -r rules");
    let remapped = folder.run("llvm-profdata-19 merge --text old.profraw -r out.remap -o -").succeeds().stdout;
    assert_has_all(&remapped, &["\nsrc/app.c;assist\n", "\nmain\n"]);
}
