//! Copies the code section with instructions inserted, and notes where each byte goes.

use anyhow::{Context, Result};
use rayon::prelude::*;
use wasm_encoder::Encode;
use wasmparser::FunctionBody;

use super::additions::Entries;
use super::renumber::{Patch, write_padded};
use crate::formats::wasm::Outline;
use crate::formats::wasm::offsets::OffsetMap;
use crate::model::function::WasmIndex;
use crate::rewrite::wasm::validate::INVALID;

/// How many functions are edited at a time. Editing them all first would hold the new code in memory twice.
const BATCH: usize = 1024;

/// Inserts code into one function, from its start to its end. Offsets count from the code section's content.
pub struct Editor<'a> {
    section: &'a [u8],
    /// The file offset of `section`.
    start: usize,
    patches: std::iter::Peekable<std::vec::IntoIter<Patch>>,
    first_instruction: u32,
    /// How far the old body has been copied.
    copied: u32,
    body: Vec<u8>,
    /// Where each run of copied bytes was, and where it is in `body`.
    runs: Vec<(u32, u32)>,
}

impl Editor<'_> {
    /// What is appended to the result runs before the function's first instruction.
    pub fn at_entry(&mut self) -> &mut Vec<u8> {
        self.before(self.first_instruction)
    }

    /// What is appended to the result comes before the instruction at `offset`.
    pub fn before(&mut self, offset: u32) -> &mut Vec<u8> {
        while let Some(patch) = self.patches.next_if(|patch| patch.offset < self.start + offset as usize) {
            self.copy_to((patch.offset - self.start) as u32);
            self.body.extend(patch.bytes);
            self.copied += patch.replaced as u32;
        }
        self.copy_to(offset);
        &mut self.body
    }

    /// Has these changes made as the code is copied. They are in order, and must be given before anything is inserted.
    pub fn patch(&mut self, patches: Vec<Patch>) {
        self.patches = patches.into_iter().peekable();
    }

    fn copy_to(&mut self, offset: u32) {
        if offset > self.copied {
            self.runs.push((self.copied, self.body.len() as u32));
            self.body.extend(&self.section[self.copied as usize..offset as usize]);
            self.copied = offset;
        }
    }
}

pub struct Code {
    /// The content of the new section.
    pub content: Vec<u8>,
    pub moved: OffsetMap,
    /// Where each of the input's bodies is in `content`.
    pub bodies: Vec<std::ops::Range<usize>>,
}

impl Code {
    pub fn edit(module: &Outline, added: &Entries, edit: impl Fn(WasmIndex, &mut Editor) + Sync) -> Result<Self> {
        let start = module.code_start() as usize;
        let section = module.bodies.last().map_or(&[][..], |last| &module.bytes[start..last.range().end]);
        let edit = |&(index, body): &(WasmIndex, &FunctionBody)| {
            let offset = |position: usize| (position - start) as u32;
            let first_instruction = offset(body.get_operators_reader()?.original_position());
            let (copied, new) = (offset(body.range().start), Vec::with_capacity(body.range().len() + 32));
            let patches = Vec::new().into_iter().peekable();
            let mut editor = Editor { section, start, patches, first_instruction, copied, body: new, runs: Vec::new() };
            edit(index, &mut editor);
            editor.before(offset(body.range().end));
            Ok::<_, wasmparser::BinaryReaderError>(editor)
        };

        let mut code = Self { content: Vec::new(), moved: OffsetMap::new(section.len() as u64), bodies: Vec::new() };
        // Room that stays unused costs nothing, and growing would copy.
        code.content.reserve(4 * section.len() + added.bytes.len());
        (module.bodies.len() as u32 + added.count).encode(&mut code.content);
        let mut size_field = module.first_entry().map_or(0, |entry| entry - start);
        for batch in Vec::from_iter(module.indexed_bodies()).chunks(BATCH) {
            let edited: Vec<_> = batch.par_iter().map(edit).collect::<Result<Vec<_>, _>>().context(INVALID)?;
            for (editor, (_, old)) in edited.into_iter().zip(batch) {
                code.moved.add_run(size_field as u32, code.content.len() as u32);
                write_padded(editor.body.len(), old.range().start - start - size_field, &mut code.content);
                let body = code.content.len();
                editor.runs.into_iter().for_each(|(old, new)| code.moved.add_run(old, body as u32 + new));
                code.content.extend(editor.body);
                code.bodies.push(body..code.content.len());
                size_field = old.range().end - start;
            }
        }
        code.content.extend(&added.bytes);
        Ok(code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_where_the_map_says() {
        let bytes = wat::parse_str("(module (func (local i32) i32.const 7 drop) (func i32.const 9 drop))").unwrap();
        let module = Outline::read(&bytes).unwrap();
        let nops = |_, editor: &mut Editor| editor.at_entry().extend([1; 200]);
        let code = Code::edit(&module, &Entries::default(), nops).unwrap();
        for old in module.bodies.iter().flat_map(|body| body.range()) {
            let new = code.moved.get(old as u64 - module.code_start()).unwrap();
            assert_eq!(code.content[new as usize], bytes[old]);
        }
        assert_eq!(code.bodies, [3..210, 212..417]);
    }
}
