//! The recorder of the `time` probe, which adds each call to its path and to its function's histogram.
//!
//! Its clock stands still while probes run: it is the processor's counter, less their cost so far. Calls that are timed
//! exactly are the outermost frames, and each of their events charges the time since the last to the innermost of them.
//! So the tree is whole at any moment. A sample then moves the time of the calls that it stands for out of their caller.

mod growth;
mod lengths;
mod samples;

use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{TICK_FRACTION_BITS, ticks};
use crate::layout::{self, Dropped, item, path_flags};
use crate::linked::{costs, settings};
use crate::linux::SignalsBlocked;
use crate::marks::{self, Mark};
use crate::recorder::{Ending, Recorder};
use crate::settings::call::{EXACT, GATED, INHERITED, LEAF, SAMPLED, THROWN, UNTIMED};
use crate::shadow::{Frame, ShadowStack};
use crate::tree::{Opening, Path, Tree};
use crate::{profile, throttle};

#[repr(C)]
pub struct Timer {
    pub tree: Tree,
    /// How many lengths the fast path has noted.
    pub unsorted: usize,
    pub claimed: Mark,
    /// The caller of the thread's outermost calls.
    pub root: Path,
    /// Two copies of the reading at which the last sample of a leaf began. The probe replaces the first with a later
    /// one, in a way that its lowest bit chooses at random.
    leaf_start: u64,
    leaf_opened: u64,
    /// The tree that an earlier thread of this process left.
    kept: *mut Opening,
    /// What a sample of an empty function measures, times [`BLANKS`]: for one that is no leaf, and for a leaf. That
    /// changes with the machine's load by more than a tiny function takes, so it is measured again between samples.
    pub blanks: [u64; 2],
    seed: u64,
    process: u32,
    thread: u32,
    /// Whether it serves only the signal handlers that interrupt a probe.
    pub is_for_handlers: bool,
    has_begun: bool,
    has_stopped: bool,
    /// Whether the empty functions are timed as any other, and not as blanks.
    pub is_calibrating: bool,
}

/// About so many blanks are averaged.
pub const BLANKS: u64 = 64;

impl Recorder for Timer {
    #[inline(always)]
    unsafe fn begin(&mut self, shadow: &mut ShadowStack) -> bool {
        if !self.has_begun {
            self.open(shadow);
        }
        !self.has_stopped
    }

    unsafe fn stop(&mut self, shadow: &mut ShadowStack, cause: Dropped) {
        let _blocked = SignalsBlocked::new();
        self.drop_frames(shadow);
        (self.has_stopped, self.tree.opening) = (true, null_mut());
        profile::note_dropped(cause);
    }

    #[inline(never)]
    unsafe fn close(&mut self, shadow: &mut ShadowStack, ending: Ending) {
        let frame = &mut *shadow.innermost();
        let is_unseen = ending == Ending::UnseenTailCall || (ending == Ending::Unwound && frame.state & THROWN == 0);
        if is_unseen && !self.is_blank(frame) {
            (*frame.path).figures.flags |= path_flags::UNSEEN_END;
        }
        if ending != Ending::Unwound {
            self.exit(shadow, ticks());
            return;
        }
        pop(shadow);
        if frame.state & EXACT != 0 {
            // It is timed up to the last event in it, which is the throw if that was seen.
            self.end_exact(frame, (*self.tree.opening).position.ticks);
        }
    }

    /// Both this probe and the checkpoint take the slow path, and this one is all inside the call.
    unsafe fn linger(&mut self, _: &mut ShadowStack) {
        self.pay((costs().plain.sampled + costs().plain.blank) / 2);
    }

    unsafe fn throw(&mut self, shadow: &mut ShadowStack) {
        let now = self.clock(ticks());
        self.charge(innermost_exact(shadow.innermost()), now);
        (*self.tree.opening).position.thrown_at = now;
        for depth in (0..shadow.depth).rev().take_while(|&depth| (*shadow.frame(depth)).state & THROWN == 0) {
            (*shadow.frame(depth)).state |= THROWN;
        }
    }

    /// One store opens or closes a frame, so a probe that is cut short loses no more than its own event.
    unsafe fn settle(&mut self, _: &mut ShadowStack) {}
}

impl Timer {
    pub unsafe fn restart(&mut self, shadow: &mut ShadowStack, process: u32, thread: u32, keep_frames: bool) {
        if self.process != process {
            (self.tree.opening, self.kept) = (null_mut(), null_mut());
        }
        if !keep_frames {
            if !self.tree.opening.is_null() {
                while shadow.depth != 0 {
                    self.close(shadow, Ending::Unwound);
                }
            }
            self.drop_frames(shadow);
        }
        (self.process, self.thread, self.has_begun, self.has_stopped) = (process, thread, false, false);
        if !self.tree.opening.is_null() {
            self.kept = core::mem::replace(&mut self.tree.opening, null_mut());
        }
    }

    /// Ends the calibration.
    pub fn leave_scratch_tree(&mut self) {
        (self.tree.opening, self.has_begun, self.is_calibrating) = (null_mut(), false, false);
    }

    unsafe fn drop_frames(&mut self, shadow: &mut ShadowStack) {
        while shadow.depth != 0 {
            pop(shadow);
        }
    }

    /// Finds a tree for the thread, and in it the paths of the frames that it inherits.
    #[cold]
    #[inline(never)]
    unsafe fn open(&mut self, shadow: &mut ShadowStack) {
        let _blocked = SignalsBlocked::new();
        self.tree.opening = core::mem::replace(&mut self.kept, null_mut());
        let opened = if self.tree.opening.is_null() { self.tree.open() } else { Ok(()) };
        self.start(shadow, opened);
        if !self.is_for_handlers {
            AtomicU64::from_ptr(&raw mut (*profile::header()).tracks_taken).fetch_add(1, Relaxed);
        }
    }

    /// Starts on a tree that was just `opened`.
    pub unsafe fn start(&mut self, shadow: &mut ShadowStack, opened: Result<(), Dropped>) {
        self.has_begun = true;
        if let Err(cause) =
            opened.and_then(|()| (shadow.capacity != 0 || shadow.grow()).then_some(()).ok_or(Dropped::NoMemory))
        {
            return self.stop(shadow, cause);
        }
        self.root.child_key = layout::event(item::LIVE_PATH, 0, 0);
        (*shadow.frames.sub(1)).path = &raw mut self.root;
        (*shadow.frames.sub(1)).state = EXACT;
        self.blanks = [BLANKS * costs().plain.blank, BLANKS * costs().leaf.blank];
        let position = &raw mut (*self.tree.opening).position;
        ((*position).path, (*position).process, (*position).thread) = (0, self.process.into(), self.thread.into());
        self.sort_lengths();
        // The fast path first tries the path that the last call left in a frame, which may be of another tree.
        (0..shadow.capacity).for_each(|depth| (*shadow.frame(depth)).path = null_mut());
        for depth in 0..shadow.depth {
            let frame = shadow.frame(depth);
            (*frame).path = self.path_of(frame, depth).unwrap_or((*frame.sub(1)).path);
            make_exact(frame, INHERITED);
        }
        ((*position).ticks, (*position).path) = (self.clock(ticks()), (*(*shadow.innermost()).path).child_key);
    }

    #[inline(always)]
    unsafe fn clock(&self, ticks: u64) -> u64 {
        (ticks << TICK_FRACTION_BITS).wrapping_sub((*self.tree.opening).header.cost)
    }

    #[inline(always)]
    unsafe fn pay(&mut self, cost: u64) {
        (*self.tree.opening).header.cost = (*self.tree.opening).header.cost.wrapping_add(cost);
    }

    /// Gives a frame's path the time since the last charge.
    #[inline(always)]
    unsafe fn charge(&mut self, frame: *mut Frame, now: u64) {
        let last = core::mem::replace(&mut (*self.tree.opening).position.ticks, now);
        add_time((*frame).path, now.wrapping_sub(last) as i64);
    }

    /// Opens the frame that the shadow stack has prepared. For a sample of a leaf, returns where its start is kept.
    #[inline(never)]
    pub unsafe fn enter(&mut self, shadow: &mut ShadowStack, is_leaf: bool) -> *mut u64 {
        let frame = shadow.frame(shadow.depth);
        let path = self.path_of(frame, shadow.depth);
        (*frame).path = path.unwrap_or((*frame.sub(1)).path);
        let state = match path {
            Some(path) => self.count(&*frame, &mut *path, is_leaf),
            None if self.is_blank(&*frame) => SAMPLED,
            None => UNTIMED,
        };
        (*frame).state = state | if is_leaf { LEAF } else { 0 };
        marks::add(&*frame);
        if cfg!(target_arch = "x86_64") && is_leaf && state & SAMPLED == 0 && !self.is_for_handlers {
            self.claimed.follow(&*frame);
        }
        let costs = costs().of(is_leaf);
        let mut start = null_mut();
        if state & UNTIMED != 0 {
            self.pay(costs.untimed);
        } else if state & EXACT != 0 {
            (*(*frame).path).figures.timed_calls += 1;
            (*frame).start = self.clock(ticks());
            self.charge(innermost_exact(frame.sub(1)), (*frame).start);
            self.promote(frame.sub(1), (*frame).start);
            (*self.tree.opening).position.path = (*(*frame).path).child_key;
            self.pay(costs.inside);
        } else {
            let now = ticks();
            (*frame).start = self.clock(now);
            if is_leaf {
                (self.leaf_start, self.leaf_opened, start) =
                    (now & !1 | self.random() & 1, now, &raw mut self.leaf_start);
            }
        }
        shadow.set_depth(shadow.depth + 1);
        start
    }

    fn is_blank(&self, frame: &Frame) -> bool {
        frame.counter() >= settings().functions && !self.is_calibrating
    }

    /// Counts a call on its path, and says how it is timed.
    #[inline(always)]
    unsafe fn count(&mut self, frame: &Frame, path: &mut Path, is_leaf: bool) -> u64 {
        if is_leaf && self.passed_gate(frame) {
            if path.throttled == 0 {
                throttle::begin(path);
            }
            path.figures.calls += 1;
            return SAMPLED | GATED;
        }
        if path.throttled == 0 {
            path.calls_to_review -= 1;
            if path.calls_to_review < 0 {
                let now = ticks() << TICK_FRACTION_BITS;
                let elapsed = now.wrapping_sub(core::mem::replace(&mut path.reviewed_at, now));
                throttle::review(path, to_ns(elapsed as i64));
            }
        }
        let state = match path.throttled {
            0 => EXACT,
            _ if throttle::is_sample(path) => SAMPLED,
            _ => UNTIMED,
        };
        path.figures.calls += 1;
        state
    }

    /// Closes the innermost frame, which ended at this reading of the clock. Returns an empty function that the probe
    /// should call as a blank, or 0.
    #[inline(never)]
    pub unsafe fn exit(&mut self, shadow: &mut ShadowStack, ticks: u64) -> usize {
        let (frame, now) = (&mut *shadow.innermost(), self.clock(ticks));
        pop(shadow);
        let is_leaf = frame.state & LEAF != 0;
        if frame.state & EXACT != 0 {
            self.charge(frame, now);
            self.end_exact(frame, now);
            self.pay(costs().of(is_leaf).outside);
        } else if frame.state & SAMPLED != 0 {
            return self.end_sample(frame, now);
        }
        0
    }

    #[inline(always)]
    unsafe fn end_exact(&mut self, frame: *mut Frame, now: u64) {
        (*self.tree.opening).position.path = (*(*frame.sub(1)).path).child_key;
        if (*frame).state & INHERITED == 0 {
            let ns = to_ns(now.wrapping_sub((*frame).start) as i64);
            (*(*frame).path).recent_ns = (*(*frame).path).recent_ns.wrapping_add(ns);
            self.add_length(&*frame, ns, 1);
        }
    }
}

#[inline(always)]
unsafe fn pop(shadow: &mut ShadowStack) {
    let frame = &*shadow.innermost();
    shadow.set_depth(shadow.depth - 1);
    marks::remove(frame);
}

/// Times an open frame exactly from now on.
unsafe fn make_exact(frame: *mut Frame, flags: u64) {
    marks::remove(&*frame);
    (*frame).state = (*frame).state & (LEAF | THROWN) | EXACT | flags;
    marks::add(&*frame);
}

#[inline(always)]
unsafe fn innermost_exact(mut frame: *mut Frame) -> *mut Frame {
    while (*frame).state & EXACT == 0 {
        frame = frame.sub(1);
    }
    frame
}

#[inline(always)]
unsafe fn add_time(path: *mut Path, time: i64) {
    (*path).figures.self_ticks = (*path).figures.self_ticks.wrapping_add(time);
}

unsafe fn move_time(from: *mut Path, to: *mut Path, time: i64) {
    add_time(from, time.wrapping_neg());
    add_time(to, time);
}

/// A time that is below 0 once the probes' cost is out gives 0.
#[inline(always)]
pub fn to_ns(time: i64) -> u64 {
    ((u128::from(time.max(0) as u64) * u128::from(costs().ns_factor)) >> 32) as u64
}
