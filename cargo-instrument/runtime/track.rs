//! Writes one track of a trace. The writer keeps a shadow stack of the open frames. From it the writer can tell which
//! frames an exception or `longjmp` has left, and closes them, so that the track's events always nest.

use core::mem::offset_of;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{self, ticks};
use crate::layout::{self, ChunkHeader, Dropped, ENTER, EXIT, INHERITED, TICK_BITS, UNWOUND, unseen};
use crate::linked::{is_return_site, settings};
use crate::profile::{self, Window};
use crate::settings::exit::TAIL_CALL;
use crate::settings::{NEAR_FRAME, SMALLEST_PAGE, frame, thread};
use crate::stack::{OwnStack, on_this_stack};
use crate::{linux, memory};

#[repr(C)]
pub struct TrackWriter {
    /// The stack pointer of the probe that is using the writer, or 0.
    pub busy: usize,
    /// Where the next event goes, and the end of its chunk.
    pub next: *mut u64,
    pub end: *mut u64,
    chunk: *mut ChunkHeader,
    pub base_ticks: u64,
    /// The shadow stack, with `depth` frames in use and room for `capacity`.
    frames: *mut Frame,
    pub depth: usize,
    pub capacity: usize,
    /// 0 before the first event, and [`STOPPED`] when there is no room for more.
    pub track: u64,
    /// Where its current chunks are mapped.
    window: Window,
    process: u32,
    thread: u32,
    /// How many chunks it has started.
    chunks_used: u16,
    /// How many chunks after the current one are reserved for it.
    chunks_reserved: u8,
    /// What [`Self::parity`] is whenever no event is half recorded.
    settled_parity: bool,
}

pub const STOPPED: u64 = u64::MAX;

#[repr(C)]
pub struct Frame {
    /// Its counter, with [`TAIL_CALL`] added once the call goes on in code without probes.
    function: u64,
    /// The stack pointer at the function's entry.
    stack: usize,
    return_address: usize,
}

const _: () = {
    const FIRST: usize = thread::BUSY as usize;
    assert!(FIRST + offset_of!(TrackWriter, busy) == thread::BUSY as usize);
    assert!(FIRST + offset_of!(TrackWriter, next) == thread::NEXT as usize);
    assert!(FIRST + offset_of!(TrackWriter, end) == thread::END as usize);
    assert!(FIRST + offset_of!(TrackWriter, base_ticks) == thread::BASE_TICKS as usize);
    assert!(FIRST + offset_of!(TrackWriter, frames) == thread::FRAMES as usize);
    assert!(FIRST + offset_of!(TrackWriter, depth) == thread::DEPTH as usize);
    assert!(FIRST + offset_of!(TrackWriter, capacity) == thread::CAPACITY as usize);
    assert!(offset_of!(Frame, function) == frame::FUNCTION as usize);
    assert!(offset_of!(Frame, stack) == frame::STACK as usize);
    assert!(offset_of!(Frame, return_address) == frame::RETURN_ADDRESS as usize);
    assert!(size_of::<Frame>() == frame::SIZE as usize);
};

impl Frame {
    fn counter(&self) -> u64 {
        self.function & !u64::from(TAIL_CALL)
    }

    pub fn is_in_tail_call(&self) -> bool {
        self.function != self.counter()
    }

    #[inline(always)]
    pub fn is(&self, function: u32, stack: usize) -> bool {
        self.stack == stack && self.function == u64::from(function)
    }

    /// Whether an entry at `stack` shows that this frame has ended, provided that both are on the same stack.
    #[inline(always)]
    pub unsafe fn may_be_gone(&self, stack: usize, own: &OwnStack) -> bool {
        self.stack <= stack
            || (self.stack - stack < NEAR_FRAME as usize
                && own.can_read(self.stack, stack)
                && !arch::holds_return_address(stack..self.stack, self.return_address))
    }
}

impl TrackWriter {
    /// Makes the next event start a new track. The child of a `fork` is still inside its parent's frames.
    pub fn restart(&mut self, process: u32, thread: u32, keep_frames: bool) {
        (self.process, self.thread) = (process, thread);
        (self.busy, self.track, self.next, self.end) = (0, 0, null_mut(), null_mut());
        (self.chunks_used, self.chunks_reserved) = (0, 0);
        if !keep_frames {
            self.depth = 0;
        }
    }

    #[inline(always)]
    pub unsafe fn frame(&self, depth: usize) -> &Frame {
        &*self.frames.add(depth)
    }

    /// Numbers the track, and records the frames that it inherits.
    #[cold]
    #[inline(never)]
    pub unsafe fn open_track(&mut self) {
        let _blocked = linux::SignalsBlocked::new();
        self.track = AtomicU64::from_ptr(&raw mut (*profile::header()).tracks_taken).fetch_add(1, Relaxed) + 1;
        for depth in 0..core::mem::take(&mut self.depth) {
            self.record(INHERITED, self.frame(depth).counter(), depth + 1);
        }
    }

    pub unsafe fn stop(&mut self, cause: Dropped) {
        self.track = STOPPED;
        self.next = self.end;
        profile::note_dropped(cause);
    }

    #[cold]
    #[inline(never)]
    pub unsafe fn close_gone_frames(&mut self, stack: usize, own: &OwnStack) {
        let is_gone = |frame: &Frame| frame.may_be_gone(stack, own) && on_this_stack(frame.stack);
        let alive = (0..self.depth).rfind(|&depth| !is_gone(self.frame(depth)));
        self.unwind_to(alive.map_or(0, |depth| depth + 1));
    }

    #[cold]
    #[inline(never)]
    pub unsafe fn unwind_to(&mut self, depth: usize) {
        while self.depth > depth {
            let frame = self.frame(self.depth - 1);
            let (kind, counter) = (if frame.is_in_tail_call() { EXIT } else { UNWOUND }, frame.counter());
            if kind == UNWOUND {
                profile::note_unseen_end(counter, unseen::UNWINDING);
            }
            self.record(kind, counter, self.depth - 1);
        }
    }

    /// The innermost frame jumps to code without probes. It stays open if a checkpoint will see that code return.
    pub unsafe fn start_tail_call(&mut self) {
        let frame = &mut *self.frames.add(self.depth - 1);
        if is_return_site(frame.return_address) {
            frame.function |= u64::from(TAIL_CALL);
        } else {
            profile::note_unseen_end(frame.function, unseen::TAIL_CALL);
            self.record(EXIT, frame.function, self.depth - 1);
        }
    }

    /// Records the moment of a throw, as a frame of no length. That keeps the events valid for any reader.
    #[cold]
    #[inline(never)]
    pub unsafe fn record_throw(&mut self) {
        let frame = &mut *self.frames.add(self.depth - 1);
        // If it is in a tail call, that will not return after all.
        frame.function = frame.counter();
        let (counter, mut elapsed) = (frame.function, ticks().saturating_sub(self.base_ticks));
        if (self.end as usize) < self.next as usize + 2 * size_of::<u64>() || elapsed >> TICK_BITS != 0 {
            self.take_chunk();
            elapsed = 0;
        }
        if self.track != STOPPED {
            self.next.add(1).write_volatile(layout::event(UNWOUND, counter, elapsed));
            self.next.write_volatile(layout::event(INHERITED, counter, elapsed));
            (&raw mut self.next).write_volatile(self.next.add(2));
        }
    }

    #[cold]
    #[inline(never)]
    pub unsafe fn grow_frames(&mut self) -> bool {
        let _blocked = linux::SignalsBlocked::new();
        let size = (2 * self.capacity * size_of::<Frame>()).next_multiple_of(SMALLEST_PAGE).max(SMALLEST_PAGE);
        let Ok(grown) = memory::allocate(size, align_of::<Frame>()) else { return false };
        for word in 0..self.depth * size_of::<Frame>() / size_of::<usize>() {
            (grown as *mut usize).add(word).write_volatile(*self.frames.cast::<usize>().add(word));
        }
        memory::free(self.frames as usize, self.capacity * size_of::<Frame>());
        (self.frames, self.capacity) = (grown as *mut Frame, size / size_of::<Frame>());
        true
    }

    /// Fills in the next frame of the shadow stack. It is not open until its event has raised the depth.
    #[inline(always)]
    pub unsafe fn open_frame(&mut self, function: u32, stack: usize, link_register: usize) {
        let return_address = arch::return_address(stack, link_register);
        self.frames.add(self.depth).write(Frame { function: function.into(), stack, return_address });
    }

    pub unsafe fn record(&mut self, kind: u64, function: u64, depth: usize) {
        if !self.record_in_chunk(ticks(), kind, function, depth) {
            // Without another chunk the track has stopped, and only the depth is kept.
            self.take_chunk();
            self.record_in_chunk(self.base_ticks, kind, function, depth);
            self.depth = depth;
        }
    }

    /// Writes an event and then sets the depth that it leads to, if the current chunk can hold it.
    #[inline(always)]
    unsafe fn record_in_chunk(&mut self, now: u64, kind: u64, function: u64, depth: usize) -> bool {
        let elapsed = now.saturating_sub(self.base_ticks);
        if self.next == self.end || elapsed >> TICK_BITS != 0 {
            return false;
        }
        self.next.write_volatile(layout::event(kind, function, elapsed));
        (&raw mut self.next).write_volatile(self.next.add(1));
        (&raw mut self.depth).write_volatile(depth);
        true
    }

    /// Each event advances `next` by one and changes the depth by one, so their parities change together. This value
    /// therefore differs from `settled_parity` only between those two stores.
    fn parity(&self) -> bool {
        (self.depth ^ (self.next as usize / size_of::<u64>())) & 1 != 0
    }

    /// Repairs the writer after a signal handler interrupted a probe and left by `siglongjmp`.
    pub unsafe fn settle(&mut self) {
        if self.busy != 0 && self.track != STOPPED && !self.next.is_null() && self.parity() != self.settled_parity {
            let entered = *self.next.sub(1) & ((1 << layout::KIND_BITS) - 1) == ENTER;
            self.depth = if entered { self.depth + 1 } else { self.depth - 1 };
        }
        self.busy = 0;
    }

    /// Moves on to a new chunk. A busy thread adds several to the profile at a time, which the kernel backs with fewer
    /// and larger pages.
    #[cold]
    #[inline(never)]
    pub unsafe fn take_chunk(&mut self) {
        if self.track == STOPPED {
            return;
        }
        let _blocked = linux::SignalsBlocked::new();
        let size = settings().header.chunk_size as usize;
        let (chunk, reserved) = match self.chunks_reserved {
            0 => match self.window.append(usize::from(self.chunks_used / 16).clamp(1, 32)) {
                Ok(region) => (region.address.cast::<ChunkHeader>(), region.chunks as u8),
                Err(cause) => return self.stop(cause),
            },
            reserved => (self.chunk.byte_add(size), reserved),
        };
        (self.chunk, self.chunks_used, self.chunks_reserved) =
            (chunk, self.chunks_used.saturating_add(1), reserved - 1);
        self.base_ticks = ticks();
        chunk.write(ChunkHeader {
            track: self.track,
            process: self.process.into(),
            thread: self.thread.into(),
            base_ticks: self.base_ticks,
        });
        (self.next, self.end) = (chunk.add(1).cast(), chunk.byte_add(size).cast());
        self.settled_parity = self.parity();
    }
}
