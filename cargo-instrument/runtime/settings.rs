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
/// the thread's first writer.
pub mod thread {
    /// The top bits of the 32-bit product of this and the thread pointer are the index of its bucket.
    pub const HASH_FACTOR: u32 = 0x9e37_79b9;
    pub const TABLE_BITS: u32 = 10;

    pub const KEY: i32 = 0;
    pub const NEXT_IN_BUCKET: i32 = 8;
    pub const ID_WORD: i32 = 16;
    pub const ID: i32 = 24;
    pub const SHARD: i32 = 32;
    pub const STACK_LOW: i32 = 40;
    pub const STACK_HIGH: i32 = 48;
    pub const BUSY: i32 = 64;
    pub const FRAMES: i32 = 72;
    pub const DEPTH: i32 = 80;
    pub const CAPACITY: i32 = 88;
    pub const OPENING: i32 = 96;
    pub const SLOTS: i32 = 104;
    pub const SLOT_MASK: i32 = 112;
    pub const UNSORTED: i32 = 312;
    pub const CLAIMED_MARK: i32 = 320;
    pub const NEXT: i32 = 472;
    pub const END: i32 = NEXT + 8;
    pub const BASE_TICKS: i32 = NEXT + 16;
    pub const FLOOR: i32 = NEXT + 24;
    pub const MIN_TICKS: i32 = NEXT + 32;
}

/// The offsets in a frame of a shadow stack.
pub mod frame {
    pub const FUNCTION: i32 = 0;
    pub const STACK: i32 = 8;
    pub const RETURN_ADDRESS: i32 = 16;
    pub const PATH: i32 = 24;
    pub const START: i32 = 32;
    pub const STATE: i32 = 40;
    pub const SIZE: i32 = 48;
}

/// The bits of a frame's state under `time`. It has one of the first three.
pub mod call {
    pub const EXACT: u64 = 1;
    pub const UNTIMED: u64 = 2;
    /// It is timed, and stands for the untimed calls around it.
    pub const SAMPLED: u64 = 4;
    pub const LEAF: u64 = 8;
    /// The calls that it stands for were only counted, by a gate.
    pub const GATED: u64 = 16;
    /// It was open at a throw.
    pub const THROWN: u64 = 32;
    /// It leaves no length, as when it began in the parent of a `fork`.
    pub const INHERITED: u64 = 64;
    /// It is not in the count of its mark, but in the byte that its writer has claimed there.
    pub const IN_CLAIMED_BYTE: u64 = 1 << 8;
}

/// The offsets at the start of a tree of timings.
pub mod opening {
    pub const COST: i32 = 16;
    pub const PATH: i32 = 48;
    pub const TICKS: i32 = 56;
    pub const UNSORTED: i32 = 96;
}

/// The offsets in a tree's item for a call path.
pub mod path {
    pub const CALLS: i32 = 8;
    pub const TIMED_CALLS: i32 = 16;
    pub const SELF_TICKS: i32 = 24;
    pub const LONGEST_NS: i32 = 40;
    pub const CHILD_KEY: i32 = 48;
    pub const THROTTLED: i32 = 56;
    pub const CALLS_TO_REVIEW: i32 = 60;
    pub const RECENT_NS: i32 = 64;
}

/// A slot of a tree's index holds a key and an item. The search starts at the key times the factor, shifted down and
/// masked.
pub mod slot {
    pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    pub const HASH_SHIFT: u32 = 36;
    pub const ITEM: i32 = 8;
    pub const SIZE: i32 = 16;
}

/// The offsets in a tree's item for a gate.
pub mod gate {
    pub const CALLS: i32 = 8;
    pub const STACK: i32 = 16;
    pub const RETURN_ADDRESS: i32 = 24;
    pub const CALLS_TO_SAMPLE: i32 = 32;
}

/// The zeroed memory of the `time` probe, and how it throttles: see `runtime/throttle.rs` and `runtime/gates.rs`.
pub mod timing {
    /// It starts at a page, with the [`super::Costs`]. A byte follows for each function, modulo the count: how many
    /// reviews it has passed.
    pub const CREDITS: u64 = 128;
    pub const CREDIT_COUNT: u64 = CLAIMS - CREDITS;
    /// A bit for each mark, which is set if a writer has claimed it: see `runtime/marks.rs`.
    pub const CLAIMS: u64 = MARKS - (1 << 16) / 8;
    /// A `u32` for each value of the 16 bits from `MARK_SHIFT` of a stack pointer. The frame of a leaf adds 1 to it if it
    /// is a sample, and else adds `USUAL_MARK` or sets its `CLAIMED_BYTE`.
    pub const MARKS: u64 = 64 << 10;
    pub const USUAL_MARK: u32 = 1 << 8;
    pub const CLAIMED_BYTE: i32 = 3;
    pub const MARK_SHIFT: u32 = 16;
    /// Pointers to gates. A call's is at its function's counter plus a hash: the top `GATE_BITS` of the 32-bit product
    /// of `SAMPLE_FACTOR` and the sum of its return address and stack pointer.
    pub const GATES: u64 = MARKS + (4 << 16);
    pub const GATE_BITS: u32 = 12;

    /// A path is reviewed after so many timed calls.
    pub const REVIEW_CALLS: i32 = 256;
    /// One in so many throttled calls is timed: those whose number, times the factor, is below the bound.
    pub const SAMPLE_WEIGHT: u64 = 512;
    pub const SAMPLE_FACTOR: u32 = 0x9e37_79b9;
    pub const SAMPLE_BELOW: u32 = ((1 << 32) / SAMPLE_WEIGHT) as u32;

    /// On x86-64: the bits of a time below a tick, and how far a probe moves the stack pointer. The sample of a leaf
    /// leaves its last reading of the clock there.
    pub const X86_FRACTION_BITS: u32 = 3;
    pub const X86_SITE: i32 = 168;
}

/// What the `time` probe costs, in the fractions of a tick that it keeps times in.
#[repr(C)]
pub struct Costs {
    pub plain: ProbeCosts,
    pub leaf: ProbeCosts,
    /// Of all the calls that one sample behind a gate stands for.
    pub gated: u64,
    /// A time is so many 2^-32 nanoseconds.
    pub ns_factor: u64,
}

#[repr(C)]
pub struct ProbeCosts {
    /// Of a timed call: the part between its two readings of the clock, and the rest.
    pub inside: u64,
    pub outside: u64,
    pub untimed: u64,
    /// Of a sample, and the part of that between its readings.
    pub sampled: u64,
    pub blank: u64,
}

const _: () = assert!(size_of::<Costs>() as u64 <= timing::CREDITS);

impl Costs {
    #[inline(always)]
    pub fn of(&self, is_leaf: bool) -> &ProbeCosts {
        if is_leaf { &self.leaf } else { &self.plain }
    }
}

/// What the profile's chunks hold.
pub mod chunk_use {
    pub const NONE: u64 = 0;
    pub const TRACE: u64 = 1;
    /// A trace that keeps its last events.
    pub const RING: u64 = 2;
    pub const TIME: u64 = 3;
}

/// What the exit probe of `trace` or `time` may pass in the bits above a function's counter.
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
    /// Empty functions with probes, for measuring their cost. The second is a leaf, and only `time` has it.
    pub empty_functions: [RelativePointer; 2],
    /// How many functions the catalog has. The counters of the empty ones come next.
    pub functions: u64,
    /// See [`timing`].
    pub timing: RelativePointer,
    /// The return addresses that lead to a checkpoint: sorted `u32`s, each a distance below the settings.
    pub return_sites: RelativePointer,
    pub return_site_count: u64,
    /// Zeroed memory that the runtime allocates from before it asks the kernel. Only a library has any.
    pub arena: RelativePointer,
    pub arena_size: u64,
    /// If it is not 0, all processes share the profile that has it in its name.
    pub build_key: u64,
    /// One of [`chunk_use`].
    pub chunk_use: u64,
    /// A traced call that takes less leaves no events.
    pub min_ns: u64,
    /// Not 0 if each chunk is the shard of one thread.
    pub has_own_shards: u64,
    /// 0 if nothing in the process is able to change its user or its root folder.
    pub may_drop_privileges: u64,
    /// 0 in a program without a C library, whose threads have no thread pointer.
    pub has_thread_pointer: u64,
}
