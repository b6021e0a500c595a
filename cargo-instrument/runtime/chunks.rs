//! Supplies a track with empty chunks. A busy thread reserves several at a time, which the kernel backs with fewer and
//! larger pages.
//!
//! Under `trace-keep = "last"` the chunks form a ring. Each has a word in the profile that names the thread which
//! writes to it, so that a faster thread passes it by.

use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::layout::{ChunkHeader, Dropped};
use crate::linked::settings;
use crate::linux::{self, Errno};
use crate::profile::{self, Window};
use crate::settings::chunk_use;

/// A chunk's owner is one of these, or a process id above a thread id.
const NOT_IN_FILE: u64 = 0;
const FREE: u64 = 1;

/// Zeroed memory is a supply that has given none.
pub struct Chunks {
    window: Window,
    /// The next chunk that is reserved, its number among all that were asked for, and how many are left from there.
    next: *mut ChunkHeader,
    ticket: u64,
    reserved: u64,
    given: u64,
    /// In a ring, the word of the chunk that was given last.
    owned: *mut u64,
}

impl Chunks {
    /// Starts again for another thread. The child of a `fork` must leave its parent's chunk alone.
    pub unsafe fn restart(&mut self, is_same_process: bool) {
        if is_same_process {
            self.release();
        }
        (self.reserved, self.given, self.owned) = (0, 0, null_mut());
    }

    /// Returns a chunk of zeros, and how many came before it. Signals must be blocked.
    #[inline(always)]
    pub unsafe fn take(&mut self, process: u32, thread: u32) -> Result<(*mut ChunkHeader, u64), Dropped> {
        let (size, limit) = (settings().header.chunk_size as usize, settings().header.chunk_limit.max(1));
        let is_ring = settings().chunk_use == chunk_use::RING;
        let taken = AtomicU64::from_ptr(&raw mut (*profile::header()).chunks_taken);
        self.release();
        for _ in 0..2 * limit {
            // After a long pause, what was reserved is no longer the oldest part of a ring.
            if self.reserved == 0 || (is_ring && taken.load(Relaxed).wrapping_sub(self.ticket) > limit / 2) {
                let most = if is_ring { (limit / 64).clamp(1, 32) } else { 32 };
                let wanted = self.window.make_room((self.given / 16).max(1).min(most) as usize, size.max(1))? as u64;
                self.reserve(taken.fetch_add(wanted, Relaxed), wanted, is_ring)?;
            }
            let (chunk, ticket) = (self.next, self.ticket);
            (self.next, self.ticket, self.reserved) = (chunk.byte_add(size), ticket + 1, self.reserved - 1);
            if !is_ring || self.claim(chunk, ticket % limit, u64::from(process) << 32 | u64::from(thread)) {
                self.given += 1;
                return Ok((chunk, self.given - 1));
            }
        }
        Err(Dropped::Unspecified)
    }

    #[inline(always)]
    unsafe fn reserve(&mut self, ticket: u64, wanted: u64, is_ring: bool) -> Result<(), Dropped> {
        let limit = settings().header.chunk_limit.max(1);
        let first = if is_ring { ticket % limit } else { ticket };
        let count = wanted.min(limit.saturating_sub(first));
        if count == 0 {
            return Err(Dropped::Unspecified);
        }
        self.next = self.window.map(first, count, ticket < limit)?.cast();
        if is_ring && ticket < limit {
            (first..first + count).for_each(|index| profile::owner_of(index).store(FREE, Release));
        }
        if is_ring && count < wanted {
            // The tickets past the ring's end go back, or its first chunks would miss a turn.
            let taken = AtomicU64::from_ptr(&raw mut (*profile::header()).chunks_taken);
            let _ = taken.compare_exchange(ticket + wanted, ticket + count, Relaxed, Relaxed);
        }
        (self.ticket, self.reserved) = (ticket, count);
        Ok(())
    }

    /// Takes a chunk of the ring and empties it, unless a thread that still runs has it.
    unsafe fn claim(&mut self, chunk: *mut ChunkHeader, index: u64, us: u64) -> bool {
        let word = profile::owner_of(index);
        let owner = word.load(Relaxed);
        let has_ended =
            || linux::call(linux::TGKILL, [(owner >> 32) as usize, owner as u32 as usize]) == Err(Errno::NO_PROCESS);
        if owner == NOT_IN_FILE
            || (owner != FREE && !has_ended())
            || word.compare_exchange(owner, us, Acquire, Relaxed).is_err()
        {
            return false;
        }
        self.owned = word.as_ptr();
        if AtomicU64::from_ptr(&raw mut (*chunk).track).swap(0, SeqCst) != 0 {
            let words = settings().header.chunk_size as usize / size_of::<u64>();
            (0..words).for_each(|word| chunk.cast::<u64>().add(word).write_volatile(0));
        }
        true
    }

    unsafe fn release(&mut self) {
        if !self.owned.is_null() {
            AtomicU64::from_ptr(core::mem::replace(&mut self.owned, null_mut())).store(FREE, Release);
        }
    }
}
