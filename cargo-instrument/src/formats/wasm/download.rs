//! What a profile keeps of its wasm module as a whole.

use serde::{Deserialize, Serialize};
use wasm_encoder::SectionId;

use super::Outline;
use crate::model::function::FunctionId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    /// The bytes of the file before it was instrumented, and of its code section and its data section.
    pub size: u64,
    pub code: u64,
    pub data: u64,
    /// `None` in a sum of several builds.
    pub binaryen: Option<Binaryen>,
}

/// What it takes to write the module's profile for wasm-split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binaryen {
    /// By this hash of the file, wasm-split knows that a profile is of its input.
    pub hash: u64,
    pub imported_functions: u32,
    pub defined_functions: u32,
}

impl Download {
    pub fn of(module: &Outline) -> Self {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mix = |hash: u64, &byte: &u8| {
            let byte = i64::from(byte.cast_signed()).cast_unsigned();
            hash ^ byte.wrapping_add(GOLDEN_RATIO).wrapping_add(hash << 12).wrapping_add(hash >> 4)
        };
        let size = |id| module.section(id).map_or(0, |it| it.content.len() as u64);
        let binaryen = Binaryen {
            hash: module.bytes.iter().fold(0, mix),
            imported_functions: module.imported_functions.len() as u32,
            defined_functions: module.bodies.len() as u32,
        };
        let (code, data) = (size(SectionId::Code), size(SectionId::Data));
        Self { size: module.bytes.len() as u64, code, data, binaryen: Some(binaryen) }
    }
}

impl Binaryen {
    /// The functions that have code, unless a damaged profile claims more than any module has.
    pub fn functions(self) -> Option<impl Iterator<Item = FunctionId>> {
        let end = self.imported_functions.checked_add(self.defined_functions);
        Some((self.imported_functions..end.filter(|_| self.defined_functions <= super::MAX_ENTRIES)?).map(FunctionId))
    }
}
