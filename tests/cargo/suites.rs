//! nextest, benchmarks, doctests, and the code that no test calls.

use support::{Run, assert_has, assert_has_all};

use crate::project::{Project, assert_lacks};

#[test]
fn nextest_gives_one_report_and_takes_its_own_arguments() {
    let project = Project::new("app");
    let nextest = |line: &str| {
        let mut command = project.cargo(&format!("instrument nextest {line}"));
        command.first_on_path(support::installed("ci/bin"));
        command
    };
    assert_has_all(&nextest("").succeeds().stderr, &["3 tests run: 3 passed", "app::step"]);
    assert_eq!(project.calls("app::step"), 1 + 10 + 100 + 10_000);

    project.append(".config/nextest.toml", "[profile.ci]\nretries = 2\n");
    let line = "run -j 1 --profile ci -E test(unit) --cargo-profile test --lib --no-fail-fast -o out.csv -- --skip x";
    let failed = nextest(line).env("FAIL_UNIT", "").outcome();
    assert_eq!(failed.status.code(), Some(100));
    assert_lacks(&failed.stderr, "Compiling");
    assert_eq!(project.calls("app::step"), 3);
    assert_has(&String::from_utf8_lossy(&project.read("out.csv")), "app::step");
    assert_has(&nextest("--archive-file x").fails().stderr, "cannot be used");
}

#[test]
fn benchmarks_run_in_the_bench_profile_and_spare_criterions_baseline() {
    let project = Project::new("app");
    project.append("Cargo.toml", "[[bench]]\nname = 'speed'\nharness = false\n");
    let print =
        r#"println!("{:?} {}", Vec::from_iter(std::env::args().skip(1)), std::env::var("CRITERION_HOME").unwrap())"#;
    project.append("benches/speed.rs", &format!("fn main() {{ app::steps(42); {print} }}"));
    let refused = project.cargo("instrument run --bench speed").fails().stderr;
    assert_has(&refused, "cargo instrument bench");
    assert_lacks(&refused, "Compiling");

    let bench = project.cargo("instrument bench --bench speed fast -- --test").succeeds();
    assert_has_all(&bench.stdout, &[r#"["--bench", "fast", "--test"]"#, "target/instrument/criterion"]);
    assert_has(&bench.stderr, "target/release/instrumented/deps/speed-");
    assert_eq!(project.calls("app::step"), 42);
}

fn library(edition: &str, source: &str) -> Project {
    let project = Project::empty();
    project.append("Cargo.toml", &format!("[package]\nname = 'shapes'\nedition = '{edition}'\n"));
    project.append("src/lib.rs", source);
    project
}

#[test]
fn doctests_count_and_untested_functions_are_listed() {
    let source = "/// ```\n/// shapes::documented(1_u8);\n/// ```\n/// ```should_panic\n/// shapes::documented(2_u8); panic!();\n/// ```
        pub fn documented<T>(value: T) -> T { value }
        pub fn tested() {}
        pub fn untested() {}
        #[inline] pub fn untested_inline() {}
        #[test] fn test() { tested() }";
    // From 2024 on, doctests share a binary that starts itself again for each.
    for (edition, probe) in [("2021", "count"), ("2024", "lines")] {
        let project = library(edition, source);
        let report = project.cargo(&format!("instrument test --probe {probe}")).succeeds().stderr;
        assert_lacks(&report, "in the same process");
        let (_, never_ran) = report.split_once("Never ran").expect(&report);
        assert_has_all(never_ran, &["shapes::untested\n", "shapes::untested_inline\n"]);
        assert_eq!(
            ["documented", "tested", "untested"].map(|name| project.calls(&format!("shapes::{name}"))),
            [2, 1, 0]
        );
        assert!(!project.path("target/debug/deps").exists());

        assert_lacks(&project.cargo(&format!("instrument test --doc --probe {probe}")).succeeds().stdout, "test test");
        assert_eq!(project.calls("shapes::documented"), 2);
    }
}

#[test]
fn nextest_lists_the_functions_of_a_library_without_unit_tests() {
    let project = library("2024", "pub fn untested() {}");
    project.append("tests/other.rs", "#[test] fn test() {}");
    project.cargo("instrument nextest").first_on_path(support::installed("ci/bin")).succeeds();
    assert_eq!(project.calls("shapes::untested"), 0);
}

#[test]
fn dead_code_that_does_not_link_is_left_out_with_a_warning() {
    let source = r#"unsafe extern "C" { safe fn absent(); } pub fn untested() { absent() } #[test] fn test() {}"#;
    let project = library("2024", source);
    assert_has(&project.cargo("instrument test --lib").succeeds().stderr, "does not link with its uncalled functions");
    assert_eq!(project.calls("shapes::test"), 1);
}

#[test]
fn the_coverage_of_a_real_crate_is_near_that_of_cargo_llvm_cov() {
    let project = Project::empty();
    support::copy_folder(support::installed("semver"), &project.root);
    let percentage = |line: &str| {
        let mut cargo = project.cargo(&format!("{line} --offline --tests"));
        // That toolchain has llvm-cov.
        cargo.with_cross_rust().first_on_path(support::installed("ci/bin")).succeeds();
        let lcov = String::from_utf8(project.read("lcov.info")).unwrap();
        let sum = |key| lcov.lines().filter_map(|line| line.strip_prefix(key)?.parse::<f64>().ok()).sum::<f64>();
        println!("{line}: {} of {} lines", sum("LH:"), sum("LF:"));
        100.0 * sum("LH:") / sum("LF:")
    };
    let theirs = percentage("llvm-cov --lcov --output-path lcov.info");
    let ours = percentage("instrument test --probe lines -o lcov.info");
    assert!((ours - theirs).abs() <= 3.0, "{ours} against {theirs}");
    assert_eq!(percentage("instrument nextest --probe lines -o lcov.info"), ours);
}

#[test]
fn actionlint_accepts_the_workflow_in_the_docs() {
    let page = std::fs::read_to_string(support::repository("docs/ci.md")).unwrap();
    let project = Project::empty();
    project.append("workflow.yml", page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    support::command(support::installed("ci/bin/actionlint"), &project.root).arg("workflow.yml").succeeds();
}
