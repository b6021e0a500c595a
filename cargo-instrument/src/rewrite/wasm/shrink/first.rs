//! Writes the first download: the original without the code that leaves, and with stubs for what it still refers to.

use std::collections::HashSet;

use wasm_encoder::{ConstExpr, Encode, EntityType, ExportKind, GlobalType, SectionId, ValType};
use wasmparser::{Data, DataKind, ElementItems, Result, TableInit};

use super::customs::Customs;
use super::division::Division;
use super::entities::{entries, section};
use super::file::{Code, File, Hints, List};
use super::link::{Link, export_kind};
use super::original::Original;
use super::recode::{Callee, Numbering, ending_in_expression};
use crate::model::function::WasmIndex;

/// Its functions are, in order: the imports, the loader's import, those that stay, the stubs, and two helpers. Without
/// a link, which is under `trap`, it has neither the loader's import nor the helpers.
pub struct First<'a> {
    original: &'a Original<'a>,
    division: &'a Division,
    link: Option<&'a Link<'a>>,
    /// By each index of the original.
    indices: Vec<Option<WasmIndex>>,
}

impl Numbering for First<'_> {
    fn callee(&self, function: WasmIndex) -> Callee {
        Callee::Direct(self.reference(function))
    }

    fn reference(&self, function: WasmIndex) -> WasmIndex {
        self.indices[function.0 as usize].expect("a function that is referred to stays, or has a stub")
    }

    fn global(&self, global: u32) -> u32 {
        global
    }
}

impl<'a> First<'a> {
    pub fn new(original: &'a Original<'a>, division: &'a Division, link: Option<&'a Link<'a>>) -> Self {
        let mut first = Self { original, division, link, indices: original.functions().map(|_| None).collect() };
        let imports = division.imports.iter().zip(0..);
        for (function, index) in imports.chain(first.defined().zip(first.imported_functions()..)) {
            first.indices[function.0 as usize] = Some(WasmIndex(index));
        }
        first
    }

    fn defined(&self) -> impl Iterator<Item = &'a WasmIndex> + use<'a> {
        self.division.staying.iter().chain(&self.division.stubs)
    }

    fn imported_functions(&self) -> u32 {
        self.division.imports.len() as u32 + u32::from(self.link.is_some())
    }

    /// The helper that has the loader link the rest, unless it has done so. The one that traps follows it.
    fn require_rest(&self) -> WasmIndex {
        WasmIndex(self.imported_functions() + (self.division.staying.len() + self.division.stubs.len()) as u32)
    }

    /// The type without parameters or results, which is added after the original's.
    fn helper_type(&self) -> u32 {
        self.original.signatures.types.len() as u32
    }

    pub fn write(&self, customs: &Customs, hints: &Hints) -> Result<File> {
        let module = self.original.outline;
        let mut file = File::new(0);
        customs.leading.iter().for_each(|(name, data)| file.custom(name, data));
        file.list(SectionId::Type, &self.types()?);
        file.list(SectionId::Import, &self.imports());
        file.list(SectionId::Function, &self.function_types());
        file.list(SectionId::Table, &self.tables()?);
        file.list(SectionId::Memory, &List::copied(module, SectionId::Memory)?);
        file.list(SectionId::Tag, &List::copied(module, SectionId::Tag)?);
        file.list(SectionId::Global, &self.globals()?);
        file.list(SectionId::Export, &self.exports());
        // A start function may need the rest, which needs the instance's exports. So the loader calls it.
        if let Some(start) = module.start.filter(|_| self.link.is_none()) {
            let mut index = Vec::new();
            self.reference(start).0.encode(&mut index);
            file.section(SectionId::Start, &[&index]);
        }
        file.list(SectionId::Element, &self.elements()?);
        if let Some(mut count) = section(module, SectionId::DataCount) {
            file.section(SectionId::DataCount, &[count.read_bytes(count.bytes_remaining())?]);
        }
        file.code(self.imported_functions() as usize, &self.code(hints)?);
        file.list(SectionId::Data, &self.data()?);
        customs.trailing.iter().for_each(|(name, data)| file.custom(name, data));
        Ok(file)
    }

    fn types(&self) -> Result<List> {
        const NOTHING_TO_NOTHING: [u8; 3] = [0x60, 0, 0];
        let mut list = List::copied(self.original.outline, SectionId::Type)?;
        if self.link.is_some() {
            list.entry().extend(NOTHING_TO_NOTHING);
        }
        Ok(list)
    }

    fn imports(&self) -> List {
        let mut list = List::default();
        for import in &self.original.entities.imports {
            if import.function.is_none_or(|function| self.indices[function.0 as usize].is_some()) {
                list.entry().extend(&self.original.outline.bytes[import.range.clone()]);
            }
        }
        if let Some(link) = self.link {
            let out = list.entry();
            link.namespace.encode(out);
            link.marker.encode(out);
            EntityType::Function(self.helper_type()).encode(out);
        }
        list
    }

    fn function_types(&self) -> List {
        let mut list = List::default();
        let helpers = self.link.iter().flat_map(|_| [self.helper_type(); 2]);
        self.defined().map(|&it| self.original.type_of(it).0).chain(helpers).for_each(|ty| ty.encode(list.entry()));
        list
    }

    fn tables(&self) -> Result<List> {
        let (bytes, mut list) = (self.original.outline.bytes, List::default());
        for table in &self.original.entities.tables {
            match &table.value.init {
                TableInit::RefNull => list.entry().extend(&bytes[table.range.clone()]),
                TableInit::Expr(value) => ending_in_expression(bytes, table.range.start, value, self, list.entry())?,
            }
        }
        if let Some(link) = self.link {
            link.table_type().encode(list.entry());
        }
        Ok(list)
    }

    fn globals(&self) -> Result<List> {
        let (bytes, mut list) = (self.original.outline.bytes, List::default());
        for global in &self.original.entities.globals {
            ending_in_expression(bytes, global.range.start, &global.value.init_expr, self, list.entry())?;
        }
        // Whether this instance has linked the rest.
        if self.link.is_some() {
            let out = list.entry();
            GlobalType { val_type: ValType::I32, mutable: true, shared: false }.encode(out);
            ConstExpr::i32_const(0).encode(out);
        }
        Ok(list)
    }

    fn exports(&self) -> List {
        let mut list = List::default();
        let mut export = |name: &str, kind: ExportKind, index: u32| {
            let out = list.entry();
            name.encode(out);
            kind.encode(out);
            (if kind == ExportKind::Func { self.reference(WasmIndex(index)).0 } else { index }).encode(out);
        };
        let module = self.original.outline;
        module.exports.iter().for_each(|it| export(it.name, export_kind(it.kind), it.index));
        if let Some(link) = self.link {
            export(link.marker, ExportKind::Table, self.original.link_table());
            for &(kind, index) in &link.added_exports {
                export(link.export_name(kind, index), export_kind(kind), index);
            }
            if let Some(start) = module.start {
                export(&format!("{}_start", link.marker), ExportKind::Func, start.0);
            }
        }
        list
    }

    fn elements(&self) -> Result<List> {
        let (bytes, mut list) = (self.original.outline.bytes, List::default());
        for element in &self.original.entities.elements {
            let out = list.entry();
            match element.value.items.clone() {
                ElementItems::Functions(items) => {
                    out.extend(&bytes[element.range.start..items.range().start]);
                    items.count().encode(out);
                    for function in items {
                        self.reference(WasmIndex(function?)).0.encode(out);
                    }
                }
                ElementItems::Expressions(_, items) => {
                    out.extend(&bytes[element.range.start..items.range().start]);
                    items.count().encode(out);
                    for item in items.into_iter_with_offsets() {
                        let (start, expression) = item?;
                        ending_in_expression(bytes, start, &expression, self, out)?;
                    }
                }
            }
        }
        if let Some(link) = self.link {
            let trap = WasmIndex(self.require_rest().0 + 1);
            let offered = link.offered.iter().map(|&function| self.reference(function));
            list.fill_table(
                self.original.link_table(),
                0,
                Vec::from_iter([trap].into_iter().chain(offered)).into_iter(),
            );
        }
        Ok(list)
    }

    fn code(&self, hints: &Hints) -> Result<Vec<Code>> {
        let Self { original, division, .. } = *self;
        let mut code = Code::of(original, &division.staying, hints, self)?;
        let trap = || Code::written(|code| code.unreachable());
        let Some(link) = self.link else {
            code.extend(division.stubs.iter().map(|_| trap()));
            return Ok(code);
        };
        // A loop of tail calls through a stub must not grow the stack.
        let has_tail_calls = original.functions().any(|function| original.uses(function).has_tail_calls);
        code.extend(division.stubs.iter().map(|function| {
            Code::written(|code| {
                code.call(self.require_rest().0);
                for parameter in 0..original.signature(*function).params().len() {
                    code.local_get(parameter as u32);
                }
                code.i32_const(link.slots[function].cast_signed());
                let (table, ty) = (original.link_table(), original.type_of(*function).0);
                if has_tail_calls { code.return_call_indirect(table, ty) } else { code.call_indirect(table, ty) }
            })
        }));
        let (is_linked, loader) = (original.outline.globals, division.imports.len() as u32);
        code.push(Code::written(|code| {
            code.global_get(is_linked).br_if(0).call(loader).i32_const(1).global_set(is_linked)
        }));
        code.push(trap());
        Ok(code)
    }

    /// A passive segment that only removed code read is left empty, so that the others keep their indices.
    fn data(&self) -> Result<List> {
        const EMPTY_AND_PASSIVE: [u8; 2] = [1, 0];
        let Self { original, division, .. } = *self;
        let read_by = |functions: &[WasmIndex]| {
            HashSet::<u32>::from_iter(functions.iter().flat_map(|&it| original.uses(it).data.iter().copied()))
        };
        let unread = &read_by(&division.leaving) - &read_by(&division.staying);
        let mut list = List::default();
        for (index, segment) in (0..).zip(entries::<Data>(original.outline, SectionId::Data)?) {
            let is_unread = matches!(segment.value.kind, DataKind::Passive) && unread.contains(&index);
            list.entry().extend(if is_unread { &EMPTY_AND_PASSIVE } else { &original.outline.bytes[segment.range] });
        }
        Ok(list)
    }
}
