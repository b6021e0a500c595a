//! Runs the `console` blocks of README.md and docs/*.md with trycmd.
//!
//! Each page runs from top to bottom in a scratch folder of its own, which holds a copy of `examples/`, `rules/` and
//! `tests/cases/`, a link to `node_modules`, and the files of `tests/docs/inputs/<page>/`. A command is a program and
//! its arguments, or `cd FOLDER`; pipes and redirections need `sh -c '…'`. Every page gets the Rust toolchain that
//! `scripts/setup` installs, so sizes are the same on every machine. Times are not, and are matched loosely.
//!
//! `PAGE=cargo cargo test --test docs` runs one page, and `TRYCMD=overwrite` writes the real output into it.

mod times;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use support::{copy_folder, installed, repository, scratch, tool_path, write_script};

#[test]
fn the_commands_of_every_page_print_what_it_shows() {
    let only = std::env::var("PAGE").ok();
    let mut pages = vec![repository("README.md")];
    pages.extend(fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path()));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.retain(|page| only.as_deref().is_none_or(|only| only == name(page)));
    assert!(!pages.is_empty(), "no page is called {only:?}");

    let failed: Vec<_> = std::thread::scope(|scope| {
        let checks: Vec<_> = pages.iter().map(|page| (page, scope.spawn(|| check(page)))).collect();
        checks.into_iter().filter_map(|(page, check)| check.join().is_err().then_some(page)).collect()
    });
    assert!(failed.is_empty(), "these pages differ from what their commands print: {failed:?}");
}

fn name(page: &Path) -> &str {
    page.file_stem().unwrap().to_str().unwrap()
}

fn check(page: &Path) {
    let text = fs::read_to_string(page).unwrap();
    if !text.contains("```console") {
        return;
    }
    let scratch = scratch();
    let root = scratch.path().canonicalize().unwrap();
    let copy = root.join(page.file_name().unwrap());
    let masked = times::mask(&text);
    fs::write(&copy, &masked).unwrap();
    // trycmd starts a page's commands in the folder of this name.
    let start = copy.with_extension("in");
    furnish(&start, name(page));
    fs::write(root.join("cwd"), start.to_str().unwrap()).unwrap();

    let mut path = vec![tool_path().parent().unwrap().to_owned(), installed("rust/bin")];
    path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    let cases = trycmd::TestCases::new();
    cases.case(&copy).env("PATH", std::env::join_paths(path).unwrap().to_str().unwrap());
    cases.env("DOCS_CWD", root.join("cwd").to_str().unwrap());
    // trycmd skips a program that it was not given, so it is given every one.
    let commands = text.lines().filter_map(|line| line.strip_prefix("$ "));
    let programs = commands.filter_map(|command| command.split(' ').find(|word| !word.contains('=')));
    for (number, program) in programs.enumerate() {
        cases.register_bin(program, launcher(root.join(format!("launch-{number}")), program));
    }
    cases.run();

    let updated = fs::read_to_string(&copy).unwrap();
    if updated != masked {
        fs::write(page, times::unmask(&updated, &masked, &text)).unwrap();
    }
}

fn furnish(folder: &Path, page: &str) {
    for part in ["examples", "rules", "tests/cases"] {
        copy_folder(repository(part), folder.join(part));
    }
    symlink(repository("node_modules"), folder.join("node_modules")).unwrap();
    let inputs = repository("tests/docs/inputs").join(page);
    if inputs.is_dir() {
        copy_folder(inputs, folder);
    }
}

/// Writes a script that runs `program` in the folder that the page's last `cd` chose.
fn launcher(script: PathBuf, program: &str) -> PathBuf {
    let action = match program {
        "cd" => r#"cd "$1" && pwd >"$DOCS_CWD""#.to_owned(),
        _ => format!(r#"exec '{program}' "$@""#),
    };
    let inherited = support::INHERITED_FROM_CARGO.join(" ");
    write_script(&script, &format!("unset {inherited}\ncd \"$(cat \"$DOCS_CWD\")\" || exit\n{action}"));
    script
}
