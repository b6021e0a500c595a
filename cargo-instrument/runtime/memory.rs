//! The runtime's memory, and the addresses at which it maps the profile.
//!
//! A library has an arena for these in its own zeroed data, which `dlclose` unmaps with the rest of it. A destructor
//! could not do that job: it also runs at `exit`, while other threads may still be inside probes.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::linked::{resolve, settings};
use crate::linux::{self, Errno, READ_AND_WRITE};

static ARENA_USED: AtomicUsize = AtomicUsize::new(0);

/// Zeroed memory, which takes no room until it is touched. `alignment` is a power of two.
#[inline(never)]
pub fn allocate(length: usize, alignment: usize) -> Result<usize, Errno> {
    const PRIVATE_ANONYMOUS_UNRESERVED: usize = 0x4022;
    let arena = resolve(settings().arena);
    let start_after = |used: usize| ((arena + used + alignment - 1) & alignment.wrapping_neg()) - arena;
    let take = |used| Some(start_after(used) + length).filter(|&end| end <= settings().arena_size as usize);
    match ARENA_USED.fetch_update(Relaxed, Relaxed, take) {
        Ok(used) => Ok(arena + start_after(used)),
        // SAFETY: the kernel chooses the address. It is aligned to a page, which is all that any caller needs.
        Err(_) => unsafe {
            linux::call(linux::MMAP, [0, length, READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, usize::MAX])
        },
    }
}

/// Gives back what [`allocate`] returned. The arena's memory is not used again.
pub unsafe fn free(address: usize, length: usize) {
    if length != 0 && address.wrapping_sub(resolve(settings().arena)) >= settings().arena_size as usize {
        let _ = linux::call(linux::MUNMAP, [address, length]);
    }
}

/// The most that one thread should take merely to be faster. Half of an arena is kept for threads yet to start.
pub fn spare() -> usize {
    match settings().arena_size as usize {
        0 => 1 << 20,
        size if ARENA_USED.load(Relaxed) < size / 2 => 256 << 10,
        _ => 0,
    }
}
