//! llvm-cxxmap's rules give the pairs that llvm-cxxmap gives.

use support::{Run, repository};

use crate::{Folder, Pairs, pairs};

fn both(folder: &Folder) -> (Pairs, Pairs) {
    let theirs = folder.run("llvm-cxxmap-19 old new -r rules").succeeds().stdout;
    (folder.remap("old new -r rules"), pairs(&theirs))
}

#[test]
fn each_kind_of_rule_gives_the_same_pairs() {
    for (rules, old, new) in [
        ("name 3foo 3bar", "_Z3foov _ZN3foo1fEv _ZN1a3fooEi _Z4fooov main", "_Z3barv _ZN3bar1fEv _ZN1a3barEi main"),
        ("name N1a1fE N1b1gE", "_ZNK1a1fEv _ZN1a1fIiEEvv _ZN1a1hEv", "_ZNK1b1gEv _ZN1b1gIiEEvv _ZN1b1hEv"),
        ("type i l", "_Z1fi _Z1gPiS_ _Z1hILi1EEvv", "_Z1fl _Z1gPlS_ _Z1hILl1EEvv"),
        ("type 1A N1n1BE", "_Z1f1APS_S0_ _ZN1A1gES_ _Z1h1A1C", "_Z1fN1n1BEPS0_S1_ _ZN1n1B1gES0_ _Z1hN1n1BENS_1CE"),
        ("name St St3__1", "_Z1fSt6vectorIiE _ZSt4swapRiS_", "_Z1fNSt3__16vectorIiEE _ZNSt3__14swapERiS0_"),
        ("name 3std St3__1\nname 3std St7__cxx11", "_Z1fNSt7__cxx114listIiEE", "_Z1fNSt3__14listIiEE"),
        ("type Ss NSt3__16stringE", "_Z1fSsRKSs _ZNKSs4sizeEv", "_Z1fNSt3__16stringERKS0_ _ZNKSt3__16string4sizeEv"),
        ("name Sa 5alloc", "_Z1fSaIcE", "_Z1f5allocIcE"),
        ("encoding 6memcpy 7memmove", "memcpy free", "memmove free"),
        ("encoding 1fi 1gl", "_Z1fi _Z1fl _ZZ1fiE1x _ZThn8_1fi", "_Z1gl _ZZ1glE1x_0 _ZThn16_1gl"),
        ("name 1a 1c\nname 1b 1c", "_ZN1a1fEv _ZN1b1fEv _ZN1c1fEv", "_ZN1c1fEv"),
        ("name 1a 1b", "_ZN1a1fEv.cold _ZN1a1fB3tagEv _ZTV1a _ZN1aC2Ev", "_ZN1b1fEv.cold _ZN1b1fEv _ZTV1b _ZN1bC1Ev"),
        (
            "name 17h0000000000000001 17h0000000000000003",
            "_ZN1f17h0000000000000001E _ZN1f17h0000000000000002E",
            "_ZN1f17h0000000000000003E _ZN1f17h0000000000000004E",
        ),
    ] {
        let (old, new) = (old.replace(' ', "\n"), new.replace(' ', "\n"));
        let (ours, theirs) = both(&Folder::with(&[("rules", rules), ("old", &old), ("new", &new)]));
        assert!(!theirs.is_empty());
        assert_eq!(ours, theirs, "{rules}");
    }
}

#[test]
fn a_renamed_library_gives_the_same_pairs() {
    for compiler in ["g++", "clang++-19"] {
        let folder = Folder::with(&[("rules", "name 2v1 N3lib2v2E\nname 6Widget 6Gadget\ntype t DF16_\n")]);
        let builds = [("old", "v1", "Widget", "uint16_t"), ("new", "lib::v2", "Gadget", "_Float16")];
        for (list, space, widget, number) in builds {
            let line = format!("{compiler} -std=c++17 -c -DSPACE={space} -DWIDGET={widget} -DNUMBER={number} -o o");
            folder.run(&line).arg(repository("tests/remap/cases/library.cpp")).succeeds();
            folder.write(list, folder.run("nm --defined-only --just-symbols o").succeeds().stdout);
        }
        let (mut ours, theirs) = both(&folder);
        assert!(theirs.iter().filter(|(old, new)| old != new).count() > 250);
        // llvm-cxxmap takes the first of two symbols that differ only in a thunk's offset or a lambda's number.
        let is_wrong = |old: &String| theirs.iter().any(|(other, new)| other != old && *new == theirs[old]);
        for old in theirs.keys().filter(|old| !is_wrong(old)) {
            assert_eq!(ours.remove(old).as_ref(), Some(&theirs[old]), "{compiler}: {old}");
        }
        // What is left are those, and the symbols that llvm-cxxmap cannot parse.
        let demangled = |symbols: Vec<&String>| folder.run("c++filt").args(symbols).arg("end").succeeds().stdout;
        let renamed = demangled(ours.keys().collect()).replace("v1::", "lib::v2::").replace("Widget", "Gadget");
        assert_eq!(renamed, demangled(ours.values().collect()));
    }
}
