//! The fast path of a trace, which takes the steps of `runtime/track.rs`.

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use super::{Ways, count_call};
use crate::formats::profile::layout::{ENTER, EXIT, KIND_BITS, TICK_BITS, UNWOUND};
use crate::rewrite::native::runtime::settings::thread;
use crate::rewrite::native::x86_64::asm::Asm;

const KIND: i32 = (1 << KIND_BITS) - 1;

/// Counts an entry, writes the event and then moves the depth, if the current chunk can hold it. With `takes_back`, the
/// exit of a short call erases its entry instead.
pub fn record(asm: &mut Asm, ways: &mut Ways, is_exit: bool, takes_back: bool) -> Result<()> {
    let (kind, step) = if is_exit { (EXIT, -1) } else { (ENTER, 1) };
    asm.emit(|a| a.mov(rsi, rcx + thread::NEXT))?;
    asm.emit(|a| a.cmp(rsi, rcx + thread::END))?;
    ways.slow_if(asm, Code::Jae_rel32_64)?;
    asm.emit(|a| a.rdtsc())?;
    asm.emit(|a| a.shl(rdx, 32))?;
    asm.emit(|a| a.or(rax, rdx))?;
    asm.emit(|a| a.sub(rax, rcx + thread::BASE_TICKS))?;
    asm.emit(|a| a.mov(rdx, rax))?;
    asm.emit(|a| a.shr(rdx, TICK_BITS))?;
    ways.slow_if(asm, Code::Jne_rel32_64)?;
    if !is_exit {
        count_call(asm)?;
    } else if takes_back {
        take_back(asm, ways)?;
    }
    asm.emit(|a| a.shl(rax, u64::BITS - TICK_BITS))?;
    asm.emit(|a| a.lea(rax, rax + rdi * (1 << KIND_BITS) + kind as i32))?;
    asm.emit(|a| a.mov(ptr(rsi), rax))?;
    asm.emit(|a| a.add(rsi, 8))?;
    asm.emit(|a| a.mov(rcx + thread::NEXT, rsi))?;
    asm.emit(|a| a.add(qword_ptr(rcx + thread::DEPTH), step))
}

/// Takes the time in `rax` and the place of the next event in `rsi`. Goes on with both if the call must stay.
fn take_back(asm: &mut Asm, ways: &mut Ways) -> Result<()> {
    asm.emit(|a| a.cmp(rsi, rcx + thread::FLOOR))?;
    let earlier_chunk = asm.forward(Code::Jbe_rel32_64)?;
    asm.emit(|a| a.mov(edx, rsi - 8))?;
    asm.emit(|a| a.and(edx, KIND))?;
    asm.emit(|a| a.cmp(edx, UNWOUND as i32))?;
    ways.slow_if(asm, Code::Je_rel32_64)?;
    asm.emit(|a| a.cmp(edx, ENTER as i32))?;
    let has_callees = asm.forward(Code::Jne_rel32_64)?;
    asm.emit(|a| a.mov(rdx, rsi - 8))?;
    asm.emit(|a| a.shr(rdx, u64::BITS - TICK_BITS))?;
    asm.emit(|a| a.add(rdx, rcx + thread::MIN_TICKS))?;
    asm.emit(|a| a.cmp(rax, rdx))?;
    let long = asm.forward(Code::Jae_rel32_64)?;
    asm.emit(|a| a.dec(qword_ptr(rcx + thread::DEPTH)))?;
    asm.emit(|a| a.sub(rsi, 8))?;
    asm.emit(|a| a.mov(rcx + thread::NEXT, rsi))?;
    asm.emit(|a| a.mov(qword_ptr(rsi), 0))?;
    ways.done_if(asm, Code::Jmp_rel32_64)?;
    [earlier_chunk, has_callees, long].into_iter().for_each(|branch| asm.bind(branch));
    Ok(())
}
