//! A record for each thread, found by its thread pointer. A linked file cannot be given more thread-local storage
//! without moving the variables that it has.

use core::mem::offset_of;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use crate::linked::settings;
use crate::linux::{self, Errno, SignalsBlocked};
use crate::settings::{SMALLEST_PAGE, thread};
use crate::stack::OwnStack;
use crate::writer::Writer;
use crate::{arch, auxiliary, memory, profile};

/// A signal handler that interrupts a probe cannot use the same writer, so it takes the thread's next one.
pub const WRITERS: usize = 3;

/// A hash table whose chains only ever grow at their heads. The rewriter finds it by its section.
#[used]
#[unsafe(link_section = ".bss.threads")]
static BUCKETS: [AtomicPtr<Thread>; 1 << thread::TABLE_BITS] = [const { AtomicPtr::new(null_mut()) }; _];

#[repr(C, align(64))]
pub struct Thread {
    /// The owner's thread pointer, or its id in a program that has no thread pointers.
    key: AtomicUsize,
    next_in_bucket: *mut Thread,
    /// Where the C library keeps the thread's id, or else [`NO_ID`]. That word changes in the child of a `fork`, and
    /// when a new thread reuses the thread pointer. Comparing it with `id` detects both without a system call.
    id_word: *const u32,
    /// The kernel's id of the owner.
    id: AtomicU32,
    pub in_hook: u32,
    /// The counters that the fast path counts into.
    shard: *mut u64,
    pub stack: OwnStack,
    pub writers: [Writer; WRITERS],
    /// Without an id word: the clock's reading when the owner last used the record.
    last_seen: AtomicU64,
}

/// Equals no thread's id.
static NO_ID: u32 = u32::MAX;

const _: () = {
    assert!(offset_of!(Thread, key) == thread::KEY as usize);
    assert!(offset_of!(Thread, next_in_bucket) == thread::NEXT_IN_BUCKET as usize);
    assert!(offset_of!(Thread, id_word) == thread::ID_WORD as usize);
    assert!(offset_of!(Thread, id) == thread::ID as usize);
    assert!(offset_of!(Thread, shard) == thread::SHARD as usize);
    assert!(offset_of!(Thread, stack.low) == thread::STACK_LOW as usize);
    assert!(offset_of!(Thread, stack.high) == thread::STACK_HIGH as usize);
    assert!(offset_of!(Thread, writers) == thread::BUSY as usize);
};

pub fn has_thread_pointer() -> bool {
    settings().has_thread_pointer != 0
}

/// This thread's record, or null if there is no memory for one.
#[inline(always)]
pub unsafe fn current() -> *mut Thread {
    let stack = arch::stack_pointer();
    match find(if has_thread_pointer() { arch::thread_pointer() } else { recent_ids::get(stack) }) {
        Some(record) if is_still_ours(record) => record,
        _ => identify(stack),
    }
}

#[inline(always)]
fn bucket(key: usize) -> &'static AtomicPtr<Thread> {
    &BUCKETS[((key as u32).wrapping_mul(thread::HASH_FACTOR) >> (u32::BITS - thread::TABLE_BITS)) as usize]
}

#[inline(always)]
unsafe fn chain(key: usize) -> impl Iterator<Item = *mut Thread> {
    let present = |record: *mut Thread| (!record.is_null()).then_some(record);
    core::iter::successors(present(bucket(key).load(Acquire)), move |&record| present((*record).next_in_bucket))
}

#[inline(always)]
unsafe fn find(key: usize) -> Option<*mut Thread> {
    chain(key).find(|&record| (*record).key.load(Relaxed) == key)
}

/// Whether the record is known, without a system call, not to be a parent process's or an ended thread's.
#[inline(always)]
unsafe fn is_still_ours(record: *mut Thread) -> bool {
    if (*record).id_word != &raw const NO_ID {
        return (*record).id_word.read_volatile() == (*record).id.load(Relaxed);
    }
    // A `fork`, or the end of one thread and the start of another, takes several times as long as this.
    let now = arch::ticks();
    let is_recent = now.wrapping_sub((*record).last_seen.load(Relaxed)) < arch::ticks_in_a_few_microseconds();
    if is_recent {
        (*record).last_seen.store(now, Relaxed);
    }
    is_recent
}

/// Asks the kernel which thread this is, and finds or makes its record.
#[cold]
#[inline(never)]
unsafe fn identify(stack: usize) -> *mut Thread {
    let id = linux::ask(linux::GETTID) as u32;
    let key = if has_thread_pointer() { arch::thread_pointer() } else { recent_ids::set(stack, id) };
    let ours = || find(key).filter(|&record| (*record).id.load(Relaxed) == id);
    let record = ours().or_else(|| {
        let _blocked = SignalsBlocked::new();
        // A signal handler may have made it in the meantime.
        ours().or_else(|| claim(key, id))
    });
    let Some(record) = record else {
        static WARNED: AtomicBool = AtomicBool::new(false);
        if !WARNED.swap(true, Relaxed) {
            linux::warn(
                c"warning: cargo-instrument has no memory to follow a thread; it runs without hooks or timing\n",
            );
        }
        return null_mut();
    };
    (*record).last_seen.store(arch::ticks(), Relaxed);
    record
}

/// Takes over a record whose owner is gone, or adds one.
unsafe fn claim(key: usize, id: u32) -> Option<*mut Thread> {
    let process = linux::ask(linux::GETPID) as u32;
    if let Some(record) = find(key) {
        // Two live threads of a process never have the same key.
        adopt(record, key, process, id, id == process);
        return Some(record);
    }
    // Thread pointers are soon used again, but ids are not.
    let is_taken_over = |&record: &*mut Thread| {
        let owner = (*record).id.load(Relaxed);
        linux::call(linux::TGKILL, [process as usize, owner as usize]) == Err(Errno::NO_PROCESS)
            && (*record).id.compare_exchange(owner, id, AcqRel, Relaxed).is_ok()
    };
    if !has_thread_pointer()
        && let Some(record) = chain(key).find(is_taken_over)
    {
        adopt(record, key, process, id, false);
        return Some(record);
    }
    let record = memory::allocate(size_of::<Thread>(), align_of::<Thread>()).ok()? as *mut Thread;
    adopt(record, key, process, id, false);
    let _ = bucket(key).fetch_update(Release, Relaxed, |head| {
        (*record).next_in_bucket = head;
        Some(record)
    });
    Some(record)
}

/// The child of a `fork` keeps its parent's stack, and the frames that are open on it.
unsafe fn adopt(record: *mut Thread, key: usize, process: u32, id: u32, forked: bool) {
    (*record).key.store(key, Relaxed);
    (*record).id.store(id, Relaxed);
    let id_word = find_id_word(key, id);
    (*record).id_word = if id_word.is_null() { &raw const NO_ID } else { id_word };
    (*record).shard = profile::next_shard();
    if !forked {
        (*record).in_hook = 0;
        // C libraries put the descriptor of every thread but the first at the top of its stack.
        let thread_top = if has_thread_pointer() { key } else { 0 };
        (*record).stack.reset(if id == process { auxiliary::first_stack_top() } else { thread_top });
    }
    for (n, writer) in (*record).writers.iter_mut().enumerate() {
        writer.timer.is_for_handlers = n != 0;
        writer.restart(process, id, forked);
    }
}

/// In a program without thread pointers, remembers which thread last had each value of the stack pointer.
mod recent_ids {
    use core::sync::atomic::AtomicU64;
    use core::sync::atomic::Ordering::Relaxed;

    /// A probe takes more stack than one granule, so two threads in probes are never in the same.
    const GRANULE_BITS: u32 = 7;
    /// Linux gives no thread an id with more bits.
    const ID_BITS: u32 = 22;
    const SLOTS: usize = 1024;

    /// Each holds a granule's number above an id.
    static CACHE: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

    fn slot(stack: usize) -> (&'static AtomicU64, u64) {
        let granule = stack >> GRANULE_BITS;
        // Threads' stacks are often a power of two apart.
        (&CACHE[granule.wrapping_add(granule / SLOTS * 37) % SLOTS], (granule as u64) << ID_BITS)
    }

    /// Returns 0 if no thread is known.
    #[inline(always)]
    pub fn get(stack: usize) -> usize {
        let (slot, tag) = slot(stack);
        let id = slot.load(Relaxed) ^ tag;
        if id >> ID_BITS == 0 { id as usize } else { 0 }
    }

    /// Returns the id.
    pub fn set(stack: usize, id: u32) -> usize {
        let (slot, tag) = slot(stack);
        slot.store(tag | u64::from(id), Relaxed);
        id as usize
    }
}

/// Finds the word of the C library's thread descriptor that holds `id`. Returns null if that is in doubt.
unsafe fn find_id_word(thread_pointer: usize, id: u32) -> *const u32 {
    const GET_TID_ADDRESS: usize = 40;
    if !has_thread_pointer() {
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
        if word as usize / SMALLEST_PAGE == thread_pointer / SMALLEST_PAGE && word.read_volatile() == id {
            if !found.is_null() {
                return null();
            }
            found = word;
        }
    }
    found
}
