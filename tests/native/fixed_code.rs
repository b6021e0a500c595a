//! Code that a table names by address keeps working for whatever reads the table.

use std::collections::BTreeSet;

use crate::cases::T;
use crate::workshop::Workshop;

const AARCH64: &str = "aarch64-linux-gnu-gcc";

/// `at_exits` is what only `trace` has to skip.
fn check_tables(shop: &Workshop, build: &str, at_exits: &[&str]) {
    let at_entry = ["t_kernel_style", "t_key_first", "t_labelled", "t_own_section", "t_plain_data"];
    shop.sh(&format!("{build} -O2 tables.c -o program"));
    assert_eq!(shop.run("program").outcome.stdout, "3 3 3 3 3 0 2 0\n7 7 7 7 7 1 1 1\n");
    for (probe, also_skipped) in [("count", &[][..]), ("trace", at_exits)] {
        shop.rewrite(&format!("program -o out --probe {probe} {T}"));
        let counts = shop.compare("program", "out").counts();
        let skipped = shop.skipped("out");
        let expected = BTreeSet::from_iter(at_entry.iter().chain(also_skipped).copied());
        assert_eq!(BTreeSet::from_iter(skipped.keys().map(String::as_str)), expected, "{build}, {probe}");
        assert!(skipped["t_own_section"].contains("`fixups`"), "{skipped:?}");
        assert!(counts.len() + skipped.len() == 8 && counts.values().all(|&calls| calls == 2), "{counts:?}");
    }
}

#[test]
fn faults_static_keys_and_restartable_sequences_work_as_before() {
    for build in ["gcc", "gcc -fno-pie -no-pie", "gcc -Wl,-z,pack-relative-relocs"] {
        check_tables(&Workshop::new(), build, &["t_late_load", "t_sequence"]);
    }
    check_tables(&Workshop::aarch64(""), AARCH64, &[]);
}

#[test]
fn the_entry_probe_goes_after_the_room_for_a_tracer() {
    let (x86, arm) = (Workshop::new(), Workshop::aarch64(""));
    let builds = [
        (&x86, "gcc -fpatchable-function-entry=5 -DBEFORE=0 -DAFTER=5"),
        (&x86, "gcc -fpatchable-function-entry=16,14 -fcf-protection -DBEFORE=14 -DAFTER=6"),
        (&x86, "clang-19 -fpatchable-function-entry=8,3 -DBEFORE=3 -DAFTER=5"),
        (&x86, "gcc -pg -mfentry -mrecord-mcount -mnop-mcount -fno-pie -no-pie -DBEFORE=0 -DAFTER=5"),
        (&arm, "aarch64-linux-gnu-gcc -fpatchable-function-entry=4,2 -DBEFORE=8 -DAFTER=8"),
    ];
    for (shop, build) in builds {
        shop.sh(&format!("{build} -O2 sleds.c -o program"));
        for probe in ["count", "trace"] {
            shop.rewrite(&format!("program -o out --probe {probe}"));
            shop.compare("program", "out").assert_stated_counts(build);
        }
    }
    x86.sh("clang-19 -O2 -fxray-instrument -fxray-instruction-threshold=1 -DXRAY sleds.c -o program");
    x86.rewrite(&format!("program -o out {T}"));
    x86.compare("program", "out").assert_stated_counts("XRay");
    x86.rewrite(&format!("program -o out --probe trace {T}"));
    assert!(x86.skipped("out")["t_work"].contains("`xray_instr_map`"));
}

#[test]
fn llvms_fault_maps_and_stack_maps_are_read() {
    let shop = Workshop::new();
    shop.sh("llc-19 -O2 -enable-implicit-null-checks -filetype=obj null_check.ll");
    shop.sh("gcc -no-pie null_check.o -o program");
    shop.rewrite(&format!("program -o out --probe trace {T}"));
    let skipped = shop.skipped("out");
    for (function, table) in [("t_checked", "faultmaps"), ("t_other_patched", "stackmaps"), ("t_patched", "stackmaps")]
    {
        assert!(skipped[function].contains(table), "{skipped:?}");
    }
}

#[test]
fn gdb_stops_at_usdt_markers_that_moved() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 marker.c -o program");
    shop.write("commands", "break -probe-stap shop:mark\ncommands\nprint $_probe_arg0\ncontinue\nend\nrun\n");
    for probe in ["count", "trace"] {
        shop.rewrite(&format!("program -o out --probe {probe} --strict {T}"));
        shop.compare("program", "out").assert_stated_counts(probe);
        let shown = shop.sh("gdb -batch -nx -x commands out").stdout;
        let printed = shown.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1));
        assert_eq!(Vec::from_iter(printed), ["1", "3", "11", "2", "6", "12"], "{shown}");
    }
}

#[test]
fn a_usdt_note_names_a_no_op_on_aarch64() {
    let shop = Workshop::aarch64("");
    // The host's <sys/sdt.h> serves every CPU.
    shop.sh(&format!("{AARCH64} -O2 -idirafter /usr/include/x86_64-linux-gnu marker.c -o program"));
    shop.rewrite(&format!("program -o out --strict {T}"));
    let notes = shop.sh("readelf -n out").stdout;
    let markers = notes.lines().filter_map(|line| line.trim().strip_prefix("Location: 0x")?.split(',').next());
    let markers: Vec<u64> = markers.map(|address| u64::from_str_radix(address, 16).unwrap()).collect();
    assert_eq!(markers.len(), 3);
    for at in markers {
        let code = shop.sh(&format!("llvm-objdump-19 -d --start-address={at} --stop-address={} out", at + 4)).stdout;
        assert!(code.trim_end().ends_with("nop"), "{code}");
    }
}
