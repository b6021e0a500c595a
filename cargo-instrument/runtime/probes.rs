//! What the probes of `trace` and `time` call at entries and exits. They keep the shadow stack true, and tell the
//! recorder. On x86-64 this is the slow path: the probe records the usual case itself, in the same steps (see
//! `src/rewrite/native/x86_64/fast_path`).
//!
//! Each exported function relies on the runtime being ready, and on `stack` being the stack pointer at the entry of
//! the function with the probe.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

use crate::layout::Dropped;
use crate::linked::is_return_site;
use crate::profile::note_dropped;
use crate::recorder::{Ending, Recorder};
use crate::settings::call::SAMPLED;
use crate::settings::exit::{LEAVING, RETURNED, TAIL_CALL};
use crate::shadow::{Frame, ShadowStack};
use crate::stack::{OwnStack, on_this_stack};
use crate::threads::{self, WRITERS};
use crate::timer::Timer;
use crate::track::Track;
use crate::writer::{Held, Writer};
use crate::{arch, linux};

#[unsafe(no_mangle)]
unsafe extern "C" fn __instrument_enter(function: u32, stack: usize, link_register: usize) {
    enter(function, stack, link_register, |track: &mut Track, shadow| track.enter(shadow));
}

/// Checkpoints call it too. `argument` is a function's counter, or has a bit of [`crate::settings::exit`].
#[unsafe(no_mangle)]
unsafe extern "C" fn __instrument_exit(argument: u32, stack: usize) {
    exit(argument, stack, false, |track: &mut Track, shadow| track.close(shadow, Ending::Exit));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __instrument_time_enter(function: u32, stack: usize, link_register: usize) {
    enter(function, stack, link_register, |timer: &mut Timer, shadow| _ = timer.enter(shadow, false));
}

/// Returns where the probe may store a later reading of the clock as the call's start, or null.
#[unsafe(no_mangle)]
unsafe extern "C" fn __instrument_time_enter_leaf(function: u32, stack: usize, link_register: usize) -> *mut u64 {
    let mut start = null_mut();
    enter(function, stack, link_register, |timer: &mut Timer, shadow| start = timer.enter(shadow, true));
    start
}

/// Returns an empty function for the probe to call, or 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn __instrument_time_exit(argument: u32, stack: usize) -> usize {
    let mut empty = 0;
    exit(argument, stack, false, |timer: &mut Timer, shadow| empty = timer.exit(shadow, arch::ticks()));
    empty
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __instrument_time_exit_leaf(argument: u32, stack: usize) -> usize {
    let (mut empty, early) = (0, arch::ticks_at_leaf_exit(stack));
    exit(argument, stack, true, |timer: &mut Timer, shadow| {
        // On x86-64 only a sample has that reading.
        let is_read = !cfg!(target_arch = "x86_64") || (*shadow.innermost()).state & SAMPLED != 0;
        empty = timer.exit(shadow, if is_read { early } else { arch::ticks() });
    });
    empty
}

#[inline(always)]
unsafe fn enter<R: Held>(
    function: u32,
    stack: usize,
    link_register: usize,
    open: impl FnOnce(&mut R, &mut ShadowStack),
) {
    with_writer(stack, |recorder: &mut R, shadow, own| {
        if shadow.depth != 0 && (*shadow.innermost()).may_be_gone(stack, own) {
            close_gone_frames(recorder, shadow, stack, own);
        }
        if shadow.depth == shadow.capacity && !shadow.grow() {
            return recorder.stop(shadow, Dropped::NoMemory);
        }
        shadow.prepare(function, stack, link_register);
        open(recorder, shadow);
    });
}

/// If `is_leaf`, the call may have had no entry probe, and has had no callees.
#[inline(always)]
unsafe fn exit<R: Held>(argument: u32, stack: usize, is_leaf: bool, close: impl FnOnce(&mut R, &mut ShadowStack)) {
    if argument & (RETURNED | LEAVING) != 0 {
        return checkpoint::<R>(argument, stack);
    }
    let function = argument & !TAIL_CALL;
    with_writer(stack, |recorder: &mut R, shadow, _| {
        // No frame matches if the entry came before the runtime was ready, or a coroutine was resumed.
        let frames = (0..shadow.depth).rev().map(|depth| (depth, &*shadow.frame(depth)));
        let mut candidates = frames.take_while(|(_, frame)| !is_leaf || frame.stack <= stack);
        let Some((ours, _)) = candidates.find(|(_, frame)| frame.is(function, stack)) else { return };
        if ours + 1 != shadow.depth {
            unwind_to(recorder, shadow, ours + 1);
        }
        let frame = &mut *shadow.innermost();
        if argument == function {
            close(recorder, shadow);
        } else if is_return_site(frame.return_address) {
            // It stays open, since a checkpoint will see the code without probes return.
            frame.function |= u64::from(TAIL_CALL);
            recorder.linger(shadow);
        } else {
            recorder.close(shadow, Ending::UnseenTailCall);
        }
    });
}

#[inline(never)]
unsafe fn checkpoint<R: Held>(argument: u32, stack: usize) {
    let thread = threads::current();
    // A thread with no open frame has nothing to record, and must not be given room in the profile.
    if thread.is_null() || (*thread).writers.iter().all(|writer| writer.shadow.depth == 0) {
        return;
    }
    with_writer(stack, |recorder: &mut R, shadow, own| {
        if argument == LEAVING {
            close_gone_frames(recorder, shadow, stack, own);
            if shadow.depth != 0 {
                // If it is in a tail call, that will not return after all.
                (*shadow.innermost()).function &= !u64::from(TAIL_CALL);
                recorder.throw(shadow);
            }
        } else if shadow.depth != 0
            && (*shadow.innermost()).is_in_tail_call()
            && (*shadow.innermost()).may_be_gone(stack - arch::PUSHED_BY_CALL, own)
        {
            recorder.close(shadow, Ending::Exit);
        }
    });
}

#[cold]
#[inline(never)]
unsafe fn close_gone_frames(recorder: &mut impl Recorder, shadow: &mut ShadowStack, stack: usize, own: &OwnStack) {
    let is_gone = |frame: &Frame| frame.may_be_gone(stack, own) && on_this_stack(frame.stack);
    let alive = (0..shadow.depth).rfind(|&depth| !is_gone(&*shadow.frame(depth)));
    unwind_to(recorder, shadow, alive.map_or(0, |depth| depth + 1));
}

#[cold]
#[inline(never)]
unsafe fn unwind_to(recorder: &mut impl Recorder, shadow: &mut ShadowStack, depth: usize) {
    while shadow.depth > depth {
        recorder.close(shadow, if (*shadow.innermost()).is_in_tail_call() { Ending::Exit } else { Ending::Unwound });
    }
}

/// Runs `work` on one of this thread's writers, marked busy so that a signal handler's probes keep off it.
#[inline(always)]
unsafe fn with_writer<R: Held>(stack: usize, work: impl FnOnce(&mut R, &mut ShadowStack, &OwnStack)) {
    let thread = threads::current();
    if thread.is_null() {
        return note_dropped(Dropped::NoMemory);
    }
    let mut writer = (&raw mut (*thread).writers).cast::<Writer>();
    if !take(writer, stack) {
        writer = take_another::<R>(writer, stack, &(*thread).stack);
        if writer.is_null() {
            return note_dropped(Dropped::Unspecified);
        }
    }
    compiler_fence(SeqCst);
    let (recorder, shadow) = R::of(&mut *writer);
    if recorder.begin(shadow) {
        work(recorder, shadow, &(*thread).stack);
    }
    AtomicUsize::from_ptr(&raw mut (*writer).busy).store(0, Release);
}

/// Marks a writer as busy, unless it is already. That is one step, because a signal handler may switch coroutines, and
/// without thread pointers a thread that takes over a coroutine may briefly pass for another.
#[inline(always)]
unsafe fn take(writer: *mut Writer, stack: usize) -> bool {
    AtomicUsize::from_ptr(&raw mut (*writer).busy).compare_exchange(0, stack, Acquire, Relaxed).is_ok()
}

/// Takes a writer when the thread's first is busy. Returns null if all are.
#[cold]
#[inline(never)]
unsafe fn take_another<R: Held>(writers: *mut Writer, stack: usize, own: &OwnStack) -> *mut Writer {
    let settle = |writer: *mut Writer| {
        let (recorder, shadow) = R::of(&mut *writer);
        if (*writer).busy != 0 {
            recorder.settle(shadow);
        }
        (*writer).busy = 0;
    };
    for n in 0..WRITERS {
        if is_abandoned((*writers.add(n)).busy, stack, own) {
            let _blocked = linux::SignalsBlocked::new();
            settle(writers.add(n));
            for handlers in (n + 1..WRITERS).map(|later| writers.add(later)) {
                let busy = (*handlers).busy;
                if busy == 0 || is_abandoned(busy, stack, own) {
                    settle(handlers);
                    let (recorder, shadow) = R::of(&mut *handlers);
                    if shadow.depth != 0 && recorder.begin(shadow) {
                        unwind_to(recorder, shadow, 0);
                    }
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
