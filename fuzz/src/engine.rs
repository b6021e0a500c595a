//! Joins the targets to libFuzzer.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};

use crate::targets::{self, Form, Target};

/// The bytes of a binary file that one change may touch.
const WINDOW: usize = 32;

static TARGET: LazyLock<&Target> = LazyLock::new(targets::chosen);

fuzz_target!(init: std::panic::set_hook(Box::new(keep_finding)), |data: &[u8]| -> Corpus {
    let Some(command) = TARGET.prepare(data) else { return Corpus::Reject };
    let args = ["cargo-instrument".to_owned()].into_iter().chain(command).map(Into::into).collect();
    // An error is a right answer to bad input, but printing it must work too.
    match std::panic::catch_unwind(|| cargo_instrument::dispatch(args).map_err(|error| format!("{error:#}"))) {
        Ok(_) => Corpus::Keep,
        Err(_) => Corpus::Reject,
    }
});

/// Keeps the first input that panics at each place, so that one fault does not end the search for others.
fn keep_finding(panic: &std::panic::PanicHookInfo) {
    let place = panic.location().map_or_else(String::new, |place| format!("{}-{}", place.file(), place.line()));
    let place = place.rsplit("/src/").next().unwrap_or_default().replace('/', "-");
    let path = format!("findings/{}-panic-{place}", TARGET.name);
    if std::fs::hard_link(targets::RAW, &path).is_ok() {
        std::fs::write(format!("{path}.txt"), format!("{panic}\n")).expect("the folder took the link");
    }
}

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if TARGET.form != Form::Binary || size <= WINDOW || seed.is_multiple_of(16) {
        return fuzzer_mutate(data, size, max_size);
    }
    // Most bytes of a large file matter little, and a run is slow, so it gets several changes at once.
    for turn in 0..=seed as usize % (1 + size / 1024) {
        mutate_in_place(&mut data[..size], BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, turn)));
    }
    size
});

/// Moving bytes would spoil every later offset, and the input would be refused at its first table.
fn mutate_in_place(data: &mut [u8], random: u64) {
    // Sums overflow at values that changes of single bytes rarely reach.
    const EXTREMES: [u64; 9] = [0, !0, !7, 1 << 63, (1 << 63) - 1, (1 << 56) - 8, 1 << 40, 1 << 32, 1 << 31];
    let start = (random >> 32) as usize % (data.len() - WINDOW);
    match EXTREMES.get(random as usize % (4 * EXTREMES.len())) {
        Some(value) => data[start & !7..][..8].copy_from_slice(&value.to_le_bytes()),
        None => _ = fuzzer_mutate(&mut data[start..start + WINDOW], WINDOW, WINDOW),
    }
}
