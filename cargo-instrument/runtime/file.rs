//! Files. None stays open while the program runs, so its own descriptors keep their numbers.

use core::mem::MaybeUninit;

use crate::arch::LARGEST_PAGE;
use crate::linux::{self, CURRENT_FOLDER, Errno, READ_AND_WRITE, call};

pub struct File(pub usize);

/// A `struct stat`.
pub struct Status(MaybeUninit<[u64; 18]>);

impl Status {
    pub const fn unread() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    unsafe fn read(&mut self, folder: usize, path: *const u8, flags: usize) -> Result<Metadata, Errno> {
        let words = self.0.as_mut_ptr().cast::<u64>();
        call(linux::FSTATAT, [folder, path as usize, words as usize, flags])?;
        let (mode, owner) = match cfg!(target_arch = "x86_64") {
            true => (*words.add(3), *words.add(3) >> 32),
            false => (*words.add(2), *words.add(3)),
        };
        let (owner, size) = (owner as u32, *words.add(6));
        Ok(Metadata { identity: (*words, *words.add(1)), mode: mode as usize & 0o7777, owner, size })
    }
}

pub struct Metadata {
    /// The device and the inode.
    pub identity: (u64, u64),
    mode: usize,
    pub owner: u32,
    pub size: u64,
}

impl File {
    pub const READ: usize = 0;
    pub const UPDATE: usize = 0o2;
    const CREATE_NEW: usize = 0o302;

    pub unsafe fn open(path: *const u8, flags: usize) -> Result<Self, Errno> {
        const CLOSE_ON_EXEC: usize = 0o2000000;
        call(linux::OPENAT, [CURRENT_FOLDER, path as usize, flags | CLOSE_ON_EXEC, 0o666]).map(Self)
    }

    /// Creates a file that its owner can read and write, whatever the umask.
    pub unsafe fn create_new(path: *const u8) -> Result<Self, Errno> {
        let file = Self::open(path, Self::CREATE_NEW)?;
        if let Ok(Metadata { mode, .. }) = file.metadata(&mut Status::unread())
            && mode & 0o600 != 0o600
        {
            let _ = call(linux::FCHMOD, [file.0, mode | 0o600]);
        }
        Ok(file)
    }

    /// The caller supplies the buffer, so that a probe can keep it off the stack.
    #[inline(always)]
    pub fn metadata(&self, buffer: &mut Status) -> Result<Metadata, Errno> {
        const EMPTY_PATH: usize = 0x1000;
        // SAFETY: the path is a C string.
        unsafe { buffer.read(self.0, c"".as_ptr().cast(), EMPTY_PATH) }
    }

    pub unsafe fn read(&self, buffer: usize, length: usize) -> Result<usize, Errno> {
        call(linux::READ, [self.0, buffer, length])
    }

    pub unsafe fn write_at(&self, offset: usize, bytes: usize, length: usize) -> Result<(), Errno> {
        check_size_limit(offset + length)?;
        let mut done = 0;
        while done < length {
            match call(linux::PWRITE, [self.0, bytes + done, length - done, offset + done])? {
                0 => return Err(Errno::NO_SPACE),
                written => done += written,
            }
        }
        Ok(())
    }

    /// Writes zeros over a range, which gives it disk blocks. A store to a mapped hole raises SIGBUS when the disk is
    /// full.
    #[inline(always)]
    pub fn fill(&self, offset: usize, length: usize) -> Result<(), Errno> {
        // The kernel backs a write with one page if it fills a round range of the file, and smaller pages take it longer.
        // Larger ones come from memory that a virtual machine has often given back to its host, which is slower still.
        const BLOCK: usize = 64 << 10;
        // It is mutable only so that it takes no room in the output file.
        static mut ZEROS: [u8; BLOCK] = [0; BLOCK];
        let (mut at, end) = (offset, offset + length);
        // qemu-user with large pages maps a page only if the file holds all of it.
        let page_end = end.next_multiple_of(LARGEST_PAGE);
        check_size_limit(page_end)?;
        // SAFETY: nothing writes to the zeros.
        unsafe {
            // The writes below allocate the blocks on any file system. Where `fallocate` works, it makes them cheaper.
            let _ = call(linux::FALLOCATE, [self.0, 0, offset, page_end - offset]);
            while at < end {
                let piece = (BLOCK - at % BLOCK).min(end - at);
                match call(linux::PWRITE, [self.0, &raw const ZEROS as usize, piece, at])? {
                    0 => return Err(Errno::NO_SPACE),
                    written => at += written,
                }
            }
        }
        Ok(())
    }

    /// Lengthens the file without giving it disk blocks.
    pub fn extend_sparsely(&self, length: usize) -> Result<(), Errno> {
        check_size_limit(length)?;
        // SAFETY: no argument is a pointer.
        unsafe { call(linux::FTRUNCATE, [self.0, length]) }.map(drop)
    }

    /// Maps a range of the file over the memory at `address`.
    pub unsafe fn map_at(&self, address: usize, offset: usize, length: usize) -> Result<(), Errno> {
        const SHARED_FIXED: usize = 0x11;
        const PRIVATE_ANONYMOUS_FIXED: usize = 0x32;
        let mapped = call(linux::MMAP, [address, length, READ_AND_WRITE, SHARED_FIXED, self.0, offset]);
        if mapped.is_err() {
            // A failure can leave a hole, which the kernel would then give to the program.
            let _ = call(linux::MMAP, [address, length, READ_AND_WRITE, PRIVATE_ANONYMOUS_FIXED, usize::MAX]);
        }
        mapped.map(drop)
    }

    /// Waits for an exclusive lock. It lasts until this file is closed and every mapping made from it is gone.
    pub fn lock(&self) -> Result<(), Errno> {
        const EXCLUSIVE: usize = 2;
        // SAFETY: no argument is a pointer.
        unsafe { call(linux::FLOCK, [self.0, EXCLUSIVE]) }.map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { call(linux::CLOSE, [self.0]) };
    }
}

/// Whether anything has this name, even a dangling link.
pub unsafe fn exists(path: *const u8) -> bool {
    const NO_FOLLOW: usize = 0x100;
    Status::unread().read(CURRENT_FOLDER, path, NO_FOLLOW).is_ok()
}

/// Creates a folder that its owner can use, whatever the umask, unless it is there already.
pub unsafe fn create_folder(path: *const u8) {
    if call(linux::MKDIRAT, [CURRENT_FOLDER, path as usize, 0o777]).is_ok()
        && let Ok(Metadata { mode, .. }) = Status::unread().read(CURRENT_FOLDER, path, 0)
        && mode & 0o700 != 0o700
    {
        let _ = call(linux::FCHMODAT, [CURRENT_FOLDER, path as usize, mode | 0o700]);
    }
}

pub unsafe fn rename(from: *const u8, to: *const u8) -> Result<(), Errno> {
    call(linux::RENAMEAT, [CURRENT_FOLDER, from as usize, CURRENT_FOLDER, to as usize]).map(drop)
}

pub unsafe fn remove(path: *const u8) {
    let _ = call(linux::UNLINKAT, [CURRENT_FOLDER, path as usize]);
}

/// Growing a file past the limit would raise SIGXFSZ.
fn check_size_limit(size: usize) -> Result<(), Errno> {
    const FILE_SIZE: usize = 1;
    let mut limit = [usize::MAX; 2];
    // SAFETY: the pointer is to an `rlimit`.
    let _ = unsafe { call(linux::PRLIMIT, [0, FILE_SIZE, 0, limit.as_mut_ptr() as usize]) };
    if size > limit[0] { Err(Errno::TOO_BIG) } else { Ok(()) }
}
