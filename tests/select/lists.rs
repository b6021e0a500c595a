//! `functions-file`, and `hot-only` with our own profiles.

use support::Run;

use crate::common::{Folder, SCALE, as_people_save, assert_says};

const LISTED: &str = "trio.wasm --functions-file list.txt";

#[test]
fn a_line_is_split_where_its_left_side_names_a_function() {
    let folder = Folder::new();
    folder.write("list.txt", format!("# a comment\nfoo;first\n{SCALE};a; b\nfoo;last\nbar\n"));
    assert_eq!(folder.labelled(LISTED, &["--strict"]), [&format!("{SCALE}=a; b"), "bar=unlabeled", "foo=last"]);
    for whole in [SCALE, &format!("{SCALE}::h0123456789abcdef"), r"<\5bu8\3b\204\5d\20as\20game::Unit>::scale"] {
        folder.write("list.txt", whole);
        assert_eq!(folder.labelled(LISTED, &[]), [format!("{SCALE}=game")]);
    }
}

#[test]
fn names_in_a_list_are_exact() {
    let folder = Folder::new();
    folder.write("list.txt", "foo\nba*\nplya;a\n");
    assert_eq!(folder.selected(LISTED, &[]), ["foo"]);
    let outcome = folder.tool(&format!("list {LISTED}"), &[]).succeeds();
    assert_says(&outcome, &["`ba*` in list.txt:2", "exact names", "`plya` in list.txt:3", "did you mean `play`"]);
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    for saved in as_people_save("foo;é\nbar ; b\nbaz\n") {
        folder.write("list.txt", saved);
        assert_eq!(folder.labelled(LISTED, &["--strict"]), ["bar=b", "baz=unlabeled", "foo=é"]);
    }
    for (bytes, cause) in [(&b"f\0o\0o\0"[..], "byte-order mark"), (b"foo;\xe9", "not valid UTF-8")] {
        folder.write("list.txt", bytes);
        assert_says(&folder.tool(&format!("list {LISTED}"), &[]).fails(), &["list.txt", cause]);
    }
}

#[test]
fn a_stale_list_gives_a_bounded_number_of_warnings() {
    let folder = Folder::new();
    folder.write("list.txt", (0..1000).map(|number| format!("gone{number}\n")).collect::<String>());
    let outcome = folder.tool(&format!("list {LISTED}"), &[]).succeeds();
    assert_eq!(outcome.stderr.matches("matches no function").count(), 20);
    assert_says(&outcome, &["980 more"]);
}

#[test]
fn hot_only_keeps_what_ran_in_this_build_or_another() {
    let folder = Folder::with_trio();
    folder.sh("$TOOL rewrite trio -o counted; mkdir runs; INSTRUMENT_PROFILE_DIR=runs ./counted; cp runs/* one.iprof");
    let some = "--functions foo --functions ba? --functions local";
    // Of the two functions called `local`, one ran.
    assert_eq!(folder.selected(&format!("trio {some} --hot-only one.iprof"), &[]), ["foo", "local"]);

    folder.sh("gcc -O0 other.c trio.c -o rebuilt");
    assert_eq!(folder.selected(&format!("rebuilt {some} --hot-only runs"), &[]), ["foo", "local", "local"]);

    folder.sh("INSTRUMENT_PROFILE_DIR=runs ./counted all");
    assert_eq!(folder.selected(&format!("trio {some} --hot-only runs"), &[]).len(), 5);
}

#[test]
fn hot_only_takes_no_unknown_count_for_zero() {
    let folder = Folder::new();
    let source = support::repository("tests/cases/native/adjacent.s");
    // Without relocations `foo` is too small for a probe, and is skipped.
    folder.sh(&format!("gcc '{0}' -o plain; gcc -Wl,-q '{0}' -o app", source.display()));
    folder.sh("$TOOL rewrite plain -o first --functions foo --functions main; INSTRUMENT_PROFILE_DIR=runs ./first");
    assert_eq!(folder.selected("app --functions foo --hot-only runs", &[]), ["foo"]);
    let outcome = folder.tool("list app --functions main --functions bar --hot-only runs", &[]).succeeds();
    assert_says(&outcome, &["leaves out 1 function", "may have run"]);
    assert!(outcome.stdout.contains("not in the hot-only profile"), "{}", outcome.stdout);

    folder.sh(
        "gcc -O1 -Wl,-q trio.c other.c -o trio; $TOOL rewrite trio -o counted; INSTRUMENT_PROFILE_DIR=cut ./counted",
    );
    assert!(folder.selected("trio --functions bar --hot-only cut", &[]).is_empty());
    folder.sh("truncate -s $(od -An -tu8 -j40 -N8 cut/*) cut/*");
    assert_eq!(folder.selected("trio --functions bar --hot-only cut", &[]), ["bar"]);
}

#[test]
fn the_functions_of_a_report_serve_as_a_list() {
    let folder = Folder::with_trio();
    folder.sh("$TOOL rewrite trio -o counted --functions foo --functions bar --functions local; ./counted");
    folder.sh("$TOOL report . --format functions -o ran.txt");
    assert_eq!(folder.selected("trio --functions-file ran.txt --strict", &[]), ["foo", "local"]);
}
