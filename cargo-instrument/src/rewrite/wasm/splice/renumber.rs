//! An added import takes the index of the first function with code, so that function and all later ones move up. This
//! finds each place that holds a function's index, and puts the new one there.

use wasm_encoder::{Encode, SectionId};
use wasmparser::{
    BinaryReader, ConstExpr, ElementItems, ElementSectionReader, Export, ExportSectionReader, ExternalKind,
    GlobalSectionReader, Operator, OperatorsReader, Result, TableInit, TableSectionReader,
};

use crate::formats::wasm::{Outline, Section};
use crate::model::function::WasmIndex;

/// Bytes that take the place of some of the input's.
pub struct Patch {
    /// In the file.
    pub offset: usize,
    pub replaced: usize,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Renumbering {
    pub(super) first_moved: u32,
    pub(super) added_imports: u32,
    /// Functions by their old index, each with the added one that all references now lead to.
    pub wrappers: Vec<(WasmIndex, WasmIndex)>,
    /// An export, and the added function that it now names.
    pub wrapped_export: Option<(&'static str, WasmIndex)>,
}

impl Renumbering {
    /// Where one of the input's functions is in the output.
    pub fn moved(&self, old: WasmIndex) -> WasmIndex {
        WasmIndex(if old.0 < self.first_moved { old.0 } else { old.0.saturating_add(self.added_imports) })
    }

    /// What a reference to one of the input's functions becomes.
    pub fn target(&self, old: WasmIndex) -> WasmIndex {
        self.wrappers.iter().find(|&&(wrapped, _)| wrapped == old).map_or(self.moved(old), |&(_, wrapper)| wrapper)
    }

    /// The patched content of a section other than the code, unless it stays as it is.
    pub(super) fn section(&self, module: &Outline, section: &Section) -> Result<Option<Vec<u8>>> {
        if self.added_imports == 0 && self.wrappers.is_empty() && self.wrapped_export.is_none() {
            return Ok(None);
        }
        let reader = BinaryReader::new(&module.bytes[section.content.clone()], section.content.start);
        let (mut patches, mut expressions) = (Vec::new(), Vec::<ConstExpr>::new());
        let mut patch_at = |offset: usize, new: Option<WasmIndex>| {
            patch(module.bytes, offset, |old| new.unwrap_or(self.target(old))).map(|patch| patches.extend(patch))
        };
        if section.is(SectionId::Start) {
            patch_at(section.content.start, None)?;
        } else if section.is(SectionId::Export) {
            for export in ExportSectionReader::new(reader)?.into_iter_with_offsets() {
                let (offset, Export { name, kind, .. }) = export?;
                let mut entry = BinaryReader::new(&module.bytes[offset..], offset);
                entry.read_unlimited_string().and_then(|_| entry.read_u8())?;
                if matches!(kind, ExternalKind::Func | ExternalKind::FuncExact) {
                    let wrapper = self.wrapped_export.filter(|&(wrapped, _)| wrapped == name);
                    patch_at(entry.original_position(), wrapper.map(|(_, wrapper)| wrapper))?;
                }
            }
        } else if section.is(SectionId::Global) {
            for global in GlobalSectionReader::new(reader)? {
                expressions.push(global?.init_expr);
            }
        } else if section.is(SectionId::Table) {
            for table in TableSectionReader::new(reader)? {
                if let TableInit::Expr(expression) = table?.init {
                    expressions.push(expression);
                }
            }
        } else if section.is(SectionId::Element) {
            for element in ElementSectionReader::new(reader)? {
                match element?.items {
                    ElementItems::Functions(items) => {
                        items.into_iter_with_offsets().try_for_each(|item| patch_at(item?.0, None))?;
                    }
                    ElementItems::Expressions(_, items) => {
                        items.into_iter().try_for_each(|item| item.map(|item| expressions.push(item)))?;
                    }
                }
            }
        }
        for expression in expressions {
            patches.extend(in_code(module.bytes, expression.get_operators_reader(), |old| self.target(old), None)?);
        }
        patches.sort_unstable_by_key(|patch| patch.offset);
        Ok((!patches.is_empty()).then(|| apply(module.bytes, section.content.clone(), &patches)))
    }

    /// The name section with the new indices, unless it stays as it is.
    pub(super) fn names(&self, data: &[u8]) -> Result<Option<Vec<u8>>> {
        const FUNCTIONS: u8 = 1;
        const LOCALS: u8 = 2;
        const LABELS: u8 = 3;
        if self.added_imports == 0 {
            return Ok(None);
        }
        let (mut old, mut new) = (BinaryReader::new(data, 0), Vec::new());
        while !old.eof() {
            let (id, mut entries) = (old.read_u8()?, old.read_reader()?);
            let (content, mut patches) = (entries.range(), Vec::new());
            for _ in 0..if matches!(id, FUNCTIONS | LOCALS | LABELS) { entries.read_var_u32()? } else { 0 } {
                patches.extend(patch(data, entries.original_position(), |function| self.moved(function))?);
                entries.read_var_u32()?;
                if id == FUNCTIONS {
                    entries.read_unlimited_string()?;
                    continue;
                }
                for _ in 0..entries.read_var_u32()? {
                    entries.read_var_u32().and_then(|_| entries.read_unlimited_string())?;
                }
            }
            new.push(id);
            apply(data, content, &patches).encode(&mut new);
        }
        Ok(Some(new))
    }
}

/// The patches that give these instructions of `file` other functions, and put `before_trap` before each `unreachable`.
pub fn in_code(
    file: &[u8],
    code: OperatorsReader,
    new: impl Fn(WasmIndex) -> WasmIndex,
    before_trap: Option<&[u8]>,
) -> Result<Vec<Patch>> {
    let mut patches = Vec::new();
    for operator in code.into_iter_with_offsets() {
        match operator? {
            // Each has an opcode of one byte, and then the index.
            (Operator::Call { .. } | Operator::ReturnCall { .. } | Operator::RefFunc { .. }, offset) => {
                patches.extend(patch(file, offset + 1, &new)?);
            }
            (Operator::Unreachable, offset) => {
                patches.extend(before_trap.map(|bytes| Patch { offset, replaced: 0, bytes: bytes.to_vec() }));
            }
            _ => {}
        }
    }
    Ok(patches)
}

/// Replaces the index at `offset`, if it changes.
fn patch(file: &[u8], offset: usize, new: impl Fn(WasmIndex) -> WasmIndex) -> Result<Option<Patch>> {
    let mut reader = BinaryReader::new(&file[offset..], offset);
    let old = WasmIndex(reader.read_var_u32()?);
    let (new, replaced, mut bytes) = (new(old), reader.current_position(), Vec::new());
    write_padded(new.0 as usize, replaced, &mut bytes);
    Ok((new != old).then_some(Patch { offset, replaced, bytes }))
}

/// A range of the file with its patches, which are in order.
pub fn apply(file: &[u8], range: std::ops::Range<usize>, patches: &[Patch]) -> Vec<u8> {
    let (mut patched, mut copied) = (Vec::with_capacity(range.len()), range.start);
    for patch in patches {
        patched.extend(&file[copied..patch.offset]);
        patched.extend(&patch.bytes);
        copied = patch.offset + patch.replaced;
    }
    patched.extend(&file[copied..range.end]);
    patched
}

/// Writes a number in at least `width` bytes, as many as the old one took, so that no distance in the code shrinks.
pub(super) fn write_padded(number: usize, width: usize, bytes: &mut Vec<u8>) {
    const MORE: u8 = 0x80;
    let end = bytes.len() + width;
    number.encode(bytes);
    for last in bytes.len() - 1..end - 1 {
        bytes[last] |= MORE;
        bytes.push(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_padded_number_keeps_its_width() {
        let written = [(5, 1), (5, 3), (200, 1)].map(|(number, width)| {
            let mut bytes = Vec::new();
            write_padded(number, width, &mut bytes);
            bytes
        });
        assert_eq!(written, [&[5][..], &[0x85, 0x80, 0], &[0xc8, 1]]);
    }
}
