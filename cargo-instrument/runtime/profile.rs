//! Creates the profile and maps it. Counters live in the shared mapping, so they survive any end of the process and
//! add up across `fork`.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use crate::layout::Header;
use crate::linked::{resolve, settings};
use crate::linux::{self, Errno, File, SignalsBlocked};
use crate::path::Path;

const UNOPENED: u32 = 0;
const OPENING: u32 = 1;
const SETTLED: u32 = 2;

static STATE: AtomicU32 = AtomicU32::new(UNOPENED);
static HEADER: AtomicPtr<Header> = AtomicPtr::new(null_mut());
static SHARDS_TAKEN: AtomicU64 = AtomicU64::new(0);
/// Written only while [`STATE`] is `OPENING`.
static mut PATH: Path = Path::EMPTY;

/// The start of the mapped profile, or null if there is none.
pub fn header() -> *mut Header {
    HEADER.load(Relaxed)
}

/// Hands out the shards in turn, so that threads that run together seldom share a cache line.
pub fn next_shard() -> *mut u64 {
    // SAFETY: the header is mapped for the life of the process.
    let Some(header) = (unsafe { header().as_ref() }) else { return resolve(settings().spare_shard) as *mut u64 };
    let shard = SHARDS_TAKEN.fetch_add(1, Relaxed) & header.shard_count.wrapping_sub(1);
    (&raw const *header as u64 + header.counters_offset + shard * header.shard_stride) as *mut u64
}

pub unsafe fn open_once(environment: *const *const u8) {
    if STATE.load(Acquire) == SETTLED {
        return;
    }
    let _blocked = SignalsBlocked::new();
    if STATE.compare_exchange(UNOPENED, OPENING, Acquire, Acquire).is_err() {
        while STATE.load(Acquire) != SETTLED {
            linux::ask(linux::SCHED_YIELD);
        }
        return;
    }
    let path = &raw mut PATH;
    (*path).set_to_profile_folder(environment);
    match create(&mut *path) {
        Ok(header) => HEADER.store(header, Relaxed),
        Err(error) => warn(&*path, error),
    }
    STATE.store(SETTLED, Release);
}

/// Makes a range past the profile's end usable.
pub unsafe fn grow(offset: usize, length: usize) -> Result<(), Errno> {
    const POPULATE_WRITE: usize = 23;
    let path = &raw const PATH;
    File::open((*path).as_ptr(), File::UPDATE)?.fill(offset, length)?;
    // This saves a page fault for each page. It fails if the mapped file did not grow, because the path now names
    // another file.
    match linux::call(linux::MADVISE, [header() as usize + offset, length, POPULATE_WRITE]) {
        Err(Errno::FAULT) => Err(Errno::FAULT),
        _ => Ok(()),
    }
}

unsafe fn create(path: &mut Path) -> Result<*mut Header, Errno> {
    // A set-id program must not write wherever its caller says.
    if linux::ask(linux::GETUID) != linux::ask(linux::GETEUID)
        || linux::ask(linux::GETGID) != linux::ask(linux::GETEGID)
    {
        return Err(Errno::NOT_PERMITTED);
    }
    let _ = linux::call(linux::MKDIRAT, [linux::CURRENT_FOLDER, path.as_ptr() as usize, 0o777]);
    let file = create_unique(path)?;
    fill_and_map(&file).inspect_err(|_| {
        let _ = linux::call(linux::UNLINKAT, [linux::CURRENT_FOLDER, path.as_ptr() as usize]);
    })
}

unsafe fn create_unique(path: &mut Path) -> Result<File, Errno> {
    path.push(b'/');
    path.push_c_string(resolve(settings().name) as *const u8);
    path.push(b'.');
    path.push_number(linux::ask(linux::GETPID));
    let stem = path.length();
    let mut taken = 0;
    loop {
        if taken != 0 {
            path.truncate(stem);
            path.push(b'.');
            path.push_number(taken);
        }
        path.push_text(c".iprof");
        if path.is_full() {
            return Err(Errno::NAME_TOO_LONG);
        }
        match File::open(path.as_ptr(), File::CREATE_NEW) {
            Err(Errno::EXISTS) => taken += 1,
            result => return result,
        }
    }
}

unsafe fn fill_and_map(file: &File) -> Result<*mut Header, Errno> {
    const PAGE: u64 = 4096;
    let template = &settings().header;
    let shard_count = shards_for(processor_count());
    // Aligned chunks let the kernel use larger pages.
    let end = (template.counters_offset + shard_count * template.shard_stride)
        .next_multiple_of(template.chunk_size.max(PAGE));
    file.write_at(0, &raw const *template as usize, size_of::<Header>())?;
    file.write_at(template.catalog_offset as usize, resolve(settings().catalog), template.catalog_length as usize)?;
    file.fill(template.counters_offset as usize, (end - template.counters_offset) as usize)?;
    // Under a limit on address space, a shorter trace is better than no counts.
    let mut chunk_limit = template.chunk_limit;
    let header = loop {
        match file.map_shared((end + chunk_limit * template.chunk_size) as usize, end as usize) {
            Err(_) if chunk_limit != 0 => chunk_limit /= 16,
            mapped => break mapped? as *mut Header,
        }
    };
    (*header).chunk_limit = chunk_limit;
    (*header).shard_count = shard_count;
    if template.chunk_size != 0 {
        crate::clock::start(&mut *header);
        (*header).chunks_offset = end;
    }
    Ok(header)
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

unsafe fn warn(path: &Path, error: Errno) {
    static mut MESSAGE: Path = Path::EMPTY;
    let message = &raw mut MESSAGE;
    let message = &mut *message;
    message.push_text(c"warning: cargo-instrument cannot write the profile `");
    message.push_c_string(path.as_ptr());
    message.push_text(c"`: ");
    match error {
        Errno::NO_ENTRY | Errno::NOT_FOLDER => message.push_text(c"no such folder"),
        Errno::NOT_PERMITTED | Errno::ACCESS | Errno::READ_ONLY => message.push_text(c"permission denied"),
        Errno::NO_SPACE | Errno::TOO_BIG => message.push_text(c"no space left"),
        Errno(number) => {
            message.push_text(c"os error ");
            message.push_number(number);
        }
    }
    message.push_text(c"; running on without it (INSTRUMENT_PROFILE_DIR chooses the folder)");
    linux::print(message.as_ptr(), message.length());
    linux::warn(c"\n");
}

#[cfg(test)]
mod tests {
    #[test]
    fn shards_are_a_power_of_two_between_8_and_64() {
        assert_eq!([1, 4, 5, 12, 32, 256].map(super::shards_for), [8, 8, 16, 32, 64, 64]);
    }
}
