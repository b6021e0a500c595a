//! Adds what calls a logger, hooks or the tracer, to a module that walrus has decoded and that already has its counters.

mod callbacks;
mod code;
mod labels;
mod probes;
mod sampler;
mod stack;
mod trace;

use std::time::Duration;

use anyhow::{Context, Result};
use mimalloc::sys::mi_option_purge_delay as PURGE_DELAY;
use rayon::iter::ParallelIterator;
use walrus::{Module, ModuleConfig};
use wasmparser::Name;

pub use self::probes::insert;
use super::validate::INVALID;
use crate::formats::wasm::Outline;

/// The size from which freeing a decoded module takes long enough to notice.
const SLOW_TO_FREE: usize = 1 << 20;

/// `spliced` is `input` with its counters.
pub fn decode(spliced: Vec<u8>, input: &Outline) -> Result<Module> {
    let mut config = ModuleConfig::new();
    config
        .generate_dwarf(input.has_dwarf())
        .generate_producers_section(input.custom("producers").is_some())
        // Ids are in order of index, with added functions last.
        .function_order(|_, functions| functions.sort_by_key(walrus::FunctionInfo::id));
    let mut module = config.parse(&spliced).context(INVALID)?;
    // What is freed here lies in pieces too small for the encoder's large buffers. The allocator would keep them, and
    // take more memory for those.
    let delay = mimalloc::option_get(PURGE_DELAY);
    mimalloc::option_set(PURGE_DELAY, 0);
    if !input.has_dwarf() {
        // Only DWARF needs each instruction's offset in the input, and the offsets take a seventh of the memory.
        module.funcs.par_iter_local_mut().for_each(|(_, function)| function.instruction_mapping = Vec::new());
    }
    drop(spliced);
    rayon::broadcast(|_| mimalloc::collect(true));
    mimalloc::option_set(PURGE_DELAY, delay);
    Ok(module)
}

/// Freeing millions of instructions is slow. Most runs exit before the thread wakes, and so never do it.
pub fn discard(module: Module, input: &Outline) {
    if input.bytes.len() >= SLOW_TO_FREE {
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            drop(module);
        });
    }
}

/// Warns of each thing that walrus has dropped.
pub fn note_losses(input: &Outline, output: &Outline, warnings: &mut Vec<String>) {
    const DWARF: &str = "dropped the DWARF debug information";
    // walrus takes these for DWARF.
    let names = input.customs.iter().map(|section| section.name());
    for name in names.filter(|name| name.starts_with(".debug") && !name.starts_with(".debug_")) {
        warnings.push(format!("dropped the custom section `{name}`: give it a name that does not start with `.debug`"));
    }
    let is_lost = input.custom(".debug_info").is_some() && output.custom(".debug_info").is_none();
    if is_lost && !warnings.iter().any(|warning| warning.starts_with(DWARF)) {
        warnings.push(format!("{DWARF}, which cannot be converted"));
    }
    if input.name_subsections().any(|names| matches!(names, Name::Label(_) | Name::Field(_))) {
        warnings.push("dropped the names of block labels and struct fields from the name section".to_owned());
    }
}
