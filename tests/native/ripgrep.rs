//! A real program with every function selected.

use std::collections::BTreeMap;

use crate::workshop::{Workshop, report};

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn ripgrep_searches_as_before_and_its_counts_equal_its_hooks() {
    let shop = Workshop::new();
    std::fs::copy(support::installed("ripgrep/target/release/rg"), shop.path("rg")).unwrap();
    support::copy_folder(support::installed("ripgrep/crates"), shop.path("sources"));
    shop.sh("gcc -O2 -shared -fPIC tally.c -o tally.so");
    let search = |program: &str, threads: u32| {
        let line = format!("{program} -j{threads} --no-config --no-ignore -n fn\\s+\\w+_(path|file) sources");
        shop.run_with(&line, &[("LD_PRELOAD", "./tally.so")])
    };
    let expected = search("rg", 1).outcome.stdout;
    assert!(expected.lines().count() > 5);
    for (probe, without_caller) in [("count", None), ("hooks", Some("_start"))] {
        shop.rewrite(&format!("rg -o {probe} --probe {probe}"));
        assert!(shop.map(probe).len() > 7000);
        // Whether padding follows a function of one byte depends on the compiler's version.
        let (one_byte, others): (Vec<_>, Vec<_>) =
            shop.skipped(probe).into_iter().partition(|(_, reason)| reason.contains("its one byte"));
        assert!(one_byte.len() <= 2, "{one_byte:?}");
        assert_eq!(Vec::from_iter(others.iter().map(|(name, _)| name.as_str())), without_caller.as_slice());
        assert_eq!(sorted(&search(probe, 4).outcome.stdout), sorted(&expected), "{probe}");
    }

    let map = shop.map("hooks");
    let hooked = search("hooks", 1).outcome.stderr;
    let numbers = hooked.lines().map(|line| line.split(' ').map(|word| word.parse().unwrap()).collect::<Vec<u64>>());
    let hooked: BTreeMap<u64, (u64, u64)> = numbers.map(|line| (line[0], (line[1], line[2]))).collect();
    let (mut compared, mut differing) = (0, Vec::new());
    for function in report(&search("count", 1).profiles) {
        let mapped = &map[function["id"].as_u64().unwrap() as usize];
        let (enters, exits) = hooked.get(&mapped["before"]["address"].as_u64().unwrap()).copied().unwrap_or_default();
        assert_eq!(enters, exits, "{mapped}");
        compared += u64::from(enters != 0);
        if mapped["status"] == "instrumented" && function["calls"] != enters {
            differing.push((function["name"].clone(), function["calls"].clone(), enters));
        }
    }
    assert_eq!(differing, []);
    assert!(compared > 700, "only {compared} functions ran");
}
