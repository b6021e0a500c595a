//! Writes the rest files, which hold the deferred functions and nothing else: they import all state from the first
//! download, and change none of it when they are instantiated.

use std::collections::{BTreeSet, HashMap};

use wasm_encoder::{Encode, EntityType, SectionId};
use wasmparser::{ExternalKind, Result};

use super::file::{Code, File, Hints, List};
use super::link::{Link, Part, SHARED_WHOLE, export_kind};
use super::original::Original;
use super::recode::{Callee, Numbering};
use crate::model::function::WasmIndex;

/// The namespaces of a rest file's imports, which templates/shrink/loader.mjs supplies. The first has the exports of
/// the first download by name, and the second its link table by slot.
const EXPORTS: &str = "e";
const SLOTS: &str = "f";

/// Chrome compiles and instantiates no larger module on a page's main thread without a promise.
const MAX_SIZE: usize = 8 << 20;
const MAX_IMPORTS: usize = 100_000;
/// How much of the original's code a file is first tried with. Its other sections take the remainder.
pub const USUAL_CODE_SIZE: usize = 7_500_000;

/// Divides functions into runs with at most `budget` bytes of code, or one function. There is always one run.
pub fn group(original: &Original, functions: &[WasmIndex], budget: usize) -> Vec<Vec<WasmIndex>> {
    let (mut groups, mut size) = (vec![Vec::new()], 0);
    for &function in functions {
        let own = original.outline.body(function).map_or(0, |body| body.range().len());
        if size > 0 && size + own > budget {
            groups.push(Vec::new());
            size = 0;
        }
        size += own;
        groups.last_mut().expect("there is always one").push(function);
    }
    groups
}

pub fn fits(file: &File) -> bool {
    file.bytes.len() <= MAX_SIZE && file.imports <= MAX_IMPORTS
}

struct InPart<'a> {
    original: &'a Original<'a>,
    link: &'a Link<'a>,
    part: &'a Part,
    imported: HashMap<WasmIndex, WasmIndex>,
    own: HashMap<WasmIndex, WasmIndex>,
}

impl Numbering for InPart<'_> {
    fn callee(&self, function: WasmIndex) -> Callee {
        match (self.own.get(&function), self.link.slots.get(&function)) {
            (Some(&own), _) => Callee::Direct(own),
            (None, Some(&slot)) => {
                Callee::InTable { table: self.original.link_table(), slot, ty: self.original.type_of(function) }
            }
            (None, None) => Callee::Direct(self.imported[&function]),
        }
    }

    fn reference(&self, function: WasmIndex) -> WasmIndex {
        self.imported[&function]
    }

    fn global(&self, global: u32) -> u32 {
        self.part.globals.partition_point(|&other| other < global) as u32
    }
}

/// `number` counts from 1.
pub fn write(original: &Original, link: &Link, number: usize, hints: &Hints) -> Result<File> {
    let part = &link.parts[number - 1];
    let indices = |functions: &[WasmIndex], first: usize| {
        HashMap::from_iter(functions.iter().copied().zip((first as u32..).map(WasmIndex)))
    };
    let (imported, own) = (indices(&part.imports, 0), indices(&part.functions, part.imports.len()));
    let numbering = InPart { original, link, part, imported, own };

    let mut file = File::new(number);
    // The loader refuses a file without this section.
    file.custom(&format!("{}_{number}", link.marker), &[]);
    // Equal definitions make equal types, also of structs and arrays.
    file.list(SectionId::Type, &List::copied(original.outline, SectionId::Type)?);
    file.list(SectionId::Import, &imports(original, link, part));
    let mut types = List::default();
    part.functions.iter().for_each(|&function| original.type_of(function).0.encode(types.entry()));
    file.list(SectionId::Function, &types);

    let mut elements = List::default();
    elements.fill_table(original.link_table(), part.first_slot, part.entries.iter().map(|it| numbering.own[it]));
    let referenced = BTreeSet::from_iter(part.functions.iter().flat_map(|&it| &original.uses(it).references));
    if !referenced.is_empty() {
        elements.declare(referenced.into_iter().map(|&function| numbering.reference(function)));
    }
    file.list(SectionId::Element, &elements);
    file.code(part.imports.len(), &Code::of(original, &part.functions, hints, &numbering)?);
    Ok(file)
}

fn imports(original: &Original, link: &Link, part: &Part) -> List {
    fn import<'a>(list: &'a mut List, namespace: &str, name: &str) -> &'a mut Vec<u8> {
        let out = list.entry();
        namespace.encode(out);
        name.encode(out);
        out
    }
    let mut list = List::default();
    for function in &part.imports {
        let out = import(&mut list, SLOTS, &link.offered_slots[function].to_string());
        EntityType::Function(original.type_of(*function).0).encode(out);
    }
    let whole = |kind| (0..original.entities.types_of(kind).len() as u32).map(move |index| (kind, index));
    let globals = part.globals.iter().map(|&index| (ExternalKind::Global, index));
    for (kind, index) in SHARED_WHOLE.into_iter().flat_map(whole).chain(globals) {
        let out = import(&mut list, EXPORTS, link.export_name(kind, index));
        export_kind(kind).encode(out);
        out.extend(original.entities.types_of(kind)[index as usize]);
    }
    EntityType::Table(link.table_type()).encode(import(&mut list, EXPORTS, link.marker));
    list
}
