//! Copies of a module without most of its code, for walrus to decode. Every index in them means what it does in the module.

use std::ops::Range;

use gimli::leb128::write::uleb128_size;
use wasm_encoder::{
    CodeSection, DataSection, Encode, EntityType, FunctionSection, RawSection, Section as _, SectionId,
};

use crate::formats::wasm::{HEADER_SIZE, Outline, Section};
use crate::rewrite::wasm::signatures::Signatures;
use crate::rewrite::wasm::splice::{Entries, extended};

/// No locals, `unreachable` and `end`, which fits any type.
const STUB: &[u8] = &[0x00, 0x00, 0x0b];
/// The same after `data.drop 0`. walrus leaves out the count of data segments unless some code needs it.
const COUNTING_STUB: &[u8] = &[0x00, 0xfc, 0x09, 0x00, 0x00, 0x0b];
/// Half of what wasmparser allows the imports and exports, where a function is 1 and its parameters and results.
const PLACEHOLDERS_SIZE: usize = 500_000;

/// The module with a stub for each function.
pub fn shell(module: &Outline) -> Vec<u8> {
    let first = if has_counted_data(module) { COUNTING_STUB } else { STUB };
    with_bodies(module, std::iter::once(first).chain(std::iter::repeat(STUB)).take(module.bodies.len()))
}

pub fn with_bodies<'a>(module: &Outline, bodies: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<u8> {
    // `CodeSection` would be one more copy of the code.
    let encoded_size = |number: usize| uleb128_size(number as u64);
    let count = bodies.clone().count();
    let size = encoded_size(count) + bodies.clone().map(|body| encoded_size(body.len()) + body.len()).sum::<usize>();
    let mut output = Vec::with_capacity(module.bytes.len() + size);
    output.extend(&module.bytes[..HEADER_SIZE]);
    for section in &module.sections {
        if section.is(SectionId::Code) {
            output.push(section.id);
            [size, count].iter().for_each(|number| number.encode(&mut output));
            bodies.clone().for_each(|body| body.encode(&mut output));
        } else {
            raw(module, section).append_to(&mut output);
        }
    }
    output
}

/// Makes modules that each have some of the bodies, as new functions after all the others. They have no data, and no
/// custom sections but the one for dynamic linking.
pub struct Excerpts<'a> {
    module: &'a Outline<'a>,
    /// So many of the first functions become imports, which take walrus a tenth of the time of stubs.
    pub placeholders: usize,
    imports: Vec<u8>,
}

impl<'a> Excerpts<'a> {
    pub fn of(module: &'a Outline<'a>, signatures: &Signatures) -> wasmparser::Result<Self> {
        let (mut added, mut size) = (Entries::default(), 0);
        for &ty in &module.function_types {
            size += 1 + signatures.of_type(ty).map_or(0, |ty| ty.params().len() + ty.results().len());
            if size > PLACEHOLDERS_SIZE {
                break;
            }
            added.add(|bytes| {
                // Comparing empty names, whose pointers dangle, is slow on some processors.
                ["-", "-"].iter().for_each(|name| name.encode(bytes));
                EntityType::Function(ty.0).encode(bytes);
            });
        }
        let imports = extended(module.content(SectionId::Import), &added)?;
        Ok(Self { module, placeholders: added.count as usize, imports })
    }

    /// `batch` is the positions of the bodies.
    pub fn with(&self, batch: Range<usize>) -> Vec<u8> {
        let (module, mut output) = (self.module, wasm_encoder::Module::new());
        let (stubs, bodies) = (&module.function_types[self.placeholders..], &module.bodies[batch.clone()]);
        for section in &module.sections {
            if section.is(SectionId::Function) {
                let mut functions = FunctionSection::new();
                stubs.iter().chain(&module.function_types[batch.clone()]).for_each(|ty| _ = functions.function(ty.0));
                output.section(&RawSection { id: SectionId::Import.into(), data: &self.imports }).section(&functions);
            } else if section.is(SectionId::Code) {
                let mut code = CodeSection::new();
                stubs.iter().map(|_| STUB).chain(bodies.iter().map(|it| it.as_bytes())).for_each(|it| _ = code.raw(it));
                output.section(&code);
            } else if section.is(SectionId::Data) {
                let mut data = DataSection::new();
                (0..if has_counted_data(module) { module.data_segments } else { 0 }).for_each(|_| _ = data.passive([]));
                output.section(&data);
            } else if !section.is(SectionId::Import) && section.name.is_none_or(|name| name.starts_with("dylink")) {
                output.section(&raw(module, section));
            }
        }
        output.finish()
    }
}

/// Only then can the code name a data segment.
fn has_counted_data(module: &Outline) -> bool {
    module.data_segments > 0 && module.section(SectionId::DataCount).is_some()
}

fn raw<'a>(module: &Outline<'a>, section: &Section) -> RawSection<'a> {
    RawSection { id: section.id, data: &module.bytes[section.content.clone()] }
}
