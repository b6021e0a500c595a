//! Measures what the probes cost, by calling empty functions that have them. It runs once, as the program starts.

use core::hint::black_box;

use crate::arch::{TICK_FRACTION_BITS, ticks};
use crate::gates::Slot;
use crate::linked::{costs_mut, resolve, settings};
use crate::recorder::Recorder;
use crate::settings::chunk_use;
use crate::settings::timing::SAMPLE_WEIGHT;
use crate::shadow::ShadowStack;
use crate::timer::{BLANKS, Timer, to_ns};
use crate::writer::Writer;
use crate::{gates, linux, profile, threads};

const CALLS: u64 = 256;
static mut SCRATCH: [u64; 2 * CALLS as usize] = [0; _];

/// What must be known before any probe runs.
pub unsafe fn prepare() {
    if settings().chunk_use == chunk_use::TIME {
        costs_mut().ns_factor = (1_000_000_000 << 32) / (*profile::header()).ticks_per_second.max(1);
        gates::prepare();
    }
}

pub unsafe fn measure() {
    let _blocked = linux::SignalsBlocked::new();
    let thread = threads::current();
    if !thread.is_null() {
        let writer = (&raw mut (*thread).writers).cast::<Writer>();
        (*profile::header()).probe_cost_ps =
            if settings().chunk_use == chunk_use::TIME { time(writer) } else { trace(writer) };
    }
}

/// The least that `figure` grows by over [`CALLS`] calls. The others were interrupted, or found the caches cold.
#[inline(always)]
unsafe fn least_growth(function: usize, mut before: impl FnMut(), figure: impl Fn() -> u64) -> u64 {
    let mut least = i64::MAX;
    for _ in 0..5 {
        before();
        let start = figure();
        call_often(function);
        least = least.min(figure().wrapping_sub(start) as i64);
    }
    least.max(0) as u64
}

/// All calls come from one call site.
#[inline(never)]
unsafe fn call_often(function: usize) {
    let function: extern "C" fn() = core::mem::transmute(function);
    let mut left = CALLS;
    while black_box(left) != 0 {
        function();
        left -= 1;
    }
}

/// What tracing adds to a call, in picoseconds: the probes, and its share of taking a chunk.
unsafe fn trace(writer: *mut Writer) -> u64 {
    let (track, shadow, header) = (&raw mut (*writer).track, &raw mut (*writer).shadow, profile::header());
    (*track).begin(&mut *shadow);
    let divert = || (*track).divert((&raw mut SCRATCH).cast(), 2 * CALLS as usize);
    let for_probes = 1000 * least_growth(resolve(settings().empty_functions[0]), divert, ticks) / CALLS;
    let start = ticks();
    (*track).take_chunk(&mut *shadow);
    let for_chunk = ticks().wrapping_sub(start);
    // The chunk is timed only once, so an interruption must not count in full.
    let milliticks = for_probes + for_probes.min(1000 * for_chunk / ((*header).chunk_size / 16).max(1));
    milliticks * 1_000_000 / ((*header).ticks_per_second / 1000).max(1)
}

/// Fills in the costs of the `time` probe, and returns that of a timed call in picoseconds.
unsafe fn time(writer: *mut Writer) -> u64 {
    extern "C" fn bare() {}
    let (timer, shadow) = (&raw mut (*writer).timer, &raw mut (*writer).shadow);
    let opened = (*timer).tree.open_in((&raw mut SCRATCH).cast(), size_of::<[u64; 2 * CALLS as usize]>());
    (*timer).start(&mut *shadow, opened);
    if (*timer).tree.opening.is_null() {
        return 0;
    }
    let bare = least_growth(black_box(bare as *const () as usize), || (), fine_ticks);
    let timed_call = time_one(timer, shadow, false, bare);
    time_one(timer, shadow, true, bare);
    (*timer).leave_scratch_tree();
    to_ns(1000 * timed_call as i64)
}

fn fine_ticks() -> u64 {
    ticks() << TICK_FRACTION_BITS
}

/// `bare` is what [`CALLS`] calls take without probes. Returns the cost of a timed call.
#[inline(never)]
unsafe fn time_one(timer: *mut Timer, shadow: *mut ShadowStack, is_leaf: bool, bare: u64) -> u64 {
    let function = resolve(settings().empty_functions[usize::from(is_leaf)]);
    let per_call = |growth: u64| growth.saturating_sub(bare) / CALLS;
    (*timer).is_calibrating = false;
    let sampled = per_call(least_growth(function, || (), fine_ticks));
    let blank = (&raw const (*timer).blanks[usize::from(is_leaf)]).read_volatile() / BLANKS;

    (*timer).is_calibrating = true;
    call_often(function);
    // The last call has left its frame behind. Every call comes from the same place.
    let frame = (*shadow).frame(0);
    let path = (*frame).path;
    let unreviewed = || (*path).calls_to_review = i32::MAX;
    // The sorting of lengths is paid for as it happens.
    let unpaid = || fine_ticks().wrapping_sub((&raw const (*(*timer).tree.opening).header.cost).read_volatile());
    let whole = per_call(least_growth(function, unreviewed, unpaid));
    let with_sorting = per_call(least_growth(function, unreviewed, fine_ticks));
    let self_ticks = || (&raw const (*path).figures.self_ticks).read_volatile() as u64;
    let inside = (least_growth(function, unreviewed, self_ticks) / CALLS).min(whole);
    // None of the calls after this count is a sample.
    let throttle = || ((*path).throttled, (*path).figures.calls) = (1, 233);
    let untimed = per_call(least_growth(function, throttle, fine_ticks));
    if let Some(gate) = if is_leaf { (*timer).close_gate(&*frame) } else { None } {
        (*gate).calls_to_sample = i64::MAX;
        costs_mut().gated = per_call(least_growth(function, || (), fine_ticks)) * SAMPLE_WEIGHT;
        Slot::of(&*frame).open();
    }
    let costs = if is_leaf { &mut costs_mut().leaf } else { &mut costs_mut().plain };
    (costs.inside, costs.outside, costs.untimed) = (inside, whole - inside, untimed);
    (costs.sampled, costs.blank) = (sampled, blank);
    with_sorting
}
