//! The marks, which tell the exit probe of a leaf whether any leaf has a frame in its region of stack.
//!
//! Several threads may have stacks with the same mark, so it is a count that changes under a lock. Two locks would be a
//! tenth of a timed call. So a writer may claim one mark, and its fast path then sets a byte there with a plain store.

use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32};

use crate::linked::{resolve, settings};
use crate::settings::call;
use crate::settings::timing::{CLAIMED_BYTE, CLAIMS, MARK_SHIFT, MARKS, USUAL_MARK};
use crate::shadow::Frame;

/// The address of a mark. Zeroed memory is a claim to none.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Mark(usize);

fn first() -> usize {
    resolve(settings().timing) + MARKS as usize
}

impl Mark {
    #[inline(always)]
    fn of(frame: &Frame) -> Self {
        Self(first() + size_of::<u32>() * usize::from((frame.stack >> MARK_SHIFT) as u16))
    }

    unsafe fn claimed_byte(self) -> &'static AtomicU8 {
        AtomicU8::from_ptr((self.0 + CLAIMED_BYTE as usize) as *mut u8)
    }

    /// Where it is noted that a writer has claimed it.
    unsafe fn claim_bit(self) -> (&'static AtomicU8, u8) {
        let index = (self.0 - first()) / size_of::<u32>();
        (AtomicU8::from_ptr((resolve(settings().timing) + CLAIMS as usize + index / 8) as *mut u8), 1 << (index % 8))
    }

    /// Moves a writer's claim to the mark of this frame, unless another has that, or a frame needs the present one.
    pub unsafe fn follow(&mut self, frame: &Frame) {
        let (old, new) = (*self, Self::of(frame));
        if old == new || (old.0 != 0 && old.claimed_byte().load(Relaxed) != 0) {
            return;
        }
        let (claims, bit) = new.claim_bit();
        if claims.load(Relaxed) & bit == 0 && claims.fetch_or(bit, AcqRel) & bit == 0 {
            (&raw mut *self).write_volatile(new);
            if old.0 != 0 {
                let (claims, bit) = old.claim_bit();
                claims.fetch_and(!bit, Release);
            }
        }
    }
}

/// Adds a frame to its mark, if it is a leaf's.
#[inline(always)]
pub unsafe fn add(frame: &Frame) {
    count(frame, 1);
}

#[inline(always)]
pub unsafe fn remove(frame: &Frame) {
    if frame.state & call::IN_CLAIMED_BYTE != 0 {
        Mark::of(frame).claimed_byte().store(0, Relaxed);
    } else {
        count(frame, -1);
    }
}

#[inline(always)]
unsafe fn count(frame: &Frame, step: i32) {
    let weight = if frame.state & call::SAMPLED != 0 { 1 } else { USUAL_MARK };
    if frame.state & call::LEAF != 0 {
        AtomicU32::from_ptr(Mark::of(frame).0 as *mut u32).fetch_add(weight.wrapping_mul(step as u32), Relaxed);
    }
}
