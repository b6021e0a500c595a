//! The same promises on AArch64, under qemu-user.

use support::Run;

use crate::cases::{ABANDONED, T, check};
use crate::workshop::Workshop;

const GCC: &str = "aarch64-linux-gnu-gcc";
const CLANG: &str = "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld";
/// qemu's own way of signing pointers is far quicker than the architecture's.
const CPU: &str = "-cpu max,pauth-impdef=on";

fn in_each_build(source: &str, abandoned: u64) {
    let shop = Workshop::aarch64(CPU);
    let protected = "-mbranch-protection=standard";
    let builds = [
        format!("{GCC} -O0"),
        format!("{GCC} -O2 -fno-pie -no-pie"),
        format!("{GCC} -Os -static"),
        format!("{GCC} -O2 {protected}"),
        format!("{CLANG} -O2 {protected}"),
        format!("{CLANG} -Os -mharden-sls=all"),
    ];
    for build in builds {
        let build =
            if source.ends_with(".cpp") { build.replace("gcc", "g++").replace("clang", "clang++") } else { build };
        check(&shop, &build, source, T, abandoned);
    }
}

#[test]
fn shapes() {
    in_each_build("shapes.c", 0);
}

#[test]
fn registers_kept_across_calls() {
    in_each_build("ipa_ra.c", 0);
}

#[test]
fn unwinding() {
    in_each_build("unwind.cpp", ABANDONED);
}

#[test]
fn threads_fork_and_sigkill() {
    check(&Workshop::aarch64(CPU), &format!("{GCC} -O2"), "killed.c", T, 0);
}

#[test]
fn literal_pools_and_hand_written_shapes() {
    check(&Workshop::aarch64(CPU), &format!("{GCC} -O1"), "awkward64.c awkward64.s", T, 0);
}

#[test]
fn a_function_that_the_linker_patched_for_an_erratum() {
    let shop = Workshop::aarch64(CPU);
    let main = r#"long t_patched(void); int main(void) { __builtin_printf("%ld\ncalls t_patched 1\n", t_patched()); }"#;
    shop.write("main.c", main);
    for (build, option) in [(GCC, "=adrp"), (CLANG, "")] {
        check(&shop, &format!("{build} -O1"), &format!("main.c erratum64.s -Wl,--fix-cortex-a53-843419{option}"), T, 0);
        let patch = shop.map("all").into_iter().find(|function| function["name"].to_string().contains("843419"));
        assert_eq!(patch.expect("the linker made a patch")["status"], "unselected");
    }
}

#[test]
fn resolvers_signal_handlers_and_the_logger() {
    let shop = Workshop::aarch64(CPU);
    check(&shop, &format!("{GCC} -O2"), "system.c", T, 0);
    crate::hooks::check_logger(&shop, GCC);
}

#[test]
fn sve_registers_are_kept() {
    check(&Workshop::aarch64(CPU), &format!("{GCC} -O2 -march=armv8.2-a+sve"), "scalable.c", T, 0);
}

#[test]
fn a_processor_without_extensions_and_every_page_size() {
    check(&Workshop::aarch64("-cpu cortex-a53"), &format!("{GCC} -O2"), "shapes.c", T, 0);
    for page in [16384, 65536] {
        check(&Workshop::aarch64(&format!("{CPU} -p {page}")), &format!("{GCC} -O2 -static"), "ipa_ra.c", T, 0);
    }
}

#[test]
fn enforced_branch_targets() {
    let shop = Workshop::aarch64(CPU);
    let protected = format!("{GCC} -O2 -mbranch-protection=standard");
    shop.sh(&format!("{protected} system.c hooks.c -rdynamic -o program"));
    // Without the C library's start files, which are not marked, the whole library is.
    for far in ["", "far.c"] {
        shop.write("far.c", "__attribute__((used)) static char far[200 << 20];");
        shop.sh(&format!("{protected} -shared -fPIC -nostartfiles library.c {far} -o plain.so"));
        shop.rewrite("plain.so -o library.so --strict");
        assert!(shop.sh("readelf -n library.so").stdout.contains("BTI"));
        assert_eq!(shop.compare("program ./plain.so", "program ./library.so").counts()["t_hidden"], 4);
        shop.rewrite("plain.so -o library.so --probe hooks --strict");
        assert_eq!(shop.compare("program ./plain.so", "program ./library.so").hook_calls(), [8, 8, 0]);
    }
}

#[test]
fn added_code_beyond_the_reach_of_a_branch() {
    let shop = Workshop::aarch64(CPU);
    shop.write("far.c", "char far[200 << 20];");
    for build in [format!("{GCC} -O2"), format!("{GCC} -Os -static"), format!("{CLANG} -O2")] {
        check(&shop, &build, "shapes.c far.c", T, 0);
    }
    check(
        &shop,
        "aarch64-linux-gnu-g++ -O2 -static -mbranch-protection=pac-ret+b-key",
        "unwind.cpp far.c",
        T,
        ABANDONED,
    );
}

#[test]
fn code_longer_than_the_reach_of_a_branch() {
    let shop = Workshop::aarch64(CPU);
    // A function, so that its bytes are no padding.
    shop.write("long.s", ".text\n.type long, %function\nlong: ret\n.space 130 << 20\n.size long, . - long\n");
    shop.sh(&format!("{GCC} -O0 ipa_ra.c hooks.c long.s -o program"));
    shop.rewrite(&format!("program -o out --strict {T}"));
    shop.compare("program", "out").assert_stated_counts("count");
    shop.rewrite(&format!("program -o out --strict --probe hooks {T}"));
    shop.compare("program", "out").assert_stated_hooks(0, "hooks");
}

#[test]
fn traces() {
    let stacks = crate::trace::leaf_stacks(&Workshop::aarch64(CPU), "aarch64-linux-gnu-g++", "trace");
    assert_eq!(stacks, crate::trace::LEAF_CALLERS);
}

#[test]
fn generated_programs() {
    let builds = ["-O1", "-O2", "-Os -mbranch-protection=standard"].map(|flags| format!("{GCC} {flags}"));
    crate::generated::check_generated(&Workshop::aarch64(CPU), &builds.each_ref().map(String::as_str));
}

#[test]
fn rust_panics_and_backtraces_are_as_before() {
    let shop = Workshop::aarch64(CPU);
    let build =
        format!("rustc --edition 2024 -O -g --target aarch64-unknown-linux-gnu -Clinker={GCC} panics.rs -o program");
    shop.command(&build).with_cross_rust().succeeds();
    crate::unwinding::check_rust_panics(&shop);
}

#[test]
fn a_static_program_unwinds_from_a_hook_even_when_stripped() {
    let shop = Workshop::aarch64(CPU);
    let hook = "void enter(void *f, void *s) { void *all[32]; __builtin_printf(\"%d\\n\", backtrace(all, 32) > 5); }";
    shop.write("hook.c", &format!("#include <execinfo.h>\n{hook}"));
    shop.sh(&format!("{GCC} -O2 -static ending.c hook.c -o program"));
    shop.rewrite(&format!("program -o out --hooks-enter enter {T}"));
    shop.sh("aarch64-linux-gnu-strip out");
    assert!(shop.run("out").outcome.stdout.ends_with("1\n1\n1\ncalls t_work 3\n"));
}

#[test]
fn return_addresses_signed_with_the_b_key() {
    let shop = Workshop::aarch64(CPU);
    let signing = "-O2 -mbranch-protection=pac-ret+leaf+b-key";
    check(&shop, &format!("aarch64-linux-gnu-g++ {signing}"), "unwind.cpp", T, ABANDONED);
    shop.sh(&format!("{GCC} {signing} ipa_ra.c -o program"));
    shop.rewrite("program -o out");
    let frames = shop.sh("readelf --debug-dump=frames out").stdout;
    // The input has one such CIE, and the added code another.
    assert!(frames.matches("\"zRB\"").count() == 2 && !frames.contains("\"zRS\""));
}

#[test]
fn a_moved_instruction_keeps_its_line() {
    let shop = Workshop::aarch64(CPU);
    shop.sh(&format!("{GCC} -O2 -g crashes.c -o program"));
    crate::lines::check_symbolisers(&shop);
}
