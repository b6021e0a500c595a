//! One switch runs an existing CTest suite on instrumented code.

use support::{Run, assert_has, assert_has_all, repository};

use crate::cmake::Build;
use crate::common::{append, calls, instrumented, write};

/// Its tests reach the library directly, through a script, and through a path that is compiled in.
fn project() -> Build {
    Build::new(|root| {
        let top = "cmake_minimum_required(VERSION 3.10)\nproject(suite C)\nenable_testing()\n";
        write(root.join("CMakeLists.txt"), format!("{top}add_subdirectory(lib)\nadd_subdirectory(tests)\n"));
        write(
            root.join("lib/CMakeLists.txt"),
            "add_library(work SHARED work.c)\nset_target_properties(work PROPERTIES VERSION 1.2)\n",
        );
        write(
            root.join("lib/work.c"),
            "int work(int n) {\n  if (n < 0)\n    return 1;\n  return 0;\n}\nvoid idle(void) {}\n",
        );
        write(root.join("tests/direct.c"), "int work(int); int main(void) { return work(1); }");
        write(
            root.join("tests/spawns.c"),
            "#include <unistd.h>\nint main(void) { return execl(DIRECT, DIRECT, NULL); }",
        );
        let tests = r#"
            add_executable(direct direct.c)
            target_link_libraries(direct work)
            add_executable(spawns spawns.c)
            target_compile_definitions(spawns PRIVATE "DIRECT=\"$<TARGET_FILE:direct>\"")
            add_test(NAME direct COMMAND direct WORKING_DIRECTORY /)
            add_test(NAME script COMMAND sh -c "'$<TARGET_FILE:direct>'")
            add_test(NAME spawns COMMAND spawns)
        "#;
        write(root.join("tests/CMakeLists.txt"), tests);
        root.to_owned()
    })
}

fn ctest(project: &Build, arguments: &[&str]) -> String {
    project.command("ctest").args(["-C", "Debug", "--test-dir"]).arg(&project.binary).args(arguments).succeeds().stdout
}

fn report(project: &Build) -> std::process::Command {
    let mut cmake = project.command("cmake");
    cmake.arg("--build").arg(&project.binary).args(["--target", "instrument_report"]);
    cmake
}

fn switch() -> String {
    format!("-DCMAKE_PROJECT_INCLUDE={}", repository("rules/cmake/CargoInstrumentTests.cmake").display())
}

#[test]
fn an_unchanged_project_is_counted_and_reported() {
    for generator in ["Unix Makefiles", "Ninja Multi-Config"] {
        let project = project();
        project.configure(generator).args([&switch(), "-DCARGO_INSTRUMENT_TESTS_OPTIONS=PROBE;lines"]).succeeds();
        assert_eq!(project.build(&[]), (3, true));
        assert_eq!(project.build(&[]), (0, false));
        assert_has(&report(&project).fails().stderr, "Run ctest first");

        // The report is of the last run that ran anything.
        for arguments in [&["-j3"][..], &[], &["-N"]] {
            ctest(&project, arguments);
        }
        assert_has_all(&report(&project).succeeds().stdout, &["lib/work.c:1", "Never ran"]);
        let lcov = std::fs::read_to_string(project.binary.join("instrument/lcov.info")).unwrap();
        assert_has_all(&lcov, &["SF:lib/work.c\n", "FNDA:3,work\n", "FNDA:0,idle\n", "DA:2,3\nDA:3,0\nDA:4,3\n"]);
        assert!(project.binary.join("instrument/report.html").exists());

        project.configure(generator).arg("-DCARGO_INSTRUMENT_REPORT_FLAGS=--fail-under-lines;100").succeeds();
        assert_has(&report(&project).fails().stderr, "under 100%");
    }
}

#[test]
fn a_project_with_the_rules_keeps_its_settings_and_can_switch_back() {
    let project = project();
    let rules = format!("include(\"{}\")\n", repository("rules/cmake/CargoInstrument.cmake").display());
    append(project.source.join("lib/CMakeLists.txt"), &format!("{rules}instrument_target(work FUNCTIONS work)\n"));
    append(project.source.join("tests/CMakeLists.txt"), "instrument_target(direct FUNCTIONS main)\n");
    let configure = |switch: &str| {
        let notices = project.configure("Ninja").arg(format!("-DCARGO_INSTRUMENT_TESTS={switch}")).succeeds().stderr;
        project.build(&[]);
        ctest(&project, &[]);
        notices
    };
    assert_eq!(configure("ON"), "");
    let counted = calls(&project.binary.join("instrument/runs/1"));
    assert_eq!((counted["work"], counted.get("idle")), (3, None));
    assert_eq!(instrumented(&project.binary.join("lib/instrumented/libwork.so.1.2")).len(), 1);

    assert_has(&configure("OFF"), "the instrumented direct loads the original work");
    assert_eq!(project.binary.join("instrument/runs").read_dir().unwrap().count(), 1);
    let linked = |name: &str| std::fs::metadata(project.binary.join(name)).unwrap().len();
    assert!(linked("tests/direct") <= linked("tests/direct.original"));
}

#[test]
fn tinyxml2_passes_its_suite_and_its_library_is_counted() {
    let project = Build::new(|root| {
        support::copy_folder(support::installed("tinyxml2"), root);
        root.to_owned()
    });
    project.configure("Ninja").args([&switch(), "-DBUILD_SHARED_LIBS=ON"]).succeeds();
    project.build(&[]);
    assert_has(&ctest(&project, &[]), "100% tests passed");
    let counted = calls(&project.binary.join("instrument/runs"));
    let in_library = counted.iter().filter(|(name, _)| name.starts_with("tinyxml2::")).map(|(_, calls)| calls);
    assert!(in_library.sum::<u64>() > 6_000_000);
    assert_has(&report(&project).succeeds().stdout, "tinyxml2::XMLUtil::");
}
