//! The timed calls of a throttled path, each of which stands for the untimed calls around it.

use super::{BLANKS, Timer, innermost_exact, make_exact, move_time, to_ns};
use crate::arch::TICK_FRACTION_BITS;
use crate::gates::{self, Gate, Slot};
use crate::layout::{self, item, path_flags};
use crate::linked::{costs, resolve, settings};
use crate::settings::call::{EXACT, GATED, INHERITED, LEAF, SAMPLED};
use crate::settings::timing::{SAMPLE_FACTOR, SAMPLE_WEIGHT};
use crate::shadow::Frame;
use crate::throttle::{self, OUTLIER_NS};

/// The most call sites and depths of stack from which one path's calls can pass a gate.
const GATES_OF_A_PATH: u64 = 16;

impl Timer {
    /// Takes a sample that ended at `now`. Returns an empty function that the probe should call as a blank, or 0.
    pub(super) unsafe fn end_sample(&mut self, frame: *mut Frame, now: u64) -> usize {
        let is_leaf = (*frame).state & LEAF != 0;
        let late = if is_leaf { self.leaf_start.wrapping_sub(self.leaf_opened) << TICK_FRACTION_BITS } else { 0 };
        let measured = now.wrapping_sub((*frame).start).wrapping_sub(late) as i64;
        self.pay(costs().of(is_leaf).sampled);
        let usual = self.blanks[usize::from(is_leaf)] / BLANKS;
        if self.is_blank(&*frame) {
            // One that was interrupted must not count in full.
            let blank = &mut self.blanks[usize::from(is_leaf)];
            *blank = *blank - usual + (measured.max(0) as u64).min(4 * usual + (4 << TICK_FRACTION_BITS));
            return 0;
        }
        let ns = self.scale_up(frame, measured.wrapping_sub(usual as i64));
        if (*frame).state & GATED != 0 {
            self.pay_for_gate(frame.sub(1), now);
        }
        let is_tiny = throttle::stays_tiny(&mut *(*frame).path, ns);
        if is_leaf && is_tiny {
            self.close_gate(&*frame);
        } else if (*frame).state & GATED != 0 {
            Slot::of(&*frame).open();
        }
        let wants_blank = self.random().is_multiple_of(4) && !self.is_calibrating;
        if wants_blank { resolve(settings().empty_functions[usize::from(is_leaf)]) } else { 0 }
    }

    /// Adds the calls that a sample stands for, and returns its length in nanoseconds.
    unsafe fn scale_up(&mut self, frame: *mut Frame, length: i64) -> u64 {
        let (path, mut caller, ns) = ((*frame).path, frame.sub(1), to_ns(length));
        let weight = if ns < OUTLIER_NS { SAMPLE_WEIGHT } else { 1 };
        // The estimates for throttled callers must not hold an outlier.
        while weight == 1 && (*caller).state & EXACT == 0 {
            (*caller).start = (*caller).start.wrapping_add_signed(length);
            caller = caller.sub(1);
        }
        (*path).figures.timed_calls += 1;
        move_time((*caller).path, path, length.wrapping_mul(weight as i64));
        self.add_length(&*frame, ns, weight);
        ns
    }

    /// Times these throttled frames exactly from now on, since they call a function that may take long.
    #[inline(always)]
    pub(super) unsafe fn promote(&mut self, mut frame: *mut Frame, now: u64) {
        while (*frame).state & EXACT == 0 {
            if self.is_blank(&*frame) {
                // A signal handler has interrupted it. It shares its caller's path, and must leave no length.
                make_exact(frame, INHERITED);
                frame = frame.sub(1);
                continue;
            }
            if (*frame).state & SAMPLED != 0 {
                let so_far = now.wrapping_sub((*frame).start).wrapping_sub(self.blanks[0] / BLANKS) as i64;
                if to_ns(so_far) < OUTLIER_NS {
                    move_time((*frame.sub(1)).path, (*frame).path, so_far.wrapping_mul(SAMPLE_WEIGHT as i64));
                }
            } else {
                (*frame).start = now;
            }
            (*(*frame).path).figures.timed_calls += 1;
            make_exact(frame, 0);
            frame = frame.sub(1);
        }
    }

    /// Whether a closed gate let this call through as a sample. It then counts down to the next.
    pub(super) unsafe fn passed_gate(&mut self, frame: &Frame) -> bool {
        let gate = Slot::of(frame).closed_for(frame);
        gate.inspect(|&gate| (*gate).calls_to_sample = self.calls_to_sample()).is_some()
    }

    /// At random, so that no pattern in the calls can bias the sample.
    fn calls_to_sample(&mut self) -> i64 {
        (SAMPLE_WEIGHT / 2 - 1 + self.random() % (SAMPLE_WEIGHT + 1)) as i64
    }

    pub(super) fn random(&mut self) -> u64 {
        self.seed = self.seed.wrapping_mul(u64::from(SAMPLE_FACTOR) << 3 | 5).wrapping_add(1);
        self.seed >> 40
    }

    /// Makes the next calls from this frame's place count for its path. Other callers may reach the same place, so they
    /// share the calls as they share the samples.
    pub unsafe fn close_gate(&mut self, frame: &Frame) -> Option<*mut Gate> {
        let us = u64::from(self.process) << 32 | u64::from(self.thread);
        let number = layout::parts((*frame.path).child_key).2;
        for rank in (0..GATES_OF_A_PATH).take_while(|_| gates::are_safe()) {
            let key = layout::event(item::COUNTED, frame.counter(), rank << 32 | number);
            let gate = self.tree.index.get(key).or_else(|| self.add_item(key))?.cast::<Gate>();
            if (*gate).owner != us {
                (*gate).assign(frame, us);
                (*gate).calls_to_sample = self.calls_to_sample();
            }
            if (*gate).is_for(frame) {
                (*frame.path).figures.flags |= path_flags::CALLS_ESTIMATED;
                Slot::of(frame).close(gate);
                return Some(gate);
            }
        }
        None
    }

    /// Takes out what the calls cost that a gate kept from the runtime. Most of them came before a young frame began, so
    /// that keeps its length.
    unsafe fn pay_for_gate(&mut self, caller: *mut Frame, now: u64) {
        let cost = costs().gated;
        self.pay(cost);
        move_time((*caller).path, (*innermost_exact(caller)).path, cost as i64);
        let is_young = |frame: &Frame| frame.state & EXACT == 0 || now.wrapping_sub(frame.start) < 16 * cost;
        let mut frame = caller;
        while (*frame).path != &raw mut self.root && is_young(&*frame) {
            (*frame).start = (*frame).start.wrapping_sub(cost);
            frame = frame.sub(1);
        }
    }
}
