//! Reads the auxiliary vector, in which the kernel tells a process how it was started.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::file::File;
use crate::linux;

const AT_SECURE: usize = 23;
/// Points to random bytes on the first thread's stack, above all of its frames.
const AT_RANDOM: usize = 25;

static FIRST_STACK_TOP: AtomicUsize = AtomicUsize::new(0);

/// An address near the top of the first thread's stack, or 0 if it is unknown.
pub fn first_stack_top() -> usize {
    FIRST_STACK_TOP.load(Relaxed)
}

/// Reads the vector, and returns whether the process has privileges that the user who started it lacks.
/// `environment` is the array that the kernel put on the stack, or null. Only one thread may call this.
pub unsafe fn read(environment: *const usize) -> bool {
    let vector = if environment.is_null() { from_proc() } else { after(environment) };
    if vector.is_null() {
        // The kernel makes such a process undumpable, which also closes its files in /proc to it.
        const GET_DUMPABLE: usize = 3;
        return linux::call(linux::PRCTL, [GET_DUMPABLE]) != Ok(1)
            || linux::ask(linux::GETUID) != linux::ask(linux::GETEUID)
            || linux::ask(linux::GETGID) != linux::ask(linux::GETEGID);
    }
    FIRST_STACK_TOP.store(value(vector, AT_RANDOM), Relaxed);
    value(vector, AT_SECURE) != 0
}

/// The vector follows the environment. That has more than one null once a variable was removed, as the loader does
/// for a privileged process, so this looks for the first word that is too small for a pointer.
unsafe fn after(mut word: *const usize) -> *const usize {
    while !(1..4096).contains(&*word) {
        word = word.add(1);
    }
    word
}

unsafe fn from_proc() -> *const usize {
    const WORDS: usize = 128;
    // The last two words stay 0, which ends the vector.
    static mut VECTOR: [usize; WORDS + 2] = [0; WORDS + 2];
    let vector = (&raw mut VECTOR).cast::<usize>();
    let file = File::open(c"/proc/self/auxv".as_ptr().cast(), File::READ);
    match file.and_then(|file| file.read(vector as usize, WORDS * size_of::<usize>())) {
        Ok(1..) => vector,
        _ => core::ptr::null(),
    }
}

unsafe fn value(mut entry: *const usize, kind: usize) -> usize {
    while *entry != 0 {
        if *entry == kind {
            return *entry.add(1);
        }
        entry = entry.add(2);
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_is_found_behind_an_environment_with_gaps() {
        let stack = [0x7ffc_1000, 0, 0x7ffc_2000, 0, 0, 6, AT_SECURE, AT_SECURE, 1, 0, 0];
        // SAFETY: the words hold a whole vector.
        unsafe { assert_eq!([AT_SECURE, AT_RANDOM].map(|kind| value(after(stack.as_ptr()), kind)), [1, 0]) };
    }
}
