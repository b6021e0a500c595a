//! What the runtime needs from AArch64.

use core::arch::asm;
use core::ops::Range;

pub const LARGEST_PAGE: usize = 64 << 10;
/// Its number in an ELF header.
pub const MACHINE: u64 = 183;
/// The counter runs at 19 MHz to 1 GHz.
pub const TICK_FRACTION_BITS: u32 = 6;
/// How far below a call's stack pointer is the one that its gate holds.
pub const BELOW_GATED_CALL: usize = 0;
/// The bytes by which a call lowers the stack pointer.
pub const PUSHED_BY_CALL: usize = 0;

/// Where C libraries keep a thread's descriptor, relative to the thread pointer.
pub const THREAD_DESCRIPTOR: Range<isize> = -0x800..0;

/// The return address of a function that was just entered with this stack pointer.
#[inline(always)]
pub unsafe fn return_address(_stack: usize, link_register: usize) -> usize {
    link_register
}

/// Whether a function's return address is still on the stack. `stack` runs from the current stack pointer up to the
/// one at that function's entry. A function that calls another stores the address somewhere in its frame, perhaps with
/// a pointer authentication code in the upper bits.
#[inline(always)]
pub unsafe fn holds_return_address(stack: Range<usize>, address: usize) -> bool {
    const SIGNATURE_BITS: u32 = 25;
    let mut words = (stack.start / 8..stack.end / 8).map(|word| ((word * 8) as *const usize).read_volatile());
    words.any(|word| (word ^ address) << SIGNATURE_BITS == 0)
}

#[inline(always)]
pub unsafe fn syscall(number: u16, arguments: [usize; 6]) -> isize {
    let result;
    asm!(
        "svc 0",
        in("x8") number as usize,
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
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer
}

#[inline(always)]
pub fn ticks_in_a_few_microseconds() -> u64 {
    let per_second: u64;
    // SAFETY: Linux lets every program read the counter's frequency.
    unsafe { asm!("mrs {}, cntfrq_el0", out(reg) per_second, options(nostack, nomem, preserves_flags)) };
    per_second >> 18
}

#[inline(always)]
pub fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets every program read the virtual counter.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, nomem, preserves_flags)) };
    ticks
}

#[inline(always)]
pub unsafe fn ticks_at_leaf_exit(_stack: usize) -> u64 {
    ticks()
}

/// The size of the SVE registers, or 0 without SVE.
pub fn vector_state_size() -> u32 {
    const PRCTL: u16 = 167;
    const PR_SVE_GET_VL: usize = 51;
    // SAFETY: the call takes no pointer.
    let length = unsafe { syscall(PRCTL, [PR_SVE_GET_VL, 0, 0, 0, 0, 0]) };
    // There are 32 vectors, and 16 predicates of an eighth of a vector each.
    u32::try_from(length).map_or(0, |length| (length & 0xffff) * 34)
}
