//! What the runtime needs from AArch64.

use core::arch::asm;
use core::ops::Range;

use crate::linux::Call;

/// Where C libraries keep a thread's descriptor, relative to the thread pointer.
pub const THREAD_DESCRIPTOR: Range<isize> = -0x800..0;

/// Whether the stack pointer at a function's entry points at the return address.
pub const RETURN_ADDRESS_ON_STACK: bool = false;

#[inline(always)]
pub unsafe fn syscall(call: Call, arguments: [usize; 6]) -> isize {
    let result;
    asm!(
        "svc 0",
        in("x8") call.aarch64 as usize,
        inlateout("x0") arguments[0] as isize => result,
        in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
        in("x4") arguments[4], in("x5") arguments[5],
        options(nostack),
    );
    result
}

#[inline(always)]
pub unsafe fn thread_pointer() -> usize {
    let pointer;
    asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
    pointer
}

#[inline(always)]
pub fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets every program read the virtual counter.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, nomem, preserves_flags)) };
    ticks
}

/// The size of the SVE registers, or 0 without SVE.
pub fn vector_state_size() -> u32 {
    const PR_SVE_GET_VL: usize = 51;
    // SAFETY: the call takes no pointer.
    let length = unsafe { crate::linux::call(crate::linux::PRCTL, [PR_SVE_GET_VL]) };
    // There are 32 vectors, and 16 predicates of an eighth of a vector each.
    length.map_or(0, |length| (length as u32 & 0xffff) * 34)
}
