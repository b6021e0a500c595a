//! Records timed entries and exits. A shadow stack shows which frames were left without an exit, so that the events
//! of a track always nest.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, compiler_fence};

use crate::arch::{self, ticks};
use crate::layout::{self, ChunkHeader, ENTER, EXIT, INHERITED, TICK_BITS, UNWOUND};
use crate::threads::{self, Thread};
use crate::{linux, placed, profile, settings};

/// A signal handler that interrupts a probe records into the thread's next lane.
pub const LANES: usize = 3;

/// One track that is being written.
#[repr(C)]
pub struct Lane {
    /// The stack pointer of the probe that is using the lane, or 0.
    busy: usize,
    next: *mut u64,
    end: *mut u64,
    base_ticks: u64,
    frames: *mut Frame,
    depth: usize,
    capacity: usize,
    /// 0 before the first event, and [`STOPPED`] when there is no room for more.
    track: u64,
/// What [`Lane::parity`] is between probes.
settled_parity: usize,
}

const STOPPED: u64 = u64::MAX;

#[repr(C)]
struct Frame {
    function: u64,
    stack: usize,
    return_address: usize,
}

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
        let return_address = arch::return_address(stack, link_register);
        lane.frames.add(lane.depth).write(Frame { function: function.into(), stack, return_address });
        lane.record(thread, ENTER, function.into(), lane.depth + 1);
    });
}

/// # Safety
/// As for [`__instrument_enter`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_exit(function: u32, stack: usize) {
    with_lane(stack, |thread, lane| {
        // No frame matches if the entry came before the runtime was ready, or a coroutine was resumed.
        let is_ours = |frame: &Frame| frame.stack == stack && frame.function == u64::from(function);
        let Some(ours) = (0..lane.depth).rfind(|&depth| is_ours(lane.frame(depth))) else { return };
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

/// False if we are on the alternate signal stack and `address` is not.
fn on_this_stack(address: usize) -> bool {
    const ON_STACK: usize = 1;
    let mut alternate = [0_usize; 3];
    // SAFETY: the pointer is to a `stack_t`.
    let _ = unsafe { linux::call(linux::SIGALTSTACK, [0, alternate.as_mut_ptr() as usize]) };
    let [start, flags, size] = alternate;
    flags & ON_STACK == 0 || address.wrapping_sub(start) < size
}

unsafe fn note_dropped() {
    AtomicU64::from_ptr(&raw mut (*profile::header()).events_dropped).store(1, Relaxed);
}

impl Frame {
    /// Whether a function entered at `stack` cannot be running inside this frame, if both are on one stack.
    #[inline(always)]
    unsafe fn may_be_gone(&self, stack: usize) -> bool {
        // Farther away than this, the frame could be on a coroutine's stack that is no longer mapped.
        const NEAR: usize = 4096;
        self.stack <= stack
            || (self.stack - stack < NEAR && !arch::holds_return_address(stack..self.stack, self.return_address))
    }
}

impl Lane {
    /// Makes the next event start a new track. The child of a `fork` is still inside its parent's frames.
    pub fn restart(&mut self, keep_frames: bool) {
        (self.busy, self.track, self.next, self.end) = (0, 0, null_mut(), null_mut());
        if !keep_frames {
            self.depth = 0;
        }
    }

    #[inline(always)]
    unsafe fn frame(&self, depth: usize) -> &Frame {
        &*self.frames.add(depth)
    }

    #[cold]
    #[inline(never)]
    unsafe fn open_track(&mut self, thread: *const Thread) {
        let _blocked = linux::SignalsBlocked::new();
self.track = AtomicU64::from_ptr(&raw mut (*profile::header()).tracks_taken).fetch_add(1, Relaxed) + 1;
        for depth in 0..core::mem::take(&mut self.depth) { self.record(thread, INHERITED, self.frame(depth).function, depth + 1); }
    }

    unsafe fn stop(&mut self) {
        self.track = STOPPED;
        self.next = self.end;
        note_dropped();
    }

    #[cold]
    #[inline(never)]
    unsafe fn close_gone_frames(&mut self, thread: *const Thread, stack: usize) {
        let is_gone = |frame: &Frame| frame.may_be_gone(stack) && on_this_stack(frame.stack);
        let alive = (0..self.depth).rfind(|&depth| !is_gone(self.frame(depth)));
        self.unwind_to(thread, alive.map_or(0, |depth| depth + 1));
    }

    #[cold]
    #[inline(never)]
    unsafe fn unwind_to(&mut self, thread: *const Thread, depth: usize) {
        while self.depth > depth {
            self.record(thread, UNWOUND, self.frame(self.depth - 1).function, self.depth - 1);
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn grow_frames(&mut self) -> bool {
        const MAY_MOVE: usize = 1;
        let _blocked = linux::SignalsBlocked::new();
let capacity = (2 * self.capacity).max(512);
        let (old_size, size) = (self.capacity * size_of::<Frame>(), capacity * size_of::<Frame>());
        let grown = match self.capacity {
            0 => linux::allocate(size),
            _ => linux::call(linux::MREMAP, [self.frames as usize, old_size, size, MAY_MOVE]),
        };
        grown.map(|frames| (self.frames, self.capacity) = (frames as *mut Frame, capacity)).is_ok()
    }

    /// Writes an event, and then sets the depth that it leads to.
    #[inline(always)]
    unsafe fn record(&mut self, thread: *const Thread, kind: u64, function: u64, depth: usize) {
        let mut elapsed = ticks().saturating_sub(self.base_ticks);
        if self.next == self.end || elapsed >> TICK_BITS != 0 {
            if !self.take_chunk(thread) {
                self.depth = depth;
                return;
            }
            elapsed = 0;
        }
        self.next.write_volatile(layout::event(kind, function, elapsed));
        (&raw mut self.next).write_volatile(self.next.add(1));
        (&raw mut self.depth).write_volatile(depth);
    }

    /// Each event moves the depth by one, so this changes only while one is half recorded.
    fn parity(&self) -> usize {
        (self.depth ^ (self.next as usize / size_of::<u64>())) & 1
    }

    /// Finishes what an abandoned probe left undone.
    unsafe fn settle(&mut self) {
        if self.busy != 0 && self.track != STOPPED && !self.next.is_null() && self.parity() != self.settled_parity {
            let entered = *self.next.sub(1) & ((1 << layout::KIND_BITS) - 1) == ENTER;
            self.depth = if entered { self.depth + 1 } else { self.depth - 1 };
        }
        self.busy = 0;
    }

    #[cold]
    #[inline(never)]
    unsafe fn take_chunk(&mut self, thread: *const Thread) -> bool {
        let header = profile::header();
        if self.track == STOPPED {
            return false;
        }
        let number = AtomicU64::from_ptr(&raw mut (*header).chunks_taken).fetch_add(1, Relaxed);
        let size = (*header).chunk_size as usize;
        let offset = (*header).chunks_offset as usize + number as usize * size;
        // A handler that left by `siglongjmp` would leak the open file.
        let _blocked = linux::SignalsBlocked::new();
        if number >= (*header).chunk_limit || profile::grow(offset, size).is_err() {
            self.stop();
            return false;
        }
        let chunk = header.byte_add(offset).cast::<ChunkHeader>();
        self.base_ticks = ticks();
        chunk.write(ChunkHeader {
            track: self.track,
            process: (*thread).process.into(),
            thread: (*thread).id.load(Relaxed).into(),
            base_ticks: self.base_ticks,
        });
        (self.next, self.end) = (chunk.add(1).cast(), chunk.byte_add(size).cast());
self.settled_parity = self.parity();
true
    }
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
