//! `merge` on LLVM's binary profiles, through the user's llvm-profdata.

use support::{Run, assert_has_all};

use crate::Folder;

const PROGRAM: &str = "int first(void) { return 0; }\nint second(void) { return 0; }\n\
                       int (*table[])(void) = {first, second};\n\
                       int main(int count, char **words) { return table[count % 2]() + table[0](); }\n";

fn as_text(folder: &Folder, arguments: &str) -> String {
    folder.run(&format!("llvm-profdata-19 merge --text -j=1 {arguments} -o -")).succeeds().stdout
}

#[test]
fn raw_profiles_become_an_indexed_one_that_clang_uses() {
    let folder = Folder::with(&[("app.c", PROGRAM), ("remap", "first premier\n")]);
    for (build, source) in [("old", PROGRAM.to_owned()), ("new", PROGRAM.replace("first", "premier"))] {
        folder.write("app.c", source);
        folder.run("clang-19 -fprofile-generate app.c -o app").succeeds();
        for (run, line) in ["./app", "./app x"].into_iter().enumerate() {
            folder.run(line).env("LLVM_PROFILE_FILE", format!("{build}/{run}.profraw")).succeeds();
        }
    }
    // The sysroot's llvm-profdata is of another release and cannot read these, so one from PATH must take over.
    folder.tool("merge old -r remap -o merged").with_cross_rust().succeeds();
    assert_eq!(as_text(&folder, "merged"), as_text(&folder, "new"));
    assert_has_all(&as_text(&folder, "merged"), &["premier:2"]);
    folder.run("clang-19 -Werror -O1 -fprofile-use=merged -c app.c").succeeds();
}

#[test]
fn a_binary_sample_profile_keeps_its_contexts() {
    let text = "[main:3 @ foo]:10:1\n 1: 5 bar:2\n !CFGChecksum: 5\n";
    let folder = Folder::with(&[("old", text), ("new", &text.replace("foo", "baz")), ("remap", "foo baz\n")]);
    folder.run("llvm-profdata-19 merge --sample --extbinary old -o old.bin").succeeds();
    folder.tool("merge old.bin -r remap --llvm-profdata llvm-profdata-19 -o out").succeeds();
    assert!(String::from_utf8(std::fs::read(folder.0.path().join("out")).unwrap()).is_err());
    assert_eq!(as_text(&folder, "--sample out"), as_text(&folder, "--sample new"));
}

#[test]
fn the_sysroot_is_enough_and_having_no_program_is_an_error() {
    let folder = Folder::with(&[("text", ":ir\nf\n1\n1\n4\n")]);
    let only_rust = support::installed("rust/bin");
    folder.tool("merge text -o out.profdata").env("PATH", &only_rust).succeeds();
    folder.tool("merge out.profdata text -o out.proftext").env("PATH", &only_rust).succeeds();
    assert_eq!(folder.read("out.proftext"), as_text(&folder, "text text"));

    let said =
        folder.tool("merge out.profdata -o again").env("PATH", folder.0.path()).env_remove("RUSTC").fails().stderr;
    assert_has_all(
        &said,
        &["out.profdata", "neither in the Rust sysroot nor on PATH", "rustup component add llvm-tools"],
    );
    folder.write("cut", &std::fs::read(folder.0.path().join("out.profdata")).unwrap()[..20]);
    assert_has_all(&folder.tool("merge cut -o again").fails().stderr, &["cannot convert `cut`"]);
    assert!(!folder.has("again"));
}
