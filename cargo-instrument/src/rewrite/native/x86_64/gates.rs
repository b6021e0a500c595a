//! The sites of a leaf under `time`, where a throttled call costs no more than a count. See
//! `runtime/gates.rs` and `runtime/marks.rs`.

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use super::asm::{Asm, Forward, operand};
use super::flags;
use super::site_frame::{SITE, SITE_FLAGS, SITE_RAX, SITE_RCX, SITE_RDI, SITE_READING, TO_SITE, move_stack};
use crate::model::function::Address;
use crate::rewrite::native::job::Site;
use crate::rewrite::native::routines::LeafThunks;
use crate::rewrite::native::runtime::settings::gate;
use crate::rewrite::native::runtime::settings::timing::{GATE_BITS, GATES, MARK_SHIFT, MARKS, SAMPLE_FACTOR};

/// Emits the entry probe of a leaf, and returns the address at which it starts. A closed gate counts the call, and any
/// other goes to the thunk, with `rcx` not 0 if it is a gate's sample.
pub fn entry(asm: &mut Asm, site: Site, leaf: LeafThunks, flags_are_live: bool) -> Result<Address> {
    asm.text.describe(site.row, SITE);
    let other_gate = asm.here();
    asm.emit(|a| a.xor(ecx, ecx))?;
    let to_thunk = asm.here();
    asm.emit(|a| a.mov(rsp + SITE_RDI, rdi))?;
    asm.emit(|a| a.mov(edi, site.identity.counter))?;
    asm.call(leaf.enter)?;
    let done = asm.forward(Code::Jmp_rel32_64)?;

    let start = asm.here();
    asm.text.describe(site.row, 0);
    move_stack(asm, site.row, 0, SITE)?;
    asm.recurring("gate: save", |asm| {
        asm.emit(|a| a.mov(rsp + SITE_RAX, rax))?;
        asm.emit(|a| a.mov(rsp + SITE_RCX, rcx))
    })?;
    if flags_are_live {
        flags::save(asm, rsp + SITE_FLAGS)?;
    }
    asm.emit_at(leaf.memory + GATES + 8 * u64::from(site.identity.counter), |a| a.lea(rax, operand()))?;
    asm.recurring("gate: find", |asm| {
        asm.emit(|a| a.mov(ecx, rsp + SITE))?;
        asm.emit(|a| a.add(ecx, esp))?;
        asm.emit(|a| a.imul_3(ecx, ecx, SAMPLE_FACTOR as i32))?;
        asm.emit(|a| a.shr(ecx, u32::BITS - GATE_BITS))?;
        asm.emit(|a| a.mov(rcx, rax + rcx * 8))?;
        asm.emit(|a| a.test(rcx, rcx))
    })?;
    asm.branch(Code::Je_rel8_64, to_thunk)?;
    asm.emit(|a| a.cmp(rsp, rcx + gate::STACK))?;
    asm.branch(Code::Jne_rel8_64, other_gate)?;
    asm.emit(|a| a.mov(rax, rsp + SITE))?;
    asm.emit(|a| a.cmp(rax, rcx + gate::RETURN_ADDRESS))?;
    asm.branch(Code::Jne_rel8_64, other_gate)?;
    asm.emit(|a| a.dec(qword_ptr(rcx + gate::CALLS_TO_SAMPLE)))?;
    asm.branch(Code::Js_rel8_64, to_thunk)?;
    asm.emit(|a| a.inc(qword_ptr(rcx + gate::CALLS)))?;
    asm.bind(done);
    if flags_are_live {
        flags::restore(asm, rsp + SITE_FLAGS)?;
    }
    asm.recurring("gate: restore", |asm| {
        asm.emit(|a| a.mov(rcx, rsp + SITE_RCX))?;
        asm.emit(|a| a.mov(rax, rsp + SITE_RAX))
    })?;
    move_stack(asm, site.row, SITE, 0)?;
    Ok(start)
}

/// The registers that a leaf's thunk may change.
pub fn saved_by_site(is_exit: bool) -> &'static [AsmRegister64] {
    if is_exit { &[rcx] } else { &[rax, rcx] }
}

/// For the start of the entry's thunk.
pub fn branch_if_sample(asm: &mut Asm) -> Result<Forward> {
    asm.emit(|a| a.test(rcx, rcx))?;
    asm.forward(Code::Jne_rel32_64)
}

/// Calls the thunk only if a leaf has a frame in this region of stack. No flag changes.
pub fn exit(asm: &mut Asm, site: Site, leaf: LeafThunks) -> Result<()> {
    asm.text.describe(site.row, 0);
    move_stack(asm, site.row, 0, SITE)?;
    asm.recurring("mark: find the region", |asm| {
        asm.emit(|a| a.mov(rsp + SITE_RDI, rdi))?;
        asm.emit(|a| a.mov(rsp + SITE_RAX, rcx))?;
        asm.emit(|a| a.lea(ecx, rsp + SITE))?;
        // A shift would change the flags. The way through memory takes so long that it hides the work of a short sample,
        // and by nanoseconds more or less as the processor predicts the store.
        const { assert!(MARK_SHIFT == 16) };
        asm.emit(|a| a.bswap(ecx))?;
        asm.emit(|a| a.xchg(cl, ch))?;
        asm.emit(|a| a.movzx(ecx, cx))
    })?;
    asm.emit_at(leaf.memory + MARKS, |a| a.lea(rdi, operand()))?;
    asm.emit(|a| a.mov(ecx, rdi + rcx * 4))?;
    asm.unless_rcx_is_zero(|asm| {
        asm.emit(|a| a.mov(edi, site.identity.counter))?;
        asm.call(leaf.exit)
    })?;
    asm.recurring("mark: restore", |asm| {
        asm.emit(|a| a.mov(rcx, rsp + SITE_RAX))?;
        asm.emit(|a| a.mov(rdi, rsp + SITE_RDI))
    })?;
    move_stack(asm, site.row, SITE, 0)
}

/// Stores the processor's counter, and changes nothing else. A sample of a leaf may be a few nanoseconds long, so it is
/// timed from as near to the function as can be. The 16 bytes below the stack pointer must be free.
fn store_reading(asm: &mut Asm, to: AsmMemoryOperand, then_waits: bool) -> Result<()> {
    asm.emit(|a| a.mov(rsp - 8, rax))?;
    asm.emit(|a| a.mov(rsp - 16, rdx))?;
    asm.emit(|a| a.rdtsc())?;
    if then_waits {
        asm.emit(|a| a.lfence())?;
    }
    asm.emit(|a| a.mov(to, eax))?;
    asm.emit(|a| a.mov(to + 4, edx))?;
    asm.emit(|a| a.mov(rax, rsp - 8))?;
    asm.emit(|a| a.mov(rdx, rsp - 16))
}

/// Starts a sample, at the word that `rax` points to. It changes `rsi` and the flags.
///
/// A processor overlaps a short function with the code around it. A function that must wait for the reading seems
/// slower than it is there, and one that need not seems faster. So half of the samples wait: those with bit 0 set.
pub fn start_sample(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.mov(rsi, rax))?;
    asm.emit(|a| a.test(byte_ptr(rsi), 1))?;
    let overlaps = asm.forward(Code::Je_rel32_64)?;
    store_reading(asm, ptr(rsi), true)?;
    let done = asm.forward(Code::Jmp_rel32_64)?;
    asm.bind(overlaps);
    store_reading(asm, ptr(rsi), false)?;
    asm.bind(done);
    Ok(())
}

/// Ends a sample at the start of the exit's thunk, which has the mark in `rcx`. It first waits for the function's
/// instructions.
pub fn end_sample(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.movzx(ecx, cl))?;
    asm.unless_rcx_is_zero(|asm| {
        asm.emit(|a| a.lfence())?;
        store_reading(asm, rsp + TO_SITE + SITE_READING, false)
    })
}
