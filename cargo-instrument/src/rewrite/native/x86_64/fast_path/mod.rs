//! The fast path of `trace` and `time`. It records the usual call with a few registers, where a call into the runtime
//! has to save a dozen. It takes the same steps as `runtime/probes.rs`, in the same order, and falls through to that
//! code for anything unusual.

mod events;
mod timings;

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use self::timings::Timings;
use super::asm::{Asm, Forward, operand};
use super::site_frame::{SITE, SITE_RDI, TO_SITE};
use super::{CONVENTIONS, flags, gates};
use crate::model::function::Address;
use crate::rewrite::native::job::Recording;
use crate::rewrite::native::runtime::settings::exit::{RETURNED, TAIL_CALL};
use crate::rewrite::native::runtime::settings::{NEAR_FRAME, SMALLEST_PAGE, frame, thread};

/// The registers that it uses, of which a trace needs four, and where it saves them. It calls nothing, so it has a red
/// zone of its own.
const BORROWED: [(AsmRegister64, i32); 6] = [(rax, -8), (rcx, -16), (rdx, -24), (rsi, -32), (r8, -48), (r9, -56)];
const FLAGS: i32 = -40;

type Aside = Box<dyn FnOnce(&mut Asm, &mut Ways) -> Result<()>>;

/// The branches off the usual way through the fast path, which takes none.
#[derive(Default)]
pub struct Ways {
    /// To its end, or to the slow path, with the writer taken.
    done: Vec<Forward>,
    slow: Vec<Forward>,
    asides: Vec<(Vec<Forward>, Aside)>,
}

impl Ways {
    /// Makes the branches lead to code that is emitted out of the way, and must end in a jump.
    fn aside(
        &mut self,
        branches: impl IntoIterator<Item = Forward>,
        emit: impl FnOnce(&mut Asm, &mut Self) -> Result<()> + 'static,
    ) {
        self.asides.push((Vec::from_iter(branches), Box::new(emit)));
    }

    fn slow_if(&mut self, asm: &mut Asm, code: Code) -> Result<()> {
        asm.forward(code).map(|branch| self.slow.push(branch))
    }

    fn done_if(&mut self, asm: &mut Asm, code: Code) -> Result<()> {
        asm.forward(code).map(|branch| self.done.push(branch))
    }
}

/// Emits the start of a thunk, which takes the function's counter in `edi`. Either it records the call and returns,
/// or it falls through to the slow path with every register restored. At an entry it may change the flags.
pub fn emit(asm: &mut Asm, recording: Recording, threads: Address, ready: Address, is_exit: bool) -> Result<()> {
    let used = &BORROWED[..if let Recording::Events { .. } = recording { 4 } else { 6 }];
    let saved_by_site = if recording.is_leaf() { gates::saved_by_site(is_exit) } else { &[] };
    let borrowed = || used.iter().filter(|(register, _)| !saved_by_site.contains(register));
    asm.text.describe(Some(&CONVENTIONS.entry_row()), 0);
    let is_sample = if recording.is_leaf() && !is_exit { Some(gates::branch_if_sample(asm)?) } else { None };
    borrowed().try_for_each(|&(register, slot)| asm.emit(|a| a.mov(rsp + slot, register)))?;

    if is_exit {
        flags::save(asm, rsp + FLAGS)?;
    }
    let restore = |asm: &mut Asm| {
        if is_exit {
            flags::restore(asm, rsp + FLAGS)?;
        }
        borrowed().try_for_each(|&(register, slot)| asm.emit(|a| a.mov(register, rsp + slot)))
    };
    let release = |asm: &mut Asm| asm.emit(|a| a.mov(qword_ptr(rcx + thread::BUSY), 0));

    let mut ways = Ways::default();
    let no_writer = take_writer(asm, &mut ways, threads, ready)?;
    if is_exit { match_frame(asm, &mut ways, recording.is_leaf()) } else { open_frame(asm, &mut ways) }?;
    match recording {
        Recording::Events { takes_back } => events::record(asm, &mut ways, is_exit, takes_back)?,
        Recording::Timings { memory, is_leaf } if is_exit => Timings { memory, is_leaf }.exit(asm, &mut ways)?,
        Recording::Timings { memory, is_leaf } => Timings { memory, is_leaf }.enter(asm, &mut ways)?,
    }
    let done = asm.here();
    release(asm)?;
    asm.emit(|a| a.mov(rdi, rsp + TO_SITE + SITE_RDI))?;
    restore(asm)?;
    asm.emit(|a| a.ret())?;

    while let Some((branches, emit)) = ways.asides.pop() {
        branches.into_iter().for_each(|branch| asm.bind(branch));
        emit(asm, &mut ways)?;
    }
    ways.done.into_iter().for_each(|branch| asm.bind_to(branch, done));
    ways.slow.into_iter().for_each(|branch| asm.bind(branch));
    release(asm)?;
    no_writer.into_iter().for_each(|branch| asm.bind(branch));
    restore(asm)?;
    is_sample.into_iter().for_each(|branch| asm.bind(branch));
    Ok(())
}

/// Leaves the thread's record in `rcx` with its first writer marked busy, and the function's stack pointer in `rsi`.
/// Returns the branches that it takes if it cannot.
fn take_writer(asm: &mut Asm, ways: &mut Ways, threads: Address, ready: Address) -> Result<[Forward; 4]> {
    asm.emit_at(ready, |a| a.cmp(dword_ptr(operand()), 0))?;
    let too_early = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.mov(rax, ptr(0).fs()))?;
    asm.emit(|a| a.imul_3(ecx, eax, thread::HASH_FACTOR as i32))?;
    asm.emit(|a| a.shr(ecx, u32::BITS - thread::TABLE_BITS))?;
    asm.emit_at(threads, |a| a.lea(rdx, operand()))?;
    asm.emit(|a| a.mov(rcx, rdx + rcx * 8))?;
    let check = asm.here();
    asm.emit(|a| a.test(rcx, rcx))?;
    let unknown = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.cmp(rax, rcx + thread::KEY))?;
    ways.aside([asm.forward(Code::Jne_rel32_64)?], move |asm, _| {
        asm.emit(|a| a.mov(rcx, rcx + thread::NEXT_IN_BUCKET))?;
        asm.jump(check)
    });
    asm.emit(|a| a.mov(rax, rcx + thread::ID_WORD))?;
    asm.emit(|a| a.mov(eax, ptr(rax)))?;
    // This leaves the 0 that the exchange expects.
    asm.emit(|a| a.sub(eax, rcx + thread::ID))?;
    let new_owner = asm.forward(Code::Jne_rel32_64)?;
    asm.emit(|a| a.lea(rsi, rsp + TO_SITE + SITE))?;
    // One instruction, since a signal handler may switch to a coroutine that takes the writer and is preempted in turn.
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

/// Fills in the next frame of the shadow stack, unless that is full or the caller's frame may have ended.
fn open_frame(asm: &mut Asm, ways: &mut Ways) -> Result<()> {
    const CALLERS_STACK: i32 = frame::STACK - frame::SIZE;
    asm.emit(|a| a.mov(rax, rcx + thread::DEPTH))?;
    asm.emit(|a| a.cmp(rax, rcx + thread::CAPACITY))?;
    ways.slow_if(asm, Code::Je_rel32_64)?;
    let outermost = find_frames_end(asm)?;
    asm.emit(|a| a.mov(rax, rdx + CALLERS_STACK))?;
    asm.emit(|a| a.cmp(rax, rsi))?;
    ways.slow_if(asm, Code::Jbe_rel32_64)?;
    // The caller's return address can be read if it is in this page, or in the known part of the thread's own stack.
    asm.emit(|a| a.xor(rax, rsi))?;
    asm.emit(|a| a.cmp(rax, SMALLEST_PAGE as i32))?;
    let other_page = asm.forward(Code::Jae_rel32_64)?;
    asm.emit(|a| a.xor(rax, rsi))?;
    let readable = asm.here();
    asm.emit(|a| a.mov(rax, ptr(rax)))?;
    asm.emit(|a| a.cmp(rax, rdx + (frame::RETURN_ADDRESS - frame::SIZE)))?;
    ways.slow_if(asm, Code::Jne_rel32_64)?;
    asm.bind(outermost);
    let alive = asm.here();
    ways.aside([other_page], move |asm, ways| {
        asm.emit(|a| a.lea(rax, rsi + NEAR_FRAME))?;
        asm.emit(|a| a.cmp(rax, rdx + CALLERS_STACK))?;
        asm.branch(Code::Jbe_rel32_64, alive)?;
        asm.emit(|a| a.mov(rax, rdx + CALLERS_STACK))?;
        asm.emit(|a| a.cmp(rax, rcx + thread::STACK_LOW))?;
        ways.slow_if(asm, Code::Jb_rel32_64)?;
        asm.emit(|a| a.cmp(rax, rcx + thread::STACK_HIGH))?;
        ways.slow_if(asm, Code::Jae_rel32_64)?;
        asm.jump(readable)
    });
    asm.emit(|a| a.mov(rax, ptr(rsi)))?;
    asm.emit(|a| a.mov(rdx + frame::FUNCTION, rdi))?;
    asm.emit(|a| a.mov(rdx + frame::STACK, rsi))?;
    asm.emit(|a| a.mov(rdx + frame::RETURN_ADDRESS, rax))
}

/// Goes on only if the innermost frame is this call's. Two exits have nothing to close, and are done: that of a leaf
/// which got no frame, and a checkpoint after a call that made no tail call.
fn match_frame(asm: &mut Asm, ways: &mut Ways, is_leaf: bool) -> Result<()> {
    asm.emit(|a| a.mov(rax, rcx + thread::DEPTH))?;
    let no_frame = find_frames_end(asm)?;
    asm.emit(|a| a.cmp(rsi, rdx + (frame::STACK - frame::SIZE)))?;
    let other_call = asm.forward(Code::Jne_rel32_64)?;
    asm.emit(|a| a.cmp(rdi, rdx + (frame::FUNCTION - frame::SIZE)))?;
    ways.aside([other_call, asm.forward(Code::Jne_rel32_64)?], move |asm, ways| {
        if is_leaf {
            ways.done.push(no_frame);
            asm.emit(|a| a.cmp(rsi, rdx + (frame::STACK - frame::SIZE)))?;
            ways.done_if(asm, Code::Jb_rel32_64)?;
        } else {
            asm.emit(|a| a.test(dword_ptr(rdx + (frame::FUNCTION - frame::SIZE)), TAIL_CALL))?;
            ways.slow_if(asm, Code::Jne_rel32_64)?;
            asm.bind(no_frame);
            asm.emit(|a| a.cmp(edi, RETURNED))?;
            ways.done_if(asm, Code::Je_rel32_64)?;
        }
        ways.slow_if(asm, Code::Jmp_rel32_64)
    });
    Ok(())
}

/// Counts the call, by way of `rdx`.
fn count_call(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.mov(rdx, rcx + thread::SHARD))?;
    asm.emit(|a| a.lock().inc(qword_ptr(rdx + rdi * 8)))
}
