//! Coverage of Rust, from cargo to an lcov file: tests on WASI, and a wasm-bindgen library under its JavaScript tests.

use std::collections::BTreeMap;

use support::Run;

use crate::folder::Folder;

/// The count of each line of `file` that has code, by the line's text.
fn lines(folder: &Folder, file: &str) -> BTreeMap<String, u64> {
    let [lcov, source] = ["lcov.info", file].map(|name| String::from_utf8(folder.read(name)).unwrap());
    let record = lcov.split("end_of_record").find(|record| record.contains(&format!("SF:{file}\n"))).expect(&lcov);
    let counts = record.lines().filter_map(|line| line.strip_prefix("DA:")?.split_once(','));
    let text = |number: &str| source.lines().nth(number.parse::<usize>().unwrap() - 1).unwrap().trim().to_owned();
    counts.map(|(number, count)| (text(number), count.parse().unwrap())).collect()
}

#[test]
fn rust_tests_on_wasi() {
    let folder = Folder::empty();
    std::fs::create_dir(folder.path("src")).unwrap();
    folder.write("Cargo.toml", "[package]\nname = \"collatz\"\nedition = \"2024\"\n[workspace]\n");
    let library = "
        pub fn next(number: u64) -> u64 {
            if number == 0 {
                std::process::exit(9);
            }
            if number % 2 == 0 {
                std::hint::black_box(number / 2)
            } else {
                std::hint::black_box(3 * number + 1)
            }
        }

        #[test]
        fn six_reaches_one() {
            let steps = std::iter::successors(Some(6), |&number| (number != 1).then(|| next(number)));
            assert_eq!(steps.count(), 9);
        }";
    folder.write("src/lib.rs", library);
    let mut test = folder.tool();
    test.with_cross_rust().args(["test", "--target", "wasm32-wasip1", "--probe", "lines"]);
    support::assert_has(&test.succeeds().stdout, "test six_reaches_one ... ok");
    folder.tool().with_cross_rust().args(["report", "-o", "lcov.info"]).succeeds();

    let lines = lines(&folder, "src/lib.rs");
    let expected = [
        ("if number == 0 {", 8),
        ("std::process::exit(9);", 0),
        ("std::hint::black_box(number / 2)", 6),
        ("std::hint::black_box(3 * number + 1)", 2),
    ];
    assert_eq!(expected.map(|(text, _)| (text, lines[text])), expected);
}

#[test]
fn the_library_example_under_its_javascript_tests() {
    let folder = Folder::empty();
    support::copy_folder(support::repository("examples/wasm-library"), folder.path(""));
    let mut script = folder.command("sh");
    script.arg("coverage.sh").with_cross_rust().first_on_path(support::installed("wasm-bindgen/bin"));
    let source = script.first_on_path(support::tool_path().parent().unwrap()).succeeds().stdout;
    support::assert_has(&source, "fn seconds_in");

    let lines = lines(&folder, "src/lib.rs");
    let count = |start: &str| *lines.iter().find(|(text, _)| text.starts_with(start)).expect(start).1;
    let starts = ["number = number * 10", "total +=", "return Err", "format!(\"{}m"];
    assert_eq!(starts.map(count), [5, 2, 0, 0], "{source}");
}
