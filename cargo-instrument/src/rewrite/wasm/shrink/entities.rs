//! The parts of a module that its outline leaves unread: its tables, memories, tags and globals, and the places outside
//! the code that refer to functions.

use std::ops::Range;

use wasm_encoder::SectionId;
use wasmparser::{
    BinaryReader, Element, ElementItems, ExternalKind, FromReader, Global, GlobalType, MemoryType, Operator,
    OperatorsReader, Result, Table, TableInit, TableType, TagType, TypeRef,
};

use crate::formats::wasm::Outline;
use crate::model::function::WasmIndex;

/// An entry of a section, and where it is in the file.
pub struct Entry<T> {
    pub value: T,
    pub range: Range<usize>,
}

/// An entry of the import section.
pub struct Import {
    pub function: Option<WasmIndex>,
    pub range: Range<usize>,
}

#[derive(Default)]
pub struct Entities<'a> {
    pub imports: Vec<Import>,
    /// The encoded type of each, by index, as an import of it would have it.
    pub table_types: Vec<&'a [u8]>,
    pub memory_types: Vec<&'a [u8]>,
    pub tag_types: Vec<&'a [u8]>,
    pub global_types: Vec<&'a [u8]>,
    pub tables: Vec<Entry<Table<'a>>>,
    pub globals: Vec<Entry<Global<'a>>>,
    pub elements: Vec<Entry<Element<'a>>>,
}

impl<'a> Entities<'a> {
    pub fn read(module: &Outline<'a>) -> Result<Self> {
        let mut entities = Self {
            tables: entries(module, SectionId::Table)?,
            globals: entries(module, SectionId::Global)?,
            elements: entries(module, SectionId::Element)?,
            ..Self::default()
        };
        entities.read_imports(module)?;
        let bytes = module.bytes;
        for table in &entities.tables {
            // Two bytes announce a table that has an initial value.
            let start = table.range.start + if matches!(table.value.init, TableInit::Expr(_)) { 2 } else { 0 };
            entities.table_types.push(encoded::<TableType>(bytes, start)?);
        }
        for global in &entities.globals {
            entities.global_types.push(encoded::<GlobalType>(bytes, global.range.start)?);
        }
        let memories = entries::<MemoryType>(module, SectionId::Memory)?;
        entities.memory_types.extend(memories.into_iter().map(|memory| &bytes[memory.range]));
        let tags = entries::<TagType>(module, SectionId::Tag)?;
        entities.tag_types.extend(tags.into_iter().map(|tag| &bytes[tag.range]));
        Ok(entities)
    }

    fn read_imports(&mut self, module: &Outline<'a>) -> Result<()> {
        let Some(mut reader) = section(module, SectionId::Import) else { return Ok(()) };
        let mut functions = (0..).map(WasmIndex);
        for _ in 0..reader.read_var_u32()? {
            let start = reader.original_position();
            let _names = (reader.read_string()?, reader.read_string()?);
            // The type follows a byte for its kind.
            let type_start = reader.original_position() + 1;
            let types = match reader.read()? {
                TypeRef::Func(_) | TypeRef::FuncExact(_) => None,
                TypeRef::Table(_) => Some(&mut self.table_types),
                TypeRef::Memory(_) => Some(&mut self.memory_types),
                TypeRef::Tag(_) => Some(&mut self.tag_types),
                TypeRef::Global(_) => Some(&mut self.global_types),
            };
            let end = reader.original_position();
            let function = types.is_none().then(|| functions.next()).flatten();
            types.into_iter().for_each(|types| types.push(&module.bytes[type_start..end]));
            self.imports.push(Import { function, range: start..end });
        }
        Ok(())
    }

    /// The functions that the module's exports, start, tables, globals and element segments refer to.
    pub fn roots(&self, module: &Outline) -> Result<Vec<WasmIndex>> {
        let mut roots = Vec::from_iter(module.exported_functions().map(|(_, index)| index).chain(module.start));
        let mut expressions = Vec::from_iter(self.globals.iter().map(|global| global.value.init_expr.clone()));
        for table in &self.tables {
            if let TableInit::Expr(expression) = &table.value.init {
                expressions.push(expression.clone());
            }
        }
        for element in &self.elements {
            match element.value.items.clone() {
                ElementItems::Functions(items) => roots.extend(items.into_iter().flatten().map(WasmIndex)),
                ElementItems::Expressions(_, items) => expressions.extend(items.into_iter().flatten()),
            }
        }
        for operator in expressions.iter().map(|it| it.get_operators_reader()).flat_map(OperatorsReader::into_iter) {
            if let Operator::RefFunc { function_index } = operator? {
                roots.push(WasmIndex(function_index));
            }
        }
        Ok(roots)
    }

    /// The encoded types of one kind of entity other than functions.
    pub fn types_of(&self, kind: ExternalKind) -> &[&'a [u8]] {
        match kind {
            ExternalKind::Table => &self.table_types,
            ExternalKind::Memory => &self.memory_types,
            ExternalKind::Tag => &self.tag_types,
            ExternalKind::Global => &self.global_types,
            ExternalKind::Func | ExternalKind::FuncExact => &[],
        }
    }
}

/// A reader of a section's content, if the module has that section.
pub fn section<'a>(module: &Outline<'a>, id: SectionId) -> Option<BinaryReader<'a>> {
    let content = &module.section(id)?.content;
    Some(BinaryReader::new(&module.bytes[content.clone()], content.start))
}

pub fn entries<'a, T: FromReader<'a>>(module: &Outline<'a>, id: SectionId) -> Result<Vec<Entry<T>>> {
    let Some(mut reader) = section(module, id) else { return Ok(Vec::new()) };
    let count = reader.read_var_u32()?;
    let entry = |_| {
        let start = reader.original_position();
        Ok(Entry { value: reader.read()?, range: start..reader.original_position() })
    };
    (0..count).map(entry).collect()
}

/// The bytes of the `T` that starts at this offset.
fn encoded<'a, T: FromReader<'a>>(bytes: &'a [u8], start: usize) -> Result<&'a [u8]> {
    let mut reader = BinaryReader::new(&bytes[start..], start);
    reader.read::<T>()?;
    Ok(&bytes[start..reader.original_position()])
}
