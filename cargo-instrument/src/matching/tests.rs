//! Matching, on catalogs and lists that are written out here.

use std::path::Path;

use super::*;
use crate::formats::profile::catalog::{Catalog, CatalogFunction};
use crate::io::lines::Lines;
use crate::model::function::{Address, Function, FunctionId, Location, Shape};
use crate::model::names;

/// A catalog of functions, each a symbol, the hash of its code and the positions of its callees.
pub fn catalog(module: &str, build: &str, functions: &[(&str, u64, &[u32])]) -> Catalog {
    let functions = (0..).zip(functions).map(|(id, &(symbol, hash, callees))| {
        let function = Function {
            id: FunctionId(id),
            symbol: symbol.to_owned(),
            aliases: Vec::new(),
            size: 16,
            location: Location::Native { address: Address(0) },
            exported: false,
            unit: None,
        };
        let shape = Some(Shape { hash, callees: callees.iter().copied().map(FunctionId).collect() });
        CatalogFunction { shape, ..CatalogFunction::new(&function, names::demangle(symbol), String::new()) }
    });
    Catalog { module: module.to_owned(), build: build.to_owned(), functions: functions.collect(), ..Catalog::default() }
}

/// The legacy symbol of `game::NAME`.
pub fn legacy(name: &str, hash: u64) -> String {
    format!("_ZN4game{}{name}17h{hash:016x}E", name.len())
}

/// The pairs and the ambiguous functions of two builds, by position.
fn pair(old: &[(&str, u64, &[u32])], new: &[(&str, u64, &[u32])]) -> (Vec<(usize, usize)>, Vec<usize>) {
    let matching = Program::of(&catalog("app", "old", old)).pair(&Program::of(&catalog("app", "new", new)));
    let pairs = matching.pairs.iter().map(|(old, new)| (old.index(), new.index()));
    (pairs.collect(), matching.ambiguous.iter().map(|member| member.index()).collect())
}

fn rows(registry: &mut Registry, catalog: &Catalog) -> Vec<usize> {
    registry.add(catalog).iter().map(|row| row.index()).collect()
}

#[test]
fn a_unique_name_is_a_pair_whatever_its_hash_code_and_id() {
    let found =
        pair(&[(&legacy("step", 1), 1, &[]), ("gone", 2, &[])], &[("came", 2, &[]), (&legacy("step", 2), 3, &[])]);
    assert_eq!(found, (vec![(0, 1)], vec![]));
}

#[test]
fn instances_are_told_apart_by_code_and_then_by_callers() {
    let [a, b, c, d] = [1, 2, 3, 4].map(|hash| legacy("get", hash));
    assert_eq!(pair(&[(&a, 1, &[]), (&b, 2, &[])], &[(&c, 2, &[]), (&d, 1, &[])]).0, [(0, 1), (1, 0)]);
    let old = [(&a[..], 1, &[][..]), (&b, 1, &[]), ("left", 2, &[0]), ("right", 3, &[1])];
    let new = [(&c[..], 1, &[][..]), (&d, 1, &[]), ("left", 2, &[1]), ("right", 3, &[0])];
    assert_eq!(pair(&old, &new).0, [(0, 1), (1, 0), (2, 2), (3, 3)]);
}

#[test]
fn order_is_no_evidence_and_neither_is_being_left_over() {
    let [a, b, c, d] = [1, 2, 3, 4].map(|hash| legacy("get", hash));
    assert_eq!(pair(&[(&a, 1, &[]), (&b, 1, &[])], &[(&c, 1, &[]), (&d, 1, &[])]), (vec![], vec![0, 1]));
    assert_eq!(pair(&[(&a, 1, &[]), (&b, 2, &[])], &[(&c, 1, &[]), (&d, 3, &[])]), (vec![(0, 0)], vec![1]));
}

#[test]
fn a_nameless_wasm_function_is_paired_by_its_code() {
    let [first, second] = ["wasm-function[0]", "wasm-function[1]"];
    assert_eq!(pair(&[(first, 1, &[]), (second, 2, &[])], &[(first, 2, &[]), (second, 1, &[])]).0, [(0, 1), (1, 0)]);
}

#[test]
fn selections_of_one_build_are_joined_by_id() {
    let twin = legacy("twin", 1);
    let whole = catalog("app", "one", &[(&twin, 1, &[]), (&twin, 1, &[]), ("main", 2, &[])]);
    let part = |kept: &[usize]| Catalog {
        module: format!("app{kept:?}"),
        functions: kept.iter().map(|&index| whole.functions[index].clone()).collect(),
        ..whole.clone()
    };
    let mut registry = Registry::default();
    assert_eq!(rows(&mut registry, &part(&[0, 2])), [0, 1]);
    assert_eq!(rows(&mut registry, &part(&[1, 2])), [2, 1]);
    assert_eq!(rows(&mut registry, &whole), [0, 2, 1]);
}

#[test]
fn one_build_that_is_numbered_in_two_ways_is_joined_by_name() {
    let mut registry = Registry::default();
    let with_stub = catalog("app", "one", &[("stub", 1, &[]), ("step", 2, &[]), ("main", 3, &[])]);
    assert_eq!(rows(&mut registry, &with_stub), [0, 1, 2]);
    assert_eq!(rows(&mut registry, &catalog("app", "one", &[("step", 2, &[]), ("main", 3, &[])])), [1, 2]);
}

#[test]
fn programs_share_library_code_and_keep_their_own_main() {
    let mut registry = Registry::default();
    let one = catalog("one", "1", &[("main", 1, &[]), ("memcpy", 2, &[]), (&legacy("step", 1), 3, &[])]);
    let two = catalog("two", "2", &[("main", 4, &[]), ("memcpy", 2, &[]), (&legacy("step", 2), 5, &[])]);
    assert_eq!(rows(&mut registry, &one), [0, 1, 2]);
    assert_eq!(rows(&mut registry, &two), [3, 1, 2]);
    assert_eq!(rows(&mut registry, &catalog("two", "3", &[("main", 6, &[])])), [3]);
}

#[test]
fn two_compared_files_are_one_program_whatever_they_are_called() {
    let [mut old, mut new] = [Registry::default(), Registry::default()];
    old.add(&catalog("before", "1", &[("main", 1, &[]), ("gone", 2, &[])]));
    new.add(&catalog("after", "2", &[("came", 2, &[]), ("main", 3, &[])]));
    assert_eq!(new.counterparts(&old).raw, [Some(RowId::new(1)), None]);
}

#[test]
fn a_function_that_is_ambiguous_has_every_namesake_as_a_candidate() {
    let [a, b, c, d] = [1, 2, 3, 4].map(|hash| legacy("get", hash));
    let mut registry = Registry::default();
    registry.add(&catalog("counted", "1", &[(&a, 1, &[]), (&b, 1, &[]), ("main", 2, &[])]));
    let build = catalog("traced", "2", &[("main", 3, &[]), (&c, 1, &[]), (&d, 1, &[]), ("came", 4, &[])]);
    let candidates = registry.candidates(&Program::of(&build));
    let candidates: Vec<Vec<_>> = candidates.iter().map(|rows| rows.iter().map(|row| row.index()).collect()).collect();
    assert_eq!(candidates, [vec![2], vec![0, 1], vec![0, 1], vec![]]);
}

#[test]
fn a_path_rule_pairs_what_moved_and_leaves_what_stayed() {
    let list = |text| Inventory::of_list(Lines::new(text, Path::new("list")));
    let old = list("_ZN4game4phys5solve17h0000000000000001E\n_ZN4game4draw17h0000000000000001E\n");
    let new = list("_ZN4game7physics5solve17h0000000000000002E\n_ZN4game4draw17h0000000000000001E\n");
    assert_eq!(between(&old, &new, &mut Rules::default()).unmatched.len(), 1);
    let outcome = between(&old, &new, &mut Rules::parse("game::phys game::physics\n", Path::new("rules")).unwrap());
    assert_eq!((outcome.renamed, outcome.unchanged), (1, 1));
    assert_eq!(names::demangle(&outcome.pairs[0].1), "game::physics::solve");
}
