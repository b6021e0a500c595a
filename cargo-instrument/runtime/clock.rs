//! Relates the processor's tick counter to real time.

use crate::arch::{TICK_FRACTION_BITS, ticks};
use crate::layout::Header;
use crate::linked::settings;
use crate::settings::chunk_use;
use crate::{linux, profile};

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
            header.ticks_per_second = per_second(last_ticks - first_ticks, elapsed) << fraction_bits();
            header.start_ticks <<= fraction_bits();
            return;
        }
    }
}

/// Timings are kept in fractions of a tick, since a probe's cost is not a whole number of them.
fn fraction_bits() -> u32 {
    if settings().chunk_use == chunk_use::TIME { TICK_FRACTION_BITS } else { 0 }
}

/// The length of a tick, or 0 if it is too short to matter.
pub unsafe fn resolution_ns() -> u64 {
    let ns = NANOSECONDS / ((*profile::header()).ticks_per_second >> fraction_bits()).max(1);
    if ns < 10 { 0 } else { ns }
}

/// In fixed point, because floating point would set the program's status flags.
fn per_second(ticks: u64, nanoseconds: u64) -> u64 {
    let per_nanosecond = (ticks << 24) / nanoseconds;
    (per_nanosecond * NANOSECONDS) >> 24
}

/// Reads the tick counter and a system clock at the same moment. A reading may be interrupted, so this takes a few and
/// keeps the quickest.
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

#[cfg(test)]
mod tests {
    #[test]
    fn slow_and_fast_counters_get_their_rate_to_five_digits() {
        for rate in [24_000_000_u64, 1_000_000_000, 5_700_000_000] {
            let found = super::per_second(rate / 1000, 1_000_000);
            assert!(found.abs_diff(rate) < rate / 100_000, "{found} for {rate}");
        }
    }
}
