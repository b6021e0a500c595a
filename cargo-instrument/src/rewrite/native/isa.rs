//! What the native rewriter needs from an instruction set in order to read and link code.

use std::ops::Range;

use anyhow::Result;
use object::elf as abi;

use super::instruction::Instruction;
use super::unwind::Conventions;
use crate::formats::elf::Elf;
use crate::model::function::Address;

pub trait Isa: Sync {
    /// The Rust target that the runtime is compiled for.
    fn target(&self) -> &'static str;

    /// The largest page size that Linux uses with it.
    fn page(&self) -> u64;

    fn conventions(&self) -> Conventions;

    /// Decodes all of `code`, or until `each` returns false. Numbers within `fixed` may be addresses.
    fn decode(&self, code: &[u8], at: Address, fixed: &Range<Address>, each: &mut dyn FnMut(&Instruction) -> bool);

    /// If the linker moved the instruction at `at` elsewhere, to avoid a processor's erratum, the jump back from there.
    fn way_back(&self, _elf: &Elf, _at: Address) -> Option<Address> {
        None
    }

    /// Applies one of the runtime's relocations to the word at `place`.
    fn link(&self, kind: abi::RelocationType, word: u32, place: Address, target: Address) -> Result<u32>;
}
