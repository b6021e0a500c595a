//! Tells whether a process has ended, so that its part of the profile can be used again.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::file::{File, Status};
use crate::linux::{self, Errno};

/// A process id in the low half, and in the high half the namespace that it belongs to. 0 if that is unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Process(pub u64);

impl Process {
    pub unsafe fn current(status: &mut Status) -> Self {
        let namespace =
            File::open(c"/proc/self/ns/pid".as_ptr().cast(), File::READ).and_then(|file| file.metadata(status));
        Self(namespace.map_or(0, |namespace| namespace.identity.1 << 32 | linux::ask(linux::GETPID) as u64))
    }

    /// Puts itself in `owner`, if that names a process which has ended.
    pub unsafe fn inherits(self, owner: &AtomicU64) -> bool {
        let last = Self(owner.load(Acquire));
        self.has_outlived(last) && owner.compare_exchange(last.0, self.0, Acquire, Relaxed).is_ok()
    }

    /// An id says nothing in another namespace.
    unsafe fn has_outlived(self, other: Self) -> bool {
        let id = other.0 as u32 as usize;
        other != self
            && other.0 >> 32 == self.0 >> 32
            && linux::call(linux::TGKILL, [id, id, 0]) == Err(Errno::NO_PROCESS)
    }
}
