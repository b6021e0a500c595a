//! Custom sections: each is right in the output, or dropped with a warning.

use std::collections::BTreeMap;

use support::Run;
use wasmparser::{KnownCustom, Name, Operator, Parser, Payload};

use crate::folder::Folder;

fn customs(bytes: &[u8]) -> BTreeMap<&str, &[u8]> {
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

fn inline_stacks(folder: &Folder, file: &str) -> Vec<(String, String)> {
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
    let mut inlined = 0;
    for folder in [Folder::with_module(&std::fs::read(tree_sitter).unwrap()), optimised] {
        let before = inline_stacks(&folder, "in.wasm");
        inlined += before.iter().filter(|(_, stack)| stack.lines().count() > 2).count();
        for probe in ["count", "hooks", "trace"] {
            folder.rewrite(probe, &[]);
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
