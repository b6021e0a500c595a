//! `merge` on LLVM's text profiles: what equals llvm-profdata, where its faults are not shared, and bad input.

use support::{Run, assert_has_all};

use crate::{Folder, saved_forms};

const COUNTS: &str = ":ir\nfoo\n0x10\n2\n5\n7\n\nbar\n16\n2\n1\n0\n\na.c;idle\n3\n1\n0\n";
const CONTEXTS: &str = "[main:3 @ foo:2.1 @ bar]:10:1\n 1: 5 foo:2 std::f(int, char):3\n !CFGChecksum: 5\n !Attributes: 2\n\
                        [main]:10:1\n 1: 0\n !CFGChecksum: 6\n[main:10 @ foo]:10:1\n 1: 0\n !CFGChecksum: 7\n";

fn ours(folder: &Folder, arguments: &str) -> String {
    folder.tool(&format!("merge {arguments} -o -")).succeeds().stdout
}

fn theirs(folder: &Folder, arguments: &str) -> String {
    folder.run(&format!("llvm-profdata-19 merge --text -j=1 {arguments} -o -")).succeeds().stdout
}

#[test]
fn flags_and_rare_parts_of_the_formats_give_what_llvm_profdata_gives() {
    let folder = Folder::with(&[
        ("a", COUNTS),
        ("folder/b.proftext", COUNTS),
        ("list", "# inputs\na\n\n3,folder/b.proftext\n"),
        (
            "remap",
            "# first wins, no chains, two become one\nfoo bar\nfoo x\n\nbar bar\na.c;idle b.c;idle\nb.c;idle y\n",
        ),
        ("front", ":fe\nf\n010\n1\n2\n$2\n0x1d\n3\n"),
        ("front2", ":fe\nf\n8\n1\n2\n$2\n0x2\n0\n"),
        ("options", ":CSIR\n:entry_first\n:single_byte_coverage\nf\n1\n1\n1\n"),
        ("hot", ":ir\nf\n1\n2\n18446744073709551615\n0\n"),
        ("warm", ":ir\nf\n1\n2\n18446744073709551614\n0\n"),
        ("temporal", ":ir\n:temporal_prof_traces\n2\n2\n1\nf, g\n3\ng\nf\n1\n1\n1\ng\n1\n1\n1\n"),
        ("vtables", ":ir\nf\n1\n1\n1\n2\n0\n1\n2\n** External Symbol **:3\nf:1\n2\n1\n1\n_ZTV1A:4\n"),
        ("contexts", CONTEXTS),
        ("checksums", &CONTEXTS.replace("Checksum: 6", "Checksum: 9").replace("Attributes: 2", "Attributes: 1")),
        ("probes", "f:9:1\n 1: g:4\n  1: 4\n  !CFGChecksum: 2\n  !Attributes: 4\n !CFGChecksum: 1\n"),
        ("empty", ""),
    ]);
    for arguments in [
        "a folder",
        "--input-files=list --weighted-input 2,a",
        "-f list --sparse",
        "a --sparse=false --instr",
        "a a --remapping-file=remap",
        "a empty",
        "front front2",
        "options a",
        "warm hot",
        "temporal temporal",
        "vtables vtables",
        "--sample contexts --weighted-input=3,contexts",
        "--sample contexts checksums",
        "--sample probes probes",
    ] {
        assert_eq!(ours(&folder, arguments), theirs(&folder, arguments), "{arguments}");
    }
    assert_eq!(ours(&folder, "probes"), theirs(&folder, "--sample probes"));
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    for (profile, flag) in [(COUNTS, ""), (CONTEXTS, "--sample")] {
        let texts = [("profile", profile), ("remap", "foo new\nbar other\n"), ("list", "2,profile\n")];
        let folder = Folder::with(&texts);
        let arguments = format!("{flag} -f list -r remap");
        let plain = ours(&folder, &arguments);
        assert_has_all(&plain, &["new", "other"]);
        for form in 0..saved_forms("").len() {
            texts.iter().for_each(|(file, text)| folder.write(file, &saved_forms(text)[form]));
            assert_eq!(ours(&folder, &arguments), plain);
        }
    }
}

#[test]
fn indirect_call_targets_are_renamed() {
    let profile = |targets: &str| format!(":ir\nmain\n1\n1\n9\n1\n0\n1\n{targets}\n");
    let (old, new) = (profile("2\nfoo:5\nbar:4\nfoo\n2\n1\n5\nbar\n2\n1\n4"), profile("1\nboth:9\nboth\n2\n1\n9"));
    let folder = Folder::with(&[("old", &old), ("new", &new), ("remap", "foo both\nbar both\n")]);
    assert_eq!(ours(&folder, "old -r remap"), theirs(&folder, "new"));
}

#[test]
fn a_remap_file_keeps_calling_contexts_and_checksums() {
    let folder = Folder::with(&[("old", CONTEXTS), ("new", &CONTEXTS.replace("foo", "baz")), ("remap", "foo baz\n")]);
    assert_eq!(ours(&folder, "--sample old -r remap"), theirs(&folder, "--sample new"));
}

#[test]
fn a_counter_mismatch_is_an_error_that_leaves_the_old_output() {
    let folder = Folder::with(&[("a", COUNTS), ("b", ":ir\n\nfoo\n16\n1\n5\n"), ("out", "earlier")]);
    assert_has_all(&folder.tool("merge a b -o out").fails().stderr, &["b:3", "`foo`", "1 counters here and had 2"]);
    assert_eq!(folder.read("out"), "earlier");
}

#[test]
fn sums_saturate_with_a_warning() {
    let folder = Folder::with(&[("counts", COUNTS), ("samples", "foo:5:0\n")]);
    for (input, largest) in [("counts", u64::MAX - 2), ("samples", u64::MAX)] {
        let outcome = folder.tool(&format!("merge --weighted-input {},{input} -o -", u64::MAX / 2)).succeeds();
        assert_has_all(&outcome.stderr, &["warning: `foo`", "saturated"]);
        assert_has_all(&outcome.stdout, &[&largest.to_string()]);
    }
}

#[test]
fn a_profile_cut_short_gives_the_functions_before_the_cut() {
    let folder = Folder::with(&[]);
    let probes = "f:9:1\n 1: 9\n !CFGChecksum: 1\n";
    for (whole, cuts) in [
        (COUNTS, &["ba", "baz\n", "baz\n7\n2\n5\n", "baz\n7\n1\n5\n1\n0\n1\n1\nfoo:"][..]),
        ("f:9:1\n 1: 9\n", &["g:4", "g:4:1\n 1:", "g:4:1\n 1: 4 f"]),
        (probes, &["g:4:1\n 1: 4\n", "g:4:1\n !CFGCh"]),
    ] {
        folder.write("whole", whole);
        let expected = ours(&folder, "whole");
        for cut in cuts {
            folder.write("cut", format!("{whole}{cut}"));
            let outcome = folder.tool("merge cut -o -").succeeds();
            assert_eq!(outcome.stdout, expected);
            assert_has_all(&outcome.stderr, &["warning: the profile is cut short", "cut:"]);
        }
    }
}

#[test]
fn bad_input_gives_its_file_line_and_the_expected_form() {
    let deep: String = (1..500).map(|depth| format!("{}1: f:1\n", " ".repeat(depth))).collect();
    let folder = Folder::with(&[("a", COUNTS), ("s", "f:1:1\n")]);
    for (arguments, text, message) in [
        ("a -r bad", "a b\n\nlonely\n", "bad:3: expected `old_symbol new_symbol`, found `lonely`"),
        ("a -r bad", "a b c\n", "bad:1: expected `old_symbol new_symbol`"),
        ("-f bad", "a\n0,a\n", "bad:2: expected `FILE` or `WEIGHT,FILE`"),
        ("-f bad", "# none\n", "lists no profile"),
        ("--weighted-input x,a", "", "the weight must be"),
        ("a missing", "", "cannot read `missing`"),
        ("bad", "a letter\n", "bad:1: expected a profile"),
        ("bad", ":irr\n", "bad:1: expected a header"),
        ("bad", ":ir\nf\n1\n18446744073709551615\n1\n", "bad:5: expected a counter's value, but the file ends"),
        ("bad", ":ir\nf\n1\n1\n-1\n", "bad:5: expected a counter's value, found `-1`"),
        ("bad", ":ir\nf\n1\n0\n", "bad:4: expected the number of counters"),
        ("bad", ":ir\nf\n1\n1\n1\n1\n7\n", "bad:7: expected a value kind"),
        ("a bad", ":fe\nf\n1\n1\n1\n", "front end cannot be merged"),
        ("a s", "", "`s` holds LLVM's samples"),
        ("--sample a", "", "`a` holds LLVM's instrumentation counts"),
        ("bad", "f:1:1\n 1: 5 target\n", "bad:2: expected `offset[.discriminator]: samples"),
        ("bad", "f:1:1\ng:1\n", "bad:2: expected `function:total_samples:head_samples`"),
        ("s bad", "[f]:1:1\n", "bad:1: samples with calling contexts cannot be merged"),
        ("bad", &format!("f:1:1\n{deep}"), "inlined more than 400 deep"),
    ] {
        folder.write("bad", text);
        assert_has_all(&folder.tool(&format!("merge {arguments} -o out")).fails().stderr, &[message]);
        assert!(!folder.has("out"));
    }
}
