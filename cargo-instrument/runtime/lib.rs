//! The code that is injected into native programs. It has no libc, no allocator and no relocations, because it can
//! run before any of them is ready, and inside signal handlers.
//!
//! The build compiles it to one object file for each instruction set, and the rewriter links that into its output.
//! It must not panic or copy large values: either would need a symbol that the object file does not define.

#![no_std]
#![no_builtins]
// Nearly every line reads memory that the kernel or the rewriter laid out. Each function states what it relies on.
#![allow(unsafe_op_in_unsafe_fn)]

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod clock;
mod lane;
#[path = "../src/formats/profile/layout.rs"]
pub mod layout;
mod linux;
mod path;
mod profile;
pub mod settings;
mod threads;
mod trace;

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use settings::{STACK_REGIONS, Settings};

// The rewriter finds these four by their sections.

/// Filled in by the rewriter.
#[used]
#[unsafe(link_section = ".data.settings")]
static mut SETTINGS: core::mem::MaybeUninit<Settings> = core::mem::MaybeUninit::zeroed();

/// The counters that each region of stack uses, or null before its first call.
#[used]
#[unsafe(link_section = ".bss.shards")]
static SHARDS: [AtomicPtr<u64>; STACK_REGIONS] = [const { AtomicPtr::new(null_mut()) }; STACK_REGIONS];

/// Not 0 once hooks may be called.
#[used]
#[unsafe(link_section = ".bss.ready")]
static READY: AtomicU32 = AtomicU32::new(0);

/// The bytes of stack that saving all vector state takes, or 0 if the processor has only the baseline's.
#[used]
#[unsafe(link_section = ".bss.vector_state")]
static VECTOR_STATE: AtomicU32 = AtomicU32::new(0);

fn settings() -> &'static Settings {
    // SAFETY: the rewriter initialised them, and nothing writes to them.
    unsafe { &*(&raw const SETTINGS).cast() }
}

/// The address that a [`Settings`] field gives as a distance from the settings.
fn placed(distance: u64) -> usize {
    (&raw const SETTINGS as usize).wrapping_add(distance as usize)
}

/// Creates the profile, when the program or library starts.
///
/// # Safety
/// `environment` is null, or a null-terminated array of C strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_start(environment: *const *const u8) {
    VECTOR_STATE.store(arch::vector_state_size(), Relaxed);
    profile::open_once(environment);
}

/// Turns hooks and tracing on, when relocation is done and threads have their storage.
///
/// # Safety
/// The loader or the C library calls it, one thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_ready() {
    let tracing = settings().header.chunk_size != 0;
    if READY.load(Relaxed) != 0 || (tracing && profile::header().is_null()) || !threads::create_table() {
        return;
    }
    VECTOR_STATE.store(arch::vector_state_size(), Relaxed);
    READY.store(1, Release);
    if tracing {
        trace::calibrate();
    }
}

/// Gives a region of stack its counters. A probe can get here before [`__instrument_start`], as in an ifunc resolver.
#[unsafe(no_mangle)]
pub extern "C" fn __instrument_attach(region: usize) -> *mut u64 {
    // SAFETY: a null environment is allowed.
    unsafe { profile::open_once(core::ptr::null()) };
    let shard = profile::next_shard();
    SHARDS[region % STACK_REGIONS].store(shard, Release);
    shard
}

/// Marks this thread as inside a hook, and returns the word to clear afterwards. Null if it is in one already.
///
/// # Safety
/// [`READY`] is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_guard() -> *mut u32 {
    let thread = threads::current();
    if thread.is_null() || (*thread).in_hook != 0 {
        return null_mut();
    }
    (*thread).in_hook = 1;
    &raw mut (*thread).in_hook
}

/// Nothing calls it, but the compiler asks for one.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
