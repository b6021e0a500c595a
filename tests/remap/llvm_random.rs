//! Random profiles, merged by us and by llvm-profdata, give the same text.

use std::fmt::Write;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use support::Run;

use crate::Folder;

const NAMES: [&str; 6] = ["main", "_Z3fooi", "a.c;helper", "Zed", "b", "f.llvm.12"];

fn name() -> impl Strategy<Value = &'static str> + Clone {
    prop::sample::select(&NAMES[..])
}

fn count() -> impl Strategy<Value = u64> + Clone {
    prop_oneof![4 => Just(0), 10 => 0..4u64, 4 => 0..1_000_000u64, 1 => Just(u64::MAX / 3)]
}

/// The hash fixes how many counters and value sites a function has, as it does in a compiler.
fn instrumentation() -> impl Strategy<Value = String> {
    let values = (vec(count(), 3), btree_map(name(), count(), 0..4), btree_map(0..9u64, count(), 0..4));
    btree_map((name(), 1..4usize), values, 1..8).prop_map(|records| {
        let mut text = ":ir\n".to_owned();
        for ((name, hash), (counters, targets, sizes)) in records {
            writeln!(text, "{name}\n{hash}\n{hash}").unwrap();
            counters[..hash].iter().for_each(|count| writeln!(text, "{count}").unwrap());
            if hash > 1 {
                writeln!(text, "2\n0\n2\n0\n{}", targets.len()).unwrap();
                targets.iter().for_each(|(target, count)| writeln!(text, "{target}:{count}").unwrap());
                writeln!(text, "1\n1\n{}", sizes.len()).unwrap();
                sizes.iter().rev().for_each(|(size, count)| writeln!(text, "{size}:{count}").unwrap());
            }
        }
        text
    })
}

/// Lines without their indent.
fn sample_body(depth: u32) -> BoxedStrategy<Vec<String>> {
    let location = prop::sample::select(&["1", "2", "2.1", "10", "3.0"][..]);
    let line = (location.clone(), count(), btree_set(name(), 0..3), count()).prop_map(|(at, count, targets, calls)| {
        vec![format!("{at}: {count}{}", targets.iter().map(|name| format!(" {name}:{calls}")).collect::<String>())]
    });
    let entry = match depth {
        0 => line.boxed(),
        _ => {
            let inlined = (location, name(), count(), sample_body(depth - 1)).prop_map(|(at, name, total, body)| {
                [format!("{at}: {name}:{total}")]
                    .into_iter()
                    .chain(body.iter().map(|line| format!(" {line}")))
                    .collect()
            });
            prop_oneof![line, inlined].boxed()
        }
    };
    vec(entry, 0..4).prop_map(|entries| entries.concat()).boxed()
}

fn samples() -> impl Strategy<Value = String> {
    vec((name(), count(), count(), sample_body(2)), 1..5).prop_map(|functions| {
        let mut text = String::new();
        for (name, total, head, body) in functions {
            writeln!(text, "{name}:{total}:{head}").unwrap();
            body.iter().for_each(|line| writeln!(text, " {line}").unwrap());
        }
        text
    })
}

fn assert_same(profiles: &[(u64, String)], flags: &str) {
    let folder = Folder::with(&[("remap", "main b\nb Zed\n_Z3fooi fresh\nmain ignored\n")]);
    let mut arguments = format!("merge --text {flags} -o -");
    for (place, (weight, text)) in profiles.iter().enumerate() {
        folder.write(&place.to_string(), text);
        write!(arguments, " --weighted-input={weight},{place}").unwrap();
    }
    let theirs = folder.run(&format!("llvm-profdata-19 {arguments} -j=1")).succeeds().stdout;
    assert_eq!(folder.tool(&arguments).succeeds().stdout, theirs);
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 100, ..Config::default() })]

    #[test]
    fn instrumentation_profiles(profiles in vec((1..4u64, instrumentation()), 1..4), sparse: bool) {
        assert_same(&profiles, if sparse { "--sparse" } else { "" });
    }

    #[test]
    fn sample_profiles(profiles in vec((1..4u64, samples()), 1..4), remap: bool) {
        assert_same(&profiles, if remap { "--sample -r remap" } else { "--sample" });
    }
}
