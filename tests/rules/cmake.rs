//! The CMake example under each generator: what it builds, and when it builds again.

use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Run, TempDir};

use crate::common::{append, calls, copy_example, counts, instrumented, path_with, profile, write};

/// A source and a build folder, both with spaces in their paths, and a tool on PATH that logs its runs.
pub struct Build {
    root: TempDir,
    pub source: PathBuf,
    pub binary: PathBuf,
}

impl Build {
    pub fn new(make_source: impl FnOnce(&Path) -> PathBuf) -> Self {
        let root = support::scratch();
        let (source, binary) = (make_source(&root.path().join("my source")), root.path().join("my build"));
        let build = Self { root, source, binary };
        std::fs::create_dir(build.tool().parent().unwrap()).unwrap();
        build.install_tool();
        build
    }

    pub fn tool(&self) -> PathBuf {
        self.root.path().join("my tools/cargo-instrument")
    }

    fn install_tool(&self) {
        let script = format!(r#"echo >>"$0.log"; exec '{}' "$@""#, support::tool_path().display());
        support::write_script(self.tool(), &script);
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = support::command(program, self.root.path());
        command.env("PATH", path_with(self.tool().parent().unwrap()));
        command
    }

    pub fn configure(&self, generator: &str) -> Command {
        let mut cmake = self.command("cmake");
        cmake.args(["-Werror=dev", "-G", generator, "-S"]).arg(&self.source).arg("-B").arg(&self.binary);
        cmake
    }

    /// Builds, and gives the number of rewrites and whether anything was compiled or linked.
    #[track_caller]
    pub fn build(&self, arguments: &[&str]) -> (usize, bool) {
        let log = self.tool().with_extension("log");
        write(&log, "");
        let output = self.command("cmake").arg("--build").arg(&self.binary).args(arguments).succeeds().stdout;
        (std::fs::read(log).unwrap().len(), output.contains("Building") || output.contains("Linking"))
    }
}

fn example(generator: &str, folder: &str) {
    let project = Build::new(|root| copy_example(root, "cmake"));
    let build = || project.build(&["--config", "Debug"]);
    let output = project.binary.join(folder);
    let primes = output.join("primes");
    let expected = counts([("primes::is_prime(int)", 100), ("primes::print(int)", 0)]);

    project.configure(generator).succeeds();
    assert_eq!(project.build(&["--config", "Debug", "--target", "primes_instrumented"]), (1, true));
    assert_eq!(profile(&mut project.command(&primes)), ("25 primes\n".to_owned(), expected.clone()));
    assert_eq!(build(), (1, false));
    let original = project.binary.join(folder.replace("instrumented", ".")).join("primes");
    assert_eq!(profile(project.command(original).env("LD_LIBRARY_PATH", &output)).1, counts([("has_divisor", 98)]));

    let mut ctest = project.command("ctest");
    assert_eq!(profile(ctest.args(["-C", "Debug", "--test-dir"]).arg(&project.binary)).1, expected);
    let prefix = project.binary.join("prefix");
    let mut install = project.command("cmake");
    install.arg("--install").arg(&project.binary).args(["--config", "Debug", "--prefix"]).arg(&prefix).succeeds();
    support::command(prefix.join("bin/primes"), &prefix).succeeds();
    assert_eq!(calls(&prefix), expected);

    assert_eq!(build(), (0, false), "nothing changed");
    project.configure(generator).succeeds();
    assert_eq!(build(), (0, false), "it was only configured again");

    write(project.source.join("my list.txt"), "main\n");
    write(project.source.join("instrument.toml"), "[instrument]\nfunctions-file = \"my list.txt\"\n");
    assert_eq!(build(), (1, false), "the configuration changed");
    assert_eq!(Vec::from_iter(instrumented(&primes).keys()), ["main"]);
    append(project.source.join("my list.txt"), "_ZN6primes8is_primeEi\n");
    assert_eq!(build(), (1, false), "a file that it names changed");
    assert_eq!(profile(&mut project.command(&primes)).1, counts([("main", 1), ("primes::is_prime(int)", 100)]));

    let lists = project.source.join("CMakeLists.txt");
    write(&lists, std::fs::read_to_string(&lists).unwrap().replace("FUNCTIONS has_divisor", "FUNCTIONS has_*"));
    assert_eq!(build(), (1, false), "an inline setting changed");
    append(project.source.join("primes.cpp"), "int more;\n");
    assert_eq!(build(), (1, true), "the binary changed");
    project.install_tool();
    assert_eq!(build(), (2, false), "the tool changed");
    std::fs::remove_file(&primes).unwrap();
    assert_eq!(build(), (1, false), "the output was deleted");
    assert_eq!(build(), (0, false), "nothing changed since");

    project.build(&["--config", "Debug", "--target", "clean"]);
    assert!(!primes.exists() && !output.join("primes.symbols.json").exists());
    if generator == "Ninja Multi-Config" {
        assert_eq!(project.build(&["--config", "Release"]), (2, true));
        assert_eq!(profile(&mut project.command(output.join("../Release/primes"))).1["main"], 1);
    }
}

#[test]
fn ninja() {
    example("Ninja", "instrumented");
}

#[test]
fn makefiles() {
    example("Unix Makefiles", "instrumented");
}

#[test]
fn ninja_multi_config() {
    example("Ninja Multi-Config", "instrumented/Debug");
}

#[test]
fn a_test_finds_the_instrumented_program_from_any_folder() {
    for generator in ["Ninja", "Ninja Multi-Config"] {
        let project = Build::new(|root| {
            let rules = support::repository("rules/cmake/CargoInstrument.cmake");
            let top = "cmake_minimum_required(VERSION 3.22)\nproject(app C)\nenable_testing()";
            let below = "add_subdirectory(app)\nadd_subdirectory(tests)";
            write(root.join("CMakeLists.txt"), format!("{top}\ninclude(\"{}\")\n{below}", rules.display()));
            write(root.join("app/CMakeLists.txt"), "add_executable(app app.c)\ninstrument_target(app FUNCTIONS main)");
            write(root.join("app/app.c"), "int main(void) { return 0; }");
            let tests = "add_test(NAME here COMMAND app_instrumented)
                add_test(NAME there COMMAND app_instrumented WORKING_DIRECTORY \"${CMAKE_SOURCE_DIR}\")";
            write(root.join("tests/CMakeLists.txt"), tests);
            root.to_owned()
        });
        project.configure(generator).succeeds();
        project.build(&["--config", "Debug"]);
        let mut ctest = project.command("ctest");
        assert_eq!(profile(ctest.args(["-C", "Debug", "--test-dir"]).arg(&project.binary)).1, counts([("main", 2)]));
    }
}
