//! A record for each thread, found by its thread pointer. A linked file cannot be given more thread-local storage
//! without moving the variables that it has.

use core::mem::offset_of;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use crate::linked::settings;
use crate::linux::{self, Errno, SignalsBlocked};
use crate::settings::thread;
use crate::track::TrackWriter;
use crate::{arch, profile};

/// A signal handler that interrupts a probe cannot use the same writer, so it takes the thread's next one.
pub const WRITERS: usize = 3;
/// How many slots of the hash table are tried for one thread.
const SEARCH_LENGTH: usize = 128;

/// The rewriter finds it by its section.
#[used]
#[unsafe(link_section = ".bss.threads")]
static TABLE: AtomicPtr<Thread> = AtomicPtr::new(null_mut());

#[repr(C, align(64))]
pub struct Thread {
    /// The owner's thread pointer.
    key: AtomicUsize,
    /// Where the C library keeps the thread's id, or else [`NO_ID`]. That word changes in the child of a `fork`, and
    /// when a new thread reuses the thread pointer. Comparing it with `id` detects both without a system call.
    id_word: *const u32,
    /// The kernel's id of the owner, or 0. A thread takes the record by swapping its own in.
    pub id: AtomicU32,
    pub in_hook: u32,
    pub writers: [TrackWriter; WRITERS],
    /// The counters that the fast path counts into.
    shard: *mut u64,
}

/// Equals no thread's id.
static NO_ID: u32 = u32::MAX;

const _: () = {
    assert!(offset_of!(Thread, key) == thread::KEY as usize);
    assert!(offset_of!(Thread, id_word) == thread::ID_WORD as usize);
    assert!(offset_of!(Thread, id) == thread::ID as usize);
    assert!(offset_of!(Thread, writers) == thread::BUSY as usize);
    assert!(offset_of!(Thread, shard) == thread::SHARD as usize);
    assert!(size_of::<Thread>() == thread::SIZE as usize);
};

pub fn create_table() -> bool {
    match linux::allocate(size_of::<Thread>() * ((1 << thread::TABLE_BITS) + SEARCH_LENGTH)) {
        Ok(table) => TABLE.store(table as *mut Thread, Relaxed),
        Err(_) => linux::warn(c"warning: cargo-instrument has no memory for its probes; running on without them\n"),
    }
    !TABLE.load(Relaxed).is_null()
}

/// This thread's record, or null if too many threads are alive. The table must exist.
#[inline(always)]
pub unsafe fn current() -> *mut Thread {
    let key = if settings().has_thread_pointer != 0 { arch::thread_pointer() } else { linux::ask(linux::GETTID) };
    if is_ours(first_slot(key), key) { first_slot(key) } else { search(first_slot(key), key) }
}

#[inline(always)]
unsafe fn first_slot(key: usize) -> *mut Thread {
    TABLE.load(Relaxed).add(key.wrapping_mul(thread::HASH_FACTOR as usize) >> (usize::BITS - thread::TABLE_BITS))
}

#[inline(always)]
unsafe fn is_ours(record: *mut Thread, key: usize) -> bool {
    (*record).key.load(Relaxed) == key && (*record).id_word.read_volatile() == (*record).id.load(Relaxed)
}

#[cold]
#[inline(never)]
unsafe fn search(first: *mut Thread, key: usize) -> *mut Thread {
    let candidates = || (0..SEARCH_LENGTH).map(|n| first.add(n));
    let known = candidates().find(|&record| (*record).key.load(Relaxed) == key);
    if let Some(record) = known.filter(|&record| is_ours(record, key)) {
        return record;
    }
    let id = linux::ask(linux::GETTID) as u32;
    if let Some(record) = known.filter(|&record| (*record).id.load(Relaxed) == id) {
        return record;
    }
    let _blocked = SignalsBlocked::new();
    let process = linux::ask(linux::GETPID);
    // The first record that is free, has our thread pointer, or belongs to a thread that has ended.
    for record in known.into_iter().chain(candidates()) {
        let owner = (*record).id.load(Relaxed);
        let same_key = (*record).key.load(Relaxed) == key;
        if same_key && owner == id {
            // A signal handler made it since the search above.
            return record;
        }
        let ended = || linux::call(linux::TGKILL, [process, owner as usize]) == Err(Errno::NO_PROCESS);
        if (owner == 0 || same_key || ended()) && (*record).id.compare_exchange(owner, id, AcqRel, Relaxed).is_ok() {
            let forked = same_key && id as usize == process;
            adopt(record, key, process as u32, forked);
            return record;
        }
    }
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        linux::warn(c"warning: cargo-instrument cannot follow this many threads; some call no hooks\n");
    }
    null_mut()
}

unsafe fn adopt(record: *mut Thread, key: usize, process: u32, forked: bool) {
    let id_word = find_id_word(key, (*record).id.load(Relaxed));
    (*record).id_word = if id_word.is_null() { &raw const NO_ID } else { id_word };
    (*record).shard = profile::next_shard();
    (*record).in_hook &= u32::from(forked);
    for writer in &mut (*record).writers {
        writer.restart(process, (*record).id.load(Relaxed), forked);
    }
    (*record).key.store(key, Relaxed);
}

/// Finds the word of the C library's thread descriptor that holds `id`. Returns null if that is in doubt.
unsafe fn find_id_word(thread_pointer: usize, id: u32) -> *const u32 {
    const GET_TID_ADDRESS: usize = 40;
    const PAGE: usize = 4096;
    if settings().has_thread_pointer == 0 {
        return null();
    }
    let mut registered = 0_usize;
    let _ = linux::call(linux::PRCTL, [GET_TID_ADDRESS, &raw mut registered as usize]);
    let distance = registered.wrapping_sub(thread_pointer) as isize;
    if arch::THREAD_DESCRIPTOR.contains(&distance) && *(registered as *const u32) == id {
        return registered as *const u32;
    }
    // musl registers another word. Look in the descriptor, within the page that is known to be mapped.
    let mut found = null::<u32>();
    for distance in arch::THREAD_DESCRIPTOR.start / 4..arch::THREAD_DESCRIPTOR.end / 4 {
        let word = (thread_pointer as *const u32).wrapping_offset(distance);
        if word as usize / PAGE == thread_pointer / PAGE && word.read_volatile() == id {
            if !found.is_null() {
                return null();
            }
            found = word;
        }
    }
    found
}
