//! What a site puts on the stack before it calls a thunk. From the bottom: the address that backtraces are to show,
//! `rdi`, `rsi`, two words for preserving the flags, and the function's red zone.

use anyhow::Result;
use iced_x86::code_asm::rsp;

use super::RED_ZONE;
use super::asm::Asm;
use crate::rewrite::native::runtime::settings::timing::X86_SITE;
use crate::rewrite::native::unwind::Row;

/// How far the site moves the stack pointer.
pub const SITE: i32 = RED_ZONE + 40;
/// The `time` probe shows no address, and a leaf keeps `rcx` there at its entry, and a reading of the clock at its exit.
pub const SITE_RCX: i32 = 0;
pub const SITE_READING: i32 = 0;
const _: () = assert!(SITE == X86_SITE);
pub const SITE_RDI: i32 = 8;
pub const SITE_RSI: i32 = 16;
pub const SITE_RAX: i32 = 24;
pub const SITE_FLAGS: i32 = 32;
/// From the stack pointer at the start of a thunk to all of this.
pub const TO_SITE: i32 = 8;

/// Moves the stack pointer to `to` bytes below the site's, from `from` bytes below it.
pub fn move_stack(asm: &mut Asm, row: Option<&Row>, from: i32, to: i32) -> Result<()> {
    asm.emit(|a| a.lea(rsp, rsp + (from - to)))?;
    asm.text.describe(row, to);
    Ok(())
}
