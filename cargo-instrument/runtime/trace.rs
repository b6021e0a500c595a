//! What the probes of a trace call at entries and exits. On x86-64 this is the slow path: the probe records the usual
//! case itself, in the same steps (see `src/rewrite/native/x86_64/fast_path.rs`).

use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use crate::arch::ticks;
use crate::layout::{ENTER, EXIT};
use crate::linked::{resolve, settings};
use crate::threads::{self, WRITERS};
use crate::track::{STOPPED, TrackWriter, note_dropped, on_this_stack};
use crate::{linux, profile};

/// # Safety
/// The runtime is ready, and `stack` is the stack pointer at the function's entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_enter(function: u32, stack: usize, link_register: usize) {
    with_writer(stack, |writer| {
        if writer.depth != 0 && writer.frame(writer.depth - 1).may_be_gone(stack) {
            writer.close_gone_frames(stack);
        }
        if writer.depth == writer.capacity && !writer.grow_frames() {
            return writer.stop();
        }
        writer.open_frame(function, stack, link_register);
        writer.record(ENTER, function.into(), writer.depth + 1);
    });
}

/// # Safety
/// As for [`__instrument_enter`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_exit(function: u32, stack: usize) {
    with_writer(stack, |writer| {
        // No frame matches if the entry came before the runtime was ready, or a coroutine was resumed.
        let Some(ours) = (0..writer.depth).rfind(|&depth| writer.frame(depth).is(function, stack)) else { return };
        if ours + 1 != writer.depth {
            writer.unwind_to(ours + 1);
        }
        writer.record(EXIT, function.into(), ours);
    });
}

/// Runs `work` on one of this thread's writers, marked busy so that a signal handler's probes keep off it.
#[inline(always)]
unsafe fn with_writer(stack: usize, work: impl FnOnce(&mut TrackWriter)) {
    let thread = threads::current();
    if thread.is_null() {
        return note_dropped();
    }
    let mut writer = (&raw mut (*thread).writers).cast::<TrackWriter>();
    if (&raw const (*writer).busy).read_volatile() != 0 {
        writer = writer_for_interruption(writer, stack);
        if writer.is_null() {
            return note_dropped();
        }
    }
    (&raw mut (*writer).busy).write_volatile(stack);
    compiler_fence(SeqCst);
    if (*writer).track == 0 {
        (*writer).open_track();
    }
    if (*writer).track != STOPPED {
        work(&mut *writer);
    }
    compiler_fence(SeqCst);
    (&raw mut (*writer).busy).write_volatile(0);
}

/// The writer to use when the thread's first is busy, or null if all are.
#[cold]
#[inline(never)]
unsafe fn writer_for_interruption(writers: *mut TrackWriter, stack: usize) -> *mut TrackWriter {
    for n in 0..WRITERS {
        let busy = (*writers.add(n)).busy;
        if busy == 0 {
            return writers.add(n);
        }
        // A probe that we interrupted would be higher up the stack. One that is not will never finish: a signal
        // handler interrupted it and left by `siglongjmp`.
        if busy <= stack && on_this_stack(busy) {
            let _blocked = linux::SignalsBlocked::new();
            (*writers.add(n)).settle();
            for handlers in (n + 1..WRITERS).map(|later| writers.add(later)) {
                (*handlers).settle();
                (*handlers).unwind_to(0);
            }
            return writers.add(n);
        }
    }
    null_mut()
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
