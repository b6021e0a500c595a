//! Gets a profile onto a file system that has no shared mappings, such as FUSE with `direct_io`.
//!
//! The program counts into a temporary file, and the profile's name is a link to that. A detached process waits until
//! the last mapping of the file is gone, and then replaces the link with a copy. So the profile can be read at every
//! moment, and is exact however the program and its children end.

use crate::file::{self, File};
use crate::linux::{self, Errno, call};
use crate::memory;
use crate::path::Path;

/// Starts the copier. `live` is the temporary file, which was locked before it was mapped. `unmap` removes those
/// mappings from the copier, which would otherwise wait for itself. Signals must be blocked.
pub unsafe fn start(live: &Path, draft: &Path, profile: &Path, unmap: impl FnOnce()) -> Result<(), Errno> {
    const GET_CHILD_SUBREAPER: usize = 37;
    const WAIT_FOR_ANY_KIND: usize = 0x4000_0000;
    let mut is_reaper = 0_u32;
    let _ = call(linux::PRCTL, [GET_CHILD_SUBREAPER, &raw mut is_reaper as usize]);
    if is_reaper != 0 || linux::ask(linux::GETPID) == 1 {
        // The program would adopt the copier, and might then wait for it for ever.
        return Err(Errno::NOT_PERMITTED);
    }
    // With no flags this is a `fork` whose child sends no SIGCHLD. That child ends at once, and orphans the copier.
    let child = call(linux::CLONE, [])?;
    if child != 0 {
        let mut status = 0_u32;
        call(linux::WAIT4, [child, &raw mut status as usize, WAIT_FOR_ANY_KIND])?;
        return if status == 0 { Ok(()) } else { Err(Errno::NO_MEMORY) };
    }
    linux::ask(linux::SETSID);
    let forked = call(linux::CLONE, []);
    if forked == Ok(0) {
        unmap();
        close_all_files();
        let _ = copy_when_unmapped(live, draft, profile);
    }
    loop {
        let _ = call(linux::EXIT_GROUP, [usize::from(forked.is_err())]);
    }
}

/// The program's pipes and sockets must close when the program closes them.
unsafe fn close_all_files() {
    if call(linux::CLOSE_RANGE, [0, u32::MAX as usize]).is_err() {
        (0..1 << 16).for_each(|descriptor| drop(File(descriptor)));
    }
}

unsafe fn copy_when_unmapped(live: &Path, draft: &Path, profile: &Path) -> Result<(), Errno> {
    const BUFFER: usize = 1 << 20;
    let source = File::open(live.as_ptr(), File::READ)?;
    source.lock()?;
    let copy = match File::open(draft.as_ptr(), File::UPDATE) {
        // The folder was removed, and the link with it.
        Err(Errno::NO_ENTRY) => {
            file::remove(live.as_ptr());
            return Ok(());
        }
        copy => copy?,
    };
    let (buffer, mut done) = (memory::allocate(BUFFER, 8)?, 0);
    while let length @ 1.. = source.read(buffer, BUFFER)? {
        copy.write_at(done, buffer, length)?;
        done += length;
    }
    drop(copy);
    file::rename(draft.as_ptr(), profile.as_ptr())?;
    file::remove(live.as_ptr());
    Ok(())
}
