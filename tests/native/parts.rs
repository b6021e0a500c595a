//! Split-off parts and linkers' stubs are not functions, and do not hide the functions that they belong to.

use crate::cases::{T, check};
use crate::workshop::{Workshop, text};

fn names(shop: &Workshop, output: &str) -> Vec<String> {
    shop.map(output).iter().map(|function| text(&function["symbol"])).collect()
}

#[test]
fn warm_cold_and_empty_parts_join_their_functions() {
    let shop = Workshop::new();
    check(&shop, "gcc -O2", "parts.c parts.s", T, 0);
    assert!(names(&shop, "all").iter().all(|name| !name.contains('.')), "{:?}", names(&shop, "all"));
}

#[test]
fn what_bolt_splits_is_counted_as_before() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -c hooks.c");
    shop.sh("clang++-19 -O2 -Wl,-q unwind.cpp hooks.o -o plain");
    shop.sh("llvm-bolt-19 plain -o program --split-functions --split-strategy=randomN --split-eh --bolt-seed=1");
    assert!(shop.sh("nm program").stdout.contains(".cold."));
    shop.rewrite(&format!("program -o out --probe hooks --strict {T}"));
    shop.compare("plain", "out").assert_stated_hooks(crate::cases::ABANDONED, "BOLT");
    assert!(names(&shop, "out").iter().all(|name| !name.contains(".cold") && !name.contains(".org.")));
}

#[test]
fn stubs_are_not_functions() {
    let shop = Workshop::new();
    for build in ["gcc -O2 -fuse-ld=mold", "clang-19 -O2 -fsanitize=kcfi"] {
        check(&shop, build, "prologues.c", T, 0);
        let is_stub = |name: &str| name.contains("$plt") || name.starts_with("__cfi_");
        assert!(shop.sh("nm program").stdout.split_whitespace().any(is_stub), "{build}");
        assert!(!names(&shop, "all").iter().any(|name| is_stub(name)), "{build}");
    }
}
