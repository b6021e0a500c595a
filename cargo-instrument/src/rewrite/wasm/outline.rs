//! Reads a module's sections without decoding its code. Listing functions and naming frames need no more than this.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use wasmparser::{
    CustomSectionReader, DataKind, Encoding, Export, ExternalKind, FunctionBody, Import, KnownCustom, Name, NameMap,
    Operator, Parser, Payload, TypeRef, TypeSectionReader,
};

use crate::model::function::{Function, FunctionId, Location, WasmIndex};

/// Where wasm-ld puts static data unless told otherwise.
pub const DEFAULT_GLOBAL_BASE: u64 = 1024;
/// Twice what engines load. An entry of two bytes takes a hundred or more once it is read.
const MAX_ENTRIES: u32 = 2_000_000;
/// Linkers write a few dozen. walrus searches them all to remove one.
const MAX_CUSTOM_SECTIONS: usize = 10_000;

#[derive(Default)]
pub struct Outline<'a> {
    /// The module's size in bytes.
    pub size: usize,
    pub types: Option<TypeSectionReader<'a>>,
    pub imports: usize,
    pub data_segments: usize,
    /// The first function indices belong to these.
    pub imported_functions: Vec<Import<'a>>,
    pub imported_globals: u32,
    pub exports: Vec<Export<'a>>,
    pub bodies: Vec<FunctionBody<'a>>,
    /// The type of each of `bodies`.
    pub function_types: Vec<u32>,
    /// The type of each exception tag.
    pub tag_types: Vec<u32>,
    /// The name section's function names, by index.
    pub names: HashMap<u32, &'a str>,
    pub customs: Vec<CustomSectionReader<'a>>,
    /// The bytes that the active data segments with constant offsets fill.
    pub data: Vec<Range<u64>>,
    /// The initial size of the first memory, in bytes.
    pub memory_size: Option<u64>,
    awaits_linker: bool,
}

impl<'a> Outline<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        const DAMAGED: &str = "this wasm module is truncated or damaged; build or download it again";
        let mut outline = Self { size: bytes.len(), ..Self::default() };
        for payload in Parser::new(0).parse_all(bytes) {
            let payload = payload.context(DAMAGED)?;
            if let Payload::Version { encoding: Encoding::Component, .. } = payload {
                bail!(
                    "this is a wasm component, not a core module; instrument the module before it is made into a \
                     component, or extract it with `wasm-tools component unbundle`"
                );
            }
            if let Some((what, count)) = entries(&payload) {
                ensure!(count <= MAX_ENTRIES, "this wasm module declares {count} {what}; the limit is {MAX_ENTRIES}");
            }
            outline.add(payload).context(DAMAGED)?;
            // The import section's own count is of groups, which may each hold many.
            ensure!(
                outline.imports <= MAX_ENTRIES as usize,
                "this wasm module has more than {MAX_ENTRIES} imports, the limit"
            );
            ensure!(
                outline.customs.len() <= MAX_CUSTOM_SECTIONS,
                "this wasm module has more than {MAX_CUSTOM_SECTIONS} custom sections, the limit"
            );
        }
        // A module linked with `--emit-relocs` has the section too, but the linker has given it a memory.
        ensure!(
            outline.custom("linking").is_none() || !outline.awaits_linker,
            "this is a wasm object file; link it first, and instrument the linked module"
        );
        Ok(outline)
    }

    fn add(&mut self, payload: Payload<'a>) -> wasmparser::Result<()> {
        match payload {
            Payload::TypeSection(section) => self.types = Some(section),
            Payload::ImportSection(section) => {
                // One too many is enough to refuse it.
                for import in section.into_imports().take(MAX_ENTRIES as usize + 1) {
                    let import = import?;
                    self.imports += 1;
                    self.awaits_linker |= import.name == "__linear_memory";
                    match import.ty {
                        TypeRef::Func(_) | TypeRef::FuncExact(_) => self.imported_functions.push(import),
                        TypeRef::Global(_) => self.imported_globals += 1,
                        TypeRef::Memory(memory) => self.add_memory(memory),
                        TypeRef::Tag(tag) => self.tag_types.push(tag.func_type_idx),
                        TypeRef::Table(_) => {}
                    }
                }
            }
            Payload::FunctionSection(section) => self.function_types = section.into_iter().collect::<Result<_, _>>()?,
            Payload::TagSection(section) => {
                for tag in section {
                    self.tag_types.push(tag?.func_type_idx);
                }
            }
            Payload::MemorySection(section) => {
                for memory in section {
                    self.add_memory(memory?);
                }
            }
            Payload::ExportSection(section) => self.exports = section.into_iter().collect::<Result<_, _>>()?,
            Payload::CodeSectionEntry(body) => self.bodies.push(body),
            Payload::DataSection(section) => {
                self.data_segments = section.count() as usize;
                for segment in section {
                    let segment = segment?;
                    let DataKind::Active { memory_index: 0, offset_expr } = segment.kind else { continue };
                    let start = match offset_expr.get_operators_reader().read()? {
                        Operator::I32Const { value } => u64::from(value.cast_unsigned()),
                        Operator::I64Const { value } => value.cast_unsigned(),
                        _ => continue,
                    };
                    self.data.push(start..start.saturating_add(segment.data.len() as u64));
                }
            }
            Payload::CustomSection(section) => {
                // The specification lets no fault in a custom section invalidate a module, so keep the names up to it.
                if let KnownCustom::Name(subsections) = section.as_known() {
                    for subsection in subsections.map_while(Result::ok) {
                        if let Name::Function(names) = subsection {
                            self.names.extend(namings(names).filter(|&(index, _)| index < 2 * MAX_ENTRIES));
                        }
                    }
                }
                self.customs.push(section);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_memory(&mut self, memory: wasmparser::MemoryType) {
        let page = 1u64.checked_shl(memory.page_size_log2.unwrap_or(16)).unwrap_or(1);
        self.memory_size.get_or_insert(memory.initial.saturating_mul(page));
    }

    pub fn custom(&self, name: &str) -> Option<&CustomSectionReader<'a>> {
        self.customs.iter().find(|section| section.name() == name)
    }

    pub fn has_dwarf(&self) -> bool {
        self.customs.iter().any(|section| section.name().starts_with(".debug_"))
    }

    /// Whether a dynamic loader chooses where its data goes.
    pub fn is_relocatable(&self) -> bool {
        self.custom("dylink.0").or(self.custom("dylink")).is_some()
    }

    /// The index of the first function that has code.
    pub fn first_body(&self) -> u32 {
        self.imported_functions.len() as u32
    }

    /// Every function with code. One without a name goes by its export name, else `wasm-function[N]`.
    pub fn functions(&self) -> Vec<Function> {
        let mut exports: HashMap<u32, Vec<&str>> = HashMap::new();
        for export in &self.exports {
            if matches!(export.kind, ExternalKind::Func | ExternalKind::FuncExact) {
                exports.entry(export.index).or_default().push(export.name);
            }
        }
        let function = |(index, body): (u32, &FunctionBody)| {
            let exported = exports.get(&index).map_or(&[][..], Vec::as_slice);
            let name = self.names.get(&index).into_iter().chain(exported).find(|name| !name.is_empty());
            let symbol = name.map_or_else(|| format!("wasm-function[{index}]"), |&name| name.to_owned());
            Function {
                id: FunctionId(index),
                aliases: exported.iter().filter(|&&name| name != symbol).map(|&name| name.to_owned()).collect(),
                symbol,
                size: body.range().len() as u64,
                location: location(index, body),
                exported: !exported.is_empty(),
                unit: None,
            }
        };
        (self.first_body()..).zip(&self.bodies).map(function).collect()
    }
}

pub fn location(index: u32, body: &FunctionBody) -> Location {
    Location::Wasm { index: WasmIndex(index), body: body.range().start as u64 }
}

/// What a section holds, and how many it says that there are.
fn entries(payload: &Payload) -> Option<(&'static str, u32)> {
    match payload {
        Payload::TypeSection(section) => Some(("types", section.count())),
        Payload::FunctionSection(section) => Some(("functions", section.count())),
        Payload::CodeSectionStart { count, .. } => Some(("functions", *count)),
        Payload::TagSection(section) => Some(("exception tags", section.count())),
        Payload::ExportSection(section) => Some(("exports", section.count())),
        Payload::DataSection(section) => Some(("data segments", section.count())),
        _ => None,
    }
}

fn namings(names: NameMap<'_>) -> impl Iterator<Item = (u32, &str)> {
    names.into_iter().map_while(Result::ok).map(|naming| (naming.index, naming.name))
}
