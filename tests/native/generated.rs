//! Generated programs give the same results, and the counts that they tally themselves, before and after.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::cases::T;
use crate::workshop::{Ran, Workshop};

const FUNCTIONS: usize = 60;

/// A statement on `x`. `@` stands for a function that is defined earlier, so that every program ends.
fn statement() -> impl Strategy<Value = String> {
    let simple = (0..12, 1..200_u32).prop_map(|(kind, n)| match kind {
        0 => format!("x = x * {n} + 1;"),
        1 => format!("sink += x >> {};", n % 9),
        2 => "if (fuel-- > 0) x += @(x);".to_owned(),
        3 => "if (fuel-- > 0) return @(x);".to_owned(),
        4 => "{ function *volatile f = @; if (fuel-- > 0) return f(x + 1); }".to_owned(),
        5 => format!("if (x % 7 == {}) return {n};", n % 7),
        6 => "if (x & 4) return x;".to_owned(),
        7 => format!("if (x % 13 == 0) {{ rare(x); return sink + {n}; }}"),
        8 => format!("x += (unsigned long)((x & 255) * 0.{n});"),
        9 => format!("{{ volatile char room[(x & 31) + {n}]; room[0] = x; x += room[0]; }}"),
        10 => "while (x & 3) x += sink | 1, sink = 0;".to_owned(),
        _ => String::new(),
    });
    simple.prop_recursive(2, 12, 6, |inner| {
        let cases = |cases: Vec<String>| {
            let arms: String = cases.iter().enumerate().map(|(n, case)| format!("case {n}: {case} break; ")).collect();
            format!("switch (x % 8) {{ {arms} }}")
        };
        prop_oneof![
            prop::collection::vec(inner.clone(), 5..9).prop_map(cases),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("if (x & 16) {{ {a} }} else {{ {b} }}")),
            inner.prop_map(|body| format!("for (int i = x % 3; i > 0; i--) {{ {body} }}")),
        ]
    })
}

fn program(runner: &mut TestRunner) -> String {
    let function = (prop::collection::vec(statement(), 0..3), 0..4, any::<prop::sample::Index>());
    let mut source = "#include <stdio.h>\ntypedef unsigned long function(unsigned long);\n\
        static volatile unsigned long sink; static long fuel, calls[100];\n\
        __attribute__((cold, noinline)) static void rare(unsigned long x) { sink = x; }\n\
        __attribute__((noinline)) static unsigned long first(unsigned long x) { return sink ^= x; }\n"
        .to_owned();
    for n in 0..FUNCTIONS {
        let (statements, ending, callee) = function.new_tree(runner).unwrap().current();
        let callee = if n == 0 { "first".to_owned() } else { format!("t_{}", callee.index(n)) };
        let ending = ["x", "0", "fuel-- > 0 ? @(x) : 1", "first(x) + 1"][ending as usize];
        let body = format!("{} return {ending};", statements.concat()).replace('@', &callee);
        writeln!(source, "FN unsigned long t_{n}(unsigned long x) {{ TALLY({n}); {body} }}").unwrap();
    }
    let names: Vec<String> = (0..FUNCTIONS).map(|n| format!("t_{n}")).collect();
    let main = "unsigned long sum = 0;
        for (int i = 0; i < 40 * N; i++) { fuel = 30; sum = sum * 31 + all[i % N](i * 2654435761u >> 7); }
        printf(\"sum %lu\\n\", sum + sink);
        for (int i = 0; i < N * TALLIES; i++) printf(\"calls t_%d %ld\\n\", i, calls[i]);";
    source
        + &format!(
            "enum {{ N = {FUNCTIONS} }}; function *volatile all[] = {{ {} }};\nint main(void) {{ {main} }}\n",
            names.join(",")
        )
}

pub fn check_generated(shop: &Workshop, builds: &[&str]) {
    let mut runner = TestRunner::deterministic();
    for build in builds {
        let source = program(&mut runner);
        let attribute = if build.contains("clang") { "noinline" } else { "noipa" };
        let header = |tally: &str, on: u8| {
            format!("#define FN __attribute__(({attribute}))\n#define TALLY(n) {tally}\n#define TALLIES {on}\n")
        };
        shop.write("tallied.c", &(header("calls[n]++", 1) + &source));
        shop.write("plain.c", &(header("__asm__ volatile(\"\")", 0) + &source));
        shop.sh(&format!("{} tallied.c -o tallied", build.split(' ').next().unwrap()));
        shop.sh(&format!("{build} plain.c hooks.c -o program"));
        let truth = shop.run("tallied").outcome.stdout;
        let with_truth = |mut ran: Ran| {
            assert!(truth.starts_with(&ran.outcome.stdout), "{build}");
            ran.outcome.stdout.clone_from(&truth);
            ran
        };
        for probe in ["count", "lines", "trace", "hooks"] {
            shop.rewrite(&format!("program -o out --probe {probe} --strict {T}"));
            let ran = with_truth(shop.compare("program", "out"));
            if probe == "hooks" { ran.assert_stated_hooks(0, build) } else { ran.assert_stated_counts(build) }
        }
        if !build.contains("aarch64") {
            crate::blocks::check_blocks(shop, build);
        }
    }
}

#[test]
fn generated_programs_with_gcc() {
    let builds = [
        "gcc -O0",
        "gcc -O1",
        "gcc -O2",
        "gcc -O3 -fno-pie -no-pie",
        "gcc -Os",
        "gcc -Os -fno-pie -no-pie",
        "gcc -Os -fcf-protection",
    ];
    check_generated(&Workshop::new(), &builds);
}

#[test]
fn generated_programs_with_clang() {
    let builds = [
        "clang-19 -O0",
        "clang-19 -O2",
        "clang-19 -O3 -fno-pie -no-pie",
        "clang-19 -Os",
        "clang-19 -Oz",
        "clang-19 -O2 -fcf-protection",
    ];
    check_generated(&Workshop::new(), &builds);
}
