//! Selection by source function under `lines`, on the DWARF of real compilers.

use serde_json::{Value, json};
use support::Run;

use crate::common::{Folder, assert_says, function};

fn list(folder: &Folder, words: &str) -> Value {
    folder.tool(&format!("list --probe lines --selected --format json {words}"), &[]).succeeds().json()
}

fn source_functions(listing: &Value) -> &[Value] {
    listing["source_functions"].as_array().unwrap()
}

fn names(functions: &Value) -> Vec<&str> {
    functions.as_array().unwrap().iter().map(|function| function["name"].as_str().unwrap()).collect()
}

/// These fields of the one source function of that name.
#[track_caller]
fn fields(listing: &Value, name: &str, fields: &[&str]) -> Value {
    let found: Vec<_> = source_functions(listing).iter().filter(|function| function["name"] == name).collect();
    assert_eq!(found.len(), 1, "`{name}` among {:?}", names(&listing["source_functions"]));
    fields.iter().map(|&field| found[0][field].clone()).collect()
}

#[test]
fn a_c_function_is_selected_though_no_symbol_is_left() {
    let folder = Folder::new();
    let compilers = [
        "gcc -g",
        "gcc -gdwarf-4 -gz=zlib",
        "gcc -g -flto -rdynamic",
        "clang-19 -g",
        "clang-19 -gline-tables-only",
        "aarch64-linux-gnu-gcc -g",
        "clang-19 -g --target=wasm32 -nostdlib -Wl,--no-entry,--export=main",
    ];
    for compiler in compilers {
        folder.sh(&format!("{compiler} -O1 inlined.c -o program"));
        let listing = list(&folder, "program --label fast=only_inlined --functions both --strict");
        let wanted = ["file", "line", "label", "inlined_copies"];
        assert_eq!(fields(&listing, "only_inlined", &wanted), json!(["inlined.c", 3, "fast", 1]), "{compiler}");
        assert_eq!(fields(&listing, "both", &wanted), json!(["inlined.c", 4, "unlabeled", 1]), "{compiler}");
        assert_eq!(source_functions(&listing).len(), 2, "{compiler}");
        // `both` has code of its own as well, and nothing selected is inlined into `apart`.
        let functions = listing["functions"].as_array().unwrap();
        assert_eq!(functions.len(), 2, "{compiler}");
        let host = functions.iter().find(|function| function["name"] != "both").unwrap();
        assert_eq!(host["selected_by"], "holds code of `only_inlined`", "{compiler}");
        let size = |name| fields(&listing, name, &["size"])[0].as_u64().unwrap();
        assert!(0 < size("only_inlined") && size("only_inlined") < host["size"].as_u64().unwrap(), "{compiler}");
        assert!(size("both") > function(&listing, "both")["size"].as_u64().unwrap(), "{compiler}");
    }
}

#[test]
fn rust_instances_and_inlined_copies_fold_into_one_function() {
    let folder = Folder::new();
    for flags in ["-Cdebuginfo=1", "-g -Csymbol-mangling-version=v0"] {
        folder.sh(&format!("rustc --edition 2024 -O -Cprefer-dynamic {flags} game.rs"));
        let listing = list(&folder, "game --functions game::physics::*");
        let wanted = ["file", "line", "label", "instances", "inlined_copies"];
        assert_eq!(fields(&listing, "game::physics::step", &wanted), json!(["game.rs", 17, "game", 2, 0]), "{flags}");
        assert_eq!(fields(&listing, "game::physics::tiny", &wanted), json!(["game.rs", 22, "game", 1, 1]), "{flags}");
        assert_eq!(fields(&listing, "game::physics::Body::mass", &["line"]), json!([11]), "{flags}");
        assert_eq!(function(&listing, "game::main")["selected_by"], "holds code of `game::physics::tiny`");

        // With everything selected, each byte counts under exactly one source function.
        let listing = list(&folder, "game");
        let bytes = |list: &str| listing[list].as_array().unwrap().iter().map(|it| it["size"].as_u64().unwrap()).sum();
        let [of_source, of_functions]: [u64; 2] = ["source_functions", "functions"].map(bytes);
        assert_eq!(of_source, of_functions, "{flags}");
    }
    let table = folder.tool("list game --probe lines --selected --functions *::tiny", &[]).succeeds().stdout;
    support::assert_has_all(&table, &["source function", "game::physics::tiny  game.rs:22  matches `*::tiny`"]);
}

#[test]
fn cpp_templates_fold_and_overloads_stay_apart() {
    let folder = Folder::new();
    folder.write(
        "shapes.cpp",
        "volatile int total;
         namespace geo {
         template <class T> struct Box { __attribute__((always_inline)) void add(T n) { total += n; } };
         static inline __attribute__((always_inline)) void grow(int n) { total *= n; }
         static inline __attribute__((always_inline)) void grow(int n, int m) { total -= n * m; }
         }
         int main(int n, char **) { geo::Box<int>().add(n); geo::Box<long>().add(3); geo::grow(n); geo::grow(n, 5); }",
    );
    for compiler in ["g++", "clang++-19"] {
        folder.sh(&format!("{compiler} -g -O2 shapes.cpp -o shapes"));
        let listing = list(&folder, "shapes --functions geo::Box::add --functions geo::grow --strict");
        assert_eq!(fields(&listing, "geo::Box::add", &["line", "instances", "label"]), json!([3, 2, "geo"]));
        let lines: Vec<_> = source_functions(&listing).iter().map(|function| &function["line"]).collect();
        assert_eq!(lines, [3, 4, 5], "{compiler}");
        assert_eq!(names(&listing["functions"]), ["main"]);
    }
}

#[test]
fn lists_and_exclusions_go_by_source_function() {
    let folder = Folder::new();
    folder.sh("gcc -g -O1 inlined.c -o program; echo 'only_inlined;listed' > list.txt");
    assert_eq!(
        fields(&list(&folder, "program --functions-file list.txt"), "only_inlined", &["label"]),
        json!(["listed"])
    );

    // The bytes of a callee that is left out count for its caller.
    let size = |words| fields(&list(&folder, words), "main", &["size"])[0].as_u64().unwrap();
    let whole = function(&list(&folder, "program"), "main")["size"].as_u64().unwrap();
    assert!(size("program") < size("program --exclude-functions both"));
    assert_eq!(size("program --exclude-functions both --exclude-functions only_inlined"), whole);

    let by_pattern = list(&folder, "program --functions only_inlined --exclude-functions main");
    assert_eq!(names(&by_pattern["functions"]), ["main"]);
    assert_eq!(names(&by_pattern["source_functions"]), ["only_inlined"]);
    assert!(!names(&list(&folder, "program --exclude-functions main")["functions"]).contains(&"main"));
    assert_says(&folder.tool("list program --functions only_inlined", &[]).succeeds(), &["`--probe lines`"]);
}

#[test]
fn functions_that_were_given_one_body_are_each_a_source_function() {
    let folder = Folder::new();
    let body = "(int n) { return n * 7 + 3; }";
    let (attribute, main) =
        ("__attribute__((noinline))", "int main(int n, char **) { return left(n) + right(n + 1); }");
    folder.write("twins.cpp", format!("{attribute} int left{body}\n{attribute} int right{body}\n{main}\n"));
    for linker in ["lld", "gold"] {
        folder.sh(&format!("clang++-19 -g -O1 -ffunction-sections -fuse-ld={linker} -Wl,--icf=all twins.cpp -o twins"));
        let listing = list(&folder, "twins");
        let [left, right] = ["left(int)", "right(int)"].map(|name| fields(&listing, name, &["hosts"]));
        assert_eq!(left, right, "{linker}");
        folder.sh("rm -rf runs; $TOOL rewrite twins --probe lines -o out; INSTRUMENT_PROFILE_DIR=runs ./out || true");
        let report = folder.tool("report runs --format json", &[]).succeeds().json();
        assert_eq!(
            ["left(int)", "right(int)"].map(|name| fields(&report, name, &["status"])),
            [json!(["unknown"]), json!(["unknown"])]
        );
    }
}

#[test]
fn folded_c_functions_are_told_from_an_alias() {
    let folder = Folder::new();
    folder.write(
        "twins.c",
        "__attribute__((noinline)) int one(int n) { return n * 7; }
         __attribute__((noinline)) int two(int n) { return n * 7; }
         __attribute__((noinline)) int own(int n) { return n ^ 7; }
         int other(int) __attribute__((alias(\"own\")));
         int main(int n, char **words) { return n > 1 ? one(n) : two(n) - other(0); }",
    );
    for compiler in ["clang-19 -fuse-ld=lld", "gcc -fuse-ld=gold"] {
        folder.sh(&format!("{compiler} -g -O1 -ffunction-sections -Wl,--icf=all twins.c -o twins; rm -rf runs"));
        folder.sh("$TOOL rewrite twins --probe lines -o out; INSTRUMENT_PROFILE_DIR=runs ./out");
        let report = folder.tool("report runs --format json", &[]).succeeds().json();
        let statuses = ["one", "two", "own"].map(|name| fields(&report, name, &["status"])[0].clone());
        assert_eq!(statuses, ["unknown", "unknown", "ran"], "{compiler}");
    }
}

#[test]
fn a_method_that_serves_several_types_is_not_said_to_have_run() {
    let folder = Folder::new();
    folder.write(
        "shapes.rs",
        "trait Shape { fn sides(&self) -> u32; fn code(&self) -> u32;
             fn holes(&self) -> u8 { 0 } fn dents(&self) -> u8 { 0 } }
         struct Square; struct Kite;
         impl Shape for Square { fn sides(&self) -> u32 { 4 } fn code(&self) -> u32 { 71 } }
         impl Shape for Kite { fn sides(&self) -> u32 { 4 } fn code(&self) -> u32 { 93 } }
         fn main() {
             let shapes: [&dyn Shape; 2] = std::hint::black_box([&Square, &Kite]);
             let shape = shapes[std::env::args().count() - 1];
             println!(\"{}\", shape.sides() + shape.code() + u32::from(shape.holes() + shape.dents()));
         }",
    );
    folder.sh(
        "rustc -O -g -Ccodegen-units=1 shapes.rs; $TOOL rewrite shapes --probe lines --functions 'shapes::*' -o out",
    );
    // Whichever `sides` the compiler kept, one of these runs calls it for the other type.
    for (arguments, ran, idle) in [("", "Square", "Kite"), ("kite", "Kite", "Square")] {
        folder.sh(&format!("rm -rf runs; INSTRUMENT_PROFILE_DIR=runs ./out {arguments}"));
        let report = folder.tool("report runs --format json", &[]).succeeds().json();
        let code =
            [ran, idle].map(|shape| fields(&report, &format!("<shapes::{shape} as shapes::Shape>::code"), &["status"]));
        assert_eq!(code, [json!(["ran"]), json!(["never_ran"])]);
        let merged = source_functions(&report).iter().filter(|function| {
            ["::sides", "::holes", "::dents"].iter().any(|end| function["name"].as_str().unwrap().ends_with(end))
        });
        assert_eq!(Vec::from_iter(merged.map(|function| &function["status"])), ["unknown"; 2]);
    }
}

#[test]
fn paths_are_relative_to_the_current_folder_or_else_to_the_compilers() {
    let folder = Folder::new();
    folder.sh("mkdir src build elsewhere; cp inlined.c src; cd build; gcc -g -O1 ../src/inlined.c -o ../program");
    assert_eq!(fields(&list(&folder, "program"), "apart", &["file"]), json!(["src/inlined.c"]));
    folder.sh("gcc -g -O1 src/inlined.c -o program");
    let listing = folder.sh("cd elsewhere; $TOOL list ../program --probe lines --format json").json();
    assert_eq!(fields(&listing, "apart", &["file"]), json!(["src/inlined.c"]));
}

#[test]
fn without_dwarf_each_symbol_is_a_source_function() {
    let folder = Folder::new();
    folder.sh("gcc -O1 inlined.c -o program");
    let listing = list(&folder, "program --functions apart");
    assert_eq!(fields(&listing, "apart", &["file", "size"]), json!([null, function(&listing, "apart")["size"]]));
}
