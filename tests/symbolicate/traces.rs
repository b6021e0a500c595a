//! Stack traces: their source lines, and the forms in which engines and logs hold them.

use std::fs::File;

use support::{Run, assert_has};

use crate::project::Project;

#[test]
fn lines_and_inlined_callers_are_llvm_symbolizers() {
    let project = Project::new();
    project.record(&["game.wasm"]);
    let sections = project.command("wasm-objdump").args(["-h", "game.full.wasm"]).succeeds().stdout;
    let hex = |digits: &str| u64::from_str_radix(digits, 16).unwrap();
    let code = hex(&sections.split_once("Code start=0x").unwrap().1[..8]);

    let mut expected = String::new();
    let mut outermost = ["game::validate(int)", "work"].into_iter();
    for line in project.read("node.txt").lines() {
        let Some((_, offset)) = line.split_once("]:0x") else {
            expected += &format!("{line}\n");
            continue;
        };
        let mut symbolizer = project.command("llvm-symbolizer-19");
        let answer = symbolizer.args(["--obj=game.full.wasm", &(hex(offset) - code).to_string()]).succeeds().stdout;
        let answer: Vec<&str> = answer.trim().lines().collect();
        for (depth, frame) in answer.chunks(2).enumerate() {
            // For the outermost function llvm-symbolizer 19 consults wasm's symbols, and gets them wrong.
            let is_inlined = depth + 1 < answer.len() / 2;
            let (name, place) =
                if is_inlined { (frame[0], "inlined") } else { (outermost.next().unwrap(), &line["    at ".len()..]) };
            expected += &format!("    at {name} ({place}) [{}]\n", frame[1]);
        }
    }
    assert_eq!(expected.matches("(inlined)").count(), 2);

    let stdin = || File::open(project.path("node.txt")).unwrap();
    assert_eq!(project.symbolicate("--wasm game.full.wasm").stdin(stdin()).succeeds().stdout, expected);
    assert_eq!(project.symbolicate("- --wasm game.full.wasm").stdin(stdin()).succeeds().stdout, expected);
}

#[test]
fn frames_that_have_names_get_lines_too() {
    let project = Project::new();
    project.record(&["game.full.wasm"]);
    assert_has(&project.read("node.txt"), "_ZN4game8validateEi (wasm://");
    let named = project.symbolicate("node.txt --wasm game.full.wasm").succeeds().stdout;
    assert_has(&named, "demo.cpp:15:14]\n    at game::validate(int) (wasm://");
}

#[test]
fn each_form_of_a_frame_keeps_what_stands_around_it() {
    let project = Project::new();
    let module = r#"(module (func $_ZN4demo3run17h0123456789abcdefE) (func $"draw(int, int)"))"#;
    project.write("m.wasm", wat::parse_str(module).unwrap());
    for (frame, named) in [
        ("[error] at u:a:wasm-function[0] {", "[error] at demo::run (u:a:wasm-function[0]) {"),
        ("  at async u:a:wasm-function[0]", "  at async demo::run (u:a:wasm-function[0])"),
        ("  at <anonymous> (u:a:wasm-function[0]:12)", "  at demo::run (u:a:wasm-function[0]:12)"),
        ("  at Grid::at (u:a:wasm-function[0])", "  at demo::run (u:a:wasm-function[0])"),
        ("  at wasm-function[0]", "  at demo::run (wasm-function[0])"),
        (
            "at u:wasm-function[0] at u:wasm-function[0]",
            "at demo::run (u:wasm-function[0]) at demo::run (u:wasm-function[0])",
        ),
        ("failed at noon: @u:/@a/b:wasm-function[0]", "failed at noon: demo::run@u:/@a/b:wasm-function[0]"),
        ("async*@u:a:wasm-function[0]", "async*demo::run@u:a:wasm-function[0]"),
        ("log m.draw(int, int)@u:a:wasm-function[1]", "log draw(int, int)@u:a:wasm-function[1]"),
        ("<?>.wasm-function[0]@[wasm code]", "demo::run@[wasm code]"),
    ] {
        project.write("in.txt", [frame.as_bytes(), b"\r\ncaf\xe9 wasm-function[x]\r\n"].concat());
        project.symbolicate("in.txt --wasm m.wasm -o out.txt").succeeds();
        let output = std::fs::read(project.path("out.txt")).unwrap();
        let expected = [named.as_bytes(), b"\r\ncaf\xe9 wasm-function[x]\r\n"].concat();
        assert_eq!(output.escape_ascii().to_string(), expected.escape_ascii().to_string());
    }
}

#[test]
fn an_offset_between_instructions_is_a_warning() {
    let project = Project::new();
    project.write("in.txt", format!("at u:a:wasm-function[3]:{:#x}\n", project.body("game.wasm", 3) + 2));
    assert_has(&project.symbolicate("in.txt --wasm game.full.wasm").succeeds().stderr, "if this is another build");
}
