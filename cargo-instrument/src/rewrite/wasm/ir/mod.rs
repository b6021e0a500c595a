//! Adds what calls a logger, hooks or the tracer, to a module that already has its counters. walrus decodes it.

mod batches;
mod callbacks;
mod code;
mod hollow;
mod labels;
mod probes;
mod sampler;
mod stack;
mod survey;
mod trace;

use wasmparser::Name;

pub use self::probes::Calls;
use crate::formats::wasm::Outline;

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
