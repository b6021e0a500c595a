//! Counters without locks, for programs in which each thread can have a shard to itself.
//!
//! A thread's `gs` base is the distance from the spare shard to its own, so a block's probe is one `inc` relative to
//! both `gs` and `rip`. A signal cannot split that instruction. A new thread or process inherits `gs`, so wherever
//! control comes from other code, a check compares the shard's owner with the thread pointer.

use anyhow::Result;
use iced_x86::code_asm::*;
use iced_x86::{Code, RflagsBits};

use crate::model::blocks::CounterId;
use crate::model::function::Address;
use crate::rewrite::native::routines::OwnShards;
use crate::rewrite::native::runtime::settings::SHARD_OWNER;
use crate::rewrite::native::unwind::Row;
use crate::rewrite::native::x86_64::asm::{Asm, operand};
use crate::rewrite::native::x86_64::site_frame::move_stack;
use crate::rewrite::native::x86_64::{RED_ZONE, flags};

/// The flags that [`count`] changes.
pub const CHANGED: u32 = flags::STATUS & !RflagsBits::CF;

/// What a probe must leave as it is, besides the registers.
#[derive(Clone, Copy)]
pub struct InUse {
    pub flags: bool,
    /// The red zone is free at a function's entry and after a call.
    pub red_zone: bool,
}

pub fn count(
    asm: &mut Asm,
    row: Option<&Row>,
    shards: OwnShards,
    counter: CounterId,
    flags_are_live: bool,
) -> Result<()> {
    let counter = shards.spare + 8 * u64::from(counter.raw());
    let increment = |asm: &mut Asm| asm.emit_at(counter, |a| a.inc(qword_ptr(operand()).gs()));
    if !flags_are_live {
        return increment(asm);
    }
    move_stack(asm, row, 0, RED_ZONE + 8)?;
    asm.emit(|a| a.mov(ptr(rsp), rax))?;
    flags::to_ax(asm)?;
    increment(asm)?;
    flags::from_ax(asm)?;
    asm.emit(|a| a.mov(rax, ptr(rsp)))?;
    move_stack(asm, row, RED_ZONE + 8, 0)
}

/// Makes sure that `gs` leads to this thread's shard. The slow path is laid out first, so this returns the address
/// at which the check starts.
pub fn check(asm: &mut Asm, row: Option<&Row>, shards: OwnShards, in_use: InUse) -> Result<Address> {
    let depth = if in_use.flags || in_use.red_zone { RED_ZONE + 8 } else { 0 };
    asm.text.describe(row, depth);
    let slow = asm.here();
    asm.call(shards.claim)?;
    let resume = asm.forward(Code::Jmp_rel32_64)?;

    let start = asm.here();
    if depth != 0 {
        asm.text.describe(row, 0);
        move_stack(asm, row, 0, depth)?;
        asm.emit(|a| a.mov(ptr(rsp), rax))?;
        flags::to_ax(asm)?;
    }
    asm.recurring("check: load the thread pointer", |asm| {
        asm.emit(|a| a.mov(rsp - 8, r11))?;
        asm.emit(|a| a.mov(r11, ptr(0).fs()))
    })?;
    asm.emit_at(shards.spare.offset(SHARD_OWNER.into()), |a| a.cmp(r11, operand().gs()))?;
    asm.recurring("check: restore", |asm| asm.emit(|a| a.mov(r11, rsp - 8)))?;
    asm.branch(Code::Jne_rel8_64, slow)?;
    asm.bind(resume);
    if depth != 0 {
        flags::from_ax(asm)?;
        asm.emit(|a| a.mov(rax, ptr(rsp)))?;
        move_stack(asm, row, depth, 0)?;
    }
    Ok(start)
}
