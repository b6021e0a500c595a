//! Custom sections: each is right in the output, or dropped with a warning.

use std::collections::BTreeMap;

use support::Run;
use wasmparser::{KnownCustom, Name, Operator, Parser, Payload};

use crate::folder::Folder;

pub fn customs(bytes: &[u8]) -> BTreeMap<&str, &[u8]> {
    let custom = |payload| match payload {
        Ok(Payload::CustomSection(section)) => Some((section.name(), section.data())),
        _ => None,
    };
    Parser::new(0).parse_all(bytes).filter_map(custom).collect()
}

/// Some loads and stores, by their function's name and their address in DWARF. No probe adds or removes one.
fn accesses(bytes: &[u8]) -> Vec<(String, usize)> {
    let (mut code_start, mut index, mut found, mut names) = (0, 0, Vec::new(), BTreeMap::new());
    for payload in Parser::new(0).parse_all(bytes) {
        match payload.unwrap() {
            Payload::ImportSection(section) => {
                let imports = section.into_imports().map(Result::unwrap);
                index = imports.filter(|import| matches!(import.ty, wasmparser::TypeRef::Func(_))).count() as u32;
            }
            Payload::CodeSectionStart { range, .. } => code_start = range.start,
            Payload::CodeSectionEntry(body) => {
                for operator in body.get_operators_reader().unwrap().into_iter_with_offsets() {
                    if let (Operator::I32Load8U { .. } | Operator::I32Store16 { .. }, offset) = operator.unwrap() {
                        found.push((index, offset - code_start));
                    }
                }
                index += 1;
            }
            Payload::CustomSection(section) => {
                let KnownCustom::Name(subsections) = section.as_known() else { continue };
                for subsection in subsections {
                    if let Name::Function(map) = subsection.unwrap() {
                        names.extend(map.into_iter().map(Result::unwrap).map(|naming| (naming.index, naming.name)));
                    }
                }
            }
            _ => {}
        }
    }
    found
        .into_iter()
        .map(|(index, address)| (names.get(&index).copied().unwrap_or_default().to_owned(), address))
        .collect()
}

pub fn inline_stacks(folder: &Folder, file: &str) -> Vec<(String, String)> {
    let (names, addresses): (Vec<_>, Vec<_>) = accesses(&folder.read(file)).into_iter().unzip();
    let mut symbolizer = folder.command("llvm-symbolizer-19");
    // With linkage names, LLVM 19 looks the outermost frame up in the name section by the wrong kind of address.
    symbolizer
        .args(["--inlines", "--functions=short", "--obj", file])
        .args(addresses.iter().map(|address| format!("{address:#x}")));
    names.into_iter().zip(symbolizer.succeeds().stdout.split("\n\n").map(str::to_owned)).collect()
}

#[test]
fn names_and_inline_stacks_are_as_before() {
    let tree_sitter = support::repository("node_modules/web-tree-sitter/debug/web-tree-sitter.wasm");
    let optimised = Folder::with_c("tests/wasm/programs/command.c", &["-O2", "-g"]);
    let newer = Folder::with_c("tests/wasm/programs/mixer.c", &["-O2", "-gdwarf-5"]);
    let mut inlined = 0;
    for folder in [Folder::with_module(&std::fs::read(tree_sitter).unwrap()), optimised, newer] {
        let before = inline_stacks(&folder, "in.wasm");
        inlined += before.iter().filter(|(_, stack)| stack.lines().count() > 2).count();
        for probe in ["count", "lines", "hooks", "trace"] {
            assert_eq!(folder.rewrite(probe, &[]).stderr.matches("DWARF").count(), 0);
            assert_eq!(inline_stacks(&folder, "out.wasm"), before, "{probe}");
        }
    }
    assert!(inlined > 10, "only {inlined} addresses are in inlined code");
}

#[test]
fn no_section_goes_stale() {
    let folder = Folder::with_wat(
        r#"(@custom "licence" "kept") (@custom "licence.more" "")
           (@custom "build_id" "\04abcd")
           (@custom "sourceMappingURL" "\05a.map")
           (@custom "external_debug_info" "\06a.wasm")
           (@custom ".debug_info" "not DWARF") (@custom ".debugger" "")
           (func (param i32) local.get 0 (@metadata.code.branch_hint "\01") if end)"#,
    );
    let warnings = folder.rewrite("count", &[]).stderr;
    support::assert_has_all(
        &warnings,
        &["source map `a.map`", "sourceMappingURL", "external_debug_info", "DWARF debug"],
    );
    let kept = [".debugger", "build_id", "licence", "licence.more", "metadata.code.branch_hint"];
    assert_eq!(Vec::from_iter(customs(&folder.read("out.wasm")).into_keys()), kept);

    let warnings = folder.rewrite("log", &[]).stderr;
    for dropped in ["sourceMappingURL", "external_debug_info", "branch_hint", "DWARF debug", "`.debugger`"] {
        assert!(warnings.contains(dropped), "{dropped} in {warnings}");
    }
    let output = folder.read("out.wasm");
    let sections = customs(&output);
    assert_eq!(Vec::from_iter(sections.keys().copied()), ["build_id", "licence", "licence.more"]);
    assert_eq!(sections["licence"], b"kept");
    assert!(matches!(sections["build_id"], [4, id @ ..] if id.len() == 4 && id != b"abcd"));
}

#[test]
fn the_output_is_deterministic() {
    let folder = Folder::with_c("tests/wasm/programs/command.c", &["-g"]);
    let outputs = [(); 2].map(|()| {
        folder.rewrite("trace", &[]);
        [folder.read("out.wasm"), folder.read("out.wasm.mjs")]
    });
    assert!(outputs[0] == outputs[1]);
}

/// The function and the opcode at each of the module's branch hints.
fn hinted(bytes: &[u8]) -> Vec<(u32, u8, bool)> {
    let (mut bodies, mut hints) = (Vec::new(), Vec::new());
    for payload in Parser::new(0).parse_all(bytes) {
        match payload.unwrap() {
            Payload::CodeSectionEntry(body) => bodies.push(body.as_bytes()),
            Payload::CustomSection(section) => {
                let KnownCustom::BranchHints(functions) = section.as_known() else { continue };
                for function in functions.into_iter().map(Result::unwrap) {
                    hints.extend(function.hints.into_iter().map(|hint| (function.func, hint.unwrap())));
                }
            }
            _ => {}
        }
    }
    hints.iter().map(|&(index, hint)| (index, bodies[index as usize][hint.func_offset as usize], hint.taken)).collect()
}

#[test]
fn branch_hints_and_the_names_of_labels_and_fields_are_kept() {
    let folder = Folder::with_wat(
        r#"(type $point (struct (field $x i32)))
           (func $first)
           (func $run (export "run") (param $n i32)
             block $outer
               call $first
               local.get $n (@metadata.code.branch_hint "\01") if $then call $first end
               loop $again local.get $n (@metadata.code.branch_hint "\00") br_if $again end
             end)"#,
    );
    let input = folder.read("in.wasm");
    assert_eq!(hinted(&input).len(), 2);
    let labels = |bytes: &[u8]| {
        let body = Parser::new(0).parse_all(bytes).filter_map(|payload| match payload.unwrap() {
            Payload::CodeSectionEntry(body) => Some(body),
            _ => None,
        });
        let operators = body.skip(1).take(1).flat_map(|body| body.get_operators_reader().unwrap()).map(Result::unwrap);
        let opens = |it: &Operator| matches!(it, Operator::Block { .. } | Operator::If { .. } | Operator::Loop { .. });
        Vec::from_iter(operators.filter(opens).map(|operator| format!("{operator:?}")))
    };
    for probe in ["count", "lines"] {
        assert!(!folder.rewrite(probe, &[]).stderr.contains("dropped"), "{probe}");
        let output = folder.read("out.wasm");
        assert_eq!(hinted(&output), hinted(&input), "{probe}");
        assert_eq!((customs(&output)["name"], labels(&output)), (customs(&input)["name"], labels(&input)), "{probe}");
    }
}

/// `llvm-dwarfdump` prints every range of every function, scope and variable. Each must hold the same instructions.
#[test]
fn every_range_in_the_dwarf_follows_its_instructions() {
    /// The addresses of the instructions that no probe adds.
    fn landmarks(bytes: &[u8]) -> Vec<u64> {
        let (mut code_start, mut found) = (0, Vec::new());
        for payload in Parser::new(0).parse_all(bytes) {
            match payload.unwrap() {
                Payload::CodeSectionStart { range, .. } => code_start = range.start,
                Payload::CodeSectionEntry(body) => {
                    let operators = body.get_operators_reader().unwrap().into_iter_with_offsets().map(Result::unwrap);
                    let own = operators.filter(|(it, _)| matches!(it, Operator::LocalGet { .. } | Operator::End));
                    found.extend(own.map(|(_, offset)| (offset - code_start) as u64));
                }
                _ => {}
            }
        }
        found
    }
    let ranges = |folder: &Folder, file: &str| {
        let landmarks = landmarks(&folder.read(file));
        let dump = folder.command("llvm-dwarfdump-19").args(["--debug-info", file]).succeeds();
        assert_eq!(dump.stderr, "");
        let rank = |hex: &str| {
            let address = u64::from_str_radix(hex.strip_prefix("0x")?, 16).ok()?;
            (address < 0xffff_0000).then(|| landmarks.partition_point(|&landmark| landmark < address))
        };
        // The end of a function that the linker dropped is shown as if it started at 0.
        let entries = dump.stdout.split("\n\n").filter(|entry| !entry.contains("dead code"));
        let lines = entries
            .flat_map(str::lines)
            .map(str::trim)
            .filter(|line| line.starts_with("[0x") || line.contains("_pc\t"));
        Vec::from_iter(lines.flat_map(|line| line.split(['[', '(', ')', ',', ' ']).filter_map(rank).take(2)))
    };
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let folder = Folder::with_c("tests/wasm/programs/mixer.c", &["-O2", version]);
        let before = ranges(&folder, "in.wasm");
        assert!(before.len() > 100, "{}", before.len());
        folder.rewrite("lines", &[]);
        assert!(ranges(&folder, "out.wasm") == before, "{version}");
    }
}
