//! Work that runs beside other work.

use mimalloc::sys::mi_option_purge_delay as PURGE_DELAY;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// Runs `other` on a thread of its own while this one runs `main`. That thread is outside rayon's pool, so it may wait
/// for work that the pool does.
pub fn beside<A, B: Send>(main: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|threads| {
        let other = threads.spawn(other);
        (main(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Lets any thread reuse the memory that the pool's threads took and that has since been freed. The allocator would
/// keep it for them, and take new pages from the kernel, which is slow.
pub fn reclaim_memory() {
    rayon::spawn_broadcast(|_| mimalloc::collect(false));
}

/// Gives the kernel what `free` frees, and what the pool's threads have freed. It lies in pieces too small for a large
/// buffer, so the allocator would keep it and take more memory for that.
pub fn return_memory(free: impl FnOnce()) {
    let delay = mimalloc::option_get(PURGE_DELAY);
    mimalloc::option_set(PURGE_DELAY, 0);
    free();
    rayon::broadcast(|_| mimalloc::collect(true));
    mimalloc::option_set(PURGE_DELAY, delay);
}

/// A pool that leaves one core to the thread which everything else waits for.
pub fn all_but_one() -> Result<ThreadPool, ThreadPoolBuildError> {
    ThreadPoolBuilder::new().num_threads((rayon::current_num_threads() - 1).max(1)).build()
}

/// A pool for one of two jobs that share the cores.
pub fn half() -> Result<ThreadPool, ThreadPoolBuildError> {
    ThreadPoolBuilder::new().num_threads(rayon::current_num_threads().div_ceil(2)).build()
}
