//! The generated CMake rules on each kind of target, and on arguments that are odd or wrong.

use support::{Run, assert_has};

use crate::cmake::Build;
use crate::common::{
    ODD_NAMES, append, assert_odd_names_arrived, counts, instrumented, odd_label, odd_module, profile, write,
};

const INCLUDE: &str = "include(\"my rules/CargoInstrument.cmake\")";
const IMPORT: &str = r#"add_executable(odd IMPORTED)
set_target_properties(odd PROPERTIES IMPORTED_LOCATION "${CMAKE_CURRENT_SOURCE_DIR}/odd one.wasm")"#;

fn project(languages: &str, lines: &str) -> Build {
    Build::new(|source| {
        let head = format!("cmake_minimum_required(VERSION 3.22)\nproject(test {languages})\n");
        write(source.join("CMakeLists.txt"), format!("{head}{lines}\n"));
        write(source.join("odd one.wasm"), odd_module());
        support::tool(source).args(["generate", "cmake", "my rules"]).succeeds();
        source.to_owned()
    })
}

#[test]
fn the_printed_lines_instrument_fortran_with_the_carried_table() {
    let project = project("Fortran", "add_executable(app solver.f90)");
    std::fs::copy(support::repository("tests/cases/native/solver.f90"), project.source.join("solver.f90")).unwrap();
    write(project.source.join("names.txt"), "t_step_\n");
    let manifest = "[package]\n[package.metadata.instrument]\nfunctions = ['grid::*']\nfunctions-file = 'names.txt'\n";
    write(project.source.join("Cargo.toml"), manifest);
    let lines = support::tool(&project.source).args(["generate", "cmake", "a $b/c"]).succeeds().stdout;
    append(project.source.join("CMakeLists.txt"), &lines);
    project.configure("Ninja").succeeds();
    project.build(&[]);
    let (_, calls) = profile(&mut project.command(project.binary.join("instrumented/app")));
    assert_eq!(calls, counts([("grid::relax", 50), ("t_step_", 50)]));
}

#[test]
fn patterns_and_labels_arrive_intact() {
    let bracketed = |text: &str| format!("[===[{text}]===]");
    let [first, rest @ ..] = ODD_NAMES;
    let labels = rest.map(|name| format!("LABEL {} {}", bracketed(&odd_label(name)), bracketed(name))).join("\n");
    let inline = bracketed(&format!("{first}={first}"));
    let call = format!("instrument_target(odd FUNCTIONS {} {labels} LABEL {inline} STRICT)", bracketed(first));
    for generator in ["Ninja", "Unix Makefiles"] {
        let project = project("NONE", &format!("{INCLUDE}\n{IMPORT}\n{call}"));
        project.configure(generator).succeeds();
        project.build(&[]);
        assert_odd_names_arrived(&project.binary.join("instrumented/odd one.wasm"));
    }
}

#[test]
fn inline_settings_replace_the_files() {
    let lines = format!(
        "find_package(CargoInstrument REQUIRED PATHS \"my rules\")\n{IMPORT}
        instrument_target(odd CONFIG instrument.toml EXCLUDE say* open* *:* back* LOGGER_MODULE host LOGGER_NAME seen
          LABELS_IN_DATA OFF EMBED_NAMES ON COLLECT_URL /profiles SAVE loader MIN_SIZE 1)
        instrument_target(odd NAME listed OUTPUT_DIRECTORY listed EXCLUDE_FROM_ALL FUNCTIONS FUNCTIONS_FILE list.txt
          PROBE hooks HOOKS_MODULE probes HOOKS_ENTER arrive HOOKS_EXIT depart)"
    );
    let project = project("NONE", &lines);
    write(project.source.join("instrument.toml"), "[instrument]\nexclude = ['plain']\nlabels-in-data = true\n");
    write(project.source.join("list.txt"), "plain;from the list\n");
    project.configure("Ninja").succeeds();
    assert_eq!(project.build(&[]).0, 1);
    assert_eq!(project.build(&["--target", "listed"]).0, 1);
    for (folder, import) in [("instrumented", "host.seen"), ("listed", "probes.depart")] {
        let module = project.binary.join(folder).join("odd one.wasm");
        assert_eq!(Vec::from_iter(instrumented(&module).keys()), ["plain"]);
        assert_has(&project.command("wasm-objdump").arg("-x").arg(module).succeeds().stdout, import);
    }
}

#[test]
fn a_wasm_cross_build_finds_the_hosts_tool() {
    let lines = "list(APPEND CMAKE_MODULE_PATH \"${CMAKE_SOURCE_DIR}/my rules\")
        find_package(CargoInstrument REQUIRED)
        add_executable(app app.c)
        target_link_options(app PRIVATE -nostdlib -Wl,--no-entry,--export=run)
        set_target_properties(app PROPERTIES SUFFIX .wasm)
        instrument_target(app FUNCTIONS step)";
    let project = project("C", lines);
    write(project.source.join("app.c"), "int step(int n) { return n + 1; }\nint run(void) { return step(step(0)); }\n");
    let toolchain =
        "set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER /usr/bin/clang-19)\nset(CMAKE_C_COMPILER_TARGET wasm32)
        set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
        set(CMAKE_FIND_ROOT_PATH /nowhere)\nset(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)
        set(CMAKE_AR /usr/bin/llvm-ar-19 CACHE FILEPATH \"\")\nset(CMAKE_RANLIB /bin/true CACHE FILEPATH \"\")
        find_program(CMAKE_MAKE_PROGRAM ninja NO_CMAKE_FIND_ROOT_PATH)";
    write(project.source.join("wasm.cmake"), toolchain);
    project.configure("Ninja").arg("-DCMAKE_TOOLCHAIN_FILE=wasm.cmake").succeeds();
    project.build(&[]);
    let host = "WebAssembly.instantiate(fs.readFileSync('app.wasm')).then(m => console.log(m.instance.exports.run()))";
    let mut node = support::command("node", project.binary.join("instrumented"));
    node.args(["--import", "./app.wasm.mjs", "-e", host]);
    assert_eq!(profile(&mut node), ("2\n".to_owned(), counts([("step", 2)])));

    // A profile in which nothing ran, and later one in which `step` did.
    let profiles = project.source.join("my profiles");
    let mut idle = support::command("node", project.binary.join("instrumented"));
    idle.args(["--import", "./app.wasm.mjs", "-e", "WebAssembly.instantiate(fs.readFileSync('app.wasm'))"]);
    idle.env("INSTRUMENT_PROFILE_DIR", &profiles).succeeds();
    append(
        project.source.join("CMakeLists.txt"),
        "shrink_target(app PROFILE \"my profiles\" UNUSED defer KEEP \"\" STRICT)",
    );
    let status_of_step = || {
        project.build(&[]);
        let map = support::read_json(project.binary.join("shrunk/app.wasm.symbols.json"));
        map["functions"].as_array().unwrap().iter().find(|it| it["name"] == "step").unwrap()["status"].clone()
    };
    assert_eq!(status_of_step(), "deferred");
    let mut shrunk = support::command("node", project.binary.join("shrunk"));
    assert_eq!(shrunk.args(["--import", "./app.wasm.mjs", "-e", host]).succeeds().stdout, "2\n");
    assert_eq!(project.build(&[]), (0, false));
    node.env("INSTRUMENT_PROFILE_DIR", &profiles).succeeds();
    assert_eq!(status_of_step(), "kept");
}

/// Corrosion's shape: a custom target that always runs makes the files, and their places are set after the fact.
#[test]
fn imported_rust_targets_are_built_first() {
    let lines = r#"
        add_custom_target(cargo-build
          COMMAND rustc "${CMAKE_SOURCE_DIR}/app.rs" -Cprefer-dynamic --crate-type cdylib -o new.so
          COMMAND cc "${CMAKE_SOURCE_DIR}/app.c" -o new
          COMMAND ${CMAKE_COMMAND} -E copy_if_different new app-bin
          COMMAND ${CMAKE_COMMAND} -E copy_if_different new.so libengine.so
          BYPRODUCTS app-bin libengine.so VERBATIM)
        add_executable(app IMPORTED GLOBAL)
        add_library(engine INTERFACE)
        add_library(engine-shared SHARED IMPORTED GLOBAL)
        add_dependencies(app cargo-build)
        add_dependencies(engine cargo-build)
        instrument_target(app FUNCTIONS main)
        instrument_target(engine FUNCTIONS step)
        set_target_properties(app PROPERTIES IMPORTED_LOCATION "${CMAKE_BINARY_DIR}/app-bin")
        set_target_properties(engine-shared PROPERTIES IMPORTED_LOCATION "${CMAKE_BINARY_DIR}/libengine.so")"#;
    for generator in ["Ninja", "Unix Makefiles"] {
        let project = project("C", &format!("{INCLUDE}{lines}"));
        write(project.source.join("app.rs"), "#[no_mangle] pub extern \"C\" fn step(n: u32) -> u32 { n ^ 5 }\n");
        write(project.source.join("app.c"), "int main(void) { return 0; }\n");
        project.configure(generator).succeeds();
        assert_eq!([project.build(&[]).0, project.build(&[]).0], [2, 0]);
        assert!(instrumented(&project.binary.join("instrumented/libengine.so")).contains_key("step"));
        append(project.source.join("app.c"), "int more;\n");
        assert_eq!(project.build(&[]).0, 1);
        assert_eq!(profile(&mut project.command(project.binary.join("instrumented/app-bin"))).1, counts([("main", 1)]));
    }
}

#[test]
fn libraries_found_through_origin_still_are() {
    let lines = r#"
        set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
        add_library(inner SHARED inner.c)
        add_library(outer SHARED outer.c)
        add_executable(app app.c)
        target_link_libraries(outer PRIVATE inner)
        target_link_libraries(app PRIVATE outer)
        set_target_properties(inner PROPERTIES LIBRARY_OUTPUT_DIRECTORY lib/deep)
        set_target_properties(outer PROPERTIES LIBRARY_OUTPUT_DIRECTORY lib SOVERSION 2)
        set_target_properties(app PROPERTIES OUTPUT_NAME "my app")
        instrument_target(app FUNCTIONS main)"#;
    let project = project("C", &format!("{INCLUDE}{lines}"));
    write(project.source.join("inner.c"), "int inner(void) { return 0; }\n");
    write(project.source.join("outer.c"), "int inner(void);\nint outer(void) { return inner(); }\n");
    write(project.source.join("app.c"), "int outer(void);\nint main(void) { return outer(); }\n");
    project.configure("Ninja").succeeds();
    project.build(&[]);
    assert_eq!(profile(&mut project.command(project.binary.join("instrumented/my app"))).1, counts([("main", 1)]));
}

#[test]
fn a_javascript_target_stands_for_the_module_beside_it() {
    let lines = format!("{INCLUDE}\n{}\ninstrument_target(odd FUNCTIONS plain)", IMPORT.replace(".wasm", ".js"));
    let project = project("NONE", &lines);
    write(project.source.join("odd one.js"), "// glue");
    project.configure("Ninja").succeeds();
    assert_eq!([project.build(&[]).0, project.build(&[]).0], [1, 0]);
    assert!(instrumented(&project.binary.join("instrumented/odd one.wasm")).contains_key("plain"));
    assert!(project.binary.join("instrumented/odd one.js").is_file());
}

#[test]
fn the_cache_variable_names_the_tool() {
    let project = project("NONE", &format!("{INCLUDE}\n{IMPORT}\ninstrument_target(odd)"));
    let error = project.configure("Ninja").arg("-DCARGO_INSTRUMENT_EXECUTABLE=/nowhere").fails().stderr;
    assert_has(&error, "cargo-instrument was not found");
    project
        .configure("Ninja")
        .arg(format!("-DCARGO_INSTRUMENT_EXECUTABLE={}", support::tool_path().display()))
        .succeeds();
    assert_eq!(project.build(&[]).0, 0, "the one on PATH ran");
    assert_eq!(instrumented(&project.binary.join("instrumented/odd one.wasm")).len(), ODD_NAMES.len() + 1);
}

#[test]
fn a_wrong_argument_fails_when_configuring() {
    for (arguments, cause) in [
        ("odd CONFG a.toml", "unknown argument `CONFG`"),
        ("odd PROBE count FUNCTION f", "unknown argument `FUNCTION`"),
        ("odd FUNCTIONS f EXCLUDES g", "unknown argument `EXCLUDES`"),
        ("odd LABELS_IN_DATA STRIKT", "unknown argument `STRIKT`"),
        ("odd STRICT yes", "unknown argument `yes`"),
        ("odd PROBE cuont", "not `cuont`"),
        ("odd CONFIG", "CONFIG needs a value"),
        ("odd LABEL audio", "LABEL takes a name and"),
        ("even", "no target `even`"),
        ("headers", "INTERFACE_LIBRARY"),
    ] {
        let lines = format!("{INCLUDE}\n{IMPORT}\nadd_library(headers INTERFACE)\ninstrument_target({arguments})");
        let error = project("NONE", &lines).configure("Ninja").fails().stderr;
        assert_has(&error.split_whitespace().collect::<Vec<_>>().join(" "), cause);
    }
}

#[test]
fn a_failed_rewrite_fails_the_build_until_it_is_mended() {
    let project = project("NONE", &format!("{INCLUDE}\n{IMPORT}\ninstrument_target(odd CONFIG instrument.toml)"));
    write(project.source.join("instrument.toml"), "[instrument]\nfunction = []\n");
    project.configure("Unix Makefiles").succeeds();
    for _ in 0..2 {
        assert_has(&project.command("cmake").arg("--build").arg(&project.binary).fails().stderr, "`functions`");
    }
    write(project.source.join("instrument.toml"), "[instrument]\n");
    assert_eq!(project.build(&[]).0, 1);
}
