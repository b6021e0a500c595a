//! What the probes of a trace call at entries and exits. On x86-64 this is the slow path: the probe records the usual
//! case itself, in the same steps (see `src/rewrite/native/x86_64/fast_path.rs`).

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

use crate::arch::{self, ticks};
use crate::layout::{Dropped, ENTER, EXIT};
use crate::linked::{resolve, settings};
use crate::profile::note_dropped;
use crate::settings::exit::{LEAVING, RETURNED, TAIL_CALL};
use crate::stack::{OwnStack, on_this_stack};
use crate::threads::{self, WRITERS};
use crate::track::{STOPPED, TrackWriter};
use crate::{linux, profile};

/// # Safety
/// The runtime is ready, and `stack` is the stack pointer at the function's entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_enter(function: u32, stack: usize, link_register: usize) {
    with_writer(stack, |writer, own| {
        if writer.depth != 0 && writer.frame(writer.depth - 1).may_be_gone(stack, own) {
            writer.close_gone_frames(stack, own);
        }
        if writer.depth == writer.capacity && !writer.grow_frames() {
            return writer.stop(Dropped::NoMemory);
        }
        writer.open_frame(function, stack, link_register);
        writer.record(ENTER, function.into(), writer.depth + 1);
    });
}

/// Checkpoints call it too. `argument` is a function's counter, or has a bit of [`crate::settings::exit`].
///
/// # Safety
/// As for [`__instrument_enter`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_exit(argument: u32, stack: usize) {
    if argument & (RETURNED | LEAVING) != 0 {
        return checkpoint(argument, stack);
    }
    let function = argument & !TAIL_CALL;
    with_writer(stack, |writer, _| {
        // No frame matches if the entry came before the runtime was ready, or a coroutine was resumed.
        let Some(ours) = (0..writer.depth).rfind(|&depth| writer.frame(depth).is(function, stack)) else { return };
        if ours + 1 != writer.depth {
            writer.unwind_to(ours + 1);
        }
        if argument == function { writer.record(EXIT, function.into(), ours) } else { writer.start_tail_call() }
    });
}

#[inline(never)]
unsafe fn checkpoint(argument: u32, stack: usize) {
    let thread = threads::current();
    // A thread with no open frame has nothing to record, and must not be given a track.
    if thread.is_null() || (*thread).writers.iter().all(|writer| writer.depth == 0) {
        return;
    }
    with_writer(stack, |writer, own| {
        if argument == LEAVING {
            writer.close_gone_frames(stack, own);
            if writer.depth != 0 {
                writer.record_throw();
            }
        } else if let Some(depth) = writer.depth.checked_sub(1)
            && writer.frame(depth).is_in_tail_call()
            && writer.frame(depth).may_be_gone(stack - arch::PUSHED_BY_CALL, own)
        {
            writer.unwind_to(depth);
        }
    });
}

/// Runs `work` on one of this thread's writers, marked busy so that a signal handler's probes keep off it.
#[inline(always)]
unsafe fn with_writer(stack: usize, work: impl FnOnce(&mut TrackWriter, &OwnStack)) {
    let thread = threads::current();
    if thread.is_null() {
        return note_dropped(Dropped::NoMemory);
    }
    let mut writer = (&raw mut (*thread).writers).cast::<TrackWriter>();
    if !take(writer, stack) {
        writer = take_another(writer, stack, &(*thread).stack);
        if writer.is_null() {
            return note_dropped(Dropped::Unspecified);
        }
    }
    compiler_fence(SeqCst);
    if (*writer).track == 0 {
        (*writer).open_track();
    }
    if (*writer).track != STOPPED {
        work(&mut *writer, &(*thread).stack);
    }
    AtomicUsize::from_ptr(&raw mut (*writer).busy).store(0, Release);
}

/// Marks a writer as busy, unless it is already.
#[inline(always)]
unsafe fn take(writer: *mut TrackWriter, stack: usize) -> bool {
    let busy = AtomicUsize::from_ptr(&raw mut (*writer).busy);
    if !threads::has_thread_pointer() {
        // Threads are then told apart by their stacks, so one that takes over a coroutine may briefly pass for another.
        return busy.compare_exchange(0, stack, Acquire, Relaxed).is_ok();
    }
    let is_free = busy.load(Relaxed) == 0;
    if is_free {
        busy.store(stack, Relaxed);
    }
    is_free
}

/// Takes a writer when the thread's first is busy. Returns null if all are.
#[cold]
#[inline(never)]
unsafe fn take_another(writers: *mut TrackWriter, stack: usize, own: &OwnStack) -> *mut TrackWriter {
    for n in 0..WRITERS {
        if is_abandoned((*writers.add(n)).busy, stack, own) {
            let _blocked = linux::SignalsBlocked::new();
            (*writers.add(n)).settle();
            for handlers in (n + 1..WRITERS).map(|later| writers.add(later)) {
                let busy = (*handlers).busy;
                if busy == 0 || is_abandoned(busy, stack, own) {
                    (*handlers).settle();
                    (*handlers).unwind_to(0);
                }
            }
        }
        if take(writers.add(n), stack) {
            return writers.add(n);
        }
    }
    null_mut()
}

/// Whether the probe that was running at `busy` will never finish, because a signal handler left by `siglongjmp`. One
/// that is merely interrupted is higher up than `stack`, or on another stack: a handler may switch coroutines.
fn is_abandoned(busy: usize, stack: usize, own: &OwnStack) -> bool {
    /// Two live probes cannot be this close.
    const PROBE_SIZE: usize = 128;
    let same_stack = || stack - busy < PROBE_SIZE || (own.contains(stack) && own.contains(busy));
    (1..=stack).contains(&busy) && same_stack() && on_this_stack(busy)
}

/// Measures what tracing adds to a call: the probes of an empty function, and its share of taking a chunk.
pub unsafe fn calibrate() {
    const CALLS: usize = 256;
    static mut SCRATCH: [u64; 2 * CALLS] = [0; 2 * CALLS];
    let _blocked = linux::SignalsBlocked::new();
    let (thread, header) = (threads::current(), profile::header());
    if thread.is_null() {
        return;
    }
    let writer = (&raw mut (*thread).writers).cast::<TrackWriter>();
    let sample: extern "C" fn() = core::mem::transmute(resolve(settings().sample));
    let scratch = (&raw mut SCRATCH).cast::<u64>();
    (*writer).open_track();
    let mut fastest = u64::MAX;
    for _ in 0..8 {
        let start = ticks();
        ((*writer).next, (*writer).end, (*writer).base_ticks) = (scratch, scratch.add(2 * CALLS), start);
        (0..CALLS).for_each(|_| sample());
        fastest = fastest.min(ticks().wrapping_sub(start));
    }
    let start = ticks();
    (*writer).take_chunk();
    let for_chunk = ticks().wrapping_sub(start);
    let for_probes = 1000 * fastest / CALLS as u64;
    // The chunk is timed only once, so an interruption must not count in full.
    let milliticks = for_probes + for_probes.min(1000 * for_chunk / ((*header).chunk_size / 16).max(1));
    (*header).probe_cost_ps = milliticks * 1_000_000 / ((*header).ticks_per_second / 1000).max(1);
}
