//! Creates the profile, once, when the program or library starts.

use core::ffi::CStr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::file::{self, File};
use crate::layout::Header;
use crate::linked::{resolve, settings};
use crate::linux::{self, CURRENT_FOLDER, Errno, SignalsBlocked};
use crate::path::Path;
use crate::settings::chunk_use;
use crate::{auxiliary, clock, copier, draft, profile, shared};

const UNOPENED: u32 = 0;
const OPENING: u32 = 1;
const SETTLED: u32 = 2;

static STATE: AtomicU32 = AtomicU32::new(UNOPENED);

/// What is too large for a probe's stack. It is written only while [`STATE`] is `OPENING`.
struct Workspace {
    header: Header,
    path: Path,
    draft: Path,
    /// The file that is mapped in place of one that cannot be, and its draft. Before that, scratch space for a name.
    live: Path,
    live_draft: Path,
    message: Path,
}

// SAFETY: every field is made of numbers.
static mut WORKSPACE: Workspace = unsafe { core::mem::zeroed() };

/// `initial` is the environment as the kernel laid it out, and `environment` the current one. Either may be null.
#[inline(always)]
pub unsafe fn open_once(initial: *const usize, environment: *const *const u8) {
    if STATE.load(Acquire) != SETTLED {
        open(initial, environment);
    }
}

#[cold]
#[inline(never)]
unsafe fn open(initial: *const usize, environment: *const *const u8) {
    let _blocked = SignalsBlocked::new();
    if STATE.compare_exchange(UNOPENED, OPENING, Acquire, Acquire).is_err() {
        while STATE.load(Acquire) != SETTLED {
            linux::ask(linux::SCHED_YIELD);
        }
        return;
    }
    let workspace = &raw mut WORKSPACE;
    if auxiliary::read(initial) {
        // Its caller chooses both the variable and the current folder.
        linux::warn(
            c"warning: cargo-instrument writes no profile for a program that is set-id or has file capabilities\n",
        );
    } else if let Err(error) = (*workspace).create(environment) {
        (*workspace).warn_of(error);
    }
    STATE.store(SETTLED, Release);
}

impl Workspace {
    unsafe fn create(&mut self, environment: *const *const u8) -> Result<(), Errno> {
        self.path.set_to_profile_folder(environment);
        file::create_folder(self.path.as_ptr());
        let folder = self.path.length();
        // If the shared file will not do, a file of this process's own still loses nothing.
        if settings().build_key != 0 && self.join_shared().is_ok() {
            return Ok(());
        }
        self.path.truncate(folder);
        let file = draft::create(&mut self.path, c".iprof", &mut self.draft)?;
        self.complete_header();
        let created = match self.write(&file).and_then(|()| profile::map(&file, &self.header)) {
            Ok(mut mapped) => {
                mapped.size = profile::prepare_to_lose_access(&file, &self.header);
                file::rename(self.draft.as_ptr(), self.path.as_ptr()).map(|()| mapped.publish(&self.path))
            }
            Err(Errno::NO_DEVICE | Errno::INVALID) => self.map_elsewhere(),
            Err(error) => Err(error),
        };
        created.inspect_err(|_| file::remove(self.draft.as_ptr()))
    }

    unsafe fn join_shared(&mut self) -> Result<(), Errno> {
        self.live.push_c_string(self.path.as_ptr());
        shared::add_name(&mut self.path);
        if self.path.is_full() {
            return Err(Errno::NAME_TOO_LONG);
        }
        self.complete_header();
        if !file::exists(self.path.as_ptr()) {
            let draft = draft::create(&mut self.live, c".iprof", &mut self.draft)?;
            self.write(&draft).inspect_err(|_| file::remove(self.draft.as_ptr()))?;
            profile::prepare_to_lose_access(&draft, &self.header);
            shared::offer(&self.draft, &self.path);
        }
        let file = shared::open(&self.path, &mut self.header)?;
        profile::map(&file, &self.header)?.publish(&self.path);
        Ok(())
    }

    /// Adds what depends on the run to the header that the rewriter made.
    unsafe fn complete_header(&mut self) {
        let (template, header) = ((&raw const settings().header).cast::<u64>(), (&raw mut self.header).cast::<u64>());
        (0..size_of::<Header>() / 8).for_each(|word| header.add(word).write_volatile(*template.add(word)));
        let header = &mut self.header;
        header.shard_count = header.shard_count.min(shards_for(processor_count()));
        if settings().chunk_use != chunk_use::NONE {
            header.chunks_offset = profile::chunks_offset(header);
            clock::start(header);
        }
    }

    unsafe fn write(&self, file: &File) -> Result<(), Errno> {
        let header = &self.header;
        file.write_at(0, &raw const *header as usize, size_of::<Header>())?;
        file.write_at(header.catalog_offset as usize, resolve(settings().catalog), header.catalog_length as usize)?;
        file.fill(header.counters_offset as usize, (profile::initial_size(header) - header.counters_offset) as usize)
    }

    /// For a file system without shared mappings: see [`copier`].
    unsafe fn map_elsewhere(&mut self) -> Result<(), Errno> {
        let mapped = self.map_in(c"/tmp").or_else(|_| self.map_in(c"/dev/shm")).map_err(|_| Errno::NO_DEVICE)?;
        // Without the link, the profile merely cannot be read before the copier has finished.
        let _ =
            linux::call(linux::SYMLINKAT, [self.live.as_ptr() as usize, CURRENT_FOLDER, self.path.as_ptr() as usize]);
        if copier::start(&self.live, &self.draft, &self.path, || mapped.unmap()).is_err() {
            file::remove(self.draft.as_ptr());
            self.message.push_text(c"warning: cargo-instrument cannot map files in the folder of `");
            self.message.push_c_string(self.path.as_ptr());
            self.message.push_text(c"`, so that profile is in `");
            self.message.push_c_string(self.live.as_ptr());
            self.print(c"`: copy it from there when the program has ended");
        }
        mapped.publish(&self.live);
        Ok(())
    }

    unsafe fn map_in(&mut self, folder: &CStr) -> Result<profile::Mapped, Errno> {
        self.live.truncate(0);
        self.live.push_text(folder);
        // With another extension, a report on that folder does not count it a second time.
        let file = draft::create(&mut self.live, c".iprof-live", &mut self.live_draft)?;
        let map = || {
            self.write(&file)?;
            file.lock()?;
            let mapped = profile::map(&file, &self.header)?;
            file::rename(self.live_draft.as_ptr(), self.live.as_ptr()).map(|()| mapped)
        };
        map().inspect_err(|_| file::remove(self.live_draft.as_ptr()))
    }

    unsafe fn warn_of(&mut self, error: Errno) {
        let message = &mut self.message;
        message.push_text(c"warning: cargo-instrument cannot write the profile `");
        message.push_c_string(self.path.as_ptr());
        message.push_text(c"`: ");
        match error {
            Errno::NO_ENTRY | Errno::NOT_FOLDER => message.push_text(c"no such folder"),
            Errno::NOT_PERMITTED | Errno::ACCESS | Errno::READ_ONLY => message.push_text(c"permission denied"),
            Errno::NO_SPACE | Errno::TOO_BIG => message.push_text(c"no space left"),
            Errno::NO_DEVICE => message.push_text(c"no file can be mapped there, or in /tmp or /dev/shm"),
            Errno(number) => {
                message.push_text(c"os error ");
                message.push_number(number);
            }
        }
        self.print(c"; running on without it (INSTRUMENT_PROFILE_DIR chooses the folder)");
    }

    unsafe fn print(&mut self, end: &CStr) {
        self.message.push_text(end);
        linux::print(self.message.as_ptr(), self.message.length());
        linux::warn(c"\n");
    }
}

/// A power of two, with room for two threads on each processor.
fn shards_for(processors: u32) -> u64 {
    u64::from((2 * processors).clamp(8, 64).next_power_of_two())
}

fn processor_count() -> u32 {
    let mut processors = [0_u64; 4];
    // SAFETY: the pointer is to a mask of the stated size. The call fails on a machine with more processors.
    let known = unsafe { linux::call(linux::SCHED_GETAFFINITY, [0, 32, processors.as_mut_ptr() as usize]) };
    if known.is_ok() { processors.iter().map(|word| word.count_ones()).sum() } else { 256 }
}

#[cfg(test)]
mod tests {
    #[test]
    fn shards_are_a_power_of_two_between_8_and_64() {
        assert_eq!([1, 4, 5, 12, 32, 256].map(super::shards_for), [8, 8, 16, 32, 64, 64]);
    }
}
