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
    for (probe, least_share) in [("count", 0.995), ("hooks", 0.99)] {
        shop.rewrite(&format!("rg -o {probe} --probe {probe}"));
        let (all, skipped) = (shop.map(probe).len() as f64, shop.skipped(probe));
        assert!(all > 7000.0 && 1.0 - skipped.len() as f64 / all >= least_share, "{skipped:?}");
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
    // Hash tables are seeded anew in each run, so a few functions that probe them run more or less often.
    assert!(compared > 500 && differing.len() < 5, "{compared} ran: {differing:?}");
}
