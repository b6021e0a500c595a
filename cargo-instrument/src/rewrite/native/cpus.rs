//! Chooses the instruction set for a file.

use object::elf as abi;

use super::aarch64::Aarch64;
use super::backend::Backend;
use super::x86_64::X86_64;
use crate::formats::elf::Elf;

/// Parsing has refused every other machine.
pub fn of(elf: &Elf) -> &'static dyn Backend {
    if elf.machine() == abi::EM_AARCH64 { &Aarch64 } else { &X86_64 }
}
