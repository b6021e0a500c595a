//! Assembles one of the output's modules, and notes where its bodies are.

use std::collections::HashMap;

use rayon::prelude::*;
use wasm_encoder::{CustomSection, Encode, InstructionSink, Module, Section, SectionId};
use wasmparser::{BinaryReader, Result};

use super::entities::section;
use super::original::Original;
use super::recode::{self, Numbering};
use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;
use crate::model::shrink::Body;

pub const BRANCH_HINTS: &str = "metadata.code.branch_hint";

/// The entries of a section.
#[derive(Default)]
pub struct List {
    pub count: u32,
    bytes: Vec<u8>,
}

impl List {
    /// The original's entries, as they are.
    pub fn copied(module: &Outline, id: SectionId) -> Result<Self> {
        let Some(mut reader) = section(module, id) else { return Ok(Self::default()) };
        Ok(Self { count: reader.read_var_u32()?, bytes: reader.read_bytes(reader.bytes_remaining())?.to_vec() })
    }

    /// Starts an entry. What is appended to the result belongs to it.
    pub fn entry(&mut self) -> &mut Vec<u8> {
        self.count += 1;
        &mut self.bytes
    }

    /// Adds an active element segment that puts `functions` in a table from `slot` on.
    pub fn fill_table(&mut self, table: u32, slot: u32, functions: impl ExactSizeIterator<Item = WasmIndex>) {
        const ACTIVE_IN_ANY_TABLE: u8 = 2;
        let out = self.entry();
        out.push(ACTIVE_IN_ANY_TABLE);
        table.encode(out);
        wasm_encoder::ConstExpr::i32_const(slot.cast_signed()).encode(out);
        function_list(functions, out);
    }

    /// Adds an element segment that only allows `ref.func` to name `functions`.
    pub fn declare(&mut self, functions: impl ExactSizeIterator<Item = WasmIndex>) {
        const DECLARED: u8 = 3;
        let out = self.entry();
        out.push(DECLARED);
        function_list(functions, out);
    }
}

fn function_list(functions: impl ExactSizeIterator<Item = WasmIndex>, out: &mut Vec<u8>) {
    const FUNCREF: u8 = 0;
    out.push(FUNCREF);
    functions.len().encode(out);
    functions.for_each(|function| function.0.encode(out));
}

/// The encoded hints of each function that has any, by their offsets in its body.
pub type Hints<'a> = HashMap<WasmIndex, Vec<(usize, &'a [u8])>>;

/// Engines ignore a section of hints that is damaged.
pub fn read_hints<'a>(module: &Outline<'a>) -> Hints<'a> {
    let read = |data: &'a [u8]| -> Result<Hints<'a>> {
        let (mut reader, mut hints) = (BinaryReader::new(data, 0), Hints::new());
        for _ in 0..reader.read_var_u32()? {
            let of_function = hints.entry(WasmIndex(reader.read_var_u32()?)).or_default();
            for _ in 0..reader.read_var_u32()? {
                let (offset, size) = (reader.read_var_u32()?, reader.read_var_u32()?);
                of_function.push((offset as usize, reader.read_bytes(size as usize)?));
            }
        }
        Ok(hints)
    };
    module.custom(BRANCH_HINTS).and_then(|section| read(section.data()).ok()).unwrap_or_default()
}

/// A function's body, and its encoded list of branch hints if it has any.
pub struct Code {
    pub body: Vec<u8>,
    pub hints: Option<Vec<u8>>,
}

impl Code {
    pub fn of(original: &Original, functions: &[WasmIndex], hints: &Hints, to: &impl Numbering) -> Result<Vec<Self>> {
        let module = original.outline;
        let recode = |function: &WasmIndex| {
            let body = module.body(*function).expect("it is no import");
            let Some(hints) = hints.get(function) else {
                return Ok(Self { body: recode::body(module.bytes, body, to, |_, _| {})?, hints: None });
            };
            let (mut pending, mut list) = (hints.iter().peekable(), List::default());
            let body = recode::body(module.bytes, body, to, |old, new| {
                if let Some((_, hint)) = pending.next_if(|&&(offset, _)| offset == old) {
                    let out = list.entry();
                    new.encode(out);
                    hint.encode(out);
                }
            })?;
            let mut encoded = Vec::new();
            list.count.encode(&mut encoded);
            Ok(Self { body, hints: Some([encoded, list.bytes].concat()) })
        };
        functions.par_iter().map(recode).collect()
    }

    /// A function without locals.
    pub fn written(write: impl for<'s, 'c> FnOnce(&'s mut InstructionSink<'c>) -> &'s mut InstructionSink<'c>) -> Self {
        let mut function = wasm_encoder::Function::new([]);
        write(&mut function.instructions());
        function.instructions().end();
        Self { body: function.into_raw_body(), hints: None }
    }
}

pub struct File {
    /// As [`Body::file`].
    number: usize,
    pub bytes: Vec<u8>,
    /// In order of index.
    pub bodies: Vec<Body>,
    pub imports: usize,
}

impl File {
    pub fn new(number: usize) -> Self {
        Self { number, bytes: Module::HEADER.to_vec(), bodies: Vec::new(), imports: 0 }
    }

    /// Adds a section, unless it has no entries.
    pub fn list(&mut self, id: SectionId, list: &List) {
        if id == SectionId::Import {
            self.imports = list.count as usize;
        }
        if list.count > 0 {
            let mut count = Vec::new();
            list.count.encode(&mut count);
            self.section(id, &[&count, &list.bytes]);
        }
    }

    pub fn section(&mut self, id: SectionId, content: &[&[u8]]) {
        self.bytes.push(id.into());
        content.iter().map(|piece| piece.len()).sum::<usize>().encode(&mut self.bytes);
        content.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
    }

    pub fn custom(&mut self, name: &str, data: &[u8]) {
        CustomSection { name: name.into(), data: data.into() }.append_to(&mut self.bytes);
    }

    /// Adds the code section, and the branch hints that go before it. `first` is the index of its first function.
    pub fn code(&mut self, first: usize, code: &[Code]) {
        let (mut hints, mut bodies, mut starts) = (List::default(), List::default(), Vec::new());
        for (index, function) in (first..).zip(code) {
            if let Some(list) = &function.hints {
                let out = hints.entry();
                index.encode(out);
                out.extend(list);
            }
            function.body.encode(bodies.entry());
            starts.push(bodies.bytes.len() - function.body.len());
        }
        if hints.count > 0 {
            let mut count = Vec::new();
            hints.count.encode(&mut count);
            self.custom(BRANCH_HINTS, &[count, hints.bytes].concat());
        }
        self.list(SectionId::Code, &bodies);
        let base = self.bytes.len() - bodies.bytes.len();
        self.bodies.extend((first..).zip(code).zip(starts).map(|((index, function), start)| Body {
            file: self.number,
            index: WasmIndex(index as u32),
            offset: (base + start) as u64,
            size: function.body.len() as u64,
        }));
    }
}
