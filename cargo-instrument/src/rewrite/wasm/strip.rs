//! Takes the name section and the DWARF out of a rewritten module, for `embed-names = false`.

use anyhow::Result;
use wasm_encoder::SectionId;

use super::bindgen;
use crate::formats::wasm::Outline;
use crate::rewrite::interface::{Contents, Rewritten};

pub fn remove_names(input: &Outline, mut rewritten: Rewritten) -> Result<Rewritten> {
    if bindgen::is_pending(input) {
        let text = "the module keeps its names, which wasm-bindgen reads: give that `--remove-name-section`";
        rewritten.warnings.push(text.to_owned());
        return Ok(rewritten);
    }
    let mut bytes = rewritten.contents.pieces(input.bytes).concat();
    let (mut named, mut code_end) = (Vec::new(), 0);
    for section in &Outline::read(&bytes)?.sections {
        if section.is(SectionId::Code) {
            code_end = section.content.end;
        } else if section.name.is_some_and(|name| name == "name" || name.starts_with(".debug_")) {
            named.push((section.start, section.content.clone()));
        }
    }
    for (start, content) in named.into_iter().rev() {
        if start < code_end {
            // Maps hold offsets into the code, so this becomes a section of zeros with an empty name.
            bytes[content].fill(0);
        } else {
            bytes.drain(start..content.end);
        }
    }
    Ok(Rewritten { contents: Contents { head: bytes, ..Contents::default() }, ..rewritten })
}
