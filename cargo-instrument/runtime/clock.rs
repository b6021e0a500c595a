//! Relates the processor's tick counter to real time.

use crate::arch::ticks;
use crate::layout::Header;
use crate::linux;

const REAL_TIME: usize = 0;
const MONOTONIC_RAW: usize = 4;
const NANOSECONDS: u64 = 1_000_000_000;

/// Records when the trace starts and how fast its clock runs, which takes a millisecond.
pub fn start(header: &mut Header) {
    (header.start_ticks, header.start_unix_ns) = read_both(REAL_TIME);
    let (first_ticks, first_ns) = read_both(MONOTONIC_RAW);
    for _ in 0..100_000 {
        let (last_ticks, last_ns) = read_both(MONOTONIC_RAW);
        let elapsed = last_ns.saturating_sub(first_ns);
        if elapsed >= 1_000_000 {
            // Fixed point, because floating point would set the program's status flags.
            let per_nanosecond = ((last_ticks - first_ticks) << 24) / elapsed;
            header.ticks_per_second = (per_nanosecond * NANOSECONDS) >> 24;
            return;
        }
    }
}

/// The counter and a clock at one moment: the tightest of a few tries, since any one may be interrupted.
#[inline(never)]
fn read_both(clock: usize) -> (u64, u64) {
    let mut best = (u64::MAX, 0, 0);
    for _ in 0..4 {
        let mut time = [0_u64; 2];
        let before = ticks();
        // SAFETY: the pointer is to a `timespec`.
        let _ = unsafe { linux::call(linux::CLOCK_GETTIME, [clock, time.as_mut_ptr() as usize]) };
        let spread = ticks().wrapping_sub(before);
        if spread < best.0 {
            best = (spread, before + spread / 2, time[0] * NANOSECONDS + time[1]);
        }
    }
    (best.1, best.2)
}
