//! The variables that the rewriter fills in, or that the probes it emits read. It finds each by its section.

use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicU32};

use crate::settings::{Costs, RelativePointer, STACK_REGIONS, Settings};

#[used]
#[unsafe(link_section = ".data.settings")]
static mut SETTINGS: MaybeUninit<Settings> = MaybeUninit::zeroed();

/// The counters that each region of stack uses, or null before its first call.
#[used]
#[unsafe(link_section = ".bss.shards")]
pub static SHARDS: [AtomicPtr<u64>; STACK_REGIONS] = [const { AtomicPtr::new(null_mut()) }; STACK_REGIONS];

/// Not 0 once hooks may be called.
#[used]
#[unsafe(link_section = ".bss.ready")]
pub static READY: AtomicU32 = AtomicU32::new(0);

/// The bytes of stack that saving all vector state takes, or 0 if the processor has only the baseline's.
#[used]
#[unsafe(link_section = ".bss.vector_state")]
pub static VECTOR_STATE: AtomicU32 = AtomicU32::new(0);

pub fn settings() -> &'static Settings {
    // SAFETY: the rewriter initialised them, and nothing writes to them.
    unsafe { &*(&raw const SETTINGS).cast() }
}

/// Under `time`. They are 0 until they have been measured.
#[inline(always)]
pub fn costs() -> &'static Costs {
    // SAFETY: the rewriter set zeroed memory aside for them.
    unsafe { &*(resolve(settings().timing) as *const Costs) }
}

pub unsafe fn costs_mut() -> &'static mut Costs {
    &mut *(resolve(settings().timing) as *mut Costs)
}

/// Whether a return to this address soon passes a checkpoint. The address may be signed in its upper bits.
pub fn is_return_site(address: usize) -> bool {
    const SIGNATURE_BITS: u32 = 25;
    let distance = (&raw const SETTINGS as usize).wrapping_sub(address) << SIGNATURE_BITS >> SIGNATURE_BITS;
    let (first, count) = (resolve(settings().return_sites) as *const u32, settings().return_site_count as usize);
    // SAFETY: the rewriter wrote that many.
    let sites = unsafe { core::slice::from_raw_parts(first, count) };
    u32::try_from(distance).is_ok_and(|distance| sites.binary_search(&distance).is_ok())
}

/// The address that a field of [`Settings`] refers to.
pub fn resolve(pointer: RelativePointer) -> usize {
    (&raw const SETTINGS as usize).wrapping_add(pointer.0 as usize)
}
