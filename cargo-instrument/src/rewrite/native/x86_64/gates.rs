//! What the `time` probe adds to the sites of a leaf, so that a throttled call costs little more than its count. See
//! `runtime/throttle.rs`.

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use super::asm::{Asm, operand};
use super::site_frame::{SITE, SITE_RAX, SITE_RDI, SITE_READING};
use crate::model::function::Address;
use crate::rewrite::native::runtime::settings::timing::{
    GATE_BITS, GATES, MARK_SHIFT, MARKS, SAMPLE_BELOW, SAMPLE_FACTOR,
};

/// Goes to `timed` if the call is a sample or its gate is open. `count` is the counter that the call was just added
/// to. It changes `rax`, `rcx` and the flags.
pub fn check_gate(
    asm: &mut Asm,
    memory: Address,
    counter: u32,
    count: AsmMemoryOperand,
    return_address: AsmMemoryOperand,
    timed: Address,
) -> Result<()> {
    asm.emit(|a| a.imul_3(eax, count, SAMPLE_FACTOR as i32))?;
    asm.emit(|a| a.cmp(eax, SAMPLE_BELOW as i32))?;
    asm.branch(Code::Jb_rel32_64, timed)?;
    asm.emit_at(memory + GATES + 4 * u64::from(counter), |a| a.lea(rcx, operand()))?;
    asm.recurring("gate: compare", |asm| {
        asm.emit(|a| a.mov(eax, return_address))?;
        asm.emit(|a| a.and(eax, (1 << GATE_BITS) - 1))?;
        asm.emit(|a| a.mov(eax, rcx + rax * 4))?;
        asm.emit(|a| a.cmp(eax, return_address))
    })?;
    asm.branch(Code::Jne_rel32_64, timed)
}

/// Calls the exit's thunk only if a leaf has a frame in this region of stack. The site has moved the stack pointer, and
/// no flag changes.
pub fn call_if_marked(asm: &mut Asm, memory: Address, argument: u32, thunk: Address) -> Result<()> {
    asm.recurring("mark: find the region", |asm| {
        asm.emit(|a| a.mov(rsp + SITE_RDI, rdi))?;
        asm.emit(|a| a.mov(rsp + SITE_RAX, rcx))?;
        asm.emit(|a| a.lea(ecx, rsp + SITE))?;
        asm.emit(|a| a.mov(rsp + SITE_READING, ecx))?;
        asm.emit(|a| a.movzx(ecx, word_ptr(rsp + SITE_READING + MARK_SHIFT / 8)))
    })?;
    asm.emit_at(memory + MARKS, |a| a.lea(rdi, operand()))?;
    asm.emit(|a| a.mov(ecx, rdi + rcx * 4))?;
    // It skips itself, a `mov` and a `call`. `rcx` means nothing to the thunk, which keeps it.
    asm.branch(Code::Jrcxz_rel8_64, asm.here() + 2 + 5 + 5)?;
    asm.emit(|a| a.mov(edi, argument))?;
    asm.call(thunk)?;
    asm.recurring("mark: restore", |asm| {
        asm.emit(|a| a.mov(rcx, rsp + SITE_RAX))?;
        asm.emit(|a| a.mov(rdi, rsp + SITE_RDI))
    })
}

/// Stores the processor's counter, and changes nothing else. A sample of a leaf may be a few nanoseconds long, so it is
/// timed from as near to the function as can be. `below` is free stack.
pub fn store_reading(asm: &mut Asm, to: AsmMemoryOperand, below: AsmMemoryOperand) -> Result<()> {
    asm.emit(|a| a.mov(below - 8, rax))?;
    asm.emit(|a| a.mov(below - 16, rdx))?;
    asm.emit(|a| a.rdtsc())?;
    asm.emit(|a| a.mov(to, eax))?;
    asm.emit(|a| a.mov(to + 4, edx))?;
    asm.emit(|a| a.mov(rax, below - 8))?;
    asm.emit(|a| a.mov(rdx, below - 16))
}
