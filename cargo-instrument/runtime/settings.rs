//! What the rewriter and the runtime agree on. Both compile this file.

use super::layout::Header;

/// Threads are told apart by where their stacks are, which works before thread-local storage exists. Bits
/// `STACK_REGION_SHIFT..` of the stack pointer choose one of `STACK_REGIONS` regions.
pub const STACK_REGION_SHIFT: u32 = 18;
pub const STACK_REGIONS: usize = 1 << 12;

/// A probe reads a caller's return address only within this many bytes of the stack pointer. That is at most a page,
/// so no page that is neither the frame's nor the probe's lies between them.
pub const NEAR_FRAME: i32 = 4096;

pub const SMALLEST_PAGE: usize = 4096;

/// Where a thread has a shard of its own, the distance from that to the word that holds its owner's thread pointer.
pub const SHARD_OWNER: i32 = -8;
/// So many of those shards can pass from a process that has ended to another. Each takes a word of the first shard.
pub const REUSABLE_SHARDS: usize = 512;

/// How the fast path finds a thread's record, and the offsets of the fields that it uses. Those from `BUSY` on are in
/// the thread's first track writer.
pub mod thread {
    /// The top bits of the thread pointer times this factor are the index of its bucket.
    pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    pub const TABLE_BITS: u32 = 10;

    pub const KEY: i32 = 0;
    pub const NEXT_IN_BUCKET: i32 = 8;
    pub const ID_WORD: i32 = 16;
    pub const ID: i32 = 24;
    pub const SHARD: i32 = 32;
    pub const STACK_LOW: i32 = 40;
    pub const STACK_HIGH: i32 = 48;
    pub const BUSY: i32 = 64;
    pub const NEXT: i32 = 72;
    pub const END: i32 = 80;
    pub const BASE_TICKS: i32 = 96;
    pub const FRAMES: i32 = 104;
    pub const DEPTH: i32 = 112;
    pub const CAPACITY: i32 = 120;
}

/// The offsets in a frame of a shadow stack.
pub mod frame {
    pub const FUNCTION: i32 = 0;
    pub const STACK: i32 = 8;
    pub const RETURN_ADDRESS: i32 = 16;
    pub const SIZE: i32 = 24;
}

/// What a trace's exit probe may pass in the bits above a function's counter.
pub mod exit {
    /// The function is about to jump to code that may have no probes.
    pub const TAIL_CALL: u32 = 1 << 28;
    /// A checkpoint: a call has just returned.
    pub const RETURNED: u32 = 1 << 29;
    /// A checkpoint: an exception is about to be thrown, or frames to be left in some such way.
    pub const LEAVING: u32 = 1 << 30;
}

/// An address, given as its distance from the [`Settings`] so that it needs no relocation.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::Immutable, zerocopy::IntoBytes))]
#[repr(transparent)]
pub struct RelativePointer(pub u64);

/// What the rewriter tells the runtime about one output.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::Immutable, zerocopy::IntoBytes))]
#[repr(C)]
pub struct Settings {
    /// The profile's header, but for the fields that depend on the run. Its `shard_count` is the most to use.
    pub header: Header,
    pub catalog: RelativePointer,
    /// The C string that the profile's name starts with.
    pub name: RelativePointer,
    /// One shard of private memory, for counting when there is no profile.
    pub spare_shard: RelativePointer,
    /// An empty function with the trace probe, for measuring the probe's cost.
    pub sample: RelativePointer,
    /// The return addresses that lead to a checkpoint: sorted `u32`s, each a distance below the settings.
    pub return_sites: RelativePointer,
    pub return_site_count: u64,
    /// Zeroed memory that the runtime allocates from before it asks the kernel. Only a library has any.
    pub arena: RelativePointer,
    pub arena_size: u64,
    /// If it is not 0, all processes share the profile that has it in its name.
    pub build_key: u64,
    /// Not 0 if the profile's chunks hold events.
    pub traces: u64,
    /// Not 0 if each chunk is the shard of one thread.
    pub has_own_shards: u64,
    /// 0 if nothing in the process is able to change its user or its root folder.
    pub may_drop_privileges: u64,
    /// 0 in a program without a C library, whose threads have no thread pointer.
    pub has_thread_pointer: u64,
}
