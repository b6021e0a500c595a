//! Sums of our own profiles, on catalogs that are written out here.

use std::sync::Arc;

use super::ours::Sum;
use crate::formats::llvm::warnings::Warnings;
use crate::formats::profile::catalog::Catalog;
use crate::formats::profile::{Profile, Record};
use crate::formats::renames::Renames;
use crate::matching::tests::{catalog, legacy};

/// Adds up runs, each a weight, a catalog and its calls.
fn sum(runs: &[(u64, &Catalog, &[u64])]) -> (Vec<Record>, Warnings) {
    let (mut sum, mut warnings) = (Sum::default(), Warnings::default());
    for &(weight, catalog, calls) in runs {
        let record = Record::of_calls(Arc::new(catalog.clone()), calls.to_vec());
        sum.add(Profile { records: vec![record], ..Profile::default() }, weight, &Renames::default(), &mut warnings);
    }
    (sum.finish(&Renames::default(), &mut warnings).unwrap().records, warnings)
}

fn calls(record: &Record) -> Vec<(&str, Option<u64>)> {
    record.functions().map(|(function, calls)| (function.name.as_str(), calls)).collect()
}

#[test]
fn counts_are_weighted_and_saturate_with_a_warning() {
    let app = catalog("app", "1", &[("small", 1, &[]), ("large", 2, &[])]);
    let (records, warnings) = sum(&[(3, &app, &[2, u64::MAX / 2]), (1, &app, &[1, 1])]);
    assert_eq!(calls(&records[0]), [("small", Some(7)), ("large", Some(u64::MAX))]);
    assert_eq!(Vec::from_iter(warnings.by_problem.into_values().flatten()), ["large"]);
}

#[test]
fn the_last_build_gives_the_ids_and_callees_follow_them() {
    let old = catalog("app", "1", &[("gone", 1, &[1]), (&legacy("step", 1), 2, &[])]);
    let new = catalog("app", "2", &[(&legacy("step", 2), 3, &[]), ("came", 4, &[0])]);
    let (records, _) = sum(&[(1, &old, &[1, 2]), (1, &new, &[10, 20])]);
    assert_eq!(calls(&records[0]), [("game::step", Some(12)), ("came", Some(20)), ("gone", Some(1))]);
    let Catalog { build, functions, .. } = &*records[0].catalog;
    assert_eq!(functions[0].symbol, legacy("step", 2));
    assert_eq!(functions[2].shape.as_ref().unwrap().callees, [functions[0].id]);
    assert_ne!(build, "2", "the ids are not those of any one build");
}

#[test]
fn a_function_that_one_build_skipped_is_not_called_unused() {
    let old = catalog("app", "1", &[("idle", 1, &[]), ("busy", 2, &[])]);
    let mut new = Catalog { build: "2".to_owned(), ..old.clone() };
    new.functions.iter_mut().for_each(|function| function.skipped = Some("too small".to_owned()));
    for runs in [[(1, &old, &[0, 5][..]), (1, &new, &[0, 0])], [(1, &new, &[0, 0]), (1, &old, &[0, 5])]] {
        assert_eq!(calls(&sum(&runs).0[0]), [("idle", None), ("busy", Some(5))]);
    }
}

#[test]
fn programs_stay_apart_however_much_library_code_they_share() {
    let program = |name, main| catalog(name, name, &[("main", main, &[]), ("malloc", 1, &[]), ("free", 2, &[])]);
    let (records, _) = sum(&[(1, &program("one", 3), &[1, 2, 2]), (1, &program("two", 4), &[1, 5, 5])]);
    assert_eq!(Vec::from_iter(records.iter().map(|record| &record.calls[..])), [[1, 2, 2], [1, 5, 5]]);
}
