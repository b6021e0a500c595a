//! What is added to a module's index spaces. It all goes at their ends, so only an import renumbers anything.

use wasm_encoder::{
    ConstExpr, Encode, EntityType, ExportKind, Function, GlobalType, MemoryType, RefType, SectionId, TableType,
    TypeSection, ValType,
};
use wasmparser::BinaryReader;

use super::renumber::Renumbering;
use crate::formats::wasm::{GlobalIndex, Outline, TypeIndex};
use crate::model::function::WasmIndex;

const PAGE_SIZE: u64 = 1 << 16;

/// Encoded entries for the end of one section.
#[derive(Default)]
pub struct Entries {
    pub count: u32,
    pub bytes: Vec<u8>,
}

impl Entries {
    /// Gives the entry's position among the added ones.
    pub fn add(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> u32 {
        encode(&mut self.bytes);
        self.count += 1;
        self.count - 1
    }
}

#[derive(Default)]
pub struct Additions {
    first_type: u32,
    first_function: u32,
    first_table: u32,
    first_global: u32,
    first_memory: u32,
    /// The parameters and results of each of `types`.
    signatures: Vec<[Vec<ValType>; 2]>,
    types: Entries,
    pub imports: Entries,
    functions: Entries,
    tables: Entries,
    pub memories: Entries,
    globals: Entries,
    pub exports: Entries,
    data_count: Entries,
    pub code: Entries,
    pub data: Entries,
    pub renumbering: Renumbering,
}

impl Additions {
    /// `types` is the number of the module's types.
    pub fn new(module: &Outline, types: usize) -> Self {
        Self {
            first_type: types as u32,
            first_function: (module.imported_functions.len() + module.bodies.len()) as u32,
            first_table: module.tables,
            first_global: module.globals,
            first_memory: module.memories,
            renumbering: Renumbering { first_moved: module.imported_functions.len() as u32, ..Renumbering::default() },
            ..Self::default()
        }
    }

    /// Adds a function type, unless it has been added.
    pub fn add_type(&mut self, params: &[ValType], results: &[ValType]) -> TypeIndex {
        let known = self.signatures.iter().position(|known| *known == [params, results]);
        let position = known.map(|position| position as u32).unwrap_or_else(|| {
            self.signatures.push([params.to_vec(), results.to_vec()]);
            let (mut section, mut encoded) = (TypeSection::new(), Vec::new());
            section.ty().function(params.iter().copied(), results.iter().copied());
            section.encode(&mut encoded);
            let content = BinaryReader::new(&encoded, 0).read_reader().expect("a section opens with its size");
            // What follows the count of one.
            self.types.add(|bytes| bytes.extend(&encoded[content.range().start + 1..]))
        });
        TypeIndex(self.first_type + position)
    }

    /// Imports a function, which moves every function that has code.
    pub fn import(&mut self, module: &str, name: &str, ty: TypeIndex) -> WasmIndex {
        assert_eq!(self.code.count, 0, "an import would move the functions that were added");
        self.first_function += 1;
        self.renumbering.added_imports += 1;
        let position = self.imports.add(|bytes| {
            module.encode(bytes);
            name.encode(bytes);
            EntityType::Function(ty.0).encode(bytes);
        });
        WasmIndex(self.renumbering.first_moved + position)
    }

    pub fn next_function(&self) -> WasmIndex {
        WasmIndex(self.first_function + self.code.count)
    }

    /// `body` is its locals and its instructions.
    pub fn add_function(&mut self, ty: TypeIndex, body: &[u8]) -> WasmIndex {
        self.functions.add(|bytes| ty.0.encode(bytes));
        WasmIndex(self.first_function + self.code.add(|bytes| body.encode(bytes)))
    }

    /// Adds a function of the type `(i32) -> i64`.
    pub fn add_accessor(&mut self, function: &Function) -> WasmIndex {
        let ty = self.add_type(&[ValType::I32], &[ValType::I64]);
        self.add_function(ty, &function.clone().into_raw_body())
    }

    /// Adds and exports a table that holds one function or none, and gives its index.
    pub fn add_exported_slot(&mut self, name: &str) -> u32 {
        let ty = TableType { element_type: RefType::FUNCREF, minimum: 1, maximum: None, table64: false, shared: false };
        let table = self.first_table + self.tables.add(|bytes| ty.encode(bytes));
        self.export_any(name, ExportKind::Table, table);
        table
    }

    /// Adds a segment for `memory.init`, after the module's own. There can be only one.
    pub fn add_passive_data(&mut self, module: &Outline, data: &[u8]) {
        const PASSIVE: u8 = 1;
        let is_counted = module.section(SectionId::DataCount).is_some();
        self.data_count.count = 1 + if is_counted { 0 } else { module.data_segments as u32 };
        self.data.add(|bytes| {
            bytes.push(PASSIVE);
            data.encode(bytes);
        });
    }

    pub fn next_global(&self) -> GlobalIndex {
        GlobalIndex(self.first_global + self.globals.count)
    }

    /// Adds a mutable global that starts at zero.
    pub fn add_global(&mut self, val_type: ValType) -> GlobalIndex {
        let index = self.next_global();
        self.globals.add(|bytes| {
            GlobalType { val_type, mutable: true, shared: false }.encode(bytes);
            if val_type == ValType::I64 { ConstExpr::i64_const(0) } else { ConstExpr::i32_const(0) }.encode(bytes);
        });
        index
    }

    /// Adds a memory that no other instance shares, and gives its index.
    pub fn add_memory(&mut self, size: u64) -> u32 {
        let pages = size.div_ceil(PAGE_SIZE);
        let ty =
            MemoryType { minimum: pages, maximum: Some(pages), memory64: false, shared: false, page_size_log2: None };
        self.first_memory + self.memories.add(|bytes| ty.encode(bytes))
    }

    pub fn export(&mut self, name: &str, function: WasmIndex) {
        self.export_any(name, ExportKind::Func, function.0);
    }

    fn export_any(&mut self, name: &str, kind: ExportKind, index: u32) {
        self.exports.add(|bytes| {
            name.encode(bytes);
            kind.encode(bytes);
            index.encode(bytes);
        });
    }

    /// The sections other than the code that gain entries, in the order of a module.
    pub fn sections(&self) -> impl Iterator<Item = (SectionId, &Entries)> {
        let sections = [
            (SectionId::Type, &self.types),
            (SectionId::Import, &self.imports),
            (SectionId::Function, &self.functions),
            (SectionId::Table, &self.tables),
            (SectionId::Memory, &self.memories),
            (SectionId::Global, &self.globals),
            (SectionId::Export, &self.exports),
            (SectionId::DataCount, &self.data_count),
            (SectionId::Data, &self.data),
        ];
        sections.into_iter().filter(|(_, entries)| entries.count > 0)
    }

    /// The proposals that they use, as the `target_features` section names them.
    pub fn features(&self) -> impl Iterator<Item = &'static str> {
        let features =
            [("multimemory", &self.memories), ("bulk-memory", &self.data), ("reference-types", &self.tables)];
        features.into_iter().filter_map(|(name, entries)| (entries.count > 0).then_some(name))
    }
}
