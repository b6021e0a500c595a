//! A thread's tree of call paths and its histograms. They are items in chunks of the profile, which stay mapped, so a
//! probe adds straight into the file.
//!
//! A tree passes to the next thread that has its writer, or to a new process once its own has ended. So the file does
//! not grow with the threads and processes that come and go.

use core::mem::offset_of;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::file::Status;
use crate::index::Index;
use crate::layout::{self, Dropped, GROUP_BUCKETS, PathFigures, Position, TreeHeader, item, path_flags};
use crate::linked::settings;
use crate::process::Process;
use crate::settings::timing::REVIEW_CALLS;
use crate::settings::{opening, path};
use crate::{arch, clock, profile};

/// The start of a tree's first chunk.
#[repr(C)]
pub struct Opening {
    /// In every chunk, `private` is the index of the tree's next one, or 0.
    pub header: TreeHeader,
    key: u64,
    pub position: Position,
    pub unsorted: [u64; layout::UNSORTED_LENGTHS],
}

/// An item of kind [`item::LIVE_PATH`].
#[repr(C)]
pub struct Path {
    pub key: u64,
    pub figures: PathFigures,
    pub longest_ns: u64,
    /// The key of a path below this one, but for its function.
    pub child_key: u64,
    /// Not 0 if only some of its calls are timed.
    pub throttled: u32,
    /// The timed calls until [`crate::throttle`] next looks at it, their lengths so far, and when it last did.
    pub calls_to_review: i32,
    pub recent_ns: u64,
    pub reviewed_at: u64,
}

const _: () = {
    assert!(offset_of!(Opening, header.cost) == opening::COST as usize);
    assert!(offset_of!(Opening, position.path) == opening::PATH as usize);
    assert!(offset_of!(Opening, position.ticks) == opening::TICKS as usize);
    assert!(offset_of!(Opening, unsorted) == opening::UNSORTED as usize);
    assert!(offset_of!(Path, figures.calls) == path::CALLS as usize);
    assert!(offset_of!(Path, figures.timed_calls) == path::TIMED_CALLS as usize);
    assert!(offset_of!(Path, figures.self_ticks) == path::SELF_TICKS as usize);
    assert!(offset_of!(Path, longest_ns) == path::LONGEST_NS as usize);
    assert!(offset_of!(Path, child_key) == path::CHILD_KEY as usize);
    assert!(offset_of!(Path, throttled) == path::THROTTLED as usize);
    assert!(offset_of!(Path, calls_to_review) == path::CALLS_TO_REVIEW as usize);
    assert!(offset_of!(Path, recent_ns) == path::RECENT_NS as usize);
    assert!(size_of::<Path>() == 8 * (1 + layout::LIVE_PATH_WORDS));
};

#[repr(C)]
pub struct Tree {
    /// Null until it has a chunk.
    pub opening: *mut Opening,
    pub index: Index,
    /// The last chunk, and the room that is left in it.
    chunk: *mut TreeHeader,
    next: *mut u64,
    end: *mut u64,
    pub paths: u64,
    /// Whether it can get no more chunks.
    is_full: bool,
    /// Kept here because a probe may have little stack.
    status: Status,
}

fn words_of(key: u64) -> usize {
    1 + match layout::parts(key).0 {
        item::BUCKETS => GROUP_BUCKETS,
        item::COUNTED => layout::COUNTED_WORDS,
        _ => layout::LIVE_PATH_WORDS,
    }
}

// Signals must be blocked for all that changes a tree's shape.
impl Tree {
    unsafe fn reset(&mut self) -> Result<(), Dropped> {
        (self.opening, self.paths, self.is_full) = (null_mut(), 0, false);
        if self.index.reset() { Ok(()) } else { Err(Dropped::NoMemory) }
    }

    /// Takes over the tree of a process that has ended, or else starts one.
    pub unsafe fn open(&mut self) -> Result<(), Dropped> {
        self.reset()?;
        let process = Process::current(&mut self.status);
        let taken = chunks_taken().load(Relaxed).min(settings().header.chunk_limit);
        if let Some(first) = (0..taken).find(|&index| process.inherits(profile::owner_of(index))) {
            return self.resume(first).inspect_err(|_| self.opening = null_mut());
        }
        let (index, chunk) = self.new_chunk()?;
        self.start(chunk.cast(), settings().header.chunk_size as usize);
        (*chunk).resolution_ns = clock::resolution_ns();
        AtomicU64::from_ptr(&raw mut (*chunk).tree).store(index + 1, Release);
        profile::owner_of(index).store(process.0, Release);
        Ok(())
    }

    /// Starts a tree in zeroed memory that is no part of the profile.
    pub unsafe fn open_in(&mut self, memory: *mut u64, size: usize) -> Result<(), Dropped> {
        self.reset()?;
        self.start(memory, size);
        self.is_full = true;
        Ok(())
    }

    unsafe fn start(&mut self, memory: *mut u64, size: usize) {
        self.opening = memory.cast();
        (self.chunk, self.next, self.end) = (memory.cast(), self.opening.add(1).cast(), memory.byte_add(size));
        (*self.opening).position.fraction_bits = arch::TICK_FRACTION_BITS.into();
        (*self.opening).key = layout::event(item::POSITION, 0, arch::MACHINE);
    }

    unsafe fn resume(&mut self, mut index: u64) -> Result<(), Dropped> {
        let size = settings().header.chunk_size as usize;
        loop {
            let chunk = profile::map_apart(index, false, &mut self.status)?.cast::<TreeHeader>();
            if self.opening.is_null() {
                self.start(chunk.cast(), size);
            } else {
                (self.chunk, self.next, self.end) = (chunk, chunk.add(1).cast(), chunk.byte_add(size).cast());
            }
            while self.next < self.end && *self.next != 0 && self.next.wrapping_add(words_of(*self.next)) <= self.end {
                if !self.index.make_room() {
                    return Err(Dropped::NoMemory);
                }
                self.adopt(*self.next);
            }
            if (*chunk).private <= index {
                break;
            }
            index = (*chunk).private;
        }
        // A process that was killed may have filled in an item, but for its key.
        (0..self.end.offset_from(self.next) as usize).for_each(|word| self.next.add(word).write_volatile(0));
        Ok(())
    }

    /// Takes the item at `next` into use.
    unsafe fn adopt(&mut self, key: u64) -> *mut u64 {
        let found = self.next;
        if layout::parts(key).0 == item::LIVE_PATH {
            self.paths += 1;
            let (path, position) = (&mut *found.cast::<Path>(), &(*self.opening).position);
            path.child_key = layout::event(item::LIVE_PATH, 0, self.paths);
            (path.throttled, path.calls_to_review) = (0, REVIEW_CALLS);
            (path.recent_ns, path.reviewed_at) = (0, arch::ticks() << arch::TICK_FRACTION_BITS);
            if position.path == path.child_key && position.ticks != position.thrown_at {
                path.figures.flags |= path_flags::UNSEEN_END;
            }
        }
        AtomicU64::from_ptr(found).store(key, Release);
        self.index.insert(key, found);
        self.next = found.add(words_of(key));
        found
    }

    /// Adds an item of zeros.
    pub unsafe fn add(&mut self, key: u64) -> Option<*mut u64> {
        if self.is_full && self.next.wrapping_add(words_of(key)) > self.end {
            return None;
        }
        let result = if self.index.make_room() { self.make_room(words_of(key)) } else { Err(Dropped::NoMemory) };
        if let Err(cause) = result {
            (self.is_full, self.end) = (true, self.next);
            profile::note_dropped(cause);
            return None;
        }
        Some(self.adopt(key))
    }

    /// Whether an item might yet be added.
    pub fn has_room(&self) -> bool {
        !self.is_full || self.next.wrapping_add(1 + GROUP_BUCKETS) <= self.end
    }

    unsafe fn make_room(&mut self, words: usize) -> Result<(), Dropped> {
        if self.next.wrapping_add(words) > self.end {
            let (index, chunk) = self.new_chunk()?;
            (*self.chunk).private = index;
            AtomicU64::from_ptr(&raw mut (*chunk).tree).store((*self.opening).header.tree, Release);
            let end = chunk.byte_add(settings().header.chunk_size as usize);
            (self.chunk, self.next, self.end) = (chunk, chunk.add(1).cast(), end.cast());
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn new_chunk(&mut self) -> Result<(u64, *mut TreeHeader), Dropped> {
        let index = chunks_taken().fetch_add(1, Relaxed);
        if index >= settings().header.chunk_limit {
            return Err(Dropped::Unspecified);
        }
        Ok((index, profile::map_apart(index, true, &mut self.status)?.cast()))
    }
}

pub unsafe fn chunks_taken() -> &'static AtomicU64 {
    AtomicU64::from_ptr(&raw mut (*profile::header()).chunks_taken)
}
