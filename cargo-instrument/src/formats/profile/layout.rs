//! The bytes of an `.iprof` file. The injected runtime compiles this file too, so it uses `core` alone.
//!
//! A file is one or more records, each for one instrumented module. A record is a [`Header`], a catalog, shards of
//! counters, and chunks of trace events. Numbers are little-endian, and offsets count from the record's start.

pub const MAGIC: u64 = u64::from_le_bytes(*b"\x89IPROF\r\n");
pub const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::FromBytes, zerocopy::Immutable, zerocopy::IntoBytes))]
#[repr(C)]
pub struct Header {
    pub magic: u64,
    pub version: u64,
    /// Bytes from this record to the next, or 0 if this is the last.
    pub length: u64,
    /// The catalog is gzipped JSON.
    pub catalog_offset: u64,
    pub catalog_length: u64,
    /// A shard holds a `u64` for each function of the catalog. A function's calls are its sum over the shards.
    pub counters_offset: u64,
    pub shard_count: u64,
    pub shard_stride: u64,
    /// 0 without a trace, as are all the fields below.
    pub chunks_offset: u64,
    pub chunk_size: u64,
    /// The most chunks that the file may hold.
    pub chunk_limit: u64,
    /// The chunks asked for. Any beyond the limit, or beyond a full disk, are not in the file.
    pub chunks_taken: u64,
    pub tracks_taken: u64,
    pub ticks_per_second: u64,
    /// The clock's reading when the profile was created, and the time since the Unix epoch at that reading.
    pub start_ticks: u64,
    pub start_unix_ns: u64,
    /// What the probes add to one call, as measured in the running program.
    pub probe_cost_ps: u64,
    /// Not 0 if some calls were counted but not recorded as events. It is then a [`Dropped`].
    pub events_dropped: u64,
}

/// Why a program stopped recording events. Of several causes, the header holds the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// The trace reached its limit, or the writer does not say.
    Unspecified = 1,
    NoMemory = 2,
    NoSpace = 3,
    /// The program could not open the file again to grow it.
    NoAccess = 4,
}

/// Opens a chunk. Events follow as `u64`s, up to the first 0 or the chunk's end. A chunk of zeros is unused.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::FromBytes, zerocopy::IntoBytes))]
#[repr(C)]
pub struct ChunkHeader {
    /// Numbers a thread's stream of events, from 1. A track's chunks are in file order, and its events nest.
    pub track: u64,
    pub process: u64,
    pub thread: u64,
    pub base_ticks: u64,
}

/// An event holds its kind in the low bits, then the function's index in the catalog, then ticks since `base_ticks`.
pub const KIND_BITS: u32 = 3;
pub const FUNCTION_BITS: u32 = 21;
pub const TICK_BITS: u32 = 64 - KIND_BITS - FUNCTION_BITS;

/// Opens a frame.
pub const ENTER: u64 = 1;
/// Closes the innermost frame, which returned or made a tail call.
pub const EXIT: u64 = 2;
/// Closes the innermost frame, which was left by a panic, an exception, a trap or `longjmp`.
pub const UNWOUND: u64 = 3;
/// Opens a frame that is no new call: the child of a `fork` inherited it.
///
/// Followed in the same chunk and at the same time by [`UNWOUND`], it marks the moment of a throw or a `longjmp`.
pub const INHERITED: u64 = 4;

/// Between the last shard and the first chunk there may be a byte for each function, with these bits. They say that
/// the end of some of its calls was not seen.
pub mod unseen {
    /// An exit event is that of a tail call into code without probes, which ran on for an unknown time.
    pub const TAIL_CALL: u8 = 1;
    /// An unwound event has the time at which the frame was found to be gone, not the time at which it went.
    pub const UNWINDING: u8 = 2;
}

pub const fn event(kind: u64, function: u64, ticks: u64) -> u64 {
    kind | function << KIND_BITS | ticks << (KIND_BITS + FUNCTION_BITS)
}

/// The kind, the function and the ticks that [`event`] put together. An item of timings opens with the same parts.
pub const fn parts(event: u64) -> (u64, u64, u64) {
    let function = (event >> KIND_BITS) & ((1 << FUNCTION_BITS) - 1);
    (event & ((1 << KIND_BITS) - 1), function, event >> (KIND_BITS + FUNCTION_BITS))
}

/// May end a chunk of events. It does if `end` and `tag` are as they should be.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::FromBytes, zerocopy::IntoBytes))]
#[repr(C)]
pub struct Trailer {
    /// 0, which ends the events.
    pub end: u64,
    /// Numbers the track's chunks, from 0.
    pub sequence: u64,
    /// How many of the first events only restate the frames that the chunk before left open.
    pub restated: u64,
    pub resolution_ns: u64,
    /// The thread's name in UTF-8, padded with zeros.
    pub name: [u64; 4],
    pub tag: u64,
}

pub const TRAILER_TAG: u64 = u64::from_le_bytes(*b"trailer\0");

/// Opens a chunk of timings. Items follow, up to the first 0 or the chunk's end.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::FromBytes, zerocopy::IntoBytes))]
#[repr(C)]
pub struct TreeHeader {
    /// Numbers a tree of call paths, from 1. A tree's chunks are in file order.
    pub tree: u64,
    /// Bits of [`tree_flags`].
    pub flags: u64,
    /// Ticks that the probes took, which are in no other time.
    pub cost: u64,
    pub resolution_ns: u64,
    /// For the writer's own use.
    pub private: u64,
}

pub mod tree_flags {
    /// The calls of the tree's paths are not in the counters.
    pub const HOLDS_CALLS: u64 = 1;
    /// Some paths did not fit.
    pub const PRUNED: u64 = 2;
}

/// The kinds of item in a chunk of timings.
pub mod item {
    /// Its argument is its parent's number, and a [`super::PathFigures`] follows.
    pub const PATH: u64 = 1;
    /// Its argument is a group, and the counts of that group's buckets follow.
    pub const BUCKETS: u64 = 2;
    /// A length in nanoseconds follows, and then the calls that took about that long.
    pub const LENGTH: u64 = 3;
    /// The length of the function's longest call follows.
    pub const LONGEST: u64 = 4;
    /// As a path, with the length of its longest call after the figures, and then words for the writer's own use.
    pub const LIVE_PATH: u64 = 5;
    /// Its argument is the ELF number of the processor, and a [`super::Position`] follows, and then lengths that
    /// are in no histogram yet. Each is 0, or has a function, and nanoseconds as its argument.
    pub const POSITION: u64 = 6;
    /// The low half of its argument is a path's number. Further calls of that path follow, which are in no counter, and
    /// then words for the writer's own use.
    pub const COUNTED: u64 = 7;
}

/// The words of these items after their first.
pub const LIVE_PATH_WORDS: usize = 9;
pub const COUNTED_WORDS: usize = 5;
pub const UNSORTED_LENGTHS: usize = 128;

/// Where the thread that adds to a tree was at its last event.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::FromBytes, zerocopy::IntoBytes))]
#[repr(C)]
pub struct Position {
    /// Its argument is the number of the path that was innermost, or 0.
    pub path: u64,
    /// The processor's counter, shifted up by `fraction_bits`, less the `cost` in this chunk's header.
    pub ticks: u64,
    /// The same at the last throw, or call of `exit`.
    pub thrown_at: u64,
    pub fraction_bits: u64,
    pub process: u64,
    pub thread: u64,
}

/// Each group of buckets but the first covers one doubling of a call's length.
pub const GROUP_BUCKETS: usize = 16;
pub const LAST_GROUP: u64 = 60;

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(host, derive(zerocopy::FromBytes, zerocopy::IntoBytes))]
#[repr(C)]
pub struct PathFigures {
    pub calls: u64,
    pub timed_calls: u64,
    /// Below 0 if the estimates for its callees are too high.
    pub self_ticks: i64,
    /// Bits of [`path_flags`].
    pub flags: u64,
}

pub mod path_flags {
    /// Some call went on for longer than was seen.
    pub const UNSEEN_END: u64 = 1;
    pub const CALLS_ESTIMATED: u64 = 2;
}
