//! How the first download and the rest files reach each other.
//!
//! The first download gains one table, the link table, and the program's own tables are never touched. A deferred
//! function is known everywhere by its stub, which calls through the link table. So a reference to it compares equal
//! before and after the rest arrives, wherever the program has copied that reference.
//!
//! | Slots | Hold | Filled by |
//! |---|---|---|
//! | 0 | A function that traps | The first download |
//! | Next | The functions of the first download that the rest imports | The first download |
//! | Next, for each rest file | Its functions that a stub or another rest file calls | That file |

use std::collections::{BTreeSet, HashMap};

use wasmparser::ExternalKind;

use super::division::Division;
use super::original::Original;
use crate::model::function::WasmIndex;

/// Functions are given by their indices in the original.
pub struct Link<'a> {
    /// The name of the loader's import, and the start of each added export's name. It tells builds apart.
    pub marker: &'a str,
    /// The namespace of that import. It is a relative URL, so that an engine which imports the module as an ES module
    /// finds the loader.
    pub namespace: &'a str,
    pub parts: Vec<Part>,
    /// The functions of the slots from 1 on that the first download fills.
    pub offered: Vec<WasmIndex>,
    /// The slot of each of `offered`. For a deferred function, that holds its stub.
    pub offered_slots: HashMap<WasmIndex, u32>,
    /// The slot of each deferred function that has one.
    pub slots: HashMap<WasmIndex, u32>,
    /// The name under which the first download exports each table, memory, tag and global that the rest imports.
    names: HashMap<(u8, u32), String>,
    /// Those of them that the original does not export.
    pub added_exports: Vec<(ExternalKind, u32)>,
}

/// One rest file.
pub struct Part {
    pub functions: Vec<WasmIndex>,
    /// The functions that it imports from the first download.
    pub imports: Vec<WasmIndex>,
    pub globals: Vec<u32>,
    /// Its functions that have slots, which follow each other from `first_slot`.
    pub entries: Vec<WasmIndex>,
    pub first_slot: u32,
}

/// A rest file imports all of these, so that their indices stay the same.
pub const SHARED_WHOLE: [ExternalKind; 3] = [ExternalKind::Table, ExternalKind::Memory, ExternalKind::Tag];

impl<'a> Link<'a> {
    /// `groups` has the functions of each rest file.
    pub fn new(
        original: &Original,
        division: &Division,
        groups: Vec<Vec<WasmIndex>>,
        marker: &'a str,
        namespace: &'a str,
    ) -> Self {
        let numbered = groups.iter().enumerate();
        let homes: HashMap<_, _> = numbered.flat_map(|(part, group)| group.iter().map(move |&it| (it, part))).collect();
        let mut called_across = BTreeSet::new();
        let mut parts = Vec::new();
        for (part, functions) in groups.into_iter().enumerate() {
            let (mut imports, mut globals) = (BTreeSet::new(), BTreeSet::new());
            for uses in functions.iter().map(|&function| original.uses(function)) {
                for &callee in &uses.calls {
                    match homes.get(&callee) {
                        None => drop(imports.insert(callee)),
                        Some(&home) if home != part => drop(called_across.insert(callee)),
                        Some(_) => {}
                    }
                }
                imports.extend(&uses.references);
                globals.extend(&uses.globals);
            }
            let (imports, globals) = (Vec::from_iter(imports), Vec::from_iter(globals));
            parts.push(Part { functions, imports, globals, entries: Vec::new(), first_slot: 0 });
        }

        let offered = Vec::from_iter(BTreeSet::from_iter(parts.iter().flat_map(|part| part.imports.iter().copied())));
        let offered_slots = offered.iter().copied().zip(1..).collect();
        let has_stub = original.mark(division.stubs.iter().copied());
        for &function in division.stubs.iter().chain(called_across.iter().filter(|&&it| !has_stub.has(it))) {
            parts[homes[&function]].entries.push(function);
        }
        let mut slots = HashMap::new();
        for part in &mut parts {
            part.first_slot = (1 + offered.len() + slots.len()) as u32;
            slots.extend(part.entries.iter().copied().zip(part.first_slot..));
        }

        let exports = original.outline.exports.iter();
        let mut names: HashMap<_, _> = exports.map(|it| ((it.kind as u8, it.index), it.name.to_owned())).collect();
        let whole = |kind| (0..original.entities.types_of(kind).len() as u32).map(move |index| (kind, index));
        let globals = parts.iter().flat_map(|part| &part.globals).map(|&index| (ExternalKind::Global, index));
        let mut added_exports = Vec::new();
        for (kind, index) in SHARED_WHOLE.into_iter().flat_map(whole).chain(globals) {
            names.entry((kind as u8, index)).or_insert_with(|| {
                added_exports.push((kind, index));
                format!("{marker}_{}", added_exports.len())
            });
        }
        Self { marker, namespace, parts, offered, offered_slots, slots, names, added_exports }
    }

    pub fn table_type(&self) -> wasm_encoder::TableType {
        let size = (1 + self.offered.len() + self.slots.len()) as u64;
        let element_type = wasm_encoder::RefType::FUNCREF;
        wasm_encoder::TableType { element_type, table64: false, minimum: size, maximum: Some(size), shared: false }
    }

    pub fn export_name(&self, kind: ExternalKind, index: u32) -> &str {
        &self.names[&(kind as u8, index)]
    }
}

pub fn export_kind(kind: ExternalKind) -> wasm_encoder::ExportKind {
    use wasm_encoder::ExportKind;
    match kind {
        ExternalKind::Func | ExternalKind::FuncExact => ExportKind::Func,
        ExternalKind::Table => ExportKind::Table,
        ExternalKind::Memory => ExportKind::Memory,
        ExternalKind::Global => ExportKind::Global,
        ExternalKind::Tag => ExportKind::Tag,
    }
}
