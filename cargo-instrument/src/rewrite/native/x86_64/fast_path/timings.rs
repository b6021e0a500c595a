//! The fast path of the `time` probe, which takes the steps of `runtime/timer`. It handles calls that are timed
//! exactly and those that are not timed, and leaves samples to the runtime. `r8` holds the start of the thread's tree.

use std::mem::offset_of;

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use super::{SAVED_RCX, SPARE, TO_SITE, Ways, count_call, join_halves, read_clock};
use crate::formats::profile::layout::{KIND_BITS, TICK_BITS, UNSORTED_LENGTHS};
use crate::model::function::Address;
use crate::rewrite::native::runtime::settings::timing::{
    MARK_SHIFT, MARKS, SAMPLE_BELOW, SAMPLE_FACTOR, USUAL_MARK, X86_FRACTION_BITS,
};
use crate::rewrite::native::runtime::settings::{Costs, ProbeCosts, call, frame, opening, path, slot, thread};
use crate::rewrite::native::x86_64::asm::{Asm, operand};
use crate::rewrite::native::x86_64::site_frame::SITE_READING;

pub struct Timings {
    /// The runtime's costs, marks and gates.
    pub memory: Address,
    pub is_leaf: bool,
}

impl Timings {
    /// Opens the frame at `rdx`.
    pub fn enter(&self, asm: &mut Asm, ways: &mut Ways) -> Result<()> {
        find_tree(asm, ways)?;
        if self.is_leaf {
            // The site says in `rcx` whether the call is a gate's sample.
            asm.emit(|a| a.cmp(qword_ptr(rsp + SAVED_RCX), 0))?;
            ways.slow.push(asm.forward(Code::Jne_rel32_64)?);
        }
        asm.emit(|a| a.mov(rax, rdx + (frame::PATH - frame::SIZE)))?;
        asm.emit(|a| a.mov(rax, rax + path::CHILD_KEY))?;
        asm.emit(|a| a.lea(rax, rax + rdi * (1 << KIND_BITS)))?;
        // In a loop, the frame still has the path from the last call.
        asm.emit(|a| a.mov(r9, rdx + frame::PATH))?;
        asm.emit(|a| a.test(r9, r9))?;
        let unused = asm.forward(Code::Je_rel32_64)?;
        asm.emit(|a| a.cmp(rax, ptr(r9)))?;
        let same = asm.forward(Code::Je_rel32_64)?;
        asm.bind(unused);
        look_up(asm, ways, rax, r9)?;
        asm.emit(|a| a.mov(rdx + frame::PATH, r9))?;
        asm.bind(same);
        asm.emit(|a| a.mov(eax, r9 + path::THROTTLED))?;
        asm.emit(|a| a.test(eax, eax))?;
        let exact = asm.forward(Code::Je_rel32_64)?;

        asm.emit(|a| a.add(eax, r9 + path::CALLS))?;
        asm.emit(|a| a.imul_3(eax, eax, SAMPLE_FACTOR as i32))?;
        asm.emit(|a| a.cmp(eax, SAMPLE_BELOW as i32))?;
        ways.slow.push(asm.forward(Code::Jb_rel32_64)?);
        self.open(asm, call::UNTIMED)?;
        self.pay(asm, offset_of!(ProbeCosts, untimed))?;
        ways.done.push(asm.forward(Code::Jmp_rel32_64)?);

        asm.bind(exact);
        asm.emit(|a| a.test(byte_ptr(rdx + (frame::STATE - frame::SIZE)), call::EXACT as i32))?;
        ways.slow.push(asm.forward(Code::Je_rel32_64)?);
        asm.emit(|a| a.dec(dword_ptr(r9 + path::CALLS_TO_REVIEW)))?;
        ways.slow.push(asm.forward(Code::Js_rel32_64)?);
        self.open(asm, call::EXACT)?;
        asm.emit(|a| a.inc(qword_ptr(r9 + path::TIMED_CALLS)))?;
        asm.emit(|a| a.mov(rax, r9 + path::CHILD_KEY))?;
        asm.emit(|a| a.mov(r8 + opening::PATH, rax))?;
        asm.emit(|a| a.mov(r9, rsi + (frame::PATH - frame::SIZE)))?;
        read_clock(asm)?;
        leave_out_cost(asm)?;
        asm.emit(|a| a.mov(rsi + frame::START, rax))?;
        charge(asm, r9)?;
        self.pay(asm, offset_of!(ProbeCosts, inside))
    }

    /// Counts the call on the path in `r9`, and raises the depth. It moves the frame from `rdx` to `rsi`.
    fn open(&self, asm: &mut Asm, state: u64) -> Result<()> {
        asm.emit(|a| a.mov(qword_ptr(rdx + frame::STATE), self.state(state)))?;
        // Until the clock is read, the last charge stands for the start.
        asm.emit(|a| a.mov(rax, r8 + opening::TICKS))?;
        asm.emit(|a| a.mov(rdx + frame::START, rax))?;
        self.move_mark(asm, rax, 1)?;
        asm.emit(|a| a.mov(rsi, rdx))?;
        count_call(asm)?;
        asm.emit(|a| a.inc(qword_ptr(r9 + path::CALLS)))?;
        asm.emit(|a| a.inc(qword_ptr(rcx + thread::DEPTH)))
    }

    /// Closes the frame that ends at `rdx`.
    pub fn exit(&self, asm: &mut Asm, ways: &mut Ways) -> Result<()> {
        const NOW: i32 = SPARE;
        find_tree(asm, ways)?;
        asm.emit(|a| a.lea(r9, rdx - frame::SIZE))?;
        asm.emit(|a| a.cmp(qword_ptr(r9 + frame::STATE), self.state(call::UNTIMED)))?;
        let timed = asm.forward(Code::Jne_rel32_64)?;
        self.close(asm)?;
        ways.done.push(asm.forward(Code::Jmp_rel32_64)?);

        asm.bind(timed);
        asm.emit(|a| a.cmp(qword_ptr(r9 + frame::STATE), self.state(call::EXACT)))?;
        ways.slow.push(asm.forward(Code::Jne_rel32_64)?);
        asm.emit(|a| a.cmp(qword_ptr(rcx + thread::UNSORTED), UNSORTED_LENGTHS as i32))?;
        ways.slow.push(asm.forward(Code::Jae_rel32_64)?);
        if self.is_leaf { load_reading(asm) } else { read_clock(asm) }?;
        leave_out_cost(asm)?;
        asm.emit(|a| a.mov(rsp + NOW, rax))?;
        asm.emit(|a| a.xor(edx, edx))?;
        asm.emit(|a| a.sub(rax, r9 + frame::START))?;
        asm.emit(|a| a.cmovs(rax, rdx))?;
        asm.emit_at(self.memory + offset_of!(Costs, ns_factor) as u64, |a| a.mul(qword_ptr(operand())))?;
        asm.emit(|a| a.shr(rax, 32))?;
        asm.emit(|a| a.shl(rdx, 32))?;
        asm.emit(|a| a.or(rax, rdx))?;
        asm.emit(|a| a.mov(rdx, rax))?;
        asm.emit(|a| a.shr(rdx, TICK_BITS))?;
        ways.slow.push(asm.forward(Code::Jne_rel32_64)?);

        asm.emit(|a| a.mov(rdx, rax))?;
        asm.emit(|a| a.shl(rdx, u64::BITS - TICK_BITS))?;
        asm.emit(|a| a.lea(rdx, rdx + rdi * (1 << KIND_BITS) + 1))?;
        asm.emit(|a| a.mov(rdi, rcx + thread::UNSORTED))?;
        asm.emit(|a| a.mov(r8 + rdi * 8 + opening::UNSORTED, rdx))?;
        asm.emit(|a| a.inc(qword_ptr(rcx + thread::UNSORTED)))?;
        self.close(asm)?;
        asm.emit(|a| a.mov(rsi, r9 + frame::PATH))?;
        asm.emit(|a| a.add(rsi + path::RECENT_NS, rax))?;
        asm.emit(|a| a.cmp(rax, rsi + path::LONGEST_NS))?;
        asm.emit(|a| a.cmovb(rax, rsi + path::LONGEST_NS))?;
        asm.emit(|a| a.mov(rsi + path::LONGEST_NS, rax))?;
        asm.emit(|a| a.mov(rax, rsp + NOW))?;
        charge(asm, rsi)?;
        asm.emit(|a| a.mov(rax, r9 + (frame::PATH - frame::SIZE)))?;
        asm.emit(|a| a.mov(rax, rax + path::CHILD_KEY))?;
        asm.emit(|a| a.mov(r8 + opening::PATH, rax))?;
        self.pay(asm, offset_of!(ProbeCosts, outside))
    }

    /// Lowers the depth and changes `rdx` and `rsi`.
    fn close(&self, asm: &mut Asm) -> Result<()> {
        asm.emit(|a| a.dec(qword_ptr(rcx + thread::DEPTH)))?;
        self.move_mark(asm, rdx, -1)
    }

    /// For a leaf whose stack pointer is in `rsi`. It changes that and `scratch`.
    fn move_mark(&self, asm: &mut Asm, scratch: AsmRegister64, step: i32) -> Result<()> {
        if !self.is_leaf {
            return Ok(());
        }
        asm.emit(|a| a.shr(esi, MARK_SHIFT))?;
        asm.emit_at(self.memory + MARKS, |a| a.lea(scratch, operand()))?;
        asm.emit(|a| a.lock().add(dword_ptr(scratch + rsi * 4), step * USUAL_MARK as i32))
    }

    fn state(&self, state: u64) -> i32 {
        (if self.is_leaf { state | call::LEAF } else { state }) as i32
    }

    /// `cost` is an offset in [`ProbeCosts`].
    fn pay(&self, asm: &mut Asm, cost: usize) -> Result<()> {
        let costs = if self.is_leaf { offset_of!(Costs, leaf) } else { offset_of!(Costs, plain) };
        asm.emit_at(self.memory + (costs + cost) as u64, |a| a.mov(rdx, operand()))?;
        asm.emit(|a| a.add(r8 + opening::COST, rdx))
    }
}

/// It was stored in halves, and a load of the whole would wait for both to reach the cache.
fn load_reading(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.mov(eax, rsp + TO_SITE + SITE_READING))?;
    asm.emit(|a| a.mov(edx, rsp + TO_SITE + SITE_READING + 4))?;
    join_halves(asm)
}

fn find_tree(asm: &mut Asm, ways: &mut Ways) -> Result<()> {
    asm.emit(|a| a.mov(r8, rcx + thread::OPENING))?;
    asm.emit(|a| a.test(r8, r8))?;
    ways.slow.push(asm.forward(Code::Je_rel32_64)?);
    Ok(())
}

/// Turns the processor's counter in `rax` into the tree's time.
fn leave_out_cost(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.shl(rax, X86_FRACTION_BITS))?;
    asm.emit(|a| a.sub(rax, r8 + opening::COST))
}

/// Gives a path the time from the last charge to that in `rax`.
fn charge(asm: &mut Asm, path: AsmRegister64) -> Result<()> {
    asm.emit(|a| a.mov(rdx, r8 + opening::TICKS))?;
    asm.emit(|a| a.mov(r8 + opening::TICKS, rax))?;
    asm.emit(|a| a.sub(rax, rdx))?;
    asm.emit(|a| a.add(path + path::SELF_TICKS, rax))
}

/// Searches the tree's index, as `runtime/index.rs` does.
fn look_up(asm: &mut Asm, ways: &mut Ways, key: AsmRegister64, item: AsmRegister64) -> Result<()> {
    asm.emit(|a| a.mov(item, thread::HASH_FACTOR))?;
    asm.emit(|a| a.imul_2(item, key))?;
    asm.emit(|a| a.shr(item, slot::HASH_SHIFT))?;
    let next = asm.here();
    asm.emit(|a| a.and(item, rcx + thread::SLOT_MASK))?;
    asm.emit(|a| a.add(item, rcx + thread::SLOTS))?;
    asm.emit(|a| a.cmp(key, ptr(item)))?;
    let found = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.cmp(qword_ptr(item), 0))?;
    ways.slow.push(asm.forward(Code::Je_rel32_64)?);
    asm.emit(|a| a.sub(item, rcx + thread::SLOTS))?;
    asm.emit(|a| a.add(item, slot::SIZE))?;
    asm.branch(Code::Jmp_rel8_64, next)?;
    asm.bind(found);
    asm.emit(|a| a.mov(item, item + slot::ITEM))
}
