//! Decodes a module with walrus, and sees to it that each custom section ends up right or is dropped with a warning.

use anyhow::{Context, Result};
use rayon::iter::ParallelIterator;
use walrus::{Module, ModuleConfig, RawCustomSection};
use wasm_encoder::Encode;
use wasmparser::{BinaryReader, Name};

use crate::formats::wasm::Outline;

pub fn decode(outline: &Outline) -> Result<Module> {
    let mut config = ModuleConfig::new();
    config
        .generate_dwarf(outline.has_dwarf())
        .generate_producers_section(outline.custom("producers").is_some())
        // Ids are in order of index, with added functions last.
        .function_order(|_, functions| functions.sort_by_key(walrus::FunctionInfo::id));
    let mut module = config.parse(outline.bytes).context(
        "this wasm module is invalid, or uses a proposal that cannot be rewritten, \
         such as stack switching, custom page sizes or compact imports",
    )?;
    if !outline.has_dwarf() {
        // Only DWARF needs each instruction's offset in the input. The offsets take a seventh of the decoded module's
        // memory, which encoding can reuse.
        module.funcs.par_iter_local_mut().for_each(|(_, function)| function.instruction_mapping = Vec::new());
    }
    for section in outline.customs.iter().filter(|section| positional(section.name()).is_some()) {
        module.customs.remove_raw(section.name());
    }
    Ok(module)
}

/// What a section is, if it refers to positions in the code and cannot be updated.
fn positional(section: &str) -> Option<&'static str> {
    match section {
        "metadata.code.branch_hint" => Some("the branch hints"),
        "sourceMappingURL" => Some("the link to the source map"),
        "external_debug_info" => Some("the link to separate DWARF"),
        "linking" => Some("the linker's symbol table"),
        _ if section.starts_with("reloc.") => Some("the relocations"),
        _ if section.starts_with("metadata.code.") => Some("the code annotations"),
        _ => None,
    }
}

/// Gives the module a build id of its own, as long as the input's, so that the input's debug files do not match it.
pub fn renew_build_id(module: &mut Module, build: &blake3::Hash) {
    let Some(section) = module.customs.remove_raw("build_id") else { return };
    let length = BinaryReader::new(&section.data, 0).read_reader().map_or(16, |id| id.bytes_remaining());
    let mut id = vec![0; length];
    blake3::Hasher::new().update(build.as_bytes()).update(&section.data).finalize_xof().fill(&mut id);
    let mut data = Vec::new();
    id.encode(&mut data);
    module.customs.add(RawCustomSection { data, ..section });
}

/// A warning for each thing that the input has and the output lacks.
pub fn losses(input: &Outline, output: &Outline) -> Vec<String> {
    let mut warnings: Vec<String> = (input.customs.iter())
        .filter_map(|section| Some((positional(section.name())?, section.name())))
        .map(|(what, name)| format!("dropped {what} (`{name}`), which would not match the rewritten code"))
        .collect();
    // walrus takes these for DWARF.
    let names = input.customs.iter().map(|section| section.name());
    for name in names.filter(|name| name.starts_with(".debug") && !name.starts_with(".debug_")) {
        warnings.push(format!("dropped the custom section `{name}`: give it a name that does not start with `.debug`"));
    }
    if input.custom(".debug_info").is_some() && output.custom(".debug_info").is_none() {
        warnings.push("dropped the DWARF debug information, which could not be converted".to_owned());
    }
    if input.name_subsections().any(|names| matches!(names, Name::Label(_) | Name::Field(_))) {
        warnings.push("dropped the names of block labels and struct fields from the name section".to_owned());
    }
    warnings
}
