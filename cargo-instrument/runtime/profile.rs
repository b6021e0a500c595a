//! The mapped profile, and how it grows. Counters live in a shared mapping, so they survive any end of the process and
//! add up across `fork`.
//!
//! Only what is in use is mapped. Address space is not free to a program that has a limit on it, or calls `mlockall`.

use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use crate::arch::LARGEST_PAGE as PAGE;
use crate::file::{File, Status};
use crate::layout::{Dropped, Header};
use crate::linked::{resolve, settings};
use crate::linux::{self, Errno};
use crate::memory;
use crate::path::Path;
use crate::settings::chunk_use;

static HEADER: AtomicPtr<Header> = AtomicPtr::new(null_mut());
static SHARDS_TAKEN: AtomicU64 = AtomicU64::new(0);
/// These two are written once, before [`HEADER`].
static mut PATH: *const u8 = null();
// SAFETY: every field is a number.
static mut MAPPED: Mapped = unsafe { core::mem::zeroed() };

/// The parts of a profile that stay mapped.
#[derive(Clone, Copy)]
pub struct Mapped {
    header: usize,
    shards: usize,
    shard_count: u64,
    /// The length of the shards, and of the bytes for unseen ends and the owners of chunks that follow them.
    length: u64,
    /// The offset of the first chunk.
    end: u64,
    /// How much of the file is known to exist, perhaps as a hole.
    pub size: u64,
    /// The device and the inode.
    identity: (u64, u64),
}

/// The start of the mapped profile, or null if there is none.
pub fn header() -> *mut Header {
    HEADER.load(Acquire)
}

/// The size of a profile before it has any chunks.
pub fn initial_size(header: &Header) -> u64 {
    header.chunks_offset.max(header.counters_offset + counters_length(header))
}

/// Aligned chunks let the kernel use larger pages.
pub fn chunks_offset(header: &Header) -> u64 {
    (header.counters_offset + counters_length(header)).next_multiple_of(header.chunk_size.max(4096))
}

fn counters_length(header: &Header) -> u64 {
    let unseen_ends = header.shard_stride / 8;
    header.shard_count * header.shard_stride
        + match settings().chunk_use {
            chunk_use::NONE => 0,
            chunk_use::TRACE => unseen_ends,
            _ => unseen_ends + 8 * header.chunk_limit,
        }
}

/// Maps the header and the counters of a file that starts with `header`.
pub unsafe fn map(file: &File, header: &Header) -> Result<Mapped, Errno> {
    let map_part = |offset: u64, length: u64| {
        let (start, span) = pages(offset as usize, length as usize);
        let address = memory::allocate(span, PAGE)?;
        file.map_at(address, start, span).inspect_err(|_| memory::free(address, span))?;
        Ok(address + offset as usize - start)
    };
    let metadata = file.metadata(&mut Status::unread())?;
    Ok(Mapped {
        header: map_part(0, size_of::<Header>() as u64)?,
        shards: map_part(header.counters_offset, counters_length(header))?,
        length: counters_length(header),
        shard_count: header.shard_count,
        end: initial_size(header),
        size: metadata.size,
        identity: metadata.identity,
    })
}

impl Mapped {
    /// Makes it the profile that probes use. `path` must not change afterwards.
    pub unsafe fn publish(self, path: &Path) {
        (PATH, MAPPED) = (path.as_ptr(), self);
        // Processes that share the file then seldom start on the same shard.
        SHARDS_TAKEN.store(linux::ask(linux::GETPID) as u64, Relaxed);
        HEADER.store(self.header as *mut Header, Release);
    }

    pub unsafe fn unmap(self) {
        let (offset, length) = (settings().header.counters_offset as usize, self.length as usize);
        let _ = linux::call(linux::MUNMAP, [self.header, PAGE]);
        let _ = linux::call(linux::MUNMAP, [self.shards - offset % PAGE, pages(offset, length).1]);
    }
}

/// The offset and the length to map, for a range of the file.
fn pages(offset: usize, length: usize) -> (usize, usize) {
    (offset - offset % PAGE, (offset % PAGE + length).next_multiple_of(PAGE))
}

/// Root may change its user or its root folder, and could then not open the file again to grow it. So in that case
/// the file gets its full length now. Keeping it open would not do, since daemons close all their descriptors.
/// Returns the length.
pub fn prepare_to_lose_access(file: &File, header: &Header) -> u64 {
    if header.chunk_limit != 0 && settings().may_drop_privileges != 0 && linux::ask(linux::GETEUID) == 0 {
        // The limit on threads' shards is far beyond what is used, and tools that copy a file may fill its holes.
        let most = if settings().has_own_shards != 0 {
            (32 * header.chunk_size).max(if settings().build_key != 0 { 0 } else { 64 << 20 })
        } else if settings().chunk_use == chunk_use::TIME {
            (settings().functions << 13).clamp(2 << 20, 64 << 20)
        } else {
            u64::MAX
        };
        let length = initial_size(header) + most.min(header.chunk_limit * header.chunk_size);
        if file.extend_sparsely((length as usize).next_multiple_of(PAGE)).is_ok() {
            return length;
        }
    }
    initial_size(header)
}

/// Hands out the shards in turn, so that threads that run together seldom share a cache line.
pub fn next_shard() -> *mut u64 {
    if header().is_null() {
        return resolve(settings().spare_shard) as *mut u64;
    }
    // SAFETY: they were written before the header was published.
    let (shards, count) = unsafe { (MAPPED.shards, MAPPED.shard_count) };
    let shard = SHARDS_TAKEN.fetch_add(1, Relaxed) & count.wrapping_sub(1);
    (shards as u64 + shard * settings().header.shard_stride) as *mut u64
}

/// Tells readers that some calls have no events, or under `lines` that some counts are lost.
pub unsafe fn note_dropped(cause: Dropped) {
    AtomicU64::from_ptr(&raw mut (*header()).events_dropped).fetch_max(cause as u64, Relaxed);
}

/// Tells readers that they do not have the end of one of a function's calls. `how` is from [`crate::layout::unseen`].
pub unsafe fn note_unseen_end(function: u64, how: u8) {
    let byte = MAPPED.shards as u64 + MAPPED.shard_count * settings().header.shard_stride + function;
    let byte = AtomicU8::from_ptr(byte as *mut u8);
    if byte.load(Relaxed) & how == 0 {
        byte.fetch_or(how, Relaxed);
    }
}

/// Says who writes to a chunk of a ring, or to the tree that starts in a chunk of timings.
pub unsafe fn owner_of(chunk: u64) -> &'static AtomicU64 {
    let stride = settings().header.shard_stride;
    &*((MAPPED.shards as u64 + MAPPED.shard_count * stride + stride / 8) as *const AtomicU64).add(chunk as usize)
}

/// A range of addresses at which one run of chunks after another is mapped. Zeroed memory is one that has no range yet.
pub struct Window {
    address: usize,
    capacity: usize,
    /// Kept here because a probe may have little stack.
    status: Status,
}

impl Window {
    /// Maps some chunks in place of those that were mapped here, and returns the first. Several threads and processes
    /// may do this at once. The profile must exist, and signals must be blocked: a handler that left by `siglongjmp`
    /// would leak the open file.
    #[inline(always)]
    pub unsafe fn map(&mut self, first: u64, chunks: u64, are_new: bool) -> Result<*mut u8, Dropped> {
        let size = settings().header.chunk_size;
        let offset = (MAPPED.end + first * size) as usize;
        map_range(self.address, offset, (chunks * size) as usize, are_new, &mut self.status)?;
        // After `mlockall` it would count against the program's limit on locked memory.
        let _ = linux::call(linux::MUNLOCK, [self.address, self.capacity]);
        Ok((self.address + offset % PAGE) as *mut u8)
    }

    /// Returns how many chunks fit. A window grows at most twice: to one chunk, and then to all that can be spared.
    pub unsafe fn make_room(&mut self, wanted: usize, chunk_size: usize) -> Result<usize, Dropped> {
        // A run may start anywhere in a page.
        let fitting = |capacity: usize| (capacity.saturating_sub(PAGE) / chunk_size).min(wanted);
        let capacity = chunk_size.max(if wanted > 1 { memory::spare() } else { 0 }).next_multiple_of(PAGE) + PAGE;
        if fitting(capacity) > fitting(self.capacity)
            && let Ok(address) = memory::allocate(capacity, PAGE)
        {
            memory::free(self.address, self.capacity);
            (self.address, self.capacity) = (address, capacity);
        }
        Some(fitting(self.capacity)).filter(|&chunks| chunks != 0).ok_or(Dropped::NoMemory)
    }
}

/// Maps one chunk at an address of its own, where it stays. Signals must be blocked.
#[inline(never)]
pub unsafe fn map_apart(index: u64, is_new: bool, status: &mut Status) -> Result<*mut u8, Dropped> {
    let size = settings().header.chunk_size as usize;
    let offset = MAPPED.end as usize + index as usize * size;
    let span = pages(offset, size).1;
    let address = memory::allocate(span, PAGE).map_err(|_| Dropped::NoMemory)?;
    map_range(address, offset, size, is_new, status).inspect_err(|_| memory::free(address, span))?;
    let _ = linux::call(linux::MUNLOCK, [address, span]);
    Ok((address + offset % PAGE) as *mut u8)
}

/// Maps one chunk, which must be made of whole pages, at `address`.
#[cfg(target_arch = "x86_64")]
pub unsafe fn map_chunk(address: usize, index: u64, is_new: bool, status: &mut Status) -> Result<(), Dropped> {
    let size = settings().header.chunk_size;
    map_range(address, (MAPPED.end + index * size) as usize, size as usize, is_new, status)?;
    let _ = linux::call(linux::MUNLOCK, [address, size as usize]);
    Ok(())
}

/// Maps the pages that hold a range of the profile at `address`. A new range first gets its disk blocks.
#[inline(always)]
unsafe fn map_range(
    address: usize,
    offset: usize,
    length: usize,
    is_new: bool,
    status: &mut Status,
) -> Result<(), Dropped> {
    const POPULATE_WRITE: usize = 23;
    let (start, span) = pages(offset, length);
    let populate = || linux::call(linux::MADVISE, [address, span, POPULATE_WRITE]);
    // The path may name another file by now.
    let is_ours = |file: &File| file.metadata(status).is_ok_and(|found| found.identity == { MAPPED.identity });
    if let Some(file) = File::open(PATH, File::UPDATE).ok().filter(is_ours) {
        if is_new {
            file.fill(offset, length).map_err(|_| Dropped::NoSpace)?;
        }
        file.map_at(address, start, span).map_err(|_| Dropped::NoMemory)?;
        // This only saves a page fault for each page.
        let _ = populate();
        return Ok(());
    }
    if (offset + length) as u64 > MAPPED.size || map_without_opening(address, start, span).is_err() {
        return Err(Dropped::NoAccess);
    }
    // Here this is what allocates the blocks. On a full disk it fails, where a store would raise SIGBUS.
    populate().map(drop).map_err(|error| if error == Errno::INVALID { Dropped::NoAccess } else { Dropped::NoSpace })
}

/// `mremap` of no bytes duplicates a shared mapping, at any length. This duplicates the header's, up to the end of the
/// range that is wanted, and keeps only that range.
unsafe fn map_without_opening(address: usize, offset: usize, length: usize) -> Result<(), Errno> {
    const MAY_MOVE: usize = 1;
    const FIXED: usize = 2;
    // After `mlockall` the duplicate would be locked too, and count against the program's limit.
    let _ = linux::call(linux::MUNLOCK, [header() as usize, PAGE]);
    let whole = linux::call(linux::MREMAP, [header() as usize, 0, offset + length, MAY_MOVE])?;
    let moved = linux::call(linux::MREMAP, [whole + offset, length, length, MAY_MOVE | FIXED, address]);
    // Another thread may already have been given the addresses that the range has left.
    let _ = linux::call(linux::MUNMAP, [whole, if moved.is_ok() { offset } else { offset + length }]);
    moved.map(drop)
}
