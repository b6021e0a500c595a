//! Holds the source to the layers that docs/architecture.md describes.

mod sources;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use sources::{Module, Sources};
use support::repository;

/// From the top down. A folder imports only from the rows below its own.
const ROWS: [&[&str]; 6] =
    [&["cli"], &["build"], &["instrument", "analyse"], &["rewrite", "matching"], &["formats"], &["model", "io"]];

fn tool() -> Sources {
    Sources::read(&repository("cargo-instrument/src"))
}

fn row(folder: &str) -> usize {
    ROWS.iter().position(|row| row.contains(&folder)).unwrap_or_else(|| panic!("`{folder}` belongs to no layer"))
}

#[test]
fn the_top_of_the_source_holds_the_layers_and_nothing_else() {
    let found: BTreeSet<_> = std::fs::read_dir(repository("cargo-instrument/src"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    let expected: BTreeSet<_> = ROWS.concat().into_iter().chain(["lib.rs"]).map(String::from).collect();
    assert_eq!(found, expected);
}

#[test]
fn imports_only_run_downward() {
    let upward: Vec<_> = (tool().imports().into_iter())
        .filter(|(from, to)| match (from.first(), to.first()) {
            (Some(from), Some(to)) => from != to && row(to) <= row(from),
            _ => false,
        })
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let runtime = Sources::read(&repository("cargo-instrument/runtime"));
    let found: Vec<_> = [tool(), runtime].iter().flat_map(|sources| circles(&sources.imports())).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn only_the_command_line_prints() {
    let prints = |path: &[String]| match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["indicatif", "ProgressBar" | "MultiProgress", ..] => true,
        [.., "io" | "anstream", "stdout" | "stderr"] => true,
        [.., name] => ["print", "println", "eprint", "eprintln", "dbg"].iter().any(|it| name == format!("{it}!")),
        [] => false,
    };
    let sources = tool();
    // `io::files` writes an output whose name is `-` to stdout.
    let below =
        sources.files.iter().filter(|(module, _)| !module.starts_with(&["cli".into()]) && **module != ["io", "files"]);
    let found: BTreeSet<_> = below
        .flat_map(|(module, file)| file.paths.iter().filter(|path| prints(path)).map(move |path| (module, path)))
        .map(|(module, path)| format!("{} uses {}", module.join("::"), path.join("::")))
        .collect();
    assert!(found.is_empty(), "{found:#?}");
}

/// The shortest circle through each file that is on one. A file may use what the `mod.rs` files above it define.
fn circles(imports: &BTreeSet<(Module, Module)>) -> BTreeSet<String> {
    let mut direct: BTreeMap<&Module, Vec<&Module>> = BTreeMap::new();
    for (from, to) in imports.iter().filter(|(from, to)| !from.starts_with(to)) {
        direct.entry(from).or_default().push(to);
    }
    let shortest = |start: &Module| {
        let (mut reached, mut routes) = (BTreeSet::new(), VecDeque::from([vec![start]]));
        while let Some(mut route) = routes.pop_front() {
            let next = direct.get(route[route.len() - 1]).map_or(&[][..], Vec::as_slice);
            if next.contains(&start) {
                // Every file on the circle then spells it the same way.
                let first = (0..route.len()).min_by_key(|&index| route[index])?;
                route.rotate_left(first);
                return Some(Vec::from_iter(route.iter().map(|file| file.join("::"))).join(" -> "));
            }
            routes.extend(next.iter().filter(|&&file| reached.insert(file)).map(|file| [&route[..], &[file]].concat()));
        }
        None
    };
    direct.keys().filter_map(|file| shortest(file)).collect()
}
