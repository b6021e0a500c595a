//! The fast path of a trace probe. It records the usual event with four registers, where a call into the runtime has
//! to save a dozen. It takes the same steps as `runtime/trace.rs`, in the same order, and falls through to that code
//! for anything unusual.

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use super::CONVENTIONS;
use super::asm::{Asm, Forward, operand};
use super::flags;
use super::site_frame::{SITE, SITE_RDI};
use crate::formats::profile::layout::{ENTER, EXIT, KIND_BITS, TICK_BITS};
use crate::model::function::Address;
use crate::rewrite::native::runtime::settings::{NEAR_FRAME, SMALLEST_PAGE, frame, thread};

/// The registers that it uses, and where it saves them. It calls nothing, so it has a red zone of its own.
const BORROWED: [(AsmRegister64, i32); 4] = [(rax, -8), (rcx, -16), (rdx, -24), (rsi, -32)];
const FLAGS: i32 = -40;
/// From the stack pointer to what the site put on the stack.
const TO_SITE: i32 = 8;

/// Emits the start of a thunk, which takes the function's counter in `edi`. Either it records the event and returns,
/// or it falls through to the slow path with every register restored. At an entry it may change the flags.
pub fn emit(asm: &mut Asm, threads: Address, ready: Address, is_exit: bool) -> Result<()> {
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    BORROWED.into_iter().try_for_each(|(register, slot)| asm.emit(|a| a.mov(rsp + slot, register)))?;

    if is_exit {
        flags::to_ax(asm)?;
        asm.emit(|a| a.mov(rsp + FLAGS, eax))?;
    }
    let restore = |asm: &mut Asm| {
        if is_exit {
            asm.emit(|a| a.mov(eax, rsp + FLAGS))?;
            flags::from_ax(asm)?;
        }
        BORROWED.into_iter().try_for_each(|(register, slot)| asm.emit(|a| a.mov(register, rsp + slot)))
    };
    let release = |asm: &mut Asm| asm.emit(|a| a.mov(qword_ptr(rcx + thread::BUSY), 0));

    let no_writer = take_writer(asm, threads, ready)?;
    let mut unusual = if is_exit { match_frame(asm)? } else { open_frame(asm)? };
    unusual.extend(record(asm, is_exit)?);
    release(asm)?;
    asm.emit(|a| a.mov(rdi, rsp + TO_SITE + SITE_RDI))?;
    restore(asm)?;
    asm.emit(|a| a.ret())?;

    unusual.into_iter().for_each(|branch| asm.bind(branch));
    release(asm)?;
    no_writer.into_iter().for_each(|branch| asm.bind(branch));
    restore(asm)
}

/// Leaves the thread's record in `rcx` with its first writer marked busy, and the function's stack pointer in `rsi`.
fn take_writer(asm: &mut Asm, threads: Address, ready: Address) -> Result<[Forward; 4]> {
    asm.emit_at(ready, |a| a.cmp(dword_ptr(operand()), 0))?;
    let too_early = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.mov(rax, ptr(0).fs()))?;
    asm.emit(|a| a.mov(rcx, thread::HASH_FACTOR))?;
    asm.emit(|a| a.imul_2(rcx, rax))?;
    asm.emit(|a| a.shr(rcx, u64::BITS - thread::TABLE_BITS))?;
    // This makes the bucket look like a record whose link is the head of the chain.
    asm.emit_at(threads.offset(-i64::from(thread::NEXT_IN_BUCKET)), |a| a.lea(rdx, operand()))?;
    asm.emit(|a| a.lea(rcx, rdx + rcx * 8))?;
    let next = asm.here();
    asm.emit(|a| a.mov(rcx, rcx + thread::NEXT_IN_BUCKET))?;
    asm.emit(|a| a.test(rcx, rcx))?;
    let unknown = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.cmp(rax, rcx + thread::KEY))?;
    asm.branch(Code::Jne_rel8_64, next)?;
    asm.emit(|a| a.mov(rax, rcx + thread::ID_WORD))?;
    asm.emit(|a| a.mov(eax, ptr(rax)))?;
    asm.emit(|a| a.cmp(eax, rcx + thread::ID))?;
    let new_owner = asm.forward(Code::Jne_rel32_64)?;
    asm.emit(|a| a.cmp(qword_ptr(rcx + thread::BUSY), 0))?;
    let interrupted = asm.forward(Code::Jne_rel32_64)?;
    asm.emit(|a| a.lea(rsi, rsp + TO_SITE + SITE))?;
    asm.emit(|a| a.mov(rcx + thread::BUSY, rsi))?;
    Ok([too_early, unknown, new_owner, interrupted])
}

/// Takes the depth in `rax`, and leaves the top of the shadow stack in `rdx`. Branches if that stack is empty.
fn find_frames_end(asm: &mut Asm) -> Result<Forward> {
    asm.emit(|a| a.imul_3(rdx, rax, frame::SIZE))?;
    asm.emit(|a| a.add(rdx, rcx + thread::FRAMES))?;
    asm.emit(|a| a.test(rax, rax))?;
    asm.forward(Code::Je_rel32_64)
}

/// Fills in the next frame of the shadow stack. Branches if it is full, or if the caller's frame may have ended.
fn open_frame(asm: &mut Asm) -> Result<Vec<Forward>> {
    asm.emit(|a| a.mov(rax, rcx + thread::DEPTH))?;
    asm.emit(|a| a.cmp(rax, rcx + thread::CAPACITY))?;
    let full = asm.forward(Code::Je_rel32_64)?;
    let outermost = find_frames_end(asm)?;
    asm.emit(|a| a.mov(rax, rdx + (frame::STACK - frame::SIZE)))?;
    asm.emit(|a| a.sub(rax, rsi))?;
    let below = asm.forward(Code::Jbe_rel32_64)?;
    asm.emit(|a| a.cmp(rax, NEAR_FRAME))?;
    let far = asm.forward(Code::Jae_rel32_64)?;
    // The caller's return address can be read if it is in this page, or in the known part of the thread's own stack.
    asm.emit(|a| a.add(rax, rsi))?;
    asm.emit(|a| a.xor(rax, rsi))?;
    asm.emit(|a| a.cmp(rax, SMALLEST_PAGE as i32))?;
    asm.emit(|a| a.mov(rax, rdx + (frame::STACK - frame::SIZE)))?;
    let same_page = asm.forward(Code::Jb_rel32_64)?;
    asm.emit(|a| a.cmp(rax, rcx + thread::STACK_LOW))?;
    let too_low = asm.forward(Code::Jb_rel32_64)?;
    asm.emit(|a| a.cmp(rax, rcx + thread::STACK_HIGH))?;
    let too_high = asm.forward(Code::Jae_rel32_64)?;
    asm.bind(same_page);
    asm.emit(|a| a.mov(rax, ptr(rax)))?;
    asm.emit(|a| a.cmp(rax, rdx + (frame::RETURN_ADDRESS - frame::SIZE)))?;
    let overwritten = asm.forward(Code::Jne_rel32_64)?;
    asm.bind(outermost);
    asm.bind(far);
    asm.emit(|a| a.mov(rax, ptr(rsi)))?;
    asm.emit(|a| a.mov(rdx + frame::FUNCTION, rdi))?;
    asm.emit(|a| a.mov(rdx + frame::STACK, rsi))?;
    asm.emit(|a| a.mov(rdx + frame::RETURN_ADDRESS, rax))?;
    Ok(vec![full, below, too_low, too_high, overwritten])
}

/// Goes on only if the innermost frame is this call's.
fn match_frame(asm: &mut Asm) -> Result<Vec<Forward>> {
    asm.emit(|a| a.mov(rax, rcx + thread::DEPTH))?;
    let none = find_frames_end(asm)?;
    asm.emit(|a| a.cmp(rsi, rdx + (frame::STACK - frame::SIZE)))?;
    let other_call = asm.forward(Code::Jne_rel32_64)?;
    asm.emit(|a| a.cmp(rdi, rdx + (frame::FUNCTION - frame::SIZE)))?;
    Ok(vec![none, other_call, asm.forward(Code::Jne_rel32_64)?])
}

/// Counts an entry, writes the event and then moves the depth, if the current chunk can hold it.
fn record(asm: &mut Asm, is_exit: bool) -> Result<[Forward; 2]> {
    let (kind, step) = if is_exit { (EXIT, -1) } else { (ENTER, 1) };
    asm.emit(|a| a.mov(rsi, rcx + thread::NEXT))?;
    asm.emit(|a| a.cmp(rsi, rcx + thread::END))?;
    let full = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.rdtsc())?;
    asm.emit(|a| a.shl(rdx, 32))?;
    asm.emit(|a| a.or(rdx, rax))?;
    asm.emit(|a| a.sub(rdx, rcx + thread::BASE_TICKS))?;
    asm.emit(|a| a.mov(rax, rdx))?;
    asm.emit(|a| a.shr(rdx, TICK_BITS))?;
    let too_late = asm.forward(Code::Jne_rel32_64)?;
    if !is_exit {
        asm.emit(|a| a.mov(rdx, rcx + thread::SHARD))?;
        asm.emit(|a| a.lock().inc(qword_ptr(rdx + rdi * 8)))?;
    }
    asm.emit(|a| a.shl(rax, u64::BITS - TICK_BITS))?;
    asm.emit(|a| a.lea(rax, rax + rdi * (1 << KIND_BITS) + kind as i32))?;
    asm.emit(|a| a.mov(ptr(rsi), rax))?;
    asm.emit(|a| a.add(rsi, 8))?;
    asm.emit(|a| a.mov(rcx + thread::NEXT, rsi))?;
    asm.emit(|a| a.add(qword_ptr(rcx + thread::DEPTH), step))?;
    Ok([full, too_late])
}
