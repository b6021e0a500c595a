//! The seam between the native rewriter and an instruction set.

use std::ops::Range;

use anyhow::Result;
use object::elf as abi;

use super::aarch64::Aarch64;
use super::elf::Image;
use super::instruction::Instruction;
use super::job::{Job, Outcome};
use super::startup::Startup;
use super::text::Text;
use super::unwind::Conventions;
use super::x86_64::X86_64;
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

    /// Emits the code that starts the runtime and then goes on as the input would.
    fn emit_startup(&self, startup: &Startup, text: &mut Text) -> Result<()>;

    /// Emits the probes, and patches the input's code to reach them.
    fn instrument(&self, job: &Job, text: &mut Text, image: &mut Image) -> Result<Outcome>;
}

/// Parsing has refused every other machine.
pub fn of(elf: &Elf) -> &'static dyn Isa {
    if elf.machine() == abi::EM_AARCH64 { &Aarch64 } else { &X86_64 }
}
