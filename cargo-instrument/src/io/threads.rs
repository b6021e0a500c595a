//! Work that runs beside other work.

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

/// A pool that leaves one core to the thread which everything else waits for.
pub fn all_but_one() -> Result<ThreadPool, ThreadPoolBuildError> {
    ThreadPoolBuilder::new().num_threads((rayon::current_num_threads() - 1).max(1)).build()
}
