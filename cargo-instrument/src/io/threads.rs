//! Work that runs beside other work.

/// Runs `other` on a thread of its own while this one runs `main`. That thread is outside rayon's pool, so it may wait
/// for work that the pool does.
pub fn beside<A, B: Send>(main: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|threads| {
        let other = threads.spawn(other);
        (main(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
