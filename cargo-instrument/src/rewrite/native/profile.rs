//! Decides the shape of the profile that an output will write, and what its runtime needs in order to keep it.

use zerocopy::IntoBytes;

use super::runtime::settings::{REUSABLE_SHARDS, SMALLEST_PAGE, chunk_use, timing};
use crate::formats::elf::Elf;
use crate::formats::profile::layout::{self, Header};
use crate::model::probe::{Probe, ProbeOptions, ProfilePer, TraceKeep};

/// Small enough that thousands of threads can each have one, and large enough that taking one is rare.
const CHUNK_SIZE: u64 = 32 << 10;

/// A chunk of timings holds about 200 paths, and stays mapped. Together they may take 128 MiB.
const TIMINGS_CHUNK_SIZE: u64 = 16 << 10;
const MOST_TIMINGS_CHUNKS: u64 = 1 << 13;

/// Threads and processes that can each have a shard of their own at one time.
const MOST_OWN_SHARDS: u64 = (1 << 16) - 1;

/// The arrays that hold the counters.
#[derive(Clone, Copy)]
pub struct Shards {
    pub stride: u64,
    /// Whether each thread takes one for itself. Otherwise threads share a few, and count atomically.
    pub are_own: bool,
}

impl Shards {
    pub fn new(counters: u64, are_own: bool) -> Self {
        let stride = match are_own {
            true => (8 * (counters + REUSABLE_SHARDS as u64)).next_multiple_of(SMALLEST_PAGE as u64),
            false => (8 * counters).next_multiple_of(64),
        };
        Self { stride, are_own }
    }
}

/// The profile's header, but for what only the run can say.
pub fn header(options: &ProbeOptions, catalog: &[u8], Shards { stride, are_own }: Shards) -> Header {
    let (catalog_offset, catalog_length) = (size_of::<Header>() as u64, catalog.len() as u64);
    let alignment = if are_own { SMALLEST_PAGE as u64 } else { 64 };
    let mut header = Header {
        magic: layout::MAGIC,
        version: crate::formats::profile::version_of(catalog),
        catalog_offset,
        catalog_length,
        counters_offset: (catalog_offset + catalog_length).next_multiple_of(alignment),
        shard_count: most_shards(stride),
        shard_stride: stride,
        ..Header::default()
    };
    if are_own {
        (header.shard_count, header.chunk_size, header.chunk_limit) = (1, stride, MOST_OWN_SHARDS);
    }
    if options.probe == Probe::Trace {
        // A small limit is still shared among several threads.
        header.chunk_size = (options.trace_limit / 16 / 4096 * 4096).clamp(4096, CHUNK_SIZE);
        header.chunk_limit = options.trace_limit / header.chunk_size;
    }
    if options.probe == Probe::Time {
        (header.chunk_size, header.chunk_limit) = (TIMINGS_CHUNK_SIZE, MOST_TIMINGS_CHUNKS);
    }
    header
}

/// What the chunks hold, as one of [`chunk_use`].
pub fn chunk_use(options: &ProbeOptions) -> u64 {
    match (options.probe, options.trace_keep) {
        (Probe::Trace, TraceKeep::First) => chunk_use::TRACE,
        (Probe::Trace, TraceKeep::Last) => chunk_use::RING,
        (Probe::Time, _) => chunk_use::TIME,
        _ => chunk_use::NONE,
    }
}

/// The zeroed memory for the costs, marks and gates of `time`, in whole pages.
pub fn timing_size(probe: Probe, shards: Shards, page: u64) -> u64 {
    let size = timing::GATES + shards.stride + (8 << timing::GATE_BITS);
    if probe == Probe::Time { size.next_multiple_of(page) } else { 0 }
}

/// Names the profile that all processes share, or is 0 if each has its own. Outputs with one key have the same counters.
pub fn build_key(options: &ProbeOptions, header: &Header, catalog: &[u8]) -> u64 {
    if options.profile_per == ProfilePer::Process {
        return 0;
    }
    let hash = blake3::Hasher::new().update(header.as_bytes()).update(catalog).finalize();
    u64::from_be_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")).max(1)
}

/// A power of two. More shards keep more threads apart, but all are mapped, and count against a limit on locked memory.
fn most_shards(shard_stride: u64) -> u64 {
    const BUDGET: u64 = 1 << 20;
    // Only the blocks of a large program come near this, and each process writes it all.
    const CEILING: u64 = 32 << 20;
    1 << (BUDGET / shard_stride).clamp(8, 64).min(CEILING / shard_stride).max(1).ilog2()
}

/// The zeroed memory that a library sets aside for its runtime, so that unloading it frees all that the runtime took.
pub fn arena_size(elf: &Elf, options: &ProbeOptions, shard_stride: u64, page: u64) -> u64 {
    // The header and the shards are mapped apart, each with a part of a page to spare at either end.
    let counters = most_shards(shard_stride) * shard_stride + 4 * page;
    match options.probe {
        _ if !elf.is_library() => 0,
        Probe::Hooks | Probe::Log => 64 << 10,
        Probe::Trace if options.trace_keep == TraceKeep::First => counters + shard_stride / 8 + (2 << 20),
        // Each chunk has a word for its owner.
        Probe::Trace => counters + shard_stride / 8 + 8 * (options.trace_limit / CHUNK_SIZE) + (2 << 20),
        Probe::Time => counters + shard_stride / 8 + 8 * MOST_TIMINGS_CHUNKS + (2 << 20),
        _ => counters,
    }
}

/// Whether the process may change its user or its root folder. It cannot if this file is a program that names no
/// function for that, and has no way to run code but its own and its language's libraries.
pub fn may_drop_privileges(elf: &Elf) -> bool {
    const FUNCTIONS: [&str; 9] =
        ["setuid", "seteuid", "setreuid", "setresuid", "setfsuid", "chroot", "pivot_root", "capset", "dlopen"];
    const LIBRARIES: [&str; 8] =
        ["ld-", "libc.", "libm.", "libpthread.", "librt.", "libgcc_s.", "libstdc++.", "libgfortran."];
    let symbols = if elf.is_static() { &elf.symbols } else { &elf.dynamic.symbols };
    let is_standard = |name: &[u8]| LIBRARIES.iter().any(|library| name.starts_with(library.as_bytes()));
    elf.is_library()
        || symbols.iter().any(|symbol| FUNCTIONS.iter().any(|function| symbol.name == function.as_bytes()))
        || !elf.needed_libraries().all(is_standard)
}

#[cfg(test)]
mod tests {
    #[test]
    fn larger_shards_are_fewer() {
        assert_eq!([64, 16 << 10, 58_000, 1 << 20, 9 << 20].map(super::most_shards), [64, 64, 16, 8, 2]);
    }
}
