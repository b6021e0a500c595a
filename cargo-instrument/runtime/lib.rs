//! The code that is injected into native programs. It has no libc, no allocator and no relocations, because it can
//! run before any of them is ready, and inside signal handlers.
//!
//! The build compiles it to one object file for each instruction set, and the rewriter links that into its output.
//! It must not panic or copy large values: either would need a symbol that the object file does not define.

#![cfg_attr(not(test), no_std)]
// On other hosts the workspace builds it as an empty crate.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![no_builtins]
// Nearly every line reads memory that the kernel or the rewriter laid out. Each function states what it relies on.
#![allow(unsafe_op_in_unsafe_fn)]

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod auxiliary;
mod calibration;
mod chunks;
mod clock;
mod copier;
mod creation;
mod draft;
mod file;
mod gates;
mod index;
#[path = "../src/formats/profile/layout.rs"]
pub mod layout;
mod linked;
mod linux;
mod marks;
mod memory;
#[cfg(target_arch = "x86_64")]
mod own_shards;
mod path;
mod probes;
mod process;
mod profile;
mod recorder;
pub mod settings;
mod shadow;
mod shared;
mod stack;
mod threads;
mod throttle;
mod timer;
mod track;
mod tree;
mod writer;

use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Relaxed, Release};

use linked::{READY, SHARDS, VECTOR_STATE, settings};
use settings::{STACK_REGIONS, chunk_use};

/// Creates the profile, when the program or library starts.
///
/// # Safety
/// The arguments are those that glibc gives an initialiser: `argc`, the `argv` that the kernel laid out, and the
/// current environment. Each pointer may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_start(count: u32, arguments: *const usize, environment: *const *const u8) {
    VECTOR_STATE.store(arch::vector_state_size(), Relaxed);
    let initial = if arguments.is_null() { null() } else { arguments.add(count as usize + 1) };
    creation::open_once(initial, environment);
    #[cfg(target_arch = "x86_64")]
    if settings().has_own_shards != 0 {
        own_shards::claim();
    }
}

/// Gives this thread a shard of its own. A probe can get here before [`__instrument_start`].
///
/// # Safety
/// The thread has a thread pointer, and nothing else in the process uses `gs`.
#[cfg(target_arch = "x86_64")]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_claim() {
    creation::open_once(null(), null());
    own_shards::claim();
}

/// Turns hooks and tracing on, when relocation is done and threads have their storage.
///
/// # Safety
/// The loader or the C library calls it, one thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __instrument_ready() {
    let records = settings().chunk_use != chunk_use::NONE;
    if READY.load(Relaxed) != 0 || (records && profile::header().is_null()) {
        return;
    }
    VECTOR_STATE.store(arch::vector_state_size(), Relaxed);
    calibration::prepare();
    READY.store(1, Release);
    if records {
        calibration::measure();
    }
}

/// Gives a region of stack its counters. A probe can get here before [`__instrument_start`], as in an ifunc resolver.
#[unsafe(no_mangle)]
pub extern "C" fn __instrument_attach(region: usize) -> *mut u64 {
    // SAFETY: both may be null.
    unsafe { creation::open_once(null(), null()) };
    let shard = profile::next_shard();
    SHARDS[region % STACK_REGIONS].store(shard, Release);
    shard
}

/// Marks this thread as inside a hook, and returns the flag that the probe clears afterwards. Returns null if the
/// thread is in a hook already.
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
#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
