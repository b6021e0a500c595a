//! What a module's bytes tell beyond its names: where a stripped copy has its code, and where a frame can stand.

use std::ops::Range;

use wasm_encoder::{Encode, SectionId};
use wasmparser::{BinaryReader, FunctionBody, Operator};

use crate::formats::wasm::{HEADER_SIZE, Outline};

pub struct Code<'a> {
    pub module: &'a [u8],
    /// The file offset of the code section's content, from which DWARF counts its addresses.
    pub start: u64,
    /// By how much stripping may have moved the code, starting with not at all.
    pub shifts: Vec<i64>,
}

impl<'a> Code<'a> {
    pub fn of(outline: &Outline<'a>) -> Self {
        /// The most bytes that a section's size takes. `llvm-strip` 14 always writes so many.
        const PADDED: usize = 5;
        let module = outline.bytes;
        // Where the code starts without the custom sections before it, if section sizes are kept, shortened or padded.
        let mut stripped = [HEADER_SIZE; 3];
        // A side module cannot be loaded without its `dylink.0`.
        for section in
            outline.sections.iter().filter(|section| section.name.is_none_or(|name| name.starts_with("dylink")))
        {
            let (content, is_code) = (&section.content, section.is(SectionId::Code));
            let mut shortest = Vec::new();
            content.len().encode(&mut shortest);
            let headers = [content.start - section.start, 1 + shortest.len(), 1 + PADDED];
            for (end, header) in stripped.iter_mut().zip(headers) {
                *end += header + if is_code { 0 } else { content.len() };
            }
            if is_code {
                let moved = stripped.iter().map(|&start| start as i64 - content.start as i64);
                let shifts = std::iter::once(0).chain(moved.filter(|&shift| shift != 0)).collect();
                return Self { module, start: content.start as u64, shifts };
            }
        }
        Self { module, start: 0, shifts: vec![0] }
    }

    /// The offsets in a body, in order, that a stack trace can show: not those of plain moves and arithmetic.
    pub fn stops(&self, body: &Range<u64>) -> Vec<u64> {
        let start = body.start as usize;
        let function = FunctionBody::new(BinaryReader::new(&self.module[start..body.end as usize], start));
        let operators = function.get_operators_reader().into_iter().flat_map(|reader| reader.into_iter_with_offsets());
        let stops = operators.map_while(Result::ok).filter(|(operator, _)| !is_quiet(operator));
        // A stack overflow is reported at the start of the body.
        std::iter::once(body.start).chain(stops.map(|(_, offset)| offset as u64)).collect()
    }
}

/// The commonest instructions that neither call nor trap.
fn is_quiet(operator: &Operator) -> bool {
    use Operator::*;
    matches!(
        operator,
        LocalGet { .. }
            | LocalSet { .. }
            | LocalTee { .. }
            | GlobalGet { .. }
            | GlobalSet { .. }
            | I32Const { .. }
            | I64Const { .. }
            | Block { .. }
            | Br { .. }
            | BrIf { .. }
            | I32Add
            | I32Sub
            | I32And
            | I32Eqz
            | Drop
            | End
    )
}
