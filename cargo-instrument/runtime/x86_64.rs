//! What the runtime needs from x86-64.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count, _rdtsc};
use core::ops::Range;

pub const LARGEST_PAGE: usize = 4096;
/// Its number in an ELF header.
pub const MACHINE: u64 = 62;
pub const TICK_FRACTION_BITS: u32 = crate::settings::timing::X86_FRACTION_BITS;
/// How far below a call's stack pointer is the one that its gate holds.
pub const BELOW_GATED_CALL: usize = crate::settings::timing::X86_SITE as usize;
/// The bytes by which a call lowers the stack pointer.
pub const PUSHED_BY_CALL: usize = 8;

/// Where C libraries keep a thread's descriptor, relative to the thread pointer.
pub const THREAD_DESCRIPTOR: Range<isize> = 0..0x400;

/// The return address of a function that was just entered with this stack pointer.
#[inline(always)]
pub unsafe fn return_address(stack: usize, _link_register: usize) -> usize {
    *(stack as *const usize)
}

/// Whether a function's return address is still on the stack. `stack` runs from the current stack pointer up to the
/// one at that function's entry.
#[inline(always)]
pub unsafe fn holds_return_address(stack: Range<usize>, address: usize) -> bool {
    (stack.end as *const usize).read_volatile() == address
}

#[inline(always)]
pub unsafe fn syscall(number: u16, arguments: [usize; 6]) -> isize {
    let result;
    asm!(
        "syscall",
        inlateout("rax") number as isize => result,
        in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
        in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
        lateout("rcx") _, lateout("r11") _,
        options(nostack),
    );
    result
}

#[inline(always)]
pub unsafe fn thread_pointer() -> usize {
    let pointer;
    asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags));
    pointer
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer
}

/// The counter runs at the processor's nominal rate, of 1 to 5 GHz.
#[inline(always)]
pub fn ticks_in_a_few_microseconds() -> u64 {
    8192
}

#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _rdtsc() }
}

/// For a sample, the exit probe of a leaf reads the counter before all else, and leaves the reading on the stack.
#[inline(always)]
pub unsafe fn ticks_at_leaf_exit(stack: usize) -> u64 {
    ((stack - BELOW_GATED_CALL) as *const u64).read_unaligned()
}

/// The size of an `xsave` area up to the last AVX-512 register, or 0 without `xsave`.
pub fn vector_state_size() -> u32 {
    const OSXSAVE: u32 = 1 << 27;
    const END_OF_ZMM_STATE: u32 = 2688;
    if __cpuid(1).ecx & OSXSAVE == 0 { 0 } else { __cpuid_count(0xd, 0).ebx.min(END_OF_ZMM_STATE) }
}
