//! What the rewriter and the runtime agree on. Both compile this file.

use super::layout::Header;

/// Threads are told apart by where their stacks are, which works before thread-local storage exists. Bits
/// `STACK_REGION_SHIFT..` of the stack pointer choose one of `STACK_REGIONS` regions.
pub const STACK_REGION_SHIFT: u32 = 18;
pub const STACK_REGIONS: usize = 1 << 16;

/// Farther up the stack than this, a frame could be on a coroutine's stack that is no longer mapped.
pub const NEAR_FRAME: i32 = 4096;

/// Where a thread's record is, and the offsets in it of the fields that a probe uses, most of them in its first lane.
pub mod thread {
    /// The top bits of the thread pointer times this factor are the first place to look in the table.
    pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    pub const TABLE_BITS: u32 = 16;
    pub const SIZE: i32 = 320;

    pub const KEY: i32 = 0;
    pub const ID_WORD: i32 = 8;
    pub const ID: i32 = 16;
    pub const BUSY: i32 = 32;
    pub const NEXT: i32 = 40;
    pub const END: i32 = 48;
    pub const BASE_TICKS: i32 = 64;
    pub const FRAMES: i32 = 72;
    pub const DEPTH: i32 = 80;
    pub const CAPACITY: i32 = 88;
    pub const SHARD: i32 = 296;
}

/// The offsets in a frame of a lane's shadow stack.
pub mod frame {
    pub const FUNCTION: i32 = 0;
    pub const STACK: i32 = 8;
    pub const RETURN_ADDRESS: i32 = 16;
    pub const SIZE: i32 = 24;
}

/// A field that names a place holds its distance from this structure, so that nothing needs relocating.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Settings {
    /// The profile's header, but for the fields that depend on the run.
    pub header: Header,
    pub catalog: u64,
    /// The C string that the profile's name starts with.
    pub name: u64,
    /// One shard of private memory, for counting when there is no profile.
    pub spare_shard: u64,
    /// An empty function with the trace probe, for measuring the probe's cost.
    pub sample: u64,
    /// 0 in a program without a C library, whose threads have no thread pointer.
    pub has_thread_pointer: u64,
}
