//! What is added to a module's index spaces. It all goes at their ends, so nothing is renumbered.

use wasm_encoder::{ConstExpr, Encode, ExportKind, Function, GlobalType, MemoryType, SectionId, TypeSection, ValType};
use wasmparser::BinaryReader;

use crate::formats::wasm::{GlobalIndex, Outline};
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
    fn add(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> u32 {
        encode(&mut self.bytes);
        self.count += 1;
        self.count - 1
    }
}

#[derive(Default)]
pub struct Additions {
    accessor_type: u32,
    first_function: u32,
    first_global: u32,
    first_memory: u32,
    types: Entries,
    functions: Entries,
    pub memories: Entries,
    globals: Entries,
    pub exports: Entries,
    pub code: Entries,
}

impl Additions {
    /// `types` is the number of the module's types.
    pub fn new(module: &Outline, types: usize) -> Self {
        let mut additions = Self {
            accessor_type: types as u32,
            first_function: (module.imported_functions.len() + module.bodies.len()) as u32,
            first_global: module.globals,
            first_memory: module.memories,
            ..Self::default()
        };
        let (mut section, mut encoded) = (TypeSection::new(), Vec::new());
        section.ty().function([ValType::I32], [ValType::I64]);
        section.encode(&mut encoded);
        let content = BinaryReader::new(&encoded, 0).read_reader().expect("a section opens with its size");
        // What follows the count of one.
        additions.types.add(|bytes| bytes.extend(&encoded[content.range().start + 1..]));
        additions
    }

    /// Adds a function of the type `(i32) -> i64`.
    pub fn add_accessor(&mut self, function: &Function) -> WasmIndex {
        self.functions.add(|bytes| self.accessor_type.encode(bytes));
        WasmIndex(self.first_function + self.code.add(|bytes| function.encode(bytes)))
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
        self.exports.add(|bytes| {
            name.encode(bytes);
            ExportKind::Func.encode(bytes);
            function.0.encode(bytes);
        });
    }

    /// The sections before the code that gain entries, in the order of a module.
    pub fn sections(&self) -> impl Iterator<Item = (SectionId, &Entries)> {
        use SectionId::{Export, Global, Memory, Type};
        let ids = [Type, SectionId::Function, Memory, Global, Export];
        let entries = [&self.types, &self.functions, &self.memories, &self.globals, &self.exports];
        ids.into_iter().zip(entries).filter(|(_, entries)| entries.count > 0)
    }
}
