//! A debugger's breakpoint on a function stops where it does in the original, and the program then goes on.

use crate::cases::{T, check};
use crate::workshop::Workshop;

/// The functions that gdb stops in, each with its caller, and how the program ends.
fn stops(shop: &Workshop, program: &str) -> Vec<String> {
    let shown = shop.sh(&format!("gdb -batch -nx -x commands {program}")).stdout;
    let frames = shown
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(|line| line.split(" (").next().unwrap().rsplit(' ').next().unwrap().to_owned());
    frames.chain(shown.contains("exited normally").then(|| "exit".to_owned())).collect()
}

#[test]
fn breakpoints_on_functions_are_hit() {
    let shop = Workshop::new();
    shop.write("commands", "rbreak prologues.c:.\ncommands 1-6\nbacktrace 2\ncontinue\nend\nrun\n");
    let levels = ["-O0", "-O2", "-Os -fno-omit-frame-pointer", "-O2 -fcf-protection"];
    for build in levels.map(|level| format!("clang-19 {level}")).into_iter().chain(["gcc -O0".into(), "gcc -O2".into()])
    {
        shop.sh(&format!("{build} -g prologues.c -o program"));
        let expected = stops(&shop, "program");
        assert!(expected.len() >= 20 && expected.last().unwrap() == "exit", "{build}: {expected:?}");
        for probe in ["count", "lines", "trace"] {
            shop.rewrite(&format!("program -o out --probe {probe}"));
            assert_eq!(stops(&shop, "out"), expected, "{build}, {probe}");
        }
    }
}

#[test]
fn probes_that_make_way_for_breakpoints_still_count_and_unwind() {
    let shop = Workshop::new();
    check(&shop, "clang-19 -O2 -g", "prologues.c", T, 0);
    check(&shop, "clang-19 -Os -g", "shapes.c", T, 0);
    check(&shop, "clang++-19 -O2 -g", "unwind.cpp", T, crate::cases::ABANDONED);
}
