//! What the probes of a trace call at entries and exits. On x86-64 a probe records the usual case itself, in the
//! same steps: see `native/x86_64/shortcut.rs`.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use crate::arch::ticks;
use crate::lane::{LANES, Lane, STOPPED, note_dropped, on_this_stack};
use crate::layout::{ENTER, EXIT};
use crate::threads::{self, Thread};
use crate::{linux, placed, profile, settings};

/// # Safety
/// The runtime is ready, and `stack` is the stack pointer at the function's entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_enter(function: u32, stack: usize, link_register: usize) {
    with_lane(stack, |thread, lane| {
        if lane.depth != 0 && lane.frame(lane.depth - 1).may_be_gone(stack) {
            lane.close_gone_frames(thread, stack);
        }
        if lane.depth == lane.capacity && !lane.grow_frames() {
            return lane.stop();
        }
        lane.open_frame(function, stack, link_register);
        lane.record(thread, ENTER, function.into(), lane.depth + 1);
    });
}

/// # Safety
/// As for [`__instrument_enter`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_exit(function: u32, stack: usize) {
    with_lane(stack, |thread, lane| {
        // No frame matches if the entry came before the runtime was ready, or a coroutine was resumed.
        let Some(ours) = (0..lane.depth).rfind(|&depth| lane.frame(depth).is(function, stack)) else { return };
        if ours + 1 != lane.depth {
            lane.unwind_to(thread, ours + 1);
        }
        lane.record(thread, EXIT, function.into(), ours);
    });
}

#[inline(always)]
unsafe fn with_lane(stack: usize, work: impl FnOnce(*const Thread, &mut Lane)) {
    let thread = threads::current();
    if thread.is_null() {
        return note_dropped();
    }
    let mut lane = (&raw mut (*thread).lanes).cast::<Lane>();
    if (&raw const (*lane).busy).read_volatile() != 0 {
        lane = lane_for_interruption(thread, lane, stack);
        if lane.is_null() {
            return note_dropped();
        }
    }
    (&raw mut (*lane).busy).write_volatile(stack);
    compiler_fence(SeqCst);
    if (*lane).track == 0 {
        (*lane).open_track(thread);
    }
    if (*lane).track != STOPPED {
        work(thread, &mut *lane);
    }
    compiler_fence(SeqCst);
    (&raw mut (*lane).busy).write_volatile(0);
}

#[cold]
#[inline(never)]
unsafe fn lane_for_interruption(thread: *const Thread, lanes: *mut Lane, stack: usize) -> *mut Lane {
    for n in 0..LANES {
        let busy = (*lanes.add(n)).busy;
        if busy == 0 {
            return lanes.add(n);
        }
        // A probe at or below our place on the same stack will never finish: its handler left by `siglongjmp`.
        if busy <= stack && on_this_stack(busy) {
            let _blocked = linux::SignalsBlocked::new();
            (*lanes.add(n)).settle();
            for handlers in (n + 1..LANES).map(|later| lanes.add(later)) {
                (*handlers).settle();
                (*handlers).unwind_to(thread, 0);
            }
            return lanes.add(n);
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
    let lane = (&raw mut (*thread).lanes).cast::<Lane>();
    let sample: extern "C" fn() = core::mem::transmute(placed(settings().sample));
    let scratch = (&raw mut SCRATCH).cast::<u64>();
    (*lane).open_track(thread);
    let mut fastest = u64::MAX;
    for _ in 0..8 {
        let start = ticks();
        ((*lane).next, (*lane).end, (*lane).base_ticks) = (scratch, scratch.add(2 * CALLS), start);
        (0..CALLS).for_each(|_| sample());
        fastest = fastest.min(ticks().wrapping_sub(start));
    }
    let start = ticks();
    (*lane).take_chunk(thread);
    let for_chunk = ticks().wrapping_sub(start);
    let for_probes = 1000 * fastest / CALLS as u64;
    // The chunk is timed only once, so an interruption must not count in full.
    let milliticks = for_probes + for_probes.min(1000 * for_chunk / ((*header).chunk_size / 16).max(1));
    (*header).probe_cost_ps = milliticks * 1_000_000 / ((*header).ticks_per_second / 1000).max(1);
}
