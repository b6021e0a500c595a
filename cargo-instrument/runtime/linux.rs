//! System calls, made directly so that `errno` stays as the program left it.

use core::ffi::CStr;

use crate::arch;

/// A system call's number on this processor.
#[derive(Clone, Copy)]
pub struct Call(u16);

const fn numbers(x86_64: u16, aarch64: u16) -> Call {
    Call(if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 })
}

pub const READ: Call = numbers(0, 63);
const WRITE: Call = numbers(1, 64);
pub const CLOSE: Call = numbers(3, 57);
pub const MMAP: Call = numbers(9, 222);
pub const MUNMAP: Call = numbers(11, 215);
const SIGPROCMASK: Call = numbers(14, 135);
pub const PWRITE: Call = numbers(18, 68);
pub const SCHED_YIELD: Call = numbers(24, 124);
pub const MREMAP: Call = numbers(25, 216);
pub const MADVISE: Call = numbers(28, 233);
pub const GETPID: Call = numbers(39, 172);
pub const CLONE: Call = numbers(56, 220);
pub const WAIT4: Call = numbers(61, 260);
pub const FLOCK: Call = numbers(73, 32);
pub const FTRUNCATE: Call = numbers(77, 46);
pub const GETCWD: Call = numbers(79, 17);
pub const FCHMOD: Call = numbers(91, 52);
pub const GETUID: Call = numbers(102, 174);
pub const GETGID: Call = numbers(104, 176);
pub const GETEUID: Call = numbers(107, 175);
pub const GETEGID: Call = numbers(108, 177);
pub const SETSID: Call = numbers(112, 157);
pub const SIGALTSTACK: Call = numbers(131, 132);
pub const MUNLOCK: Call = numbers(150, 229);
pub const PRCTL: Call = numbers(157, 167);
#[cfg(target_arch = "x86_64")]
pub const ARCH_PRCTL: Call = Call(158);
pub const GETTID: Call = numbers(186, 178);
pub const SCHED_GETAFFINITY: Call = numbers(204, 123);
pub const CLOCK_GETTIME: Call = numbers(228, 113);
pub const EXIT_GROUP: Call = numbers(231, 94);
pub const TGKILL: Call = numbers(234, 131);
pub const OPENAT: Call = numbers(257, 56);
pub const MKDIRAT: Call = numbers(258, 34);
pub const FSTATAT: Call = numbers(262, 79);
pub const UNLINKAT: Call = numbers(263, 35);
pub const RENAMEAT: Call = numbers(264, 38);
pub const LINKAT: Call = numbers(265, 37);
pub const SYMLINKAT: Call = numbers(266, 36);
pub const FCHMODAT: Call = numbers(268, 53);
pub const FALLOCATE: Call = numbers(285, 47);
pub const PRLIMIT: Call = numbers(302, 261);
pub const RENAMEAT2: Call = numbers(316, 276);
pub const CLOSE_RANGE: Call = numbers(436, 436);

pub const CURRENT_FOLDER: usize = -100_isize as usize;
/// `PROT_READ | PROT_WRITE`.
pub const READ_AND_WRITE: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub usize);

impl Errno {
    pub const NOT_PERMITTED: Self = Self(1);
    pub const NO_ENTRY: Self = Self(2);
    pub const NO_PROCESS: Self = Self(3);
    pub const NO_MEMORY: Self = Self(12);
    pub const ACCESS: Self = Self(13);
    pub const EXISTS: Self = Self(17);
    pub const NO_DEVICE: Self = Self(19);
    pub const NOT_FOLDER: Self = Self(20);
    pub const INVALID: Self = Self(22);
    pub const TOO_BIG: Self = Self(27);
    pub const NO_SPACE: Self = Self(28);
    pub const READ_ONLY: Self = Self(30);
    pub const NAME_TOO_LONG: Self = Self(36);
}

#[inline(always)]
pub unsafe fn call<const N: usize>(call: Call, given: [usize; N]) -> Result<usize, Errno> {
    let at = |n: usize| if n < N { given[n] } else { 0 };
    match arch::syscall(call.0, [at(0), at(1), at(2), at(3), at(4), at(5)]) {
        error @ -4095..0 => Err(Errno(-error as usize)),
        result => Ok(result as usize),
    }
}

/// A call that takes nothing and cannot fail, such as `getpid`.
pub fn ask(question: Call) -> usize {
    // SAFETY: no argument is a pointer.
    unsafe { call(question, []) }.unwrap_or(0)
}

pub unsafe fn print(text: *const u8, length: usize) {
    let _ = call(WRITE, [2, text as usize, length]);
}

pub fn warn(text: &CStr) {
    // SAFETY: the pointer and length are those of a string.
    unsafe { print(text.as_ptr().cast(), text.count_bytes()) }
}

/// Blocks signals until it is dropped, so that no probe in a signal handler sees the runtime's state half updated.
pub struct SignalsBlocked(u64);

impl SignalsBlocked {
    pub fn new() -> Self {
        // The kernel ends a process that raises SIGTRAP or SIGSYS while it blocks them.
        const RAISED_BY_INSTRUCTIONS: u64 = 1 << (5 - 1) | 1 << (31 - 1);
        Self(change_signal_mask(BLOCK, !RAISED_BY_INSTRUCTIONS))
    }

    /// Has the kernel read the word at `address`, as a set of further signals to block until the drop.
    pub fn is_readable(&self, address: usize) -> bool {
        // SAFETY: the kernel checks the pointer.
        unsafe { call(SIGPROCMASK, [BLOCK, address, 0, 8]) }.is_ok()
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        change_signal_mask(SET, self.0);
    }
}

const BLOCK: usize = 0;
const SET: usize = 2;

fn change_signal_mask(how: usize, mask: u64) -> u64 {
    let mut old = 0_u64;
    // SAFETY: both pointers are to masks of the stated size.
    let _ = unsafe { call(SIGPROCMASK, [how, &raw const mask as usize, &raw mut old as usize, 8]) };
    old
}
