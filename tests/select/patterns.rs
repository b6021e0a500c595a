//! Globs over the names that real compilers give, and the warning for one that matches nothing.

use support::Run;

use crate::common::{Folder, SCALE, assert_says};

/// Builds the crate `game` without the standard library's code, which would only slow the tests.
fn game(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.sh(&format!("rustc --edition 2024 -O -Cprefer-dynamic {flags} game.rs"));
    folder
}

fn check_rust(folder: &Folder, expected: &[&str]) {
    let own = folder.labelled("game --functions game::*", &[]);
    for name in expected {
        assert!(own.contains(&format!("{name}=game")), "{name} is not among {own:#?}");
    }
    assert!(!own.iter().any(|name| name.starts_with("std::") || name.starts_with("main")), "{own:#?}");
    assert_eq!(folder.selected("game --functions game::physics::step", &[]).len(), 2);
    assert_eq!(folder.selected("game --functions game::physics::Body::mass", &[]).len(), 1);
    assert_eq!(folder.selected("game --functions game::Unit::*", &[]), [SCALE, "<f32 as game::Unit>::scale"]);
    assert_eq!(folder.selected("game --functions", &[SCALE]), [SCALE]);
    assert_eq!(folder.labelled("game --functions game_version", &[]), ["game_version=unlabeled"]);
}

#[test]
fn a_crate_takes_its_impls_and_closures_in_legacy_mangling() {
    let folder = game("");
    let debug = "<game::physics::Body as core::fmt::Debug>::fmt";
    check_rust(&folder, &["game::physics::Body::mass", "game::audio::mix::{{closure}}", debug, SCALE]);
    assert_eq!(folder.selected("game --functions _ZN4game5audio3mix17h*", &[]), ["game::audio::mix"]);
}

#[test]
fn a_crate_takes_its_impls_and_closures_in_v0_mangling() {
    let expected = ["<game::physics::Body>::mass", "game::audio::mix::{closure#0}", "game::physics::step::<u8>", SCALE];
    check_rust(&game("-Csymbol-mangling-version=v0"), &expected);
}

#[test]
fn a_pattern_takes_the_same_functions_under_both_manglings() {
    let folder = Folder::new();
    folder.write(
        "parts.rs",
        "#[derive(Debug)] pub struct Body(u32);
         pub struct Grid<T>(T);
         impl<T> Grid<T> { fn get(&self) -> &T { &self.0 } }
         impl Iterator for Body { type Item = u32; fn next(&mut self) -> Option<u32> { Some(self.0) } }
         mod physics {
             impl crate::Body { pub fn step(&mut self) { (|| self.0 += 1)() } }
             impl Drop for crate::Body { fn drop(&mut self) {} }
         }
         fn main() {
             let mut body = Body(*Grid(1).get());
             let once: Box<dyn FnOnce()> = Box::new(|| body.step());
             once();
             println!(\"{:?} {:?}\", body.nth(1), &body);
         }",
    );
    for mangling in ["legacy", "v0"] {
        let flags = format!("-Zunstable-options -Csymbol-mangling-version={mangling} -Cprefer-dynamic");
        folder.sh(&format!("RUSTC_BOOTSTRAP=1 rustc --edition 2024 {flags} parts.rs -o {mangling}"));
    }
    let cases = [
        ("parts::*", 8),
        ("parts::physics::*", 3),
        ("parts::physics::step", 1),
        ("parts::Body::step", 1),
        ("parts::physics::<impl parts::Body>::step", 1),
        ("parts::main::{{closure}}", 1),
        ("parts::*::{{closure}}", 2),
        ("parts::Grid<*>::get", 1),
        ("core::iter::traits::iterator::Iterator::nth", 1),
        ("core::ptr::drop_in_place<parts::Body>", 1),
        ("*::call_once{{vtable.shim}}", 2),
    ];
    for (pattern, expected) in cases {
        let taken = ["legacy --functions", "v0 --functions"].map(|words| folder.selected(words, &[pattern]));
        assert_eq!(taken.each_ref().map(Vec::len), [expected; 2], "{pattern}: {taken:#?}");
    }
}

#[test]
fn cpp_names_match_with_or_without_parameters() {
    let folder = Folder::new();
    folder.sh("g++ geo.cpp -o geo");
    let cases: &[(&str, &[&str])] = &[
        ("geo::area", &["geo::area(int)=geo", "geo::area(int, int)=geo"]),
        ("geo::area(int, int)", &["geo::area(int, int)=geo"]),
        ("_ZN3geo4areaEi", &["geo::area(int)=geo"]),
        ("geo::larger", &["int geo::larger<int>(int, int)=geo"]),
        ("geo::Vec::operator[]", &["geo::Vec::operator[](int) const=geo"]),
        ("geo::Vec::operator<", &["geo::Vec::operator<(geo::Vec const&) const=geo"]),
        ("*::hidden", &["(anonymous namespace)::hidden()=unlabeled"]),
    ];
    for (pattern, expected) in cases {
        assert_eq!(folder.labelled("geo --functions", &[pattern]), *expected);
    }
    assert_eq!(folder.selected("geo --functions geo::*", &[]).len(), 5);
}

#[test]
fn both_fortran_compilers_give_the_same_names() {
    let folder = Folder::new();
    let source = support::repository("tests/cases/native/solver.f90");
    for compiler in ["gfortran", "flang-new-19 -L$(llvm-config-19 --libdir)"] {
        folder.sh(&format!("rm -f grid.mod; {compiler} '{}' -o solver", source.display()));
        let selected = folder.labelled("solver --functions grid::* --functions t_step_", &[]);
        assert_eq!(selected, ["grid::relax=grid", "t_step_=unlabeled"], "{compiler}");
    }
}

#[test]
fn any_alias_selects_or_excludes_its_address() {
    let folder = Folder::with_trio();
    let by_name = folder.selected("trio --functions baz", &[]);
    assert_eq!(by_name.len(), 1);
    assert_eq!(folder.selected("trio --functions baz_alias", &[]), by_name);
    assert_eq!(folder.selected("trio --functions ba? --exclude-functions baz_alias", &[]), ["bar"]);
}

#[test]
fn a_pattern_that_matches_nothing_is_a_warning_with_near_names() {
    let folder = game("-g");
    let warned = |pattern| folder.tool("rewrite game -o out --functions game::main --functions", &[pattern]).succeeds();
    let misspelt = warned("game::audio::mxi");
    assert_says(&misspelt, &["warning: pattern `game::audio::mxi` in `functions`", "did you mean `game::audio::mix`"]);
    assert!(!misspelt.stderr.contains("inlined"), "{}", misspelt.stderr);
    assert_says(&warned("game::phisics::*"), &["did you mean `game::physics::"]);
    assert_says(&warned("mass"), &["did you mean `game::physics::Body::mass`"]);
    assert_says(&warned("game::sound::mix"), &["did you mean `game::audio::mix`"]);
    assert!(!warned("game::output::Body").stderr.contains("did you mean"));
    assert_says(&warned("game::[mix"), &["not a valid glob"]);
    assert_says(&warned("*::tiny"), &["`game::physics::tiny` was inlined"]);
}

#[test]
fn without_dwarf_a_missing_function_was_probably_inlined() {
    let outcome = game("").tool("rewrite game -o out --functions game::physics::tiny", &[]).succeeds();
    assert_says(&outcome, &["probably inlined"]);
}

#[test]
fn strict_refuses_an_unmatched_pattern_and_writes_nothing() {
    let folder = Folder::new();
    folder.write("list.txt", "foo\ngone\n");
    let before = folder.files("");
    for flag in ["--functions=gone", "--exclude-functions=gone", "--label=a=gone", "--functions-file=list.txt"] {
        assert_says(&folder.tool("rewrite trio.wasm -o out --strict", &[flag]).fails(), &["--strict", "`gone`"]);
        assert_eq!(folder.files(""), before);
    }
    folder.tool("rewrite trio.wasm -o out --strict --functions foo --exclude-functions foo", &[]).succeeds();
}

#[test]
fn a_skipped_function_is_shown_with_its_reason_and_fails_strict() {
    let folder = Folder::new();
    // With no relocations kept, nothing can take the place of a jump that does not fit.
    folder.sh(&format!("gcc '{}' -o adjacent", support::repository("tests/cases/native/adjacent.s").display()));
    let outcome = folder.tool("rewrite adjacent -o out --functions bar", &[]).succeeds();
    let map = folder.json("out.symbols.json");
    let bar = crate::common::function(&map, "bar");
    let reason = bar["reason"].as_str().unwrap();
    assert_eq!(bar["status"], "skipped");
    assert_says(&outcome, &["skipped 1 function", "`bar`", reason]);
    assert!(folder.tool("list adjacent --functions bar", &[]).succeeds().stdout.contains(reason));
    assert_says(&folder.tool("rewrite adjacent -o strict --functions bar --strict", &[]).fails(), &[reason]);
    assert!(!folder.path("strict").exists());
}
