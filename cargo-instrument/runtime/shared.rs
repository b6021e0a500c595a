//! The one profile that all processes of a build count into, under `profile-per = "build"`.
//!
//! Whoever finds none writes a draft, and renames it only if the name is still free. So the file is whole whenever it
//! has its name, and no process waits for another, or suffers from one that is killed.

use core::mem::MaybeUninit;

use crate::file::{self, File, Status};
use crate::layout::Header;
use crate::linked::{resolve, settings};
use crate::linux::{self, CURRENT_FOLDER, Errno};
use crate::path::Path;
use crate::profile;
use crate::settings::chunk_use;

/// Extends `path` from a folder to `<name>.<key>.iprof`.
pub unsafe fn add_name(path: &mut Path) {
    path.push(b'/');
    path.push_c_string(resolve(settings().name) as *const u8);
    path.push(b'.');
    for shift in (0..u64::BITS / 4).rev().map(|digit| 4 * digit) {
        path.push(b"0123456789abcdef"[(settings().build_key >> shift & 15) as usize]);
    }
    path.push_text(c".iprof");
}

/// Gives a draft the shared name, unless another process was first. Either way the draft's own name goes.
pub unsafe fn offer(draft: &Path, path: &Path) {
    const NO_REPLACE: usize = 1;
    let (from, to) = (draft.as_ptr() as usize, path.as_ptr() as usize);
    if linux::call(linux::RENAMEAT2, [CURRENT_FOLDER, from, CURRENT_FOLDER, to, NO_REPLACE]).is_err() {
        // NFS has links but not that flag, and FAT the reverse.
        let _ = linux::call(linux::LINKAT, [CURRENT_FOLDER, from, CURRENT_FOLDER, to]);
        file::remove(draft.as_ptr());
    }
}

/// Opens the file, if it is as this build would have written it, and makes `header` agree with it.
pub unsafe fn open(path: &Path, header: &mut Header) -> Result<File, Errno> {
    let file = File::open(path.as_ptr(), File::UPDATE)?;
    let mut found = MaybeUninit::<Header>::uninit();
    if file.read(found.as_mut_ptr() as usize, size_of::<Header>())? != size_of::<Header>() {
        return Err(Errno::INVALID);
    }
    let (found, template) = (found.assume_init_ref(), &settings().header);
    // Threads' own shards are chunks, which come after the one shard that the file starts with.
    header.shard_count = if settings().has_own_shards != 0 { template.shard_count } else { found.shard_count };
    header.chunks_offset = found.chunks_offset;
    let metadata = file.metadata(&mut Status::unread())?;
    let fits = has_same_layout(found, template)
        && (found.chunks_offset == 0) == (settings().chunk_use == chunk_use::NONE)
        && (found.chunks_offset == 0 || found.chunks_offset == profile::chunks_offset(header))
        && header.shard_count.is_power_of_two()
        && header.shard_count <= template.shard_count
        && metadata.size >= profile::initial_size(header)
        // Another user could truncate it, which would kill this process.
        && metadata.owner as usize == linux::ask(linux::GETEUID);
    if fits { Ok(file) } else { Err(Errno::INVALID) }
}

fn has_same_layout(one: &Header, other: &Header) -> bool {
    (one.magic, one.version, one.length) == (other.magic, other.version, other.length)
        && (one.catalog_offset, one.catalog_length) == (other.catalog_offset, other.catalog_length)
        && (one.counters_offset, one.shard_stride) == (other.counters_offset, other.shard_stride)
        && one.chunk_size == other.chunk_size
}
