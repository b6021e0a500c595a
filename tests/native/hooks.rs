//! Where hooks come from, and what they are given.

use support::Run;

use crate::cases::T;
use crate::workshop::{Workshop, text};

#[test]
fn the_calls_equal_those_of_finstrument_functions() {
    let shop = Workshop::new();
    shop.sh("gcc -shared -fPIC sequence.c -o sequence.so");
    let startup = "_init _fini _start *_tm_clones frame_dummy __do_global_dtors_aux __clang_call_terminate";
    let excluded: String = startup.split(' ').map(|name| format!(" --exclude-functions {name}")).collect();
    let builds =
        [("gcc", "shapes.c"), ("clang-19", "shapes.c"), ("clang++-19", "unwind.cpp"), ("gfortran", "solver.f90")];
    for (compiler, source) in builds {
        shop.sh(&format!("{compiler} -O0 -rdynamic -finstrument-functions {source} -o compiled"));
        shop.sh(&format!("{compiler} -O0 -rdynamic {source} -o program"));
        shop.rewrite(&format!("program -o out --probe hooks {excluded}"));
        let [expected, found] =
            ["compiled", "out"].map(|name| shop.run_with(name, &[("LD_PRELOAD", "./sequence.so")]).outcome);
        assert!(expected.stderr.lines().count() > 200, "{compiler}: {expected:?}");
        let difference = expected.stderr.lines().zip(found.stderr.lines()).find(|(expected, found)| expected != found);
        assert!(expected == found, "{compiler}: {difference:?}");
    }
}

#[test]
fn hooks_come_from_a_linked_or_preloaded_library() {
    let shop = Workshop::new();
    let renamed = "-D__cyg_profile_func_enter=on_enter -D__cyg_profile_func_exit=on_leave";
    shop.sh(&format!("gcc -O2 -shared -fPIC {renamed} hooks.c -o libhooks.so"));
    let rewrite = format!("program -o out --hooks-enter on_enter --hooks-exit on_leave {T}");
    for link in ["-pie", "-no-pie", "-fuse-ld=lld", "-Wl,--hash-style=sysv"] {
        shop.sh(&format!("clang-19 -O2 {link} shapes.c -o program"));
        assert!(shop.rewrite(&rewrite).stderr.contains("`on_enter` is not defined in this file"));
        shop.sh("strip out");
        shop.run_with("out", &[("LD_PRELOAD", "./libhooks.so")]).assert_stated_hooks(0, link);
        let missing = shop.run("out").outcome;
        assert!(missing.status.code() == Some(127) && missing.stderr.contains("undefined symbol: on_"), "{missing:?}");
    }
    shop.sh("gcc -O2 shapes.c -Wl,--no-as-needed,-rpath,$ORIGIN -L. -lhooks -o program");
    shop.rewrite(&rewrite);
    shop.compare("program", "out").assert_stated_hooks(0, "linked");
}

#[test]
fn a_static_program_without_the_hook_is_refused() {
    let shop = Workshop::new();
    shop.sh("gcc -static ipa_ra.c -o program");
    let error = shop.tool("rewrite program -o out --probe hooks").fails().stderr;
    assert!(error.contains("`__cyg_profile_func_enter` is not defined"), "{error}");
}

#[test]
fn either_hook_works_alone() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 ipa_ra.c hooks.c -o program");
    shop.rewrite(&format!("program -o out --probe hooks --hooks-exit= {T}"));
    assert_eq!(shop.compare("program", "out").hook_calls()[..2], [100, 0]);
    shop.rewrite(&format!("program -o out --probe hooks --hooks-enter= {T}"));
    assert_eq!(shop.compare("program", "out").hook_calls()[..2], [0, 100]);
}

pub fn check_logger(shop: &Workshop, compiler: &str) {
    shop.sh(&format!("{compiler} -O2 logged.c -o program"));
    let labels = "--label outer=t_work --label inner=t_helper --functions t_*";
    shop.rewrite(&format!("program -o out --logger-name by_id {labels}"));
    let map = shop.map("out");
    let id = |name: &str| &map.iter().find(|function| function["name"] == name).unwrap()["id"];
    let names = support::read_json(shop.path("out.labels.json"));
    let logged = shop.compare("program", "out").outcome.stderr;
    let named = logged
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(id, label)| format!("{id} {}\n", text(&names[label])));
    let expected = format!("{} outer\n{} inner\n", id("t_work"), id("t_helper"));
    assert_eq!(named.collect::<String>(), expected);
    shop.rewrite(&format!("program -o out --logger-name by_text --labels-in-data {labels}"));
    assert_eq!(shop.compare("program", "out").outcome.stderr, expected);
}

#[test]
fn the_logger_gets_ids_and_labels_and_does_not_recurse() {
    check_logger(&Workshop::new(), "gcc");
}

#[test]
fn a_hook_may_use_a_static_c_library_in_new_threads() {
    let shop = Workshop::new();
    let hook = "#include <stdio.h>\nvoid enter(void *f, void *s) { char text[32]; snprintf(text, 32, \"%f\", 0.5); }";
    shop.write("formats.c", hook);
    shop.sh("g++ -O2 -static -pthread timed.cpp -x c formats.c -o program");
    shop.rewrite("program -o out --hooks-enter enter");
    shop.compare("program", "out");
}

#[test]
fn a_rust_hook_may_print_with_every_function_selected() {
    let shop = Workshop::new();
    for options in ["", "-O", "-O -Csymbol-mangling-version=v0 -Ctarget-feature=+crt-static"] {
        shop.sh(&format!("rustc --edition 2024 {options} printing.rs -o program"));
        shop.rewrite("program -o out --hooks-enter on_enter --hooks-exit on_exit");
        assert!(shop.skipped("out")["std::io::stdio::_print"].contains("re-entered"));
        let outcome = shop.sh("timeout 60 ./out");
        let printed = outcome.stdout + &outcome.stderr;
        for (text, times) in [("enter true", 3), ("exit true", 3), ("first ", 1), ("second ", 1), ("third ", 1)] {
            assert_eq!(printed.matches(text).count(), times, "{options}: {text}");
        }
    }
}

#[test]
fn a_real_test_suite_passes_with_every_function_hooked() {
    let shop = Workshop::new();
    let source = support::installed("smallvec/src/lib.rs");
    shop.command("rustc --test --edition 2018 --cap-lints allow -o suite").arg(source).succeeds();
    shop.sh("gcc -O2 -shared -fPIC tally.c -o tally.so");
    shop.rewrite("suite -o hooked --probe hooks");
    assert!(shop.skipped("hooked").len() < 5);
    let outcome = shop.run_with("hooked", &[("LD_PRELOAD", "./tally.so")]).outcome;
    assert!(outcome.status.success() && outcome.stdout.contains("should panic ... ok"), "{}", outcome.stdout);
    assert!(outcome.stderr.lines().count() > 1000, "few functions called the hooks");
}
