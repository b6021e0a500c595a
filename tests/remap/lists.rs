//! `remap` on lists of symbols, where names and rules are all that there is.

use support::{Run, assert_has_all};

use crate::{Folder, Pairs, expected, legacy, saved_forms};

fn lists(pairs: &[(&str, &str)]) -> Folder {
    let (old, mut new): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    new.reverse();
    Folder::with(&[("old", &old.join("\n")), ("new", &new.join("\n"))])
}

/// Lists in which each old path became the new one, with another hash.
fn moved(paths: &[(&str, &str)]) -> (Folder, Pairs) {
    let pairs: Pairs = paths.iter().map(|(old, new)| (legacy(old, 1), legacy(new, 2))).collect();
    (lists(&pairs.iter().map(|(old, new)| (&**old, &**new)).collect::<Vec<_>>()), pairs)
}

#[test]
fn hashes_and_suffixes_need_no_rules() {
    let pairs = [
        ("_ZN4game4step17h0000000000000001E", "_ZN4game4step17h0000000000000002E"),
        ("_ZN4game4draw17h0000000000000001E.llvm.12", "_ZN4game4draw17h0000000000000002E.llvm.34"),
        ("_ZN4game4load17h0000000000000001E", "_RNvCs9z_4game4load"),
        ("_RNvCs1a_4game4save", "_ZN4game4save17h0000000000000002E"),
        ("_RINvCs1a_4game3addfEB2_", "_RINvCs9zz_4game3addfEB3_"),
        ("_RINvCs1a_4game3adddEB2_", "_RINvCs9zz_4game3adddEB3_"),
        ("_RINvCs1a_4game3addhECs1b_3one", "_RINvCs9zz_4game3addhECs2b_3one"),
        ("_RINvCs1a_4game3addhECs1c_3two", "_RINvCs9zz_4game3addhECs2c_3two"),
        ("__ZN4game3mac17h0000000000000001E", "__ZN4game3mac17h0000000000000002E"),
        ("game::bound::h0000000000000001", "game::bound::h0000000000000002"),
        ("game[0123456789abcdef]::glued", "game[fedcba9876543210]::glued"),
        ("game::Body::push::h0000000000000001", "<game[fedcba9876543210]::Body>::push"),
        ("game.1f-cgu.0;_RNvCs1a_4game5local", "game.2e-cgu.3;_RNvCs9z_4game5local"),
        ("helper.llvm.1", "helper"),
        ("_ZL4findv.__uniq.123", "_ZL4findv.__uniq.456"),
        ("__grid_MOD_relax", "_QMgridPrelax"),
    ];
    assert_eq!(lists(&pairs).remap("old new"), expected(&pairs));
}

#[test]
fn what_names_leave_open_is_counted_and_listed() {
    let [one, two, three, four] = [1, 2, 3, 4].map(|hash| legacy("game::generic", hash));
    let (kept, left, came) = (legacy("game::other", 1), legacy("game::other", 2), legacy("game::other", 3));
    let v0 = ("_RINvCs1a_4game3addfEB2_", "_RINvCs9z_4game3adddEB2_");
    let folder =
        lists(&[(&one, &three), (&two, &four), (&kept, &kept), (&left, &came), v0, ("_ZN1AC1Ev", "_ZN1AC2Ev")]);
    let said = folder.tool("remap old new -o out.remap").succeeds().stderr;
    assert_has_all(&said, &["0 changed", "1 unchanged, 3 ambiguous, 2 unmatched", &one, "game::generic", v0.0]);
    assert_eq!(folder.listed("ambiguous"), [one, two, left]);
    assert_eq!(folder.listed("unmatched"), [v0.0, "_ZN1AC1Ev"]);
}

#[test]
fn sizes_from_nm_are_evidence() {
    let line = |size: u32, hash| format!("0000000000001000 {size:016x} t {}\n", legacy("game::generic", hash));
    let old = [line(8, 1), line(9, 2), "                 U malloc\n".to_owned()].concat();
    let folder = Folder::with(&[("old", &old), ("new", &[line(9, 3), line(8, 4)].concat())]);
    let wanted = [(1, 4), (2, 3)].map(|(old, new)| (legacy("game::generic", old), legacy("game::generic", new)));
    assert_eq!(folder.remap("old new"), Pairs::from(wanted));
    assert!(folder.listed("unmatched").is_empty());
}

#[test]
fn a_path_rule_renames_whole_segments_wherever_the_path_appears() {
    let (folder, wanted) = moved(&[
        ("game::phys::step", "game::physics::step"),
        ("game::phys::deep::solve", "solver::solve"),
        ("game::physical::step", "game::physical::step"),
        ("other::game::phys::step", "other::game::phys::step"),
        ("game::phys::stayed", "game::phys::stayed"),
        (
            "_$LT$game..phys..Body$u20$as$u20$game..phys..Move$GT$::go",
            "_$LT$game..physics..Body$u20$as$u20$game..physics..Move$GT$::go",
        ),
        ("game::Grid$LT$T$GT$::get", "game::map::Grid$LT$T$GT$::at"),
        ("a::f", "b::f"),
        ("b::f", "a::f"),
    ]);
    let rules = "game::phys game::physics\ngame::phys::deep solver\ngame::Grid::get game::map::Grid::at\na b\nb a\n";
    folder.write("rules", format!("{rules}game::typo game::x\n"));
    assert_eq!(folder.remap("old new -r rules"), wanted);
    let said = folder.tool("remap old new -r rules -o out").succeeds().stderr;
    assert_has_all(&said, &["warning: rules:6", "game::typo"]);
    assert_eq!(said.matches("warning").count(), 1);
}

#[test]
fn a_path_rule_reaches_v0_methods_and_arguments() {
    let pairs = [
        ("_RNvMCs1_4gameNtCs1_4game4Body4step", "_RNvMCs2_4gameNtCs2_4game4Body7advance"),
        ("_RINvCs1_4core4dropNtNtCs1_4game3old4ItemE", "_RINvCs1_4core4dropNtNtCs2_4game3new4ItemE"),
        ("_ZN4game3old4load17h0000000000000001E", "_RNvNtCs2_4game3new4load"),
    ];
    let folder = lists(&pairs);
    folder.write("rules", "game::Body::step game::Body::advance\ngame::old game::new\n");
    assert_eq!(folder.remap("old new -r rules"), expected(&pairs));
}

#[test]
fn a_rule_may_name_two_symbols_outright() {
    let [one, two, three, four] = [1, 2, 3, 4].map(|hash| legacy("game::generic", hash));
    let folder = lists(&[(&one, &three), (&two, &four)]);
    folder.write("rules", format!("{one} {four}\n"));
    assert_eq!(folder.remap("old new -r rules"), expected(&[(&one, &four)]));
}

#[test]
fn an_itanium_rule_needs_no_rule_for_each_hash() {
    let (folder, wanted) = moved(&[("game::old::step", "game::new::step")]);
    folder.write("rules", "name 3old 3new\n");
    assert_eq!(folder.remap("old new -r rules"), wanted);
}

#[test]
fn lists_and_rules_read_the_same_however_they_were_saved() {
    let (folder, wanted) = moved(&[("old::f", "new::f"), ("old::g", "new::g")]);
    for (list, rules) in saved_forms(&folder.read("old")).into_iter().zip(saved_forms("old new\n# done\n")) {
        folder.write("old", list);
        folder.write("rules", rules);
        assert_eq!(folder.remap("old new -r rules"), wanted);
    }
}

#[test]
fn a_bad_rule_gives_its_file_line_and_cause() {
    let folder = lists(&[("f", "g")]);
    for (rule, cause) in [
        ("lonely", "`old::path new::path`"),
        ("name 3foo", "FRAGMENT FRAGMENT"),
        ("kind 3foo 3bar", "name|type|encoding"),
        ("name 9foo 3bar", "`9foo` is not a mangled name"),
        ("type i P", "`P` is not a mangled type"),
        ("name 1a 1c", "move this rule above"),
    ] {
        folder.write("rules", format!("name N1a1bE N1c1dE\n\n{rule}\n"));
        assert_has_all(&folder.tool("remap old new -r rules -o out").fails().stderr, &["rules:3", cause]);
        assert!(!folder.has("out"));
    }
}

#[test]
fn a_symbol_nested_without_bound_matches_only_itself() {
    let deep = ["P", "PFv", "1aIJ", "DTng", "U1q"].map(|step| format!("_Z1f{}i", step.repeat(50_000)));
    let folder = lists(&deep.each_ref().map(|symbol| (&**symbol, &**symbol)));
    folder.write("rules", "name 1f 1g\n");
    assert!(folder.remap("old new -r rules").into_iter().all(|(old, new)| old == new));
    assert!(folder.listed("unmatched").is_empty());
}
