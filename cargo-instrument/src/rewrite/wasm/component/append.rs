//! Adds definitions to the end of a component, where they renumber nothing.

use anyhow::{Context, Result};
use wasm_encoder::{ComponentSectionId, Encode};
use wasmparser::BinaryReader;

use crate::formats::wasm::HEADER_SIZE;
use crate::formats::wasm::component::Scope;

const CUT: &str = "the added definitions follow";

/// The sections for `definitions`, which are in the text format. They refer to the scope's items by number, and to
/// `new_modules` further modules that come between the two.
///
/// The assembler numbers what it is given from 0. So it gets a stand-in for each of the scope's items first, and those
/// are cut off again.
pub fn assemble(scope: &Scope, new_modules: usize, definitions: &str) -> Result<Vec<u8>> {
    let stand_ins = [
        (scope.types, "(type u8)"),
        (scope.modules.len() + new_modules, r#"(alias export 0 "" (core module))"#),
        (scope.core_instances.len(), "(core instance)"),
        (scope.core_functions.len(), r#"(alias core export 0 "" (core func))"#),
        (scope.core_tables, r#"(alias core export 0 "" (core table))"#),
        (scope.core_memories, r#"(alias core export 0 "" (core memory))"#),
        (scope.instances.len(), "(instance)"),
        (scope.functions.len(), r#"(alias export 0 "" (func))"#),
    ];
    let stand_ins = String::from_iter(stand_ins.map(|(count, text)| text.repeat(count)));
    let bytes = wat::parse_str(format!("(component {stand_ins}\n(@custom \"{CUT}\" \"\")\n{definitions})"))?;

    let (mut reader, mut sections) = (BinaryReader::new(&bytes[HEADER_SIZE..], HEADER_SIZE), None::<Vec<u8>>);
    while !reader.eof() {
        let start = reader.original_position();
        let (id, mut content) = (reader.read_u8()?, reader.read_reader()?);
        // The only other custom section has the names of the added items, and a component may have just one of those.
        if id == u8::from(ComponentSectionId::CoreCustom) {
            sections = sections.or((content.read_string()? == CUT).then(Vec::new));
        } else if let Some(sections) = &mut sections {
            sections.extend(&bytes[start..reader.original_position()]);
        }
    }
    sections.context("the assembler left out a custom section")
}

/// Adds a section with this content.
pub fn section(id: ComponentSectionId, content: &[u8], out: &mut Vec<u8>) {
    out.push(id.into());
    content.encode(out);
}
