//! Backtraces, debuggers and profilers see what they saw in the original.

use crate::cases::T;
use crate::workshop::Workshop;

/// The function and the source line of each frame that gdb shows when the program stops.
pub fn gdb_frames(shop: &Workshop, commands: &str, program: &str) -> Vec<String> {
    shop.write("commands", &format!("set print frame-arguments none\nset print address off\n{commands}\nbt\n"));
    let shown = shop.sh(&format!("gdb -batch -nx -x commands {program}")).stdout;
    let frames = shown.lines().filter(|line| line.starts_with('#')).map(|line| line.split_once(' ').unwrap().1.trim());
    frames.map(str::to_owned).collect()
}

#[test]
fn gdb_shows_the_same_frames() {
    let shop = Workshop::new();
    for build in ["gcc -O0", "gcc -O2", "clang-19 -O2"] {
        shop.sh(&format!("{build} -g frames.c -o program"));
        let expected = gdb_frames(&shop, "break stop_here\nrun", "program");
        assert_eq!(expected.len(), 5, "{expected:?}");
        for probe in ["count", "lines", "trace"] {
            shop.rewrite(&format!("program -o out --probe {probe} {T} --functions main"));
            assert_eq!(gdb_frames(&shop, "break stop_here\nrun", "out"), expected, "{build}");
        }
        shop.rewrite(&format!("program -o out --hooks-enter enter --hooks-exit= {T}"));
        let from_hook = gdb_frames(&shop, "run", "out");
        let (inner, callers) = from_hook[from_hook.len() - 4..].split_first().unwrap();
        assert!(inner.starts_with("t_inner (") && inner.contains("frames.c:"), "{from_hook:?}");
        assert_eq!(callers, &expected[2..], "{build}");
    }
}

#[test]
fn the_stack_unwinds_at_every_instruction() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -c stepping.c hooks.c");
    for (build, sources) in
        [("-O2", "shapes.c"), ("-Os", "shapes.c"), ("-Os -Wl,-q", "tiny.c"), ("-O1", "awkward.c awkward.s")]
    {
        shop.sh(&format!("gcc {build} -Dmain=stepped_main {sources} stepping.o hooks.o -Wl,-z,now -o program"));
        for probe in ["count", "lines", "hooks", "trace", "time"] {
            shop.rewrite(&format!("program -o out --probe {probe} {T}"));
            let outcome = shop.run("out").outcome;
            assert!(
                outcome.stdout.ends_with("lost 0\n"),
                "{build} {sources} {probe}: {:?}",
                outcome.stdout.lines().last()
            );
        }
    }
}

#[test]
fn perf_charges_probes_to_their_functions() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 frames.c -o program");
    shop.rewrite("program -o out --functions t_spin");
    shop.sh("perf record -N -q -e cpu-clock:u -o samples ./out spin spin");
    let samples = shop.sh("perf script -i samples -F ip,sym,dso").stdout;
    let own: Vec<&str> = samples.lines().filter(|line| line.ends_with("/out)")).collect();
    assert!(
        own.iter().any(|line| line.contains(" t_spin ")) && !own.iter().any(|line| line.contains("unknown")),
        "{samples}"
    );
}

/// Removes the thread ids that panic messages show.
fn without_ids(text: &str) -> String {
    text.lines().map(|line| if line.starts_with("thread '") { "thread" } else { line }).collect::<Vec<_>>().join("\n")
}

pub fn check_rust_panics(shop: &Workshop) {
    let backtrace = [("RUST_BACKTRACE", "1")];
    let expected = shop.run_with("program", &backtrace).outcome;
    assert!(expected.stderr.contains("panics::inlined") && expected.stdout.contains("caught true"), "{expected:?}");
    for probe in [
        "--probe count",
        "--probe lines",
        "--probe trace",
        "--hooks-enter on_enter --hooks-exit __cyg_profile_func_exit",
    ] {
        shop.rewrite(&format!("program -o out {probe}"));
        let found = shop.run_with("out", &backtrace).outcome;
        assert_eq!((found.status, &found.stdout), (expected.status, &expected.stdout), "{probe}: {}", found.stderr);
        assert_eq!(without_ids(&found.stderr), without_ids(&expected.stderr), "{probe}");
    }
    shop.run_with("out", &[("FROM_HOOK", "1")]);
    let from_hook = std::fs::read_to_string(shop.path("from-hook")).unwrap();
    let mut lines = from_hook.lines();
    for wanted in ["on_enter", "panics::deepest", "panics.rs:1", "panics::main", "panics.rs:"] {
        assert!(lines.any(|line| line.contains(wanted)), "no {wanted} in:\n{from_hook}");
    }
}

#[test]
fn rust_panics_and_backtraces_are_as_before() {
    let shop = Workshop::new();
    shop.sh("rustc --edition 2024 -O -g panics.rs -o program");
    check_rust_panics(&shop);
}
