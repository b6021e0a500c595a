//! The outline of a wasm module: its sections, imports, exports and function bodies, with the code left undecoded.
//! This is the only place that walks a module's sections.

pub mod component;
pub mod copies;
pub mod download;
pub mod offsets;
pub mod source_map;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use wasm_encoder::SectionId;
use wasmparser::{
    BinaryReader, CustomSectionReader, DataKind, Encoding, Export, ExternalKind, FunctionBody, Import, KnownCustom,
    Name, Operator, Parser, Payload, TypeRef, TypeSectionReader,
};

use crate::model::function::{Function, FunctionId, Location, WasmIndex};

/// The size of the magic number and the version, which come before the first section.
pub const HEADER_SIZE: usize = 8;
/// Where wasm-ld puts static data unless told otherwise.
pub const DEFAULT_GLOBAL_BASE: u64 = 1024;
/// Twice what engines load. An entry of two bytes takes a hundred or more once it is read.
const MAX_ENTRIES: u32 = 2_000_000;
/// Linkers write a few dozen. walrus searches them all to remove one.
const MAX_CUSTOM_SECTIONS: usize = 10_000;

/// The custom sections that hold the URL of a source map, and of a module that has this one's DWARF.
pub const SOURCE_MAP_LINK: &str = "sourceMappingURL";
pub const DWARF_LINK: &str = "external_debug_info";

/// An index into a module's globals, imports included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalIndex(pub u32);

/// An index into a module's types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeIndex(pub u32);

/// Where a section is in the file.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub id: u8,
    /// The name of a custom section.
    pub name: Option<&'a str>,
    /// The offset of its id, which its size and then its content follow.
    pub start: usize,
    pub content: Range<usize>,
}

impl Section<'_> {
    pub fn is(&self, id: SectionId) -> bool {
        self.id == u8::from(id)
    }
}

#[derive(Default)]
pub struct Outline<'a> {
    pub bytes: &'a [u8],
    /// In the order of the file.
    pub sections: Vec<Section<'a>>,
    pub types: Option<TypeSectionReader<'a>>,
    pub imports: usize,
    pub data_segments: usize,
    /// The first function indices belong to these.
    pub imported_functions: Vec<Import<'a>>,
    pub imported_globals: u32,
    pub imports_table: bool,
    /// The numbers of globals, memories and tables, imports included.
    pub globals: u32,
    pub memories: u32,
    pub tables: u32,
    pub has_64_bit_memory: bool,
    pub has_shared_memory: bool,
    pub start: Option<WasmIndex>,
    pub exports: Vec<Export<'a>>,
    pub bodies: Vec<FunctionBody<'a>>,
    /// The type of each of `bodies`.
    pub function_types: Vec<TypeIndex>,
    /// The type of each exception tag.
    pub tag_types: Vec<TypeIndex>,
    pub customs: Vec<CustomSectionReader<'a>>,
    /// The bytes that the active data segments with constant offsets fill.
    pub data: Vec<Range<u64>>,
    /// The initial size of the first memory, in bytes.
    pub memory_size: Option<u64>,
    /// Whether it imports the memory that stands in for a linker's, as an object file does.
    awaits_linker: bool,
}

impl<'a> Outline<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        const DAMAGED: &str = "this wasm module is truncated or damaged; build or download it again";
        let mut outline = Self { bytes, ..Self::default() };
        for payload in Parser::new(0).parse_all(bytes) {
            let payload = payload.context(DAMAGED)?;
            if let Payload::Version { encoding: Encoding::Component, .. } = payload {
                bail!(
                    "this is a wasm component, and only a core module will do here; take the module before it is made \
                     into a component, or extract it with `wasm-tools component unbundle`"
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
        if let Some((id, content)) = payload.as_section() {
            let start = self.sections.last().map_or(HEADER_SIZE, |previous| previous.content.end);
            let name = if let Payload::CustomSection(section) = &payload { Some(section.name()) } else { None };
            self.sections.push(Section { id, name, start, content });
        }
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
                        TypeRef::Global(_) => {
                            self.imported_globals += 1;
                            self.globals += 1;
                        }
                        TypeRef::Memory(memory) => self.add_memory(memory),
                        TypeRef::Tag(tag) => self.tag_types.push(TypeIndex(tag.func_type_idx)),
                        TypeRef::Table(_) => (self.imports_table, self.tables) = (true, self.tables + 1),
                    }
                }
            }
            Payload::FunctionSection(section) => {
                self.function_types = section.into_iter().map(|ty| ty.map(TypeIndex)).collect::<Result<_, _>>()?;
            }
            Payload::TagSection(section) => {
                for tag in section {
                    self.tag_types.push(TypeIndex(tag?.func_type_idx));
                }
            }
            Payload::MemorySection(section) => {
                for memory in section {
                    self.add_memory(memory?);
                }
            }
            Payload::ExportSection(section) => self.exports = section.into_iter().collect::<Result<_, _>>()?,
            Payload::GlobalSection(section) => self.globals += section.count(),
            Payload::TableSection(section) => self.tables = self.tables.saturating_add(section.count()),
            Payload::StartSection { func, .. } => self.start = Some(WasmIndex(func)),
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
            Payload::CustomSection(section) => self.customs.push(section),
            _ => {}
        }
        Ok(())
    }

    fn add_memory(&mut self, memory: wasmparser::MemoryType) {
        self.memories += 1;
        self.has_64_bit_memory |= memory.memory64;
        self.has_shared_memory |= memory.shared;
        let page = 1u64.checked_shl(memory.page_size_log2.unwrap_or(16)).unwrap_or(1);
        self.memory_size.get_or_insert(memory.initial.saturating_mul(page));
    }

    pub fn section(&self, id: SectionId) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.is(id))
    }

    pub fn content(&self, id: SectionId) -> Option<&'a [u8]> {
        self.section(id).map(|section| &self.bytes[section.content.clone()])
    }

    /// The bytes in all of the bodies.
    pub fn code_size(&self) -> usize {
        self.bodies.iter().map(|body| body.range().len()).sum()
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

    /// The file offset of the code section's content, from which DWARF counts its addresses.
    pub fn code_start(&self) -> u64 {
        self.section(SectionId::Code).map_or(0, |code| code.content.start as u64)
    }

    /// The file offset of the first body's size, which follows the code section's count of functions.
    pub fn first_entry(&self) -> Option<usize> {
        let start = self.code_start() as usize;
        let mut reader = BinaryReader::new(&self.bytes[start..], start);
        self.bodies.first().and(reader.read_var_u32().ok()).map(|_| reader.original_position())
    }

    pub fn body(&self, function: WasmIndex) -> Option<&FunctionBody<'a>> {
        self.bodies.get((function.0 as usize).checked_sub(self.imported_functions.len())?)
    }

    /// A function's instructions, up to any that cannot be read. An import has none.
    pub fn operators(&self, function: WasmIndex) -> impl Iterator<Item = Operator<'a>> + use<'a> {
        let reader = self.body(function).and_then(|body| body.get_operators_reader().ok());
        reader.into_iter().flatten().map_while(Result::ok)
    }

    pub fn exported_functions(&self) -> impl Iterator<Item = (&'a str, WasmIndex)> {
        let functions =
            self.exports.iter().filter(|it| matches!(it.kind, ExternalKind::Func | ExternalKind::FuncExact));
        functions.map(|export| (export.name, WasmIndex(export.index)))
    }

    /// The URL in [`SOURCE_MAP_LINK`] or [`DWARF_LINK`].
    pub fn link(&self, section: &str) -> Option<&'a str> {
        BinaryReader::new(self.custom(section)?.data(), 0).read_unlimited_string().ok()
    }

    /// Each function that has code, with its index.
    pub fn indexed_bodies(&self) -> impl Iterator<Item = (WasmIndex, &FunctionBody<'a>)> {
        (self.imported_functions.len() as u32..).map(WasmIndex).zip(&self.bodies)
    }

    /// The subsections of the name section. A fault in a custom section does not make a module invalid, so these are
    /// the ones before the first fault.
    pub fn name_subsections(&self) -> impl Iterator<Item = Name<'a>> {
        let names = self.customs.iter().filter_map(|section| match section.as_known() {
            KnownCustom::Name(subsections) => Some(subsections),
            _ => None,
        });
        names.flat_map(|subsections| subsections.map_while(Result::ok))
    }

    /// The name section's function names, those of imports included.
    pub fn function_names(&self) -> HashMap<WasmIndex, &'a str> {
        let mut found = HashMap::new();
        for subsection in self.name_subsections() {
            let Name::Function(names) = subsection else { continue };
            let names = names.into_iter().map_while(Result::ok).filter(|naming| naming.index < 2 * MAX_ENTRIES);
            found.extend(names.map(|naming| (WasmIndex(naming.index), naming.name)));
        }
        found
    }

    /// Every function with code. One without a name goes by its export name, else `wasm-function[N]`.
    pub fn functions(&self) -> Vec<Function> {
        let names = self.function_names();
        let mut exports: HashMap<WasmIndex, Vec<&str>> = HashMap::new();
        self.exported_functions().for_each(|(name, index)| exports.entry(index).or_default().push(name));
        let function = |(index, body): (WasmIndex, &FunctionBody)| {
            let exported = exports.get(&index).map_or(&[][..], Vec::as_slice);
            let name = names.get(&index).into_iter().chain(exported).find(|name| !name.is_empty());
            let symbol = name.map_or_else(|| format!("wasm-function[{}]", index.0), |&name| name.to_owned());
            Function {
                id: FunctionId(index.0),
                aliases: exported.iter().filter(|&&name| name != symbol).map(|&name| name.to_owned()).collect(),
                symbol,
                size: body.range().len() as u64,
                location: location(index, body),
                exported: !exported.is_empty(),
                unit: None,
            }
        };
        self.indexed_bodies().map(function).collect()
    }
}

pub fn location(index: WasmIndex, body: &FunctionBody) -> Location {
    Location::Wasm { index, body: body.range().start as u64 }
}

/// What a section holds, and how many it says that there are.
fn entries(payload: &Payload) -> Option<(&'static str, u32)> {
    match payload {
        Payload::TypeSection(section) => Some(("types", section.count())),
        Payload::FunctionSection(section) => Some(("functions", section.count())),
        Payload::CodeSectionStart { count, .. } => Some(("functions", *count)),
        Payload::TagSection(section) => Some(("exception tags", section.count())),
        Payload::GlobalSection(section) => Some(("globals", section.count())),
        Payload::ExportSection(section) => Some(("exports", section.count())),
        Payload::DataSection(section) => Some(("data segments", section.count())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = r#"(module
        (import "env" "tick" (func $tick))
        (memory 2)
        (func $named (export "alias"))
        (func (export "exported"))
        (func)
        (data (i32.const 1024) "four"))"#;

    #[test]
    fn a_function_goes_by_its_name_then_its_export_then_its_index() {
        let bytes = wat::parse_str(MODULE).unwrap();
        let functions = Outline::read(&bytes).unwrap().functions();
        let symbols: Vec<_> = functions.iter().map(|function| (function.id.0, function.symbol.as_str())).collect();
        assert_eq!(symbols, [(1, "named"), (2, "exported"), (3, "wasm-function[3]")]);
        assert_eq!(functions[0].aliases, ["alias"]);
    }

    #[test]
    fn the_sections_cover_the_file() {
        let bytes = wat::parse_str(MODULE).unwrap();
        let outline = Outline::read(&bytes).unwrap();
        assert!(outline.sections.iter().all(|section| bytes[section.start] == section.id));
        let last = outline.sections.last().unwrap();
        assert_eq!((last.name, last.content.end), (Some("name"), bytes.len()));
        // The code section opens with its count of functions, and the first body with its size.
        assert_eq!(outline.code_start() + 2, outline.bodies[0].range().start as u64);
        assert_eq!((outline.memory_size, outline.data.first()), (Some(2 << 16), Some(&(1024..1028))));
    }

    #[test]
    fn a_truncated_module_is_refused() {
        let bytes = wat::parse_str(MODULE).unwrap();
        let error = Outline::read(&bytes[..bytes.len() - 1]).err().unwrap();
        assert!(error.to_string().contains("truncated or damaged"), "{error}");
    }
}
