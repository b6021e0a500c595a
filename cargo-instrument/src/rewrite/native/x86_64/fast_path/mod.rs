//! The fast path of `trace` and `time`. It records the usual call with a few registers, where a call into the runtime
//! has to save a dozen. It takes the same steps as `runtime/probes.rs`, in the same order, and falls through to that
//! code for anything unusual.

mod events;
mod timings;

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use self::timings::Timings;
use super::CONVENTIONS;
use super::asm::{Asm, Forward, operand};
use super::flags;
use super::site_frame::{SITE, SITE_RDI};
use crate::model::function::Address;
use crate::rewrite::native::job::Recording;
use crate::rewrite::native::runtime::settings::exit::{RETURNED, TAIL_CALL};
use crate::rewrite::native::runtime::settings::{NEAR_FRAME, SMALLEST_PAGE, frame, thread};

/// The registers that it uses, of which a trace needs four, and where it saves them. It calls nothing, so it has a red
/// zone of its own.
const BORROWED: [(AsmRegister64, i32); 6] = [(rax, -8), (rcx, SAVED_RCX), (rdx, -24), (rsi, -32), (r8, -48), (r9, -56)];
const SAVED_RCX: i32 = -16;
const FLAGS: i32 = -40;
/// The first word below those.
const SPARE: i32 = -64;
/// From the stack pointer to what the site put on the stack.
pub const TO_SITE: i32 = 8;

/// The branches out of the fast path, once it has taken the writer.
#[derive(Default)]
pub struct Ways {
    done: Vec<Forward>,
    slow: Vec<Forward>,
}

/// Emits the start of a thunk, which takes the function's counter in `edi`. Either it records the call and returns,
/// or it falls through to the slow path with every register restored. At an entry it may change the flags.
pub fn emit(asm: &mut Asm, recording: Recording, threads: Address, ready: Address, is_exit: bool) -> Result<()> {
    let borrowed = &BORROWED[..if let Recording::Events { .. } = recording { 4 } else { 6 }];
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    borrowed.iter().try_for_each(|&(register, slot)| asm.emit(|a| a.mov(rsp + slot, register)))?;

    if is_exit {
        flags::to_ax(asm)?;
        asm.emit(|a| a.mov(rsp + FLAGS, eax))?;
    }
    let restore = |asm: &mut Asm| {
        if is_exit {
            asm.emit(|a| a.mov(eax, rsp + FLAGS))?;
            flags::from_ax(asm)?;
        }
        borrowed.iter().try_for_each(|&(register, slot)| asm.emit(|a| a.mov(register, rsp + slot)))
    };
    let release = |asm: &mut Asm| asm.emit(|a| a.mov(qword_ptr(rcx + thread::BUSY), 0));

    let no_writer = take_writer(asm, threads, ready)?;
    let mut ways = Ways::default();
    let unmatched = if is_exit { Some(match_frame(asm)?) } else { None };
    if !is_exit {
        ways.slow = open_frame(asm)?;
    }
    match recording {
        Recording::Events { takes_back } => events::record(asm, &mut ways, is_exit, takes_back)?,
        Recording::Timings { memory, is_leaf } if is_exit => Timings { memory, is_leaf }.exit(asm, &mut ways)?,
        Recording::Timings { memory, is_leaf } => Timings { memory, is_leaf }.enter(asm, &mut ways)?,
    }
    let done = asm.here();
    ways.done.drain(..).for_each(|branch| asm.bind(branch));
    release(asm)?;
    asm.emit(|a| a.mov(rdi, rsp + TO_SITE + SITE_RDI))?;
    restore(asm)?;
    asm.emit(|a| a.ret())?;

    if let Some(unmatched) = unmatched {
        skip_if_idle(asm, unmatched, recording.is_leaf(), done, &mut ways)?;
    }
    ways.slow.into_iter().for_each(|branch| asm.bind(branch));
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
    asm.emit(|a| a.lea(rsi, rsp + TO_SITE + SITE))?;
    // One instruction, since a signal handler may switch to a coroutine that takes the writer and is preempted in turn.
    asm.emit(|a| a.xor(eax, eax))?;
    asm.emit(|a| a.cmpxchg(rcx + thread::BUSY, rsi))?;
    let interrupted = asm.forward(Code::Jne_rel32_64)?;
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

/// The branches for an exit that finds no frame, and for one that finds another call's.
struct Unmatched {
    none: Forward,
    other: [Forward; 2],
}

/// Goes on only if the innermost frame is this call's.
fn match_frame(asm: &mut Asm) -> Result<Unmatched> {
    asm.emit(|a| a.mov(rax, rcx + thread::DEPTH))?;
    let none = find_frames_end(asm)?;
    asm.emit(|a| a.cmp(rsi, rdx + (frame::STACK - frame::SIZE)))?;
    let other_call = asm.forward(Code::Jne_rel32_64)?;
    asm.emit(|a| a.cmp(rdi, rdx + (frame::FUNCTION - frame::SIZE)))?;
    Ok(Unmatched { none, other: [other_call, asm.forward(Code::Jne_rel32_64)?] })
}

/// Goes to `done` for the exits that have nothing to close: that of a leaf which got no frame, and a checkpoint after a
/// call that made no tail call.
fn skip_if_idle(asm: &mut Asm, unmatched: Unmatched, is_leaf: bool, done: Address, ways: &mut Ways) -> Result<()> {
    unmatched.other.into_iter().for_each(|branch| asm.bind(branch));
    if is_leaf {
        asm.bind_to(unmatched.none, done);
        asm.emit(|a| a.cmp(rsi, rdx + (frame::STACK - frame::SIZE)))?;
        return asm.branch(Code::Jb_rel32_64, done);
    }
    asm.emit(|a| a.test(dword_ptr(rdx + (frame::FUNCTION - frame::SIZE)), TAIL_CALL))?;
    ways.slow.push(asm.forward(Code::Jne_rel32_64)?);
    asm.bind(unmatched.none);
    asm.emit(|a| a.cmp(edi, RETURNED))?;
    asm.branch(Code::Je_rel32_64, done)
}

/// Counts the call, by way of `rdx`.
fn count_call(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.mov(rdx, rcx + thread::SHARD))?;
    asm.emit(|a| a.lock().inc(qword_ptr(rdx + rdi * 8)))
}

/// Reads the processor's counter into `rax`, by way of `rdx`.
fn read_clock(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.rdtsc())?;
    join_halves(asm)
}

fn join_halves(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.shl(rdx, 32))?;
    asm.emit(|a| a.or(rax, rdx))
}
