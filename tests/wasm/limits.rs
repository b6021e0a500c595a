//! Engines' limits, and the inputs that are refused.

use std::fmt::Write;

use support::Run;
use wasm_encoder::{CodeSection, ExportKind, ExportSection, Function, FunctionSection, Module, TypeSection};

use crate::folder::{Folder, calls};

/// A module of functions without parameters, whose last is exported as `run`.
pub fn module(functions: &[Function]) -> Vec<u8> {
    let (mut types, mut declared, mut exports, mut code) =
        (TypeSection::new(), FunctionSection::new(), ExportSection::new(), CodeSection::new());
    types.ty().function([], []);
    for function in functions {
        declared.function(0);
        code.function(function);
    }
    exports.export("run", ExportKind::Func, functions.len() as u32 - 1);
    let mut module = Module::new();
    module.section(&types).section(&declared).section(&exports).section(&code);
    module.finish()
}

pub fn calling(callees: impl IntoIterator<Item = u32>) -> Function {
    let mut function = Function::new([]);
    for callee in callees {
        function.instructions().call(callee);
    }
    function.instructions().end();
    function
}

#[test]
fn a_hundred_thousand_functions() {
    let mut functions = vec![calling([]); 100_000];
    functions.push(calling([0, 127, 128, 16_384, 99_999, 99_999]));
    let folder = Folder::with_module(&module(&functions));
    folder.rewrite("count", &[]);
    folder.observe();
    let mut expected = calls([("run", 1), ("wasm-function[99999]", 2)]);
    expected.extend([0, 127, 128, 16_384].map(|index| (format!("wasm-function[{index}]"), 1)));
    assert_eq!(folder.calls(), expected);
}

#[test]
fn a_function_at_the_size_limit_is_skipped() {
    const LIMIT: usize = 7_654_321;
    const STEP: usize = 19;
    let mut huge = Function::new([]);
    for _ in 0..LIMIT / STEP - 1 {
        huge.instructions().v128_const(0).drop();
    }
    while huge.byte_len() + 4 <= LIMIT {
        huge.instructions().i32_const(0).drop();
    }
    huge.instructions().end();
    let folder = Folder::with_module(&module(&[huge, calling([])]));
    folder.rewrite("count", &[]);
    folder.observe();
    assert_eq!(folder.calls(), calls([("run", 1)]));
    assert!(folder.mapped("wasm-function[0]")["reason"].as_str().unwrap().contains("7654321 bytes"));
}

#[track_caller]
fn check_refused(folder: &Folder, why: &str) {
    let error = folder.rewriting("count", &[]).fails().stderr;
    assert!(error.contains(why) && error.contains("in.wasm"), "{error}");
    assert!(!folder.path("out.wasm").exists());
}

#[test]
fn what_cannot_be_rewritten_is_refused() {
    check_refused(&Folder::with_wat("(memory 1 (pagesize 1)) (func)"), "custom page sizes");
    check_refused(&Folder::with_wat("(type $f (func)) (type (cont $f)) (func)"), "stack switching");
    check_refused(&Folder::with_wat("(func (result i32))"), "invalid");
    check_refused(&Folder::with_c("tests/wasm/programs/stack.c", &["-c"]), "object file");
    let whole = module(&[calling([0, 0, 0])]);
    check_refused(&Folder::with_module(&whole[..whole.len() - 3]), "truncated");
}

#[test]
fn an_instrumented_module_is_refused() {
    let first = Folder::with_wat("(func)");
    first.rewrite("log", &[]);
    check_refused(&Folder::with_module(&first.read("out.wasm")), "already instrumented");
}

#[test]
fn a_module_with_no_export_to_spare_is_refused() {
    let mut text = "(func)".to_owned();
    (0..100_000).for_each(|n| write!(text, "(export \"{n}\" (func 0))").unwrap());
    check_refused(&Folder::with_wat(&text), "100000 exports");
}
