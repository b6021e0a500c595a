//! What sample profiles hold beside samples: vtables, hashed names, flags and the list of symbols.

use support::{Run, assert_has, assert_has_all, installed};

use crate::Folder;

const PROFILE: &str = "main:9000:0
 4: 534
 9: 2064 bar:1471 foo:631
 9: vtables _ZTV3Bar:1471 _ZTV3Foo:631
 10: one:1000
  1: 1000 foo:2
  1: vtables _ZTV3Foo:2
 10: two:2000
  1: 2000
 10: vtables _ZTV3One:1000 _ZTV3Two:2000
 11: foo:3
  1: 3
foo:10:1
 1: 10
";
const WITH_VTABLES: &str = "--extbinary-write-vtable-type-prof";

fn llvm(folder: &Folder, arguments: &str) -> String {
    folder.run(&format!("llvm-profdata {arguments} --sample")).first_on_path(installed("llvm22/bin")).succeeds().stdout
}

fn merge(folder: &Folder, arguments: &str) -> support::Outcome {
    folder.tool(&format!("merge {arguments}")).env("LLVM_PROFDATA", installed("llvm22/bin/llvm-profdata")).succeeds()
}

#[test]
fn vtables_are_summed_and_renamed() {
    let folder = Folder::with(&[("a", PROFILE), ("remap", "_ZTV3Foo _ZTV3New\n")]);
    let expected = llvm(&folder, "merge --text a a -o -");
    assert_has(&expected, "vtables _ZTV3Bar:2942");
    assert_eq!(merge(&folder, "a a -o -").stdout, expected);

    llvm(&folder, &format!("merge {WITH_VTABLES} a -o binary"));
    merge(&folder, "a binary -o sum");
    assert_eq!(llvm(&folder, "merge --text sum -o -"), expected);
    assert_eq!(merge(&folder, "a a -r remap -o -").stdout, expected.replace("_ZTV3Foo", "_ZTV3New"));
}

#[test]
fn hashed_names_flags_and_symbols_are_kept() {
    let plain = String::from_iter(PROFILE.split_inclusive('\n').filter(|line| !line.contains("vtables")));
    let renamed = plain.replace("foo", "new");
    let folder = Folder::with(&[("a", &plain), ("b", &renamed), ("remap", "foo new\n"), ("symbols", "cold\nfoo\n")]);
    let flags = "--use-md5 --gen-partial-profile --prof-sym-list=symbols";
    llvm(&folder, &format!("merge {flags} b b -o expected"));
    for more in ["", "--compress-all-sections"] {
        llvm(&folder, &format!("merge {flags} {more} a -o hashed"));
        for inputs in ["hashed hashed", "a hashed", "hashed b"] {
            merge(&folder, &format!("{inputs} -r remap -o sum"));
            assert_eq!(llvm(&folder, "merge --text sum -o -"), llvm(&folder, "merge --text expected -o -"), "{inputs}");
            assert_has_all(&llvm(&folder, "show --show-sec-info-only sum"), &["{partial}", "{fixlenmd5}"]);
            assert_has(&llvm(&folder, "show --show-prof-sym-list sum"), "cold\nnew\n");
        }
    }
    assert_has_all(&merge(&folder, "hashed -o -").stderr, &["cannot record", "MD5", "partial"]);
}
