//! The `lines` probe: the counts of blocks, and where their lines come from.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use support::Run;
use walrus::ir::{Call, Const, Instr, InstrLocId, InstrSeq, VisitorMut};
use wasm_encoder::{
    BlockType, ConstExpr, CustomSection, Encode, Function, GlobalType, RawSection, Section, SectionId, ValType,
};
use wasmparser::{Operator, Parser, Payload};

use crate::folder::{Folder, calls, host};
use crate::limits::{calling, module};
use crate::sections::{customs, inline_stacks};

/// A copy of the module that calls the import `tally.ran` with each instruction's file offset, before it runs. It
/// knows nothing of blocks, so it is an independent count.
fn with_every_instruction_reported(bytes: &[u8]) -> Vec<u8> {
    struct Reporter(walrus::FunctionId);
    impl VisitorMut for Reporter {
        fn end_instr_seq_mut(&mut self, sequence: &mut InstrSeq) {
            let reported = |(instruction, location): (Instr, InstrLocId)| {
                let offset = Const { value: walrus::ir::Value::I32(location.data().cast_signed()) };
                [offset.into(), Call { func: self.0 }.into(), instruction].map(|step| (step, InstrLocId::default()))
            };
            sequence.instrs = std::mem::take(&mut sequence.instrs).into_iter().flat_map(reported).collect();
        }
    }
    let mut module = walrus::Module::from_buffer(bytes).unwrap();
    let ty = module.types.add(&[walrus::ValType::I32], &[]);
    let mut reporter = Reporter(module.add_import_func("tally", "ran", ty).0);
    for (_, function) in module.funcs.iter_local_mut() {
        walrus::ir::dfs_pre_order_mut(&mut reporter, function, function.entry_block());
    }
    module.emit_wasm()
}

/// Requires that each instruction ran as often as the report says of its block, and each branch went as it says.
/// `run` runs the module of the given name. Gives the number of instructions that ran.
fn check_against_instructions(folder: &Folder, run: impl Fn(std::process::Command, &str) -> Value) -> usize {
    let input = folder.read("in.wasm");
    folder.write("tally.wasm", with_every_instruction_reported(&input));
    let mut tallying = folder.node();
    tallying.arg("--import").arg(host("tally.mjs"));
    let original = run(tallying, "tally.wasm");
    let ran: HashMap<usize, u64> = serde_json::from_slice(&folder.read("tally.json")).unwrap();

    folder.rewrite("lines", &[]);
    assert_eq!(run(folder.node_with_loader(), "out.wasm")["result"], original["result"]);
    let report = folder.report("json").json();
    let number = |value: &Value| value.as_u64().unwrap();
    let blocks: BTreeMap<_, _> =
        report["blocks"].as_array().unwrap().iter().map(|it| (number(&it["address"]), it)).collect();

    let mut code_start = 0;
    for payload in Parser::new(0).parse_all(&input) {
        let body = match payload.unwrap() {
            Payload::CodeSectionEntry(body) => body,
            Payload::CodeSectionStart { range, .. } => {
                code_start = range.start;
                continue;
            }
            _ => continue,
        };
        let code = Vec::from_iter(body.get_operators_reader().unwrap().into_iter_with_offsets().map(Result::unwrap));
        let is_structure = |operator: &Operator| {
            use Operator::*;
            matches!(operator, Block { .. } | Loop { .. } | Try { .. } | TryTable { .. } | End | Else | Nop)
                || matches!(operator, Catch { .. } | CatchAll | Delegate { .. })
        };
        let times = |offset: &usize| ran.get(offset).copied().unwrap_or(0);
        for (n, (operator, offset)) in code.iter().enumerate().filter(|(_, (operator, _))| !is_structure(operator)) {
            let address = (offset - code_start) as u64;
            let block =
                blocks.range(..=address).next_back().filter(|(start, it)| address < *start + number(&it["size"]));
            assert_eq!(block.map_or(0, |(_, it)| number(&it["count"])), times(offset), "{operator:?} at {offset:#x}");
            let (Some((_, block)), (next, next_offset)) = (block, &code[n + 1]) else { continue };
            let (onward, away) = (times(next_offset), times(offset).saturating_sub(times(next_offset)));
            match operator {
                _ if is_structure(next) => {}
                Operator::If { .. } => assert_eq!(block["branch"], serde_json::json!([onward, away]), "{offset:#x}"),
                Operator::BrIf { .. } => assert_eq!(block["branch"], serde_json::json!([away, onward]), "{offset:#x}"),
                _ => {}
            }
        }
    }
    ran.len()
}

#[test]
fn each_instruction_of_sql_js_ran_as_often_as_its_block() {
    let shipped = support::repository("node_modules/sql.js/dist/sql-wasm.wasm");
    let folder = Folder::with_module(&std::fs::read(&shipped).unwrap());
    let run = |mut node: std::process::Command, file: &str| {
        node.arg(host("package.mjs")).arg("sql").arg(&shipped).arg(file).succeeds().json()
    };
    assert!(check_against_instructions(&folder, run) > 30_000);
}

#[test]
fn blocks_are_exact_through_exceptions_tail_calls_and_tables() {
    let shared = r#"(import "env" "fail" (func $fail)) (tag $odd (param i32)) (global $sum (mut i32) (i32.const 0))
        (func $add (param i32) (global.set $sum (i32.add (global.get $sum) (local.get 0))))
        (func $risky (param $n i32)
          (block $host (block $throw (block $fine
            (br_table $fine $throw $fine $host $fine (i32.rem_u (local.get $n) (i32.const 7))))
            (return_call $add (i32.const 1)))
            (throw $odd (local.get $n)))
          call $fail (call $add (i32.const 1000)))
        (func $choose (param $n i32) (result i32)
          (drop (br_if 0 (i32.const 5) (i32.eqz (local.get $n))))
          (if (result i32) (i32.and (local.get $n) (i32.const 4)) (then (i32.const 2)) (else (i32.const 3))))
        (func $run (export "run") (result i32) (local $n i32)
          (loop $again
            (call $guarded (local.get $n)) (call $add (call $choose (local.get $n)))
            (br_if $again (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 50))))
          global.get $sum)"#;
    let legacy = "try try local.get 0 call $risky i32.const 2 call $add delegate 0
        catch $odd call $add catch_all i32.const 9 call $add end";
    let table = "block $other block $odd (result i32)
        try_table (catch $odd $odd) (catch_all $other) local.get 0 call $risky end return
        end call $add return end i32.const 9 call $add";
    for guarded in [legacy, table] {
        let folder = Folder::with_wat(&format!("{shared} (func $guarded (param i32) {guarded})")).in_new_node();
        let run =
            |mut node: std::process::Command, file: &str| node.arg(host("observe.mjs")).arg(file).succeeds().json();
        assert!(check_against_instructions(&folder, run) > 40);
    }
}

/// The count of each line of mixer.c, after a run of `out.wasm` on two words.
fn mixer_lines(folder: &Folder) -> BTreeMap<u64, u64> {
    let runner = std::fs::read_to_string(support::repository("templates/run-wasm.mjs")).unwrap();
    folder.node().args(["--input-type=module", "--eval", &runner, "--", "out.wasm", "one", "three"]).succeeds();
    lines_of(folder, "mixer.c")
}

fn lines_of(folder: &Folder, file: &str) -> BTreeMap<u64, u64> {
    let report = folder.report("json").json();
    let files = report["files"].as_array().unwrap().iter().filter(|it| it["path"].as_str().unwrap().ends_with(file));
    let lines = files.flat_map(|file| file["lines"].as_array().unwrap());
    lines.map(|line| (line["line"].as_u64().unwrap(), line["count"].as_u64().unwrap())).collect()
}

fn mixer() -> Folder {
    Folder::with_c("tests/wasm/programs/mixer.c", &["-O2", "-g"])
}

fn with_link(mut module: Vec<u8>, section: &str, url: &str) -> Vec<u8> {
    let mut data = Vec::new();
    url.encode(&mut data);
    CustomSection { name: section.into(), data: data.into() }.append_to(&mut module);
    module
}

#[test]
fn an_inlined_function_is_selected_and_counted() {
    let folder = mixer();
    folder.rewrite("lines", &["--functions", "rotate", "--functions", "complain"]);
    let lines = mixer_lines(&folder);
    assert_eq!((lines[&6], lines[&17]), (8, 0));
    let report = folder.report("json").json();
    let functions = report["source_functions"].as_array().unwrap().iter();
    let seen = BTreeMap::from_iter(functions.map(|it| (it["name"].as_str().unwrap(), it["calls"].as_u64().unwrap())));
    assert_eq!(seen, BTreeMap::from([("complain", 0), ("rotate", 8)]));
    support::assert_has_all(&folder.report("lcov").stdout, &["mixer.c", "DA:6,8\n", "DA:17,0\n"]);
}

#[test]
fn the_dwarf_of_another_file_gives_the_same_lines() {
    let folder = mixer();
    folder.rewrite("lines", &[]);
    let (expected, stacks) = (mixer_lines(&folder), inline_stacks(&folder, "in.wasm"));
    assert_eq!((expected[&21], expected[&17]), (2, 0));
    let whole = folder.read("in.wasm");
    folder.write("whole file.wasm", &whole);

    let mut stripping = folder.command("llvm-strip-19");
    stripping.args(["--strip-debug", "whole file.wasm", "-o", "stripped.wasm"]).succeeds();
    // Here the copy's addresses are not the input's.
    folder.write("in.wasm", shortened(&whole));
    folder.rewrite("lines", &["--names", "whole file.wasm"]);
    assert_eq!(mixer_lines(&folder), expected);

    folder.write("in.wasm", with_link(folder.read("stripped.wasm"), "external_debug_info", "whole%20file.wasm"));
    assert!(!folder.rewrite("lines", &[]).stderr.contains("warning"));
    assert_eq!(mixer_lines(&folder), expected);
    assert_eq!(&customs(&folder.read("out.wasm"))["external_debug_info"][1..], b"out.wasm.debug.wasm");
    assert_eq!(inline_stacks(&folder, "out.wasm.debug.wasm"), stacks);

    folder.write("whole file.wasm", Folder::with_c("tests/wasm/programs/command.c", &["-g"]).read("in.wasm"));
    support::assert_has(&folder.rewrite("lines", &[]).stderr, "it is not the same build");
}

/// The module without its custom sections, and with the padded index of each call in its shortest form.
fn shortened(bytes: &[u8]) -> Vec<u8> {
    let (mut module, mut code) = (wasm_encoder::Module::new(), wasm_encoder::CodeSection::new());
    let mut remaining = 0;
    for payload in Parser::new(0).parse_all(bytes).map(Result::unwrap) {
        match (&payload, payload.as_section()) {
            (Payload::CodeSectionStart { count, .. }, _) => remaining = *count,
            (Payload::CodeSectionEntry(body), _) => {
                let mut reader = body.get_operators_reader().unwrap();
                let mut new = bytes[body.range().start..reader.original_position()].to_vec();
                while !reader.eof() {
                    match reader.read_with_offset().unwrap() {
                        (Operator::Call { function_index }, _) => {
                            wasm_encoder::Instruction::Call(function_index).encode(&mut new)
                        }
                        (_, start) => new.extend(&bytes[start..reader.original_position()]),
                    }
                }
                if code.raw(&new).len() == remaining {
                    module.section(&code);
                }
            }
            (_, Some((id @ 1.., range))) => _ = module.section(&RawSection { id, data: &bytes[range] }),
            _ => {}
        }
    }
    module.finish()
}

/// Binaryen reads the map, and prints each instruction with its line. The probes' own have no constant but 1.
fn mapped_constants(folder: &Folder, module: &str, map: &str) -> Vec<String> {
    let mut printing = folder.command(support::installed("binaryen/bin/wasm-dis"));
    let text = printing.args([module, "--source-map", map, "--all-features"]).succeeds().stdout;
    let lines = Vec::from_iter(text.lines().map(str::trim));
    let marked = lines.windows(2).filter(|pair| pair[0].starts_with(";;@") && pair[1].starts_with("(i32.const"));
    marked.map(|pair| pair.join(" ")).collect()
}

#[test]
fn a_source_map_gives_lines_and_is_rewritten() {
    let folder = Folder::empty();
    folder.write(
        "in.wat",
        r#"(module (func $run (export "run") (result i32) (local $n i32)
             (loop $again
               ;;@ src/count.ts:3:1
               (local.set $n (i32.add (local.get $n)
                 ;;@ src/count.ts:3:9
                 (i32.const 2)))
               ;;@ src/count.ts:4:1
               (br_if $again (i32.ne (local.get $n) (i32.const 10))))
             ;;@ src/count.ts:6:1
             (if (i32.eqz (local.get $n)) (then
               ;;@ src/count.ts:7:1
               (return (i32.const 70))))
             ;;@ src/count.ts:9:1
             (i32.const 90)))"#,
    );
    let mut assembling = folder.command(support::installed("binaryen/bin/wasm-as"));
    assembling.args(["in.wat", "-g", "-o", "in.wasm", "--source-map", "in.wasm.map"]);
    assembling.args(["--source-map-url", "http://127.0.0.1:8000/maps/in.wasm.map"]).succeeds();
    let before = mapped_constants(&folder, "in.wasm", "in.wasm.map");
    assert!(before.len() >= 2, "{before:?}");
    for probe in ["count", "lines"] {
        assert!(!folder.rewrite(probe, &[]).stderr.contains("warning"), "{probe}");
        assert_eq!(mapped_constants(&folder, "out.wasm", "out.wasm.map"), before, "{probe}");
        assert_eq!(
            &customs(&folder.read("out.wasm"))["sourceMappingURL"][1..],
            b"http://127.0.0.1:8000/maps/out.wasm.map"
        );
    }
    folder.observe();
    assert_eq!(lines_of(&folder, "src/count.ts"), BTreeMap::from([(3, 5), (4, 5), (6, 1), (7, 0), (9, 1)]));

    // The input's own map outlives a rewrite in place.
    let map = folder.read("in.wasm.map");
    folder.tool().args(["rewrite", "in.wasm", "-o", "in.wasm"]).succeeds();
    assert_eq!(folder.read("in.wasm.map"), map);
    assert_eq!(mapped_constants(&folder, "in.wasm", "in.wasm.instrumented.map"), before);

    folder.write("in.wasm", folder.read("in.wasm.original"));
    folder.write("in.wasm.map", r#"{"sources": [], "mappings": "AAAA"}"#);
    support::assert_has_all(&folder.rewrite("lines", &[]).stderr, &["in.wasm.map", "segment 1", "dropped the link"]);
}

#[test]
fn wasm_opt_may_come_before_or_after() {
    let optimise = |folder: &Folder, file: &str| {
        let mut wasm_opt = folder.command(support::installed("binaryen/bin/wasm-opt"));
        wasm_opt.args([file, "-O2", "-g", "-o", file]).succeeds();
    };
    let folder = mixer();
    folder.rewrite("lines", &[]);
    let expected = mixer_lines(&folder);
    folder.remove_profiles();
    optimise(&folder, "out.wasm");
    assert_eq!(mixer_lines(&folder), expected);

    optimise(&folder, "in.wasm");
    folder.rewrite("lines", &[]);
    let lines = mixer_lines(&folder);
    assert_eq!((lines[&6], lines[&17], lines[&21]), (8, 0, 2));
}

#[test]
fn threads_count_apart_and_leave_the_shared_memory_alone() {
    let folder = Folder::with_wat(
        r#"(import "env" "memory" (memory 1 1 shared))
           (func $work (export "work") (param $n i32)
             (loop (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))
                   (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))"#,
    );
    folder.rewrite("lines", &[]);
    let script = "
        import { once } from 'node:events';
        import { Worker, isMainThread, workerData } from 'node:worker_threads';
        const memory = workerData ?? new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true });
        const start = () => once(new Worker(new URL(import.meta.url), { workerData: memory }), 'exit');
        const workers = isMainThread ? [start(), start()] : [];
        (await WebAssembly.instantiate(bytes, { env: { memory } })).instance.exports.work(1e6);
        await Promise.all(workers);
        if (isMainThread) console.log(new Int32Array(memory.buffer).filter(Boolean).join());";
    assert_eq!(folder.script(script).succeeds().stdout, "3000000\n");
    assert_eq!(block_counts(&folder), [3, 3_000_000, 3]);
}

#[test]
fn a_page_and_its_worker_count_blocks_in_chromium_and_firefox() {
    let folder = Folder::with_wat(
        r#"(func $run (export "run") (local $n i32)
             (loop (br_if 0 (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 5))))
             (if (i32.eqz (local.get $n)) (then unreachable)))"#,
    );
    folder.rewrite("lines", &[]);
    for browser in ["chromium", "firefox"] {
        support::offline("node", folder.path("")).arg(host("browse.mjs")).arg(browser).succeeds();
        assert_eq!(block_counts(&folder), [2, 10, 2, 0, 2], "{browser}");
        folder.remove_profiles();
    }
}

#[test]
fn a_trap_changes_no_other_block() {
    let folder = Folder::with_wat(
        r#"(memory 1) (func $load (drop (i32.load (i32.const -4))))
           (func $run (export "run") call $load (drop (i32.const 1)))"#,
    );
    folder.rewrite("lines", &[]);
    support::assert_has(folder.observe()["result"].as_str().unwrap(), "out of bounds");
    assert_eq!(block_counts(&folder), [1, 1, 0]);
}

fn block_counts(folder: &Folder) -> Vec<u64> {
    folder.report("json").json()["blocks"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap()).collect()
}

#[test]
fn counters_go_in_a_second_memory_when_globals_run_out() {
    const GLOBALS: usize = 999_990;
    let branches = "(if (i32.load (i32.const 0)) (then unreachable))".repeat(10);
    let text = format!(r#"(memory 1) (func $idle) (func $run (export "run") (result i32) {branches} memory.size)"#);
    let (mut bytes, mut global, mut section) = (wat::parse_str(text).unwrap(), Vec::new(), Vec::new());
    GlobalType { val_type: ValType::I32, mutable: false, shared: false }.encode(&mut global);
    ConstExpr::i32_const(0).encode(&mut global);
    GLOBALS.encode(&mut section);
    section.extend(global.repeat(GLOBALS));
    let end_of_memories = Parser::new(0).parse_all(&bytes).find_map(|payload| match payload.unwrap() {
        Payload::MemorySection(memories) => Some(memories.range().end),
        _ => None,
    });
    let rest = bytes.split_off(end_of_memories.unwrap());
    RawSection { id: SectionId::Global.into(), data: &section }.append_to(&mut bytes);
    let folder = Folder::with_module(&[bytes, rest].concat()).in_new_node();
    support::assert_has(&folder.rewrite("lines", &[]).stderr, "second memory");
    assert_eq!(folder.observe()["result"], "1");
    assert_eq!(folder.calls(), calls([("run", 1)]));
    assert_eq!(block_counts(&folder), [&[0][..], &[1, 0].repeat(10), &[1]].concat());
}

#[test]
fn a_function_that_its_counters_would_make_too_large_is_unknown() {
    let mut huge = Function::new([]);
    for _ in 0..400_000 {
        huge.instructions().v128_const(0).drop();
    }
    for _ in 0..6000 {
        huge.instructions().i32_const(0).if_(BlockType::Empty).end();
    }
    huge.instructions().end();
    let folder = Folder::with_module(&module(&[huge, calling([])]));
    folder.rewrite("lines", &[]);
    folder.observe();
    assert!(folder.mapped("wasm-function[0]")["reason"].as_str().unwrap().contains("7654321 bytes"));
    let report = folder.report("json").json();
    let counts =
        Vec::from_iter(report["blocks"].as_array().unwrap().iter().filter_map(|block| block["count"].as_u64()));
    assert_eq!(counts, [1]);
}

#[test]
fn wasmtime_reads_the_same_lines() {
    let folder = mixer();
    folder.rewrite("lines", &[]);
    let expected = mixer_lines(&folder);
    folder.remove_profiles();
    let mut python = folder.command("python3");
    python.env("PYTHONPATH", support::installed("wasmtime")).arg(support::repository("examples/wasmtime-host/run.py"));
    python.args(["out.wasm", "one", "three"]).succeeds();
    assert_eq!(lines_of(&folder, "mixer.c"), expected);

    folder.rewrite("count", &[]);
    assert!(!folder.path("out.wasm.profile-head").exists());
}
