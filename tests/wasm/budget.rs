//! Small modules that would take gigabytes or hours are refused, and what compilers emit is not.

use support::Run;
use wasm_encoder::{BlockType, CustomSection, Encode, Function, Module, RawSection, SectionId, ValType};

use crate::folder::{Folder, calls};
use crate::limits::{calling, module};

const REWRITE: &str = "rewrite in.wasm -o out.wasm";
/// Under this probe walrus decodes the code.
const DECODE: &str = "rewrite in.wasm -o out.wasm --probe log";

/// Requires that each command refuses `in.wasm` within 512 MiB of memory.
#[track_caller]
fn check_refused(folder: &Folder, commands: &[&str], why: &str) {
    for command in commands {
        let mut capped = folder.command("prlimit");
        capped.arg(format!("--data={}", 512 << 20)).arg(support::tool_path()).args(command.split(' '));
        // Stacks count as data, and so does what the allocator reserves.
        let error = capped.env("RAYON_NUM_THREADS", "2").env("MIMALLOC_ARENA_RESERVE", "32MiB").fails().stderr;
        assert!(error.contains(why) && error.contains("in.wasm"), "{command}: {error}");
    }
    assert!(!folder.path("out.wasm").exists());
}

/// Blocks around a `br_table` of these labels.
fn switch(depth: usize, labels: Vec<u32>) -> Function {
    let (mut block, mut end) = (Vec::new(), Vec::new());
    wasm_encoder::Instruction::Block(BlockType::Empty).encode(&mut block);
    wasm_encoder::Instruction::End.encode(&mut end);
    let mut function = Function::new([]);
    function.raw(block.repeat(depth)).instructions().i32_const(0).br_table(labels, 0);
    function.raw(end.repeat(depth + 1));
    function
}

#[test]
fn a_switch_that_nests_as_deep_as_engines_allow_cases_is_rewritten() {
    let folder = Folder::with_module(&module(&[switch(65_520, vec![65_519, 1000])]));
    folder.rewrite("hooks", &[]);
    folder.observe();
    assert_eq!(folder.calls(), calls([("run", 1)]));
}

#[test]
fn deeper_nesting_is_refused_by_what_decodes_the_code() {
    let folder = Folder::with_module(&module(&[calling([]), switch(250_001, Vec::new())]));
    check_refused(&folder, &[DECODE], "function 1: its blocks nest more than 250000 deep");
    folder.tool().args(["remap", "in.wasm", "in.wasm", "-o", "-"]).succeeds();
    folder.rewrite("lines", &[]);
}

#[test]
fn branches_cannot_take_quadratic_time() {
    let folder = Folder::with_module(&module(&[switch(100_000, vec![99_999; 250_000])]));
    check_refused(&folder, &[DECODE], "branches leave 24999750000 blocks");
    folder.rewrite("lines", &[]);
}

#[test]
fn a_few_bytes_cannot_declare_gigabytes_of_values() {
    let mut locals = Function::new([(50_000, ValType::I64)]);
    locals.instructions().end();
    check_refused(&Folder::with_module(&module(&vec![locals; 5000])), &[REWRITE], "250000000 locals");

    let wide = "i32 ".repeat(1000);
    let types = format!("(type $takes (func (param {wide}))) (type $gives (func (result {wide})))");
    let uses = [
        "(func (type $takes))".repeat(3000),
        format!("(func $f (type $gives) {} unreachable)", "call $f ".repeat(3000)),
        format!("(func unreachable {})", "block (type $takes) unreachable end ".repeat(3000)),
        format!("(tag $e (type $takes)) (func try {} end)", "catch $e unreachable ".repeat(3000)),
    ];
    for code in uses {
        check_refused(&Folder::with_wat(&format!("{types} {code}")), &[REWRITE], "locals, parameters and results");
    }
}

#[test]
fn every_command_refuses_too_many_entries() {
    let commands = [REWRITE, "list in.wasm", "remap in.wasm in.wasm -o -", "symbolicate stack.txt --wasm in.wasm"];
    let mut count = Vec::new();
    u32::MAX.encode(&mut count);
    let (mut functions, mut customs) = (Module::new(), Module::new());
    functions.section(&RawSection { id: SectionId::Function.into(), data: &count });
    for _ in 0..=10_000 {
        customs.section(&CustomSection { name: "reloc.CODE".into(), data: [][..].into() });
    }
    for (module, why) in [(functions, "declares 4294967295 functions"), (customs, "10000 custom sections")] {
        let folder = Folder::with_module(&module.finish());
        folder.write("stack.txt", "at wasm://wasm/1:wasm-function[0]:0x20\n");
        check_refused(&folder, &commands, why);
    }
}

#[test]
fn too_much_code_is_refused_undecoded() {
    const SIZE: u32 = 257 << 20;
    let mut start = Module::new();
    start.section(&RawSection { id: SectionId::Function.into(), data: &[1, 0] });
    let mut start = start.finish();
    start.push(SectionId::Code.into());
    [SIZE + 6, 1, SIZE].iter().for_each(|number| number.encode(&mut start));
    let folder = Folder::with_module(&start);
    // The function's bytes are a hole in the file.
    let file = std::fs::File::options().write(true).open(folder.path("in.wasm")).unwrap();
    file.set_len(start.len() as u64 + u64::from(SIZE)).unwrap();
    check_refused(&folder, &[REWRITE], "256 MiB of code");
}
