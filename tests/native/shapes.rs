//! Code that is hard to patch, on x86-64.

use crate::cases::{T, check};
use crate::workshop::Workshop;

#[test]
fn hand_written_shapes() {
    let shop = Workshop::new();
    for link in ["-pie", "-no-pie"] {
        check(&shop, &format!("gcc -O1 {link}"), "awkward.c awkward.s", T, 0);
    }
}

#[test]
fn functions_without_exits_of_their_own_are_counted_but_not_hooked() {
    let shop = Workshop::new();
    shop.sh("gcc -O1 awkward.c awkward.s hooks.c -o program");
    shop.rewrite("program -o counted --functions u_*");
    assert_eq!(Vec::from_iter(shop.compare("program", "counted").counts().into_values()), [1, 1, 1, 1]);
    shop.rewrite("program -o hooked --functions u_* --probe hooks");
    let skipped = shop.skipped("hooked");
    assert!(skipped["u_lends_tail"].contains("other code jumps into it"), "{skipped:?}");
    assert!(skipped["u_runs_on"].contains("runs on past its end"), "{skipped:?}");
    assert_eq!(shop.compare("program", "hooked").hook_calls(), [2, 2, 0]);
}

#[test]
fn avx_x87_and_floating_point_status_are_kept() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -mavx vectors.c -lm -o program");
    shop.rewrite(&format!("program -o hooked --probe hooks {T}"));
    assert_eq!(shop.compare("program", "hooked").outcome.stderr, "disturbed 1\n");
    for probe in ["count", "lines", "trace"] {
        shop.rewrite(&format!("program -o out --probe {probe} {T}"));
        shop.compare("program", "out").assert_stated_counts(probe);
    }
}

#[test]
fn resolvers_and_signal_handlers() {
    let shop = Workshop::new();
    for link in ["-pie", "-no-pie", "-static", "-static-pie"] {
        check(&shop, &format!("gcc -O2 {link}"), "system.c", T, 0);
        shop.rewrite("program -o out --functions resolver");
        assert_eq!(shop.compare("program", "out").counts()["resolver"], 1, "{link}");
    }
    shop.rewrite("program -o out --functions resolver --probe hooks");
    assert!(shop.skipped("out")["resolver"].contains("before hooks can be called"));
}

#[test]
fn a_program_without_a_c_library() {
    let shop = Workshop::new();
    shop.sh("gcc -O1 -nostdlib -static bare.c -o program");
    for probe in ["count", "lines", "trace"] {
        shop.rewrite(&format!("program -o out --probe {probe}"));
        shop.compare("program", "out").assert_stated_counts(probe);
    }
}

#[test]
fn a_moved_call_withdraws_the_mark_for_shadow_stacks() {
    let shop = Workshop::new();
    shop.sh("gcc -O1 awkward.c awkward.s -Wl,-z,shstk -o program");
    shop.rewrite("program -o kept --functions t_loop_inside");
    assert!(shop.sh("readelf -n kept").stdout.contains("SHSTK"));
    assert!(shop.rewrite("program -o withdrawn --functions t_call_first").stderr.contains("shadow stacks"));
    assert!(!shop.sh("readelf -n withdrawn").stdout.contains("SHSTK"));
}

#[test]
fn computed_gotos_through_a_retpoline_are_not_taken_for_exits() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -mindirect-branch=thunk shapes.c hooks.c -o program");
    shop.rewrite(&format!("program -o out --probe hooks {T}"));
    assert_eq!(Vec::from_iter(shop.skipped("out").into_keys()), ["t_computed_goto"]);
    let [enters, exits, misnested] = shop.compare("program", "out").hook_calls();
    assert_eq!((exits, misnested), (enters, 0));
}

#[test]
fn a_loop_through_a_table_is_told_from_a_tail_call_to_the_same_entry() {
    check(&Workshop::new(), "gcc -O2 -fno-pie -no-pie", "self_tail.c", T, 0);
}

#[test]
fn split_stacks_are_counted_but_not_hooked() {
    let shop = Workshop::new();
    shop.sh("gcc -O0 -fsplit-stack ipa_ra.c -o program");
    for probe in ["count", "lines"] {
        shop.rewrite(&format!("program -o out --probe {probe} {T}"));
        shop.compare("program", "out").assert_stated_counts(probe);
    }
    shop.rewrite(&format!("program -o out --probe hooks {T}"));
    assert!(shop.skipped("out")["t_quiet"].contains("-fsplit-stack"));
}
