//! The fast path of the `time` probe, which takes the steps of `runtime/timer`. It handles calls that are timed
//! exactly and those that are not timed, and leaves samples to the runtime. `r8` holds the start of the thread's tree.

use std::mem::offset_of;

use anyhow::Result;
use iced_x86::Code;
use iced_x86::code_asm::*;

use super::{Ways, count_call};
use crate::formats::profile::layout::{KIND_BITS, TICK_BITS, UNSORTED_LENGTHS};
use crate::model::function::Address;
use crate::rewrite::native::runtime::settings::timing::{
    CLAIMED_BYTE, MARK_SHIFT, MARKS, SAMPLE_BELOW, SAMPLE_FACTOR, USUAL_MARK, X86_FRACTION_BITS,
};
use crate::rewrite::native::runtime::settings::{Costs, ProbeCosts, call, frame, opening, path, slot, thread};
use crate::rewrite::native::x86_64::asm::{Asm, operand};

#[derive(Clone, Copy)]
pub struct Timings {
    /// The runtime's costs, marks and gates.
    pub memory: Address,
    pub is_leaf: bool,
}

impl Timings {
    /// Opens the frame at `rdx`.
    pub fn enter(self, asm: &mut Asm, ways: &mut Ways) -> Result<()> {
        find_tree(asm, ways)?;
        find_path(asm, ways)?;
        asm.emit(|a| a.cmp(dword_ptr(r9 + path::THROTTLED), 0))?;
        ways.aside([asm.forward(Code::Jne_rel32_64)?], move |asm, ways| self.enter_throttled(asm, ways));
        asm.emit(|a| a.test(byte_ptr(rdx + (frame::STATE - frame::SIZE)), call::EXACT as i32))?;
        ways.slow_if(asm, Code::Je_rel32_64)?;
        asm.emit(|a| a.dec(dword_ptr(r9 + path::CALLS_TO_REVIEW)))?;
        ways.slow_if(asm, Code::Js_rel32_64)?;

        self.count(asm, ways, call::EXACT)?;
        asm.emit(|a| a.inc(qword_ptr(r9 + path::TIMED_CALLS)))?;
        read_time(asm)?;
        asm.emit(|a| a.mov(rsi + frame::START, rax))?;
        asm.emit(|a| a.inc(qword_ptr(rcx + thread::DEPTH)))?;
        asm.emit(|a| a.mov(rsi, rsi + (frame::PATH - frame::SIZE)))?;
        move_on(asm, rsi, r9)?;
        self.pay(asm, offset_of!(ProbeCosts, inside))
    }

    fn enter_throttled(self, asm: &mut Asm, ways: &mut Ways) -> Result<()> {
        asm.emit(|a| a.mov(eax, r9 + path::THROTTLED))?;
        asm.emit(|a| a.add(eax, r9 + path::CALLS))?;
        asm.emit(|a| a.imul_3(eax, eax, SAMPLE_FACTOR as i32))?;
        asm.emit(|a| a.cmp(eax, SAMPLE_BELOW as i32))?;
        ways.slow_if(asm, Code::Jb_rel32_64)?;
        self.count(asm, ways, call::UNTIMED)?;
        asm.emit(|a| a.inc(qword_ptr(rcx + thread::DEPTH)))?;
        self.pay(asm, offset_of!(ProbeCosts, untimed))?;
        ways.done_if(asm, Code::Jmp_rel32_64)
    }

    /// Counts the call on the path in `r9`, and gives its frame a state. It moves the frame from `rdx` to `rsi`.
    fn count(self, asm: &mut Asm, ways: &mut Ways, state: u64) -> Result<()> {
        if self.is_leaf {
            self.mark(asm, ways, self.state(state))?;
        } else {
            asm.emit(|a| a.mov(qword_ptr(rdx + frame::STATE), self.state(state)))?;
        }
        asm.emit(|a| a.mov(rsi, rdx))?;
        count_call(asm)?;
        asm.emit(|a| a.inc(qword_ptr(r9 + path::CALLS)))
    }

    /// Closes the frame that ends at `rdx`.
    pub fn exit(self, asm: &mut Asm, ways: &mut Ways) -> Result<()> {
        find_tree(asm, ways)?;
        asm.emit(|a| a.lea(r9, rdx - frame::SIZE))?;
        asm.emit(|a| a.cmp(byte_ptr(r9 + frame::STATE), self.state(call::EXACT)))?;
        ways.aside([asm.forward(Code::Jne_rel32_64)?], move |asm, ways| {
            asm.emit(|a| a.cmp(byte_ptr(r9 + frame::STATE), self.state(call::UNTIMED)))?;
            ways.slow_if(asm, Code::Jne_rel32_64)?;
            self.close(asm, ways)?;
            ways.done_if(asm, Code::Jmp_rel32_64)
        });
        asm.emit(|a| a.cmp(qword_ptr(rcx + thread::UNSORTED), UNSORTED_LENGTHS as i32))?;
        ways.slow_if(asm, Code::Jae_rel32_64)?;
        read_time(asm)?;
        asm.emit(|a| a.mov(rdx, rax))?;
        asm.emit(|a| a.xor(esi, esi))?;
        asm.emit(|a| a.sub(rdx, r9 + frame::START))?;
        asm.emit(|a| a.cmovs(rdx, rsi))?;
        // Up to this, which is some tens of milliseconds, the product fits in one register.
        asm.emit(|a| a.cmp(rdx, i32::MAX))?;
        ways.slow_if(asm, Code::Ja_rel32_64)?;
        asm.emit_at(self.memory + offset_of!(Costs, ns_factor) as u64, |a| a.imul_2(rdx, operand()))?;
        asm.emit(|a| a.shr(rdx, 32))?;

        asm.emit(|a| a.imul_3(rsi, rdx, 1 << (u64::BITS - TICK_BITS)))?;
        asm.emit(|a| a.lea(rsi, rsi + rdi * (1 << KIND_BITS) + 1))?;
        asm.emit(|a| a.mov(rdi, rcx + thread::UNSORTED))?;
        asm.emit(|a| a.mov(r8 + rdi * 8 + opening::UNSORTED, rsi))?;
        asm.emit(|a| a.inc(edi))?;
        asm.emit(|a| a.mov(rcx + thread::UNSORTED, rdi))?;
        self.close(asm, ways)?;
        asm.emit(|a| a.mov(rsi, r9 + frame::PATH))?;
        asm.emit(|a| a.add(rsi + path::RECENT_NS, rdx))?;
        asm.emit(|a| a.cmp(rdx, rsi + path::LONGEST_NS))?;
        let is_longest = asm.forward(Code::Ja_rel32_64)?;
        let noted = asm.here();
        ways.aside([is_longest], move |asm, _| {
            asm.emit(|a| a.mov(rsi + path::LONGEST_NS, rdx))?;
            asm.jump(noted)
        });
        asm.emit(|a| a.mov(r9, r9 + (frame::PATH - frame::SIZE)))?;
        move_on(asm, rsi, r9)?;
        self.pay(asm, offset_of!(ProbeCosts, outside))
    }

    /// Closes the frame in `r9`, and takes a leaf's from its mark. It changes `rsi` and `rdi`.
    fn close(self, asm: &mut Asm, ways: &mut Ways) -> Result<()> {
        asm.emit(|a| a.dec(qword_ptr(rcx + thread::DEPTH)))?;
        if !self.is_leaf {
            return Ok(());
        }
        asm.emit(|a| a.test(dword_ptr(r9 + frame::STATE), call::IN_CLAIMED_BYTE as i32))?;
        let counted = asm.forward(Code::Je_rel32_64)?;
        asm.emit(|a| a.mov(rdi, rcx + thread::CLAIMED_MARK))?;
        asm.emit(|a| a.mov(byte_ptr(rdi + CLAIMED_BYTE), 0))?;
        let unmarked = asm.here();
        ways.aside([counted], move |asm, _| {
            self.find_mark(asm, r9, rdi)?;
            asm.emit(|a| a.lock().sub(dword_ptr(rdi), USUAL_MARK as i32))?;
            asm.jump(unmarked)
        });
        Ok(())
    }

    /// Adds the leaf's frame at `rdx` to its mark, and gives it a state. It changes `rax` and `rsi`.
    fn mark(self, asm: &mut Asm, ways: &mut Ways, state: i32) -> Result<()> {
        self.find_mark(asm, rdx, rax)?;
        asm.emit(|a| a.cmp(rax, rcx + thread::CLAIMED_MARK))?;
        let unclaimed = asm.forward(Code::Jne_rel32_64)?;
        asm.emit(|a| a.cmp(byte_ptr(rax + CLAIMED_BYTE), 0))?;
        let in_use = asm.forward(Code::Jne_rel32_64)?;
        asm.emit(|a| a.mov(byte_ptr(rax + CLAIMED_BYTE), 1))?;
        asm.emit(|a| a.mov(qword_ptr(rdx + frame::STATE), state | call::IN_CLAIMED_BYTE as i32))?;
        let marked = asm.here();
        ways.aside([unclaimed, in_use], move |asm, _| {
            asm.emit(|a| a.lock().add(dword_ptr(rax), USUAL_MARK as i32))?;
            asm.emit(|a| a.mov(qword_ptr(rdx + frame::STATE), state))?;
            asm.jump(marked)
        });
        Ok(())
    }

    /// It changes `rsi`.
    fn find_mark(&self, asm: &mut Asm, frame: AsmRegister64, mark: AsmRegister64) -> Result<()> {
        asm.emit(|a| a.movzx(esi, word_ptr(frame + frame::STACK + MARK_SHIFT / 8)))?;
        asm.emit_at(self.memory + MARKS, |a| a.lea(mark, operand()))?;
        asm.emit(|a| a.lea(mark, mark + rsi * 4))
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

fn find_tree(asm: &mut Asm, ways: &mut Ways) -> Result<()> {
    asm.emit(|a| a.mov(r8, rcx + thread::OPENING))?;
    asm.emit(|a| a.test(r8, r8))?;
    ways.slow_if(asm, Code::Je_rel32_64)
}

/// Gives the frame at `rdx` its path, and leaves that in `r9`.
fn find_path(asm: &mut Asm, ways: &mut Ways) -> Result<()> {
    asm.emit(|a| a.mov(rax, rdx + (frame::PATH - frame::SIZE)))?;
    asm.emit(|a| a.mov(rax, rax + path::CHILD_KEY))?;
    asm.emit(|a| a.lea(rax, rax + rdi * (1 << KIND_BITS)))?;
    // In a loop, the frame still has the path from the last call.
    asm.emit(|a| a.mov(r9, rdx + frame::PATH))?;
    asm.emit(|a| a.test(r9, r9))?;
    let unused = asm.forward(Code::Je_rel32_64)?;
    asm.emit(|a| a.cmp(rax, ptr(r9)))?;
    let other = asm.forward(Code::Jne_rel32_64)?;
    let found = asm.here();
    ways.aside([unused, other], move |asm, ways| {
        look_up(asm, ways, rax, r9)?;
        asm.emit(|a| a.mov(rdx + frame::PATH, r9))?;
        asm.jump(found)
    });
    Ok(())
}

/// Reads the tree's time into `rax`, by way of `rdx`.
fn read_time(asm: &mut Asm) -> Result<()> {
    asm.emit(|a| a.rdtsc())?;
    asm.emit(|a| a.shl(rdx, 32 + X86_FRACTION_BITS))?;
    asm.emit(|a| a.lea(rax, rdx + rax * (1 << X86_FRACTION_BITS)))?;
    asm.emit(|a| a.sub(rax, r8 + opening::COST))
}

/// Gives one path the time from the last charge to that in `rax`, and moves the tree's position to another.
fn move_on(asm: &mut Asm, from: AsmRegister64, to: AsmRegister64) -> Result<()> {
    asm.emit(|a| a.mov(rdx, r8 + opening::TICKS))?;
    asm.emit(|a| a.mov(r8 + opening::TICKS, rax))?;
    asm.emit(|a| a.sub(rax, rdx))?;
    asm.emit(|a| a.add(from + path::SELF_TICKS, rax))?;
    asm.emit(|a| a.mov(rax, to + path::CHILD_KEY))?;
    asm.emit(|a| a.mov(r8 + opening::PATH, rax))
}

/// Searches the tree's index, as `runtime/index.rs` does.
fn look_up(asm: &mut Asm, ways: &mut Ways, key: AsmRegister64, item: AsmRegister64) -> Result<()> {
    asm.emit(|a| a.mov(item, slot::HASH_FACTOR))?;
    asm.emit(|a| a.imul_2(item, key))?;
    asm.emit(|a| a.shr(item, slot::HASH_SHIFT))?;
    let next = asm.here();
    asm.emit(|a| a.and(item, rcx + thread::SLOT_MASK))?;
    asm.emit(|a| a.add(item, rcx + thread::SLOTS))?;
    asm.emit(|a| a.cmp(key, ptr(item)))?;
    ways.aside([asm.forward(Code::Jne_rel32_64)?], move |asm, ways| {
        asm.emit(|a| a.cmp(qword_ptr(item), 0))?;
        ways.slow_if(asm, Code::Je_rel32_64)?;
        asm.emit(|a| a.sub(item, rcx + thread::SLOTS))?;
        asm.emit(|a| a.add(item, slot::SIZE))?;
        asm.jump(next)
    });
    asm.emit(|a| a.mov(item, item + slot::ITEM))
}
