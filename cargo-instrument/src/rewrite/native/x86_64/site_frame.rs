//! What a site puts on the stack before it calls a thunk. From the bottom: the address that backtraces are to show,
//! `rdi`, `rsi`, two words for preserving the flags, and the function's red zone.

use super::RED_ZONE;
use crate::rewrite::native::runtime::settings::timing::X86_EXIT_READING;

/// How far the site moves the stack pointer.
pub const SITE: i32 = RED_ZONE + 40;
/// The `time` probe shows no address, and keeps a reading of the clock there.
pub const SITE_READING: i32 = SITE - X86_EXIT_READING;
const _: () = assert!(SITE_READING == 0);
pub const SITE_RDI: i32 = 8;
pub const SITE_RSI: i32 = 16;
pub const SITE_RAX: i32 = 24;
pub const SITE_FLAGS: i32 = 32;
