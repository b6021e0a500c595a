//! Stripped files: with a debug file from each source, with no symbols at all, and with names given later.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use support::Run;

use crate::cases::{ABANDONED, T};
use crate::workshop::{Ran, Workshop, report, text};

/// Makes `program`, `stripped`, and `kept/program.debug`, which the tool does not find by itself.
fn split(shop: &Workshop, build: &str) {
    shop.sh(&format!("{build} -o program"));
    shop.sh("mkdir -p kept");
    let objcopy = if build.starts_with("aarch64") { "aarch64-linux-gnu-objcopy" } else { "objcopy" };
    shop.sh(&format!("{objcopy} --only-keep-debug --compress-debug-sections program kept/program.debug"));
    shop.sh(&format!("{objcopy} --strip-all program stripped"));
}

/// What a report says of each function, apart from its module.
fn rows(functions: &[Value]) -> Vec<String> {
    let row = |it: &Value| ["name", "label", "calls", "size", "file", "line"].map(|key| it[key].to_string()).join(" ");
    let mut rows: Vec<String> = functions.iter().map(row).collect();
    rows.sort();
    rows
}

fn build_id(shop: &Workshop, file: &str) -> String {
    let notes = shop.sh(&format!("readelf -n {file}")).stdout;
    notes.lines().find_map(|line| line.trim().strip_prefix("Build ID: ")).unwrap().to_owned()
}

fn lcov(profiles: &Path) -> String {
    support::tool(profiles).args(["report", ".", "--format", "lcov"]).succeeds().stdout
}

#[test]
fn a_debug_file_gives_what_the_unstripped_file_does_under_every_probe() {
    let (x86, arm) = (Workshop::new(), Workshop::aarch64(""));
    for (shop, compiler) in [(&x86, "g++"), (&arm, "aarch64-linux-gnu-g++")] {
        split(shop, &format!("{compiler} -O2 -g unwind.cpp -xc hooks.c"));
        for probe in ["count", "trace", "lines"] {
            shop.rewrite(&format!("program -o whole --probe {probe}"));
            shop.rewrite(&format!("stripped -o out --probe {probe} --names kept/program.debug"));
            let [whole, out] = ["whole", "out"].map(|program| shop.compare("program", program).profiles);
            assert_eq!(rows(&report(&out)), rows(&report(&whole)), "{compiler}, {probe}");
            if probe == "lines" {
                assert!(lcov(&out).contains("\nDA:") && lcov(&out) == lcov(&whole), "{compiler}");
            }
        }
        shop.rewrite(&format!("stripped -o out --probe hooks --names program {T}"));
        shop.compare("program", "out").assert_stated_hooks(ABANDONED, compiler);
    }
}

#[test]
fn without_embedded_names_the_symbol_map_gives_what_they_would() {
    let (x86, arm) = (Workshop::new(), Workshop::aarch64(""));
    for (shop, compiler, probes) in
        [(&x86, "gcc", &["count", "lines", "trace"][..]), (&arm, "aarch64-linux-gnu-gcc", &["count"])]
    {
        shop.sh(&format!("{compiler} -O2 -g -Wl,--emit-relocs ipa_ra.c -o program"));
        for probe in probes {
            shop.rewrite(&format!("program -o whole --probe {probe}"));
            shop.rewrite(&format!("program -o out --probe {probe} --embed-names=false"));
            assert_eq!(shop.sh("readelf -a -W out").stderr, "");
            assert_eq!(shop.command("grep -c ipa_ra.c out").outcome().stdout, "0\n");
            let [whole, out] = ["whole", "out"].map(|program| shop.compare("program", program).profiles);
            let report_of = |flags: &str| shop.tool(&format!("report {} --format json {flags}", out.display()));
            support::assert_has(&report_of("").fails().stderr, "holds no names");
            support::assert_has(&report_of("--symbols whole.symbols.json").fails().stderr, "is of another build");
            let named = report_of("--symbols out.symbols.json").succeeds().json();
            assert_eq!(rows(named["functions"].as_array().unwrap()), rows(&report(&whole)), "{compiler}, {probe}");
        }
    }
}

#[test]
fn the_output_stays_stripped_and_gdb_finds_its_debug_file() {
    let shop = Workshop::new();
    split(&shop, "clang-19 -O2 -g prologues.c");
    shop.sh("cp kept/program.debug .");
    shop.sh("objcopy --add-gnu-debuglink=program.debug stripped");
    shop.rewrite("stripped -o out");
    let sections = shop.sh("readelf -SW out").stdout;
    assert!(!sections.contains(".symtab") && !sections.contains(".debug_"), "{sections}");
    assert_eq!(build_id(&shop, "out"), build_id(&shop, "program"));
    shop.write("commands", "break t_one_push\nrun\nbacktrace\ncontinue\n");
    let shown = shop.sh("gdb -batch -nx -x commands out").stdout;
    assert!(shown.contains("in main () at prologues.c") && shown.contains("exited normally"), "{shown}");
}

#[test]
fn a_debug_file_is_found_where_gdb_and_debuginfod_keep_it() {
    let shop = Workshop::new();
    let has_names = |output: &str| shop.compare("program", output).assert_stated_counts(output);
    split(&shop, "gcc -O2 -g ipa_ra.c");
    let cached = format!("cache/{}", build_id(&shop, "program"));
    shop.sh(&format!("mkdir -p {cached} .debug"));
    shop.sh(&format!("cp kept/program.debug {cached}/debuginfo"));
    shop.tool("rewrite stripped -o by-cache").env("DEBUGINFOD_CACHE_PATH", "cache").succeeds();
    has_names("by-cache");

    shop.sh("objcopy --strip-debug kept/program.debug mini");
    shop.sh("xz mini");
    shop.sh("objcopy --add-section .gnu_debugdata=mini.xz stripped embedded");
    shop.rewrite("embedded -o by-section");
    has_names("by-section");

    split(&shop, "gcc -O2 -g -Wl,--build-id=none ipa_ra.c");
    shop.sh("cp kept/program.debug .debug");
    shop.sh("objcopy --add-gnu-debuglink=kept/program.debug stripped");
    assert!(shop.rewrite("stripped -o by-checksum --depfile deps").stderr.contains(".debug/program.debug"));
    assert!(shop.sh("cat deps").stdout.contains(".debug/program.debug"));
    has_names("by-checksum");

    let libc = shop.tool("list /usr/lib/x86_64-linux-gnu/libc.so.6 --functions _int_malloc").succeeds();
    assert!(libc.stdout.contains("_int_malloc"), "{libc:?}");
}

#[test]
fn a_debug_file_of_another_build_is_refused() {
    for (link, cause) in [("-Wl,--build-id", "build id"), ("-Wl,--build-id=none", "checksum")] {
        let shop = Workshop::new();
        split(&shop, &format!("gcc -O2 -g {link} ipa_ra.c"));
        shop.sh("objcopy --add-gnu-debuglink=kept/program.debug stripped shipped");
        split(&shop, &format!("gcc -O1 -g {link} ipa_ra.c"));
        for (names, cause) in [("kept/program.debug", cause), ("program", "code differs"), ("ipa_ra.c", "not an ELF")] {
            let error = shop.tool(&format!("rewrite shipped -o refused --names {names}")).fails().stderr;
            assert!(error.contains(names) && error.contains(cause) && !shop.path("refused").exists(), "{error}");
        }
        shop.sh("cp kept/program.debug .");
        let warning = shop.rewrite("shipped -o out").stderr;
        assert!(warning.contains("is not used") && warning.contains("sub_0x"), "{warning}");
        let profiles = shop.run("out").profiles;
        let error = shop.tool("report --symbols program.debug").arg(profiles).fails().stderr;
        assert!(error.contains(cause), "{error}");
    }
}

/// The calls of each function that has a count, by its address.
fn calls_by_address(shop: &Workshop, output: &str, ran: &Ran) -> BTreeMap<u64, u64> {
    let map = shop.map(output);
    let address = |function: &Value| map[function["id"].as_u64().unwrap() as usize]["before"]["address"].as_u64();
    report(&ran.profiles).iter().filter_map(|function| address(function).zip(function["calls"].as_u64())).collect()
}

/// Requires that `stripped` has the counts of `program` for a share of the functions, and has few others.
fn check_without_symbols(shop: &Workshop, probe: &str, least: f64, run: &dyn Fn(&str) -> Ran) {
    let [named, nameless] = [("program", "one"), ("stripped", "two")].map(|(input, output)| {
        shop.rewrite(&format!("{input} -o {output} --probe {probe}"));
        let ran = run(output);
        assert_eq!(ran.outcome.stdout, run("program").outcome.stdout, "{input}, {probe}");
        calls_by_address(shop, output, &ran)
    });
    let same = named.iter().filter(|&(address, calls)| nameless.get(address) == Some(calls)).count();
    let others = nameless.keys().filter(|address| !named.contains_key(address)).count();
    let (all, summary) = (named.len() as f64, format!("{probe}: {same} of {}, and {others} more", named.len()));
    println!("{summary}");
    assert!(same as f64 >= least * all && others as f64 <= 0.005 * all, "{summary}");
}

#[test]
fn c_and_cpp_have_the_same_counts_without_symbols() {
    let (x86, arm) = (Workshop::new(), Workshop::aarch64(""));
    let builds = [
        (&x86, "gcc -O2 shapes.c", 1.0),
        (&x86, "clang-19 -Os -no-pie -fno-pie shapes.c", 1.0),
        (&x86, "g++ -O2 unwind.cpp", 1.0),
        (&x86, "gcc -O2 -static ipa_ra.c", 0.99),
        (&x86, "g++ -O2 -static unwind.cpp", 0.99),
        // Only a symbol shows that a part is empty, so `trace` skips the two functions that seem to share one.
        (&x86, "gcc -O2 parts.c parts.s", 0.8),
        (&x86, "gcc -O2 -fno-asynchronous-unwind-tables shapes.c", 0.95),
        (&arm, "aarch64-linux-gnu-g++ -O2 -static unwind.cpp", 0.99),
        (&arm, "aarch64-linux-gnu-gcc -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables shapes.c", 0.9),
    ];
    for (shop, build, least) in builds {
        split(shop, build);
        println!("{build}");
        for probe in ["count", "trace"] {
            check_without_symbols(shop, probe, least, &|program| shop.run(program));
        }
        shop.rewrite("stripped -o out --probe lines");
        shop.compare("program", "out");
    }
}

#[test]
fn ripgrep_has_the_same_counts_without_symbols() {
    let shop = Workshop::new();
    std::fs::copy(support::installed("ripgrep/target/release/rg"), shop.path("whole")).unwrap();
    shop.sh("strip --strip-debug whole -o program");
    shop.sh("strip whole -o stripped");
    // It fixes the seed of Rust's hash tables.
    shop.sh("gcc -O2 -shared -fPIC tally.c -o tally.so");
    let preload = [("LD_PRELOAD", "./tally.so")];
    let search = |rg: &str| shop.run_with(&format!("{rg} -j1 --no-config t_\\w+ shapes.c"), &preload);
    check_without_symbols(&shop, "count", 0.999, &search);
}

#[test]
fn data_among_the_code_is_not_taken_for_a_function() {
    let shop = Workshop::new();
    shop.write(
        "sum.c",
        "int printf(const char *, ...), t_sum_table(void); int main() { printf(\"%x\", t_sum_table()); }",
    );
    split(&shop, "gcc -O2 sum.c hidden_table.s");
    check_without_symbols(&shop, "trace", 1.0, &|program| shop.run(program));
}

#[test]
fn a_stripped_library_gives_all_of_its_functions() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 system.c -o loader");
    split(&shop, "gcc -O2 -shared -fPIC library.c");
    check_without_symbols(&shop, "count", 1.0, &|library| shop.run(&format!("loader ./{library}")));
    assert!(shop.map("two").iter().any(|function| text(&function["name"]) == "t_exported"));
}

#[test]
fn names_can_come_later() {
    let shop = Workshop::new();
    split(&shop, "g++ -O2 -g unwind.cpp");
    let named =
        |profile: &Path| shop.tool("report --format json --symbols kept/program.debug").arg(profile).succeeds().json();
    // The start-up code has no lines. Its sizes differ, since its symbols take in the padding.
    let own = |functions: &[Value]| rows(&Vec::from_iter(functions.iter().filter(|it| it["line"].is_u64()).cloned()));
    shop.rewrite("program -o whole");
    let expected = own(&report(&shop.run("whole").profiles));
    for probe in ["count", "trace", "lines"] {
        shop.rewrite(&format!("stripped -o out --probe {probe}"));
        let profiles = shop.run("out").profiles;
        assert!(report(&profiles).iter().all(|function| text(&function["name"]).starts_with("sub_0x")));
        let found = named(&profiles);
        assert!(expected.len() >= 6 && !found.to_string().contains("sub_0x"), "{found}");
        assert_eq!(own(found["functions"].as_array().unwrap()), expected, "{probe}");

        shop.tool("merge -o merged.iprof").arg(&profiles).succeeds();
        assert_eq!(own(named(&shop.path("merged.iprof"))["functions"].as_array().unwrap()), expected, "{probe}");
    }
}

#[test]
fn profiles_with_and_without_the_debug_file_are_summed_by_function() {
    let shop = Workshop::new();
    split(&shop, "g++ -O2 -g -static unwind.cpp");
    let profiles = ["", "--names kept/program.debug"].map(|names| {
        shop.rewrite(&format!("stripped -o out {names}"));
        shop.run("out").profiles
    });
    let report = shop.tool("report --format json --symbols kept/program.debug").args(profiles).succeeds().json();
    let throws = report["functions"].as_array().unwrap().iter().filter(|function| function["name"] == "t_throw");
    assert_eq!(Vec::from_iter(throws.map(|function| &function["calls"])), [200]);
}

/// What a build of `unwind.cpp` in `program` gives under `lines`, and the warnings of the rewrite.
fn coverage(shop: &Workshop, program: &str) -> (String, String) {
    let warnings = shop.rewrite(&format!("{program} -o out --probe lines")).stderr;
    (lcov(&shop.compare("program", "out").profiles), warnings)
}

#[test]
fn split_dwarf_gives_the_same_lines_and_inlined_functions() {
    // Neither packager can read what gcc writes for version 5.
    let llvm = Some("llvm-dwp-19");
    let builds = [
        ("gcc -gdwarf-5", None),
        ("gcc -gdwarf-4", Some("dwp")),
        ("clang-19 -gdwarf-5", llvm),
        ("clang-19 -gdwarf-4", llvm),
    ];
    for (build, packager) in builds {
        let shop = Workshop::new();
        shop.sh(&format!("{build} -O2 crashes.c -o program"));
        shop.rewrite("program -o out --probe lines");
        let expected = lcov(&shop.run("out").profiles);
        assert!(expected.contains("load_next"), "{expected}");
        let check = |input: &str, is_whole: bool| {
            let warnings = shop.rewrite(&format!("{input} -o out --probe lines")).stderr;
            assert_eq!(warnings.contains("crashes.dwo"), !is_whole, "{build}: {warnings}");
            assert!(!is_whole || lcov(&shop.run("out").profiles) == expected, "{build}, {input}");
        };
        shop.sh(&format!("{build} -O2 -gsplit-dwarf -c crashes.c"));
        split(&shop, "gcc crashes.o");
        check("program", true);
        let Some(packager) = packager else { continue };
        shop.sh(&format!("{packager} crashes.dwo -o kept/program.debug.dwp"));
        shop.sh("rm crashes.dwo");
        check("program", false);
        check("stripped --names kept/program.debug", true);
    }
}

#[test]
fn rusts_split_debuginfo_gives_the_same_lines() {
    let shop = Workshop::new();
    let [whole, packed, unpacked] = ["off", "packed", "unpacked"].map(|kind| {
        shop.sh(&format!("rustc -O -g -Csplit-debuginfo={kind} panics.rs -o {kind}"));
        let warnings = shop.rewrite(&format!("{kind} -o out --probe lines --functions panics::*")).stderr;
        assert!(!warnings.contains("DWARF"), "{warnings}");
        lcov(&shop.run("out").profiles)
    });
    assert!(whole.contains("\nDA:"));
    assert_eq!([&packed, &unpacked], [&whole; 2]);
}

#[test]
fn what_dwz_moved_to_a_shared_file_is_read() {
    let shop = Workshop::new();
    shop.sh("g++ -O2 -g unwind.cpp -o program");
    let (expected, _) = coverage(&shop, "program");
    shop.sh("cp program twin");
    shop.sh("dwz -m shared.debug program twin");
    assert_eq!(coverage(&shop, "program").0, expected);
    shop.sh("rm shared.debug");
    assert!(coverage(&shop, "program").1.contains("shared.debug"));
}

#[test]
fn dwarf_grows_only_by_what_describes_the_moved_code() {
    let shop = Workshop::new();
    std::fs::copy(support::installed("ripgrep/target/release/rg"), shop.path("rg")).unwrap();
    shop.sh("g++ -O2 -g -gz=zlib -static crashes.c -o compressed");
    let size = |file: &str| shop.path(file).metadata().unwrap().len();
    for input in ["rg", "compressed"] {
        shop.rewrite(&format!("{input} -o out"));
        let dwarf_size = |file: &str| {
            shop.sh(&format!("strip --strip-debug {file} -o bare"));
            size(file) - size("bare")
        };
        let (before, after) = (dwarf_size(input), dwarf_size("out"));
        // `strip` also closes the gaps before the added segments, which are a few pages.
        assert!(after < before + before / 20 + 6 * 4096, "{input}: {before} became {after}");
    }

    let sections = shop.sh("readelf -tW out").stdout;
    assert!(sections.split(".debug_info").nth(1).unwrap().lines().nth(2).unwrap().contains("COMPRESSED"), "{sections}");

    // Data that was appended stays at its offset.
    shop.sh("gcc -O2 -g crashes.c -o program");
    let input = [std::fs::read(shop.path("program")).unwrap(), b"payload".to_vec()].concat();
    std::fs::write(shop.path("appended"), &input).unwrap();
    shop.rewrite("appended -o out");
    assert!(std::fs::read(shop.path("out")).unwrap()[..input.len()].ends_with(b"payload"));
}
