//! Tells which addresses are on a thread's own stack. That stays mapped while the thread lives, whereas a coroutine's
//! stack may be freed while frames on it are still open.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::linux::{self, SignalsBlocked};
use crate::settings::SMALLEST_PAGE;

/// The part of a thread's own stack that is known so far.
#[repr(C)]
pub struct OwnStack {
    pub low: AtomicUsize,
    pub high: AtomicUsize,
    /// Whether the page below `low` is the stack's guard.
    is_whole: AtomicBool,
}

impl OwnStack {
    /// Starts again from an address at the stack's top, or from 0 if none is known.
    pub fn reset(&self, top: usize) {
        self.low.store(top, Relaxed);
        self.high.store(top, Relaxed);
        self.is_whole.store(false, Relaxed);
    }

    #[inline(always)]
    pub fn contains(&self, address: usize) -> bool {
        address < self.high.load(Relaxed) && (address >= self.low.load(Relaxed) || self.reaches(address))
    }

    /// Whether the word at `address` can be read by code whose stack pointer is `stack`.
    #[inline(always)]
    pub fn can_read(&self, address: usize, stack: usize) -> bool {
        address ^ stack < SMALLEST_PAGE || self.contains(address)
    }

    /// Extends the known part down to `address`, unless a page on the way cannot be read.
    #[cold]
    #[inline(never)]
    fn reaches(&self, address: usize) -> bool {
        /// An address that is farther down is taken to be on another stack, without a try.
        const REACH: usize = 4 << 20;
        if self.is_whole.load(Relaxed) || self.low.load(Relaxed).saturating_sub(address) > REACH {
            return false;
        }
        let blocked = SignalsBlocked::new();
        while address < self.low.load(Relaxed) {
            let page = (self.low.load(Relaxed) - 1) & !(SMALLEST_PAGE - 1);
            if !blocked.is_readable(page.max(address)) {
                self.is_whole.store(true, Relaxed);
                return false;
            }
            self.low.store(page, Relaxed);
        }
        true
    }
}

/// False if we are on the alternate signal stack and `address` is not.
pub fn on_this_stack(address: usize) -> bool {
    const ON_STACK: usize = 1;
    let mut alternate = [0_usize; 3];
    // SAFETY: the pointer is to a `stack_t`.
    let _ = unsafe { linux::call(linux::SIGALTSTACK, [0, alternate.as_mut_ptr() as usize]) };
    let [start, flags, size] = alternate;
    flags & ON_STACK == 0 || address.wrapping_sub(start) < size
}
