//! Gives each thread a shard of counters to itself, so that the `lines` probe can count without locks.
//!
//! A shard is one chunk of the profile, mapped just after a private page that names the thread which owns it. Probes
//! reach both through `gs`. `fork` wipes the private page, so a child finds that it owns nothing, and takes its own.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use crate::arch::{self, LARGEST_PAGE as PAGE};
use crate::file::Status;
use crate::layout::Dropped;
use crate::linked::{resolve, settings};
use crate::linux::{self, SignalsBlocked};
use crate::process::Process;
use crate::profile;
use crate::settings::{REUSABLE_SHARDS, SHARD_OWNER};

/// The end of the private page. The shard follows it.
#[repr(C)]
struct Claim {
    status: Status,
    earlier: *mut Claim,
    process: Process,
    thread_pointer: usize,
}

const _: () = assert!(
    core::mem::offset_of!(Claim, thread_pointer) as isize - size_of::<Claim>() as isize == SHARD_OWNER as isize
);

const PRIVATE_ANONYMOUS: usize = 0x22;

static LATEST: AtomicPtr<Claim> = AtomicPtr::new(null_mut());
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// Points `gs` at this thread's shard. If that fails the thread goes on with whichever shard it has, and the profile
/// says that counts may be missing.
pub unsafe fn claim() {
    const SET_GS: usize = 0x1001;
    if HAS_GIVEN_UP.load(Relaxed) {
        return;
    }
    let _blocked = SignalsBlocked::new();
    let claim = find().or_else(|| create());
    let distance = |claim: *mut Claim| claim.add(1) as usize - resolve(settings().spare_shard);
    if claim.is_none_or(|claim| linux::call(linux::ARCH_PRCTL, [SET_GS, distance(claim)]).is_err()) {
        HAS_GIVEN_UP.store(true, Relaxed);
        note_loss(Dropped::NoMemory);
    }
}

/// A thread that has the thread pointer of an earlier one inherits its shard, since that one must have ended.
unsafe fn find() -> Option<*mut Claim> {
    let mut claim = LATEST.load(Acquire);
    while !claim.is_null() && (*claim).thread_pointer != arch::thread_pointer() {
        claim = (*claim).earlier;
    }
    (!claim.is_null()).then_some(claim)
}

unsafe fn create() -> Option<*mut Claim> {
    const WIPE_ON_FORK: usize = 18;
    const FIXED: usize = 0x10;
    let length = settings().header.shard_stride as usize;
    let page = allocate_above_spare(PAGE + length)?;
    // A kernel without this leaves a child with its parent's shard, which is still better than none.
    let _ = linux::call(linux::MADVISE, [page, PAGE, WIPE_ON_FORK]);
    let claim = ((page + PAGE) as *mut Claim).sub(1);
    let mut earlier = LATEST.load(Acquire);
    // The child of a `vfork` runs in its parent's memory, so its claims are its parent's.
    let known = earlier.as_ref().filter(|earlier| earlier.thread_pointer != 0).map(|earlier| earlier.process);
    (*claim).process = known.unwrap_or_else(|| Process::current(&mut (*claim).status));
    (*claim).thread_pointer = arch::thread_pointer();
    // Without a part of the profile, the thread counts into private memory.
    if !profile::header().is_null()
        && let Err(cause) = map_shard(page + PAGE, &mut *claim)
    {
        note_loss(cause);
        // A mapping that got no disk blocks would raise SIGBUS.
        linux::call(linux::MMAP, [page + PAGE, length, linux::READ_AND_WRITE, PRIVATE_ANONYMOUS | FIXED, usize::MAX])
            .ok()?;
    }
    loop {
        (*claim).earlier = earlier;
        match LATEST.compare_exchange(earlier, claim, Release, Acquire) {
            Ok(_) => return Some(claim),
            Err(newer) => earlier = newer,
        }
    }
}

/// The kernel takes no negative base for `gs`. It usually maps above the program, and otherwise a hint makes it.
unsafe fn allocate_above_spare(length: usize) -> Option<usize> {
    let spare = resolve(settings().spare_shard);
    let mut distance = 1 << 44;
    let mut hint = 0;
    while distance >= 1 << 24 {
        let arguments = [hint, length, linux::READ_AND_WRITE, PRIVATE_ANONYMOUS, usize::MAX];
        let address = linux::call(linux::MMAP, arguments).ok()?;
        if address > spare {
            return Some(address);
        }
        let _ = linux::call(linux::MUNMAP, [address, length]);
        distance /= 2;
        hint = (spare + distance + NEXT_HINT.fetch_add(length as u64, Relaxed) as usize) & !(PAGE - 1);
    }
    None
}

/// Keeps the hints of different threads apart.
static NEXT_HINT: AtomicU64 = AtomicU64::new(0);

/// Takes over the shard of a process that has ended, so that a server that forks for each request keeps a small
/// profile. Adds a new shard if there is none.
unsafe fn map_shard(address: usize, claim: &mut Claim) -> Result<(), Dropped> {
    let header = profile::header();
    let taken = AtomicU64::from_ptr(&raw mut (*header).chunks_taken);
    // They are kept at the end of the first shard, which no thread owns.
    let end = profile::next_shard() as usize + settings().header.shard_stride as usize;
    let owners = &*(end as *const [AtomicU64; REUSABLE_SHARDS]).sub(1);
    for (index, owner) in owners.iter().enumerate().take(taken.load(Relaxed) as usize) {
        if claim.process.inherits(owner) {
            return profile::map_chunk(address, index as u64, false, &mut claim.status);
        }
    }
    let index = taken.fetch_add(1, Relaxed);
    if index >= settings().header.chunk_limit {
        return Err(Dropped::Unspecified);
    }
    profile::map_chunk(address, index, true, &mut claim.status)?;
    AtomicU64::from_ptr(&raw mut (*header).shard_count).fetch_max(index + 2, Release);
    owners.get(index as usize).into_iter().for_each(|owner| owner.store(claim.process.0, Release));
    Ok(())
}

unsafe fn note_loss(cause: Dropped) {
    if !profile::header().is_null() {
        profile::note_dropped(cause);
    }
}
