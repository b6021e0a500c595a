//! Instructions that a probe displaces keep their function, their inlined calls and their line.

use crate::cases::T;
use crate::unwinding::gdb_frames;
use crate::workshop::Workshop;

#[test]
fn a_crash_in_a_moved_instruction_shows_the_same_frames() {
    let shop = Workshop::new();
    let builds = ["gcc -O2 -g", "g++ -Os -gdwarf-4 -gz=zlib", "clang-19 -O2 -g -fuse-ld=lld", "gcc -O2 -g -flto"];
    for build in builds {
        shop.sh(&format!("{build} crashes.c -o program"));
        for (probe, run) in [("count", "run"), ("lines", "run"), ("lines", "run last"), ("trace", "run last")] {
            shop.rewrite(&format!("program -o out --probe {probe} {T}"));
            // Arguments are described only in the input's own code.
            let frames = |program| {
                gdb_frames(&shop, run, program).iter().map(|frame| without_arguments(frame)).collect::<Vec<_>>()
            };
            let expected = frames("program");
            assert!(expected.len() >= 2 && expected[0].contains("crashes.c:"), "{expected:?}");
            assert_eq!(frames("out"), expected, "{build}, {probe}");
        }
    }
}

fn without_arguments(frame: &str) -> String {
    format!("{} {}", frame.split_once(" (").unwrap().0, frame.rsplit_once(')').unwrap().1)
}

/// Requires that the last `t_first`, which is the moved one, holds code that symbolisers take for its first load.
pub fn check_symbolisers(shop: &Workshop) {
    shop.rewrite(&format!("program -o out {T}"));
    let symbols = shop.sh("llvm-nm-19 -nS out").stdout;
    let ranges = symbols.lines().filter(|line| line.ends_with(" t_first")).map(|line| {
        let [start, size] = [0, 1].map(|n| u64::from_str_radix(line.split(' ').nth(n).unwrap(), 16).unwrap());
        start..start + size
    });
    let [original, moved] = <[_; 2]>::try_from(ranges.collect::<Vec<_>>()).unwrap();
    // The load, at most one more instruction and the jump back end the routine.
    let last_bytes = (moved.end - 12..moved.end).map(|address| format!("{address:#x} ")).collect::<String>();
    for symboliser in ["llvm-symbolizer-19 -e", "addr2line -fie"] {
        let expected = shop.sh(&format!("{symboliser} program {:#x}", original.start)).stdout;
        assert!(expected.contains("load_next"), "{expected}");
        let found = shop.sh(&format!("{symboliser} out {last_bytes}")).stdout;
        assert!(found.contains(&expected), "{found}");
    }
    shop.sh("llvm-dwarfdump-19 --verify out");
}

#[test]
fn symbolisers_find_a_moved_instruction() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -g crashes.c -o program");
    check_symbolisers(&shop);
}

#[test]
fn a_breakpoint_on_a_function_is_hit_once() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -g crashes.c -o program");
    shop.rewrite(&format!("program -o out {T}"));
    shop.write("commands", "break t_first\nrun\ncontinue\n");
    let shown = shop.sh("gdb -batch -nx -x commands out").stdout;
    assert!(shown.matches("\nBreakpoint 1").count() == 1 && shown.contains("SIGSEGV"), "{shown}");
}
