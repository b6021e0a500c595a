//! Writes one track of a trace: a thread's events, which always nest.

use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::arch::ticks;
use crate::chunks::Chunks;
use crate::layout::{self, Dropped, ENTER, EXIT, INHERITED, TICK_BITS, Trailer, UNWOUND, parts, unseen};
use crate::linked::settings;
use crate::recorder::{Ending, Recorder};
use crate::settings::chunk_use;
use crate::shadow::ShadowStack;
use crate::{clock, linux, profile};

#[repr(C)]
pub struct Track {
    /// Where the next event goes, and where the fast path must stop.
    pub next: *mut u64,
    pub end: *mut u64,
    pub base_ticks: u64,
    /// The first event that may be taken back, as those of a call are if it takes less than `min_ticks`.
    pub floor: *mut u64,
    pub min_ticks: u64,
    /// The true end of the current chunk's events.
    trailer: *mut Trailer,
    /// 0 before the first event, and [`STOPPED`] when there is no room for more.
    number: u64,
    chunks: Chunks,
    process: u32,
    thread: u32,
    /// What [`Self::parity`] is whenever no event is half recorded.
    settled_parity: bool,
}

const STOPPED: u64 = u64::MAX;

impl Recorder for Track {
    #[inline(always)]
    unsafe fn begin(&mut self, shadow: &mut ShadowStack) -> bool {
        if self.number == 0 {
            self.open(shadow);
        }
        self.number != STOPPED
    }

    unsafe fn stop(&mut self, _: &mut ShadowStack, cause: Dropped) {
        self.forget_chunk();
        self.number = STOPPED;
        profile::note_dropped(cause);
    }

    #[inline(never)]
    unsafe fn close(&mut self, shadow: &mut ShadowStack, ending: Ending) {
        if self.min_ticks != 0 && self.take_back(shadow, ending) {
            return;
        }
        let counter = (*shadow.innermost()).counter();
        match ending {
            Ending::Exit => {}
            Ending::UnseenTailCall => profile::note_unseen_end(counter, unseen::TAIL_CALL),
            Ending::Unwound => profile::note_unseen_end(counter, unseen::UNWINDING),
        }
        self.record(shadow, if ending == Ending::Unwound { UNWOUND } else { EXIT }, counter, shadow.depth - 1);
    }

    /// Records the moment as a frame of no length. That keeps the events valid for any reader.
    #[cold]
    #[inline(never)]
    unsafe fn throw(&mut self, shadow: &mut ShadowStack) {
        if self.min_ticks != 0 && self.ends_in_throw() {
            // The last one left no frame that is still in the trace.
            self.erase_from(self.next.sub(2));
        }
        if let Some(elapsed) = self.make_room(shadow, 2) {
            self.write_throw(layout::event(0, (*shadow.innermost()).counter(), elapsed));
        }
    }

    unsafe fn settle(&mut self, shadow: &mut ShadowStack) {
        if !self.next.is_null() && self.parity(shadow) != self.settled_parity {
            shadow.depth = if parts(*self.next.sub(1)).0 == ENTER { shadow.depth + 1 } else { shadow.depth - 1 };
        }
    }
}

impl Track {
    /// Makes the next event start a new track.
    pub unsafe fn restart(&mut self, process: u32, thread: u32) {
        self.chunks.restart(self.process == process);
        self.forget_chunk();
        (self.process, self.thread, self.number) = (process, thread, 0);
    }

    fn forget_chunk(&mut self) {
        (self.next, self.end, self.floor, self.trailer) = (null_mut(), null_mut(), null_mut(), null_mut());
    }

    /// Numbers the track, and records the frames that it inherits.
    #[cold]
    #[inline(never)]
    unsafe fn open(&mut self, shadow: &mut ShadowStack) {
        let _blocked = linux::SignalsBlocked::new();
        let header = profile::header();
        self.number = AtomicU64::from_ptr(&raw mut (*header).tracks_taken).fetch_add(1, Relaxed) + 1;
        let (ns, per_ms) = (settings().min_ns, (*header).ticks_per_second / 1000);
        self.min_ticks = (ns / 1_000_000).saturating_mul(per_ms).saturating_add(ns % 1_000_000 * per_ms / 1_000_000);
        for depth in 0..core::mem::take(&mut shadow.depth) {
            self.record(shadow, INHERITED, (*shadow.frame(depth)).counter(), depth + 1);
        }
    }

    /// Sends the next events to `events`, which is no part of the profile.
    pub unsafe fn divert(&mut self, events: *mut u64, count: usize) {
        (self.next, self.floor, self.end, self.base_ticks) = (events, events, events.add(count), ticks());
    }

    /// Opens the frame that the shadow stack has prepared.
    #[inline(always)]
    pub unsafe fn enter(&mut self, shadow: &mut ShadowStack) {
        self.record(shadow, ENTER, (*shadow.frame(shadow.depth)).function, shadow.depth + 1);
    }

    /// Writes an event and then sets the depth that it leads to. A track that has stopped keeps only the depth.
    #[inline(always)]
    unsafe fn record(&mut self, shadow: &mut ShadowStack, kind: u64, function: u64, depth: usize) {
        if let Some(elapsed) = self.make_room(shadow, 1) {
            self.next.write_volatile(layout::event(kind, function, elapsed));
            (&raw mut self.next).write_volatile(self.next.add(1));
        }
        shadow.set_depth(depth);
    }

    /// `mark` is an event without its kind.
    unsafe fn write_throw(&mut self, mark: u64) {
        self.next.add(1).write_volatile(mark | UNWOUND);
        self.next.write_volatile(mark | INHERITED);
        (&raw mut self.next).write_volatile(self.next.add(2));
    }

    /// Returns the time for the next `events`, or `None` if the track has stopped.
    #[inline(always)]
    unsafe fn make_room(&mut self, shadow: &mut ShadowStack, events: usize) -> Option<u64> {
        let elapsed = ticks().saturating_sub(self.base_ticks);
        let fits = self.next.wrapping_add(events) <= self.end && elapsed >> TICK_BITS == 0;
        if fits { Some(elapsed) } else { self.extend(shadow, events, elapsed) }
    }

    #[cold]
    #[inline(never)]
    unsafe fn extend(&mut self, shadow: &mut ShadowStack, events: usize, elapsed: u64) -> Option<u64> {
        if self.next.wrapping_add(events) <= self.trailer.cast() && elapsed >> TICK_BITS == 0 {
            self.note_name();
            return Some(elapsed);
        }
        self.take_chunk(shadow);
        // At the time of a restated frame, an unwound event would look like a throw.
        (self.number != STOPPED).then(|| ticks().saturating_sub(self.base_ticks).clamp(1, (1 << TICK_BITS) - 1))
    }

    /// A thread often gets its name after its first event, and may never fill a chunk. So in the first chunk this
    /// stops the fast path again soon, and then ever more seldom.
    unsafe fn note_name(&mut self) {
        const GET_NAME: usize = 16;
        let _ = linux::call(linux::PRCTL, [GET_NAME, &raw mut (*self.trailer).name as usize]);
        let soon = self.next.wrapping_add(1 + self.next.offset_from(self.floor) as usize / 2);
        self.end = if (*self.trailer).sequence == 0 { soon.min(self.trailer.cast()) } else { self.trailer.cast() };
    }

    /// Closes the innermost frame by erasing its events, if it was short.
    unsafe fn take_back(&mut self, shadow: &mut ShadowStack, ending: Ending) -> bool {
        let threw = self.ends_in_throw();
        let entry = self.next.wrapping_sub(if threw { 3 } else { 1 });
        if self.next.is_null() || entry < self.floor || parts(*entry).0 != ENTER {
            return false;
        }
        let (last, is_unwound) = (*self.next.sub(1), ending == Ending::Unwound);
        // A frame that was left is timed up to the last event in it.
        let end = if is_unwound { parts(last).2 } else { ticks().saturating_sub(self.base_ticks) };
        if end.saturating_sub(parts(*entry).2) >= self.min_ticks || (is_unwound && !threw && self.is_old(*entry)) {
            return false;
        }
        if threw {
            self.erase_from(entry.add(1));
        }
        // In this order, `settle` finds the entry and opens the frame again.
        shadow.set_depth(shadow.depth - 1);
        self.erase_from(entry);
        if threw && is_unwound {
            self.write_throw(last - UNWOUND);
        }
        true
    }

    unsafe fn is_old(&self, event: u64) -> bool {
        ticks().saturating_sub(self.base_ticks + parts(event).2) >= self.min_ticks
    }

    unsafe fn ends_in_throw(&self) -> bool {
        let end = self.next;
        end >= self.floor.wrapping_add(2)
            && parts(*end.sub(1)).0 == UNWOUND
            && *end.sub(2) == *end.sub(1) - UNWOUND + INHERITED
    }

    unsafe fn erase_from(&mut self, first: *mut u64) {
        let count = self.next.offset_from(first) as usize;
        (&raw mut self.next).write_volatile(first);
        (0..count).for_each(|event| first.add(event).write_volatile(0));
    }

    /// Each event moves `next` by one and changes the depth by one, so their parities change together. This value
    /// therefore differs from `settled_parity` only between those two stores.
    fn parity(&self, shadow: &ShadowStack) -> bool {
        (shadow.depth ^ (self.next as usize / size_of::<u64>())) & 1 != 0
    }

    /// Moves on to a new chunk.
    #[cold]
    #[inline(never)]
    pub unsafe fn take_chunk(&mut self, shadow: &mut ShadowStack) {
        if self.number == STOPPED {
            return;
        }
        let _blocked = linux::SignalsBlocked::new();
        let size = settings().header.chunk_size as usize;
        // The most events that restated frames may take, and again those that are carried over.
        let most = size / size_of::<u64>() / 4;
        let lasting = self.withdraw_young_entries(shadow, most);
        let (chunk, sequence) = match self.chunks.take(self.process, self.thread) {
            Ok(taken) => taken,
            Err(cause) => return self.stop(shadow, cause),
        };
        self.base_ticks = if lasting < shadow.depth { (*shadow.frame(lasting)).start } else { ticks() };
        (self.next, self.trailer) = (chunk.add(1).cast(), chunk.byte_add(size).cast::<Trailer>().sub(1));
        let restated = if settings().chunk_use == chunk_use::RING && sequence != 0 { lasting.min(most) } else { 0 };
        self.floor = self.next.add(restated);
        for depth in lasting - restated..shadow.depth {
            let frame = &*shadow.frame(depth);
            let (kind, elapsed) =
                if depth < lasting { (INHERITED, 0) } else { (ENTER, frame.start.saturating_sub(self.base_ticks)) };
            self.next.write_volatile(layout::event(kind, frame.counter(), elapsed));
            self.next = self.next.add(1);
        }
        let trailer = &mut *self.trailer;
        (trailer.sequence, trailer.restated, trailer.tag) = (sequence, restated as u64, layout::TRAILER_TAG);
        trailer.resolution_ns = clock::resolution_ns();
        self.note_name();
        ((*chunk).process, (*chunk).thread, (*chunk).base_ticks) =
            (self.process.into(), self.thread.into(), self.base_ticks);
        AtomicU64::from_ptr(&raw mut (*chunk).track).store(self.number, Release);
        self.settled_parity = self.parity(shadow);
    }

    /// Moves the last entries of a full chunk into their frames, if they may yet be taken back. Returns the depth of
    /// the frames that stay.
    unsafe fn withdraw_young_entries(&mut self, shadow: &mut ShadowStack, most: usize) -> usize {
        let mut lasting = shadow.depth;
        // Times in the next chunk count from the earliest of them.
        let is_near = |event: u64| ticks().saturating_sub(self.base_ticks + parts(event).2) >> (TICK_BITS - 1) == 0;
        let mut first = self.next;
        while first > self.floor && lasting > shadow.depth.saturating_sub(most) {
            let event = *first.sub(1);
            if parts(event).0 != ENTER || self.is_old(event) || !is_near(event) {
                break;
            }
            (first, lasting) = (first.sub(1), lasting - 1);
            (*shadow.frame(lasting)).start = self.base_ticks + parts(event).2;
        }
        self.erase_from(first);
        lasting
    }
}
