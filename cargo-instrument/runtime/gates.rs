//! Lets the calls of a throttled leaf pass without reaching the runtime.
//!
//! A leaf calls nothing that has probes, so its untimed calls need no frame. A gate stands for the calls that have one
//! return address and one stack pointer. No two threads can have the same stack pointer, so the probe counts them in
//! the gate, and needs no lock. Only `fork` makes a second such stack, and it wipes the table that leads to the gates.

use core::mem::offset_of;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::linked::{resolve, settings};
use crate::settings::gate;
use crate::settings::timing::{GATE_BITS, GATES, SAMPLE_FACTOR};
use crate::shadow::Frame;
use crate::{arch, layout, linux};

/// An item of kind [`layout::item::COUNTED`].
#[repr(C)]
pub struct Gate {
    key: u64,
    calls: u64,
    /// The stack pointer as the probe has it.
    stack: usize,
    return_address: usize,
    /// The call that takes it below 0 is a sample, and is not counted here.
    pub calls_to_sample: i64,
    /// The process and the thread whose stack it is.
    pub owner: u64,
}

const _: () = {
    assert!(offset_of!(Gate, calls) == gate::CALLS as usize);
    assert!(offset_of!(Gate, stack) == gate::STACK as usize);
    assert!(offset_of!(Gate, return_address) == gate::RETURN_ADDRESS as usize);
    assert!(offset_of!(Gate, calls_to_sample) == gate::CALLS_TO_SAMPLE as usize);
    assert!(size_of::<Gate>() == 8 * (1 + layout::COUNTED_WORDS));
};

static ARE_SAFE: AtomicBool = AtomicBool::new(false);

pub unsafe fn prepare() {
    const WIPE_ON_FORK: usize = 18;
    let length = 8 * ((1 << GATE_BITS) + settings().functions as usize + 2);
    let wiped = linux::call(linux::MADVISE, [resolve(settings().timing) + GATES as usize, length, WIPE_ON_FORK]);
    ARE_SAFE.store(wiped.is_ok(), Relaxed);
}

pub fn are_safe() -> bool {
    ARE_SAFE.load(Relaxed)
}

impl Gate {
    pub fn is_for(&self, frame: &Frame) -> bool {
        self.stack == frame.stack - arch::BELOW_GATED_CALL && self.return_address == frame.return_address
    }

    pub fn assign(&mut self, frame: &Frame, owner: u64) {
        (self.stack, self.return_address) = (frame.stack - arch::BELOW_GATED_CALL, frame.return_address);
        self.owner = owner;
    }
}

/// Where the probe looks for the gate of a frame's call. Several may have the same slot, and the last to close has it.
pub struct Slot(&'static AtomicPtr<Gate>);

impl Slot {
    pub unsafe fn of(frame: &Frame) -> Self {
        let sum = frame.return_address.wrapping_add(frame.stack - arch::BELOW_GATED_CALL) as u32;
        let index = frame.counter() as usize + (sum.wrapping_mul(SAMPLE_FACTOR) >> (u32::BITS - GATE_BITS)) as usize;
        Self(&*((resolve(settings().timing) + GATES as usize) as *const AtomicPtr<Gate>).add(index))
    }

    /// The gate that is closed for this frame's call.
    pub unsafe fn closed_for(&self, frame: &Frame) -> Option<*mut Gate> {
        Some(self.0.load(Acquire)).filter(|gate| gate.as_ref().is_some_and(|gate| gate.is_for(frame)))
    }

    pub fn close(&self, gate: *mut Gate) {
        if self.0.load(Relaxed) != gate {
            self.0.store(gate, Release);
        }
    }

    pub fn open(&self) {
        self.0.store(null_mut(), Relaxed);
    }
}
