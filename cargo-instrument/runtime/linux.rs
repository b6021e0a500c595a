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
const CLOSE: Call = numbers(3, 57);
const MMAP: Call = numbers(9, 222);
const SIGPROCMASK: Call = numbers(14, 135);
const PWRITE: Call = numbers(18, 68);
pub const SCHED_YIELD: Call = numbers(24, 124);
pub const MREMAP: Call = numbers(25, 216);
pub const MADVISE: Call = numbers(28, 233);
pub const GETPID: Call = numbers(39, 172);
const FTRUNCATE: Call = numbers(77, 46);
pub const GETCWD: Call = numbers(79, 17);
pub const GETUID: Call = numbers(102, 174);
pub const GETGID: Call = numbers(104, 176);
pub const GETEUID: Call = numbers(107, 175);
pub const GETEGID: Call = numbers(108, 177);
pub const SIGALTSTACK: Call = numbers(131, 132);
pub const PRCTL: Call = numbers(157, 167);
pub const GETTID: Call = numbers(186, 178);
pub const SCHED_GETAFFINITY: Call = numbers(204, 123);
pub const CLOCK_GETTIME: Call = numbers(228, 113);
pub const TGKILL: Call = numbers(234, 131);
const OPENAT: Call = numbers(257, 56);
pub const MKDIRAT: Call = numbers(258, 34);
pub const UNLINKAT: Call = numbers(263, 35);
const FALLOCATE: Call = numbers(285, 47);
const PRLIMIT: Call = numbers(302, 261);

pub const CURRENT_FOLDER: usize = -100_isize as usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub usize);

impl Errno {
    pub const NOT_PERMITTED: Self = Self(1);
    pub const NO_ENTRY: Self = Self(2);
    pub const NO_PROCESS: Self = Self(3);
    pub const ACCESS: Self = Self(13);
    pub const FAULT: Self = Self(14);
    pub const EXISTS: Self = Self(17);
    pub const NOT_FOLDER: Self = Self(20);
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

const READ_AND_WRITE: usize = 3;

/// Zeroed memory, which takes no room until it is touched.
pub fn allocate(length: usize) -> Result<usize, Errno> {
    const PRIVATE_ANONYMOUS_UNRESERVED: usize = 0x4022;
    // SAFETY: the kernel chooses the address.
    unsafe { call(MMAP, [0, length, READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, usize::MAX]) }
}

/// Blocks signals until it is dropped, so that no probe in a signal handler sees the runtime's state half updated.
pub struct SignalsBlocked(u64);

impl SignalsBlocked {
    pub fn new() -> Self {
        // The kernel ends a process that raises SIGTRAP or SIGSYS while it blocks them.
        const RAISED_BY_INSTRUCTIONS: u64 = 1 << (5 - 1) | 1 << (31 - 1);
        Self(change_signal_mask(BLOCK, !RAISED_BY_INSTRUCTIONS))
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

/// An open file. None stays open while the program runs, so its own descriptors keep their numbers.
pub struct File(pub usize);

impl File {
    pub const READ: usize = 0;
    pub const UPDATE: usize = 0o2;
    pub const CREATE_NEW: usize = 0o302;

    pub unsafe fn open(path: *const u8, flags: usize) -> Result<Self, Errno> {
        const CLOSE_ON_EXEC: usize = 0o2000000;
        call(OPENAT, [CURRENT_FOLDER, path as usize, flags | CLOSE_ON_EXEC, 0o666]).map(Self)
    }

    pub unsafe fn write_at(&self, offset: usize, bytes: usize, length: usize) -> Result<(), Errno> {
        check_size_limit(offset + length)?;
        let mut done = 0;
        while done < length {
            match call(PWRITE, [self.0, bytes + done, length - done, offset + done])? {
                0 => return Err(Errno::NO_SPACE),
                written => done += written,
            }
        }
        Ok(())
    }

    /// Gives a range its disk blocks. A store to a mapped hole raises SIGBUS when the disk is full.
    pub fn fill(&self, offset: usize, length: usize) -> Result<(), Errno> {
        const STEP: usize = 1 << 20;
        static mut ZEROS: [u8; STEP] = [0; STEP];
        check_size_limit(offset + length)?;
        // The writes below allocate the blocks on any file system. Where `fallocate` works, it makes them cheaper.
        // SAFETY: no argument is a pointer.
        let _ = unsafe { call(FALLOCATE, [self.0, 0, offset, length]) };
        let mut done = 0;
        while done < length {
            // SAFETY: nothing writes to the zeros, which are mutable only so that they take no room in the file.
            unsafe { self.write_at(offset + done, &raw const ZEROS as usize, STEP.min(length - done))? };
            done += STEP;
        }
        Ok(())
    }

    /// Maps `length` bytes of a file that holds `size` so far.
    pub fn map_shared(&self, length: usize, size: usize) -> Result<usize, Errno> {
        const SHARED: usize = 1;
        // qemu-user with large pages maps nothing past the file's end, so the file is extended while it is mapped.
        let stretch = cfg!(target_arch = "aarch64") && length > size && check_size_limit(length).is_ok();
        // SAFETY: the kernel chooses the address, and no other argument is a pointer.
        unsafe {
            let stretched = stretch && call(FTRUNCATE, [self.0, length]).is_ok();
            let mapped = call(MMAP, [0, length, READ_AND_WRITE, SHARED, self.0]);
            if stretched {
                call(FTRUNCATE, [self.0, size])?;
            }
            mapped
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { call(CLOSE, [self.0]) };
    }
}

/// Growing a file past the limit would raise SIGXFSZ.
fn check_size_limit(size: usize) -> Result<(), Errno> {
    const FILE_SIZE: usize = 1;
    let mut limit = [usize::MAX; 2];
    // SAFETY: the pointer is to an `rlimit`.
    let _ = unsafe { call(PRLIMIT, [0, FILE_SIZE, 0, limit.as_mut_ptr() as usize]) };
    if size > limit[0] { Err(Errno::TOO_BIG) } else { Ok(()) }
}
