//! Compares `lines` on an LTO release build of pulldown-cmark with `-Cinstrument-coverage` on the same input.
//! `cargo test --test report agreement -- --nocapture` prints the table in docs/coverage.md.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use serde_json::Value;
use support::{Run, command, installed, scratch, tool};

use crate::json;

/// The count of each of the program's own functions or lines, by file and line.
type Counts = BTreeMap<(String, u64), u64>;

#[test]
fn lines_agrees_with_the_compilers_coverage() {
    let (folder, project) = (scratch(), installed("pulldown-cmark").canonicalize().unwrap());
    let mut rewrite = tool(&project);
    rewrite.args(["rewrite", "target/release/pulldown-cmark", "--probe", "lines", "--functions", "pulldown_cmark::*"]);
    rewrite.arg("-o").arg(folder.path().join("probed")).succeeds();
    let mut suite = Vec::from_iter(fs::read_dir(project.join("tests/suite")).unwrap().map(|file| file.unwrap().path()));
    suite.sort();
    let suite: String = suite.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let readme = fs::read_to_string(project.join("README.md")).unwrap();

    for (name, input, flags) in
        [("One line", "# A *b*\n", "-T"), ("Its README", &readme, "-e"), ("Its test suite", &suite, "-TFSLMHG")]
    {
        let run = scratch();
        fs::write(run.path().join("input"), input).unwrap();
        let [ours, theirs] =
            [folder.path().join("probed"), project.join("target/debug/pulldown-cmark")].map(|program| {
                let mut program = command(program, &run);
                program.arg(flags).env("LLVM_PROFILE_FILE", "raw").stdin(File::open(run.path().join("input")).unwrap());
                program.succeeds().stdout
            });
        assert_eq!(ours, theirs);
        let ([functions, lines], [true_functions, true_lines]) = (by_lines(run.path()), by_llvm(run.path(), &project));

        let ran = Vec::from_iter(true_functions.iter().filter(|(_, calls)| **calls > 0));
        let among_ran = |test: &dyn Fn(u64, u64) -> bool| {
            ran.iter().filter(|(key, calls)| functions.get(key).is_some_and(|&ours| test(ours, **calls))).count()
        };
        let (seen, missed) = (among_ran(&|ours, _| ours > 0), among_ran(&|ours, _| ours == 0));
        let exact = among_ran(&|ours, theirs| ours == theirs);
        let wrong =
            Vec::from_iter(functions.iter().filter(|&(key, &calls)| calls > 0 && true_functions.get(key) == Some(&0)));
        let both =
            Vec::from_iter(lines.iter().filter_map(|(key, &count)| Some((count > 0, *true_lines.get(key)? > 0))));
        let agreed = both.iter().filter(|(ours, theirs)| ours == theirs).count();
        let share = |part: usize, all: usize| 100.0 * part as f64 / all as f64;
        println!(
            "| {name} | {seen} of {} ({:.0}%) | {} | {missed} | {:.0}% | {agreed} of {} ({:.1}%) |",
            ran.len(),
            share(seen, ran.len()),
            wrong.len(),
            share(exact, seen),
            both.len(),
            share(agreed, both.len()),
        );
        assert!(wrong.is_empty(), "wrongly called run: {wrong:?}");
        assert!(share(seen, ran.len()) >= 90.0 && both.len() > 2000 && share(agreed, both.len()) >= 97.5);
    }
}

fn add(counts: &mut Counts, file: &str, line: &Value, count: &Value) {
    if let (true, Some(line), Some(count)) = (file.starts_with("src/"), line.as_u64(), count.as_u64()) {
        *counts.entry((file.to_owned(), line)).or_default() += count;
    }
}

fn by_lines(run: &Path) -> [Counts; 2] {
    let (report, [mut functions, mut lines]) = (json(run, "."), <[Counts; 2]>::default());
    for function in report["source_functions"].as_array().unwrap() {
        add(&mut functions, function["file"].as_str().unwrap_or_default(), &function["line"], &function["calls"]);
    }
    for file in report["files"].as_array().unwrap() {
        for line in file["lines"].as_array().unwrap() {
            add(&mut lines, file["path"].as_str().unwrap(), &line["line"], &line["count"]);
        }
    }
    [functions, lines]
}

fn by_llvm(run: &Path, project: &Path) -> [Counts; 2] {
    let llvm = installed("rust/lib/rustlib/x86_64-unknown-linux-gnu/bin");
    command(llvm.join("llvm-profdata"), run).args(["merge", "raw", "-o", "merged"]).succeeds();
    let mut export = command(llvm.join("llvm-cov"), run);
    export.args(["export", "-format=lcov", "-instr-profile=merged"]).arg(project.join("target/debug/pulldown-cmark"));
    let lcov = export.succeeds().stdout;
    let [mut functions, mut lines] = <[Counts; 2]>::default();
    let (mut file, mut declared) = ("", BTreeMap::new());
    let number = |text: &str| Value::from(text.parse::<u64>().unwrap());
    for (kind, rest) in lcov.lines().filter_map(|record| record.split_once(':')) {
        match (kind, rest.split_once(',')) {
            ("SF", _) => file = Path::new(rest).strip_prefix(project).map_or("", |file| file.to_str().unwrap()),
            ("FN", Some((line, name))) => drop(declared.insert(name, number(line))),
            ("FNDA", Some((calls, name))) => add(&mut functions, file, &declared[name], &number(calls)),
            ("DA", Some((line, count))) => add(&mut lines, file, &number(line), &number(count)),
            _ => {}
        }
    }
    [functions, lines]
}
