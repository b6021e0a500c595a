//! Writes units that give moved instructions the function, the inlined calls and the line that they had, so that a
//! crash in one shows the same backtrace. The units go after the input's, and refer to its entries for the names.

use anyhow::{Result, ensure};
use gimli::write::{self, Address, AttributeValue, DebugInfoRef, FileId, LineProgram, LineString, UnitEntryId, Writer};
use gimli::{LineRow, LittleEndian, Section, SectionId, UnitRef};
use rayon::prelude::*;

use super::calls::Call;
use super::origins::{self, InlinedCall, Rows};
use super::sections::{Reader, Sections};
use super::units::{Budget, Units};
use super::{FunctionOrigin, entries};
use crate::model::moved::{Extension, MovedCode};

/// Units of different versions may share a file, and every reader knows this one.
const ENCODING: gimli::Encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };

pub(super) fn describe<'a>(
    sections: &'a Sections,
    sources: &[FunctionOrigin],
    moved: &[MovedCode],
) -> Result<Vec<Extension<'a>>> {
    let units = Units::of(sections);
    let unit_of = |code: &MovedCode| sources[code.function.0 as usize].unit;
    // A new unit covers one range, so it takes routines that follow one another.
    let mut runs: Vec<&[MovedCode]> = moved.chunk_by(|one, next| unit_of(one) == unit_of(next)).collect();
    runs.sort_by_key(|run| unit_of(&run[0]));
    let built = runs.par_chunk_by(|one, next| unit_of(&one[0]) == unit_of(&next[0])).flat_map_iter(|runs| {
        let unit = unit_of(&runs[0][0]).and_then(|unit| units.open(units.headers[unit]));
        unit.map_or(Vec::new(), |unit| build_units(unit.unit_ref(&units.dwarf), runs, sources, &units.budget))
    });
    let built: Vec<write::Unit> = built.collect();
    units.budget.check()?;
    if built.is_empty() {
        return Ok(Vec::new());
    }
    ensure!(!sections.has_old_compression, "its `.zdebug` sections cannot grow; link with `-gz=zlib`");

    let dwarf = &units.dwarf;
    let (abbreviations, lines) = (dwarf.debug_abbrev.reader().slice(), dwarf.debug_line.reader().slice());
    let bytes = write::EndianVec::new(LittleEndian);
    let mut written = write::Sections::new(Appender { bytes, abbreviations: abbreviations.len(), lines: lines.len() });
    let mut new = write::Dwarf::new();
    for unit in built {
        new.units.add(unit);
    }
    new.write(&mut written)?;
    let extend = |id: SectionId, original, added: Appender| Extension {
        section: id.name(),
        original,
        added: added.bytes.into_vec(),
    };
    Ok(vec![
        extend(SectionId::DebugAbbrev, abbreviations, written.debug_abbrev.0),
        extend(SectionId::DebugInfo, dwarf.debug_info.reader().slice(), written.debug_info.0),
        extend(SectionId::DebugLine, lines, written.debug_line.0),
    ])
}

/// A unit for each run of routines, all of which came from `old`.
fn build_units(
    old: UnitRef<Reader>,
    runs: &[&[MovedCode]],
    sources: &[FunctionOrigin],
    budget: &Budget,
) -> Vec<write::Unit> {
    let pieces = runs.iter().copied().flatten().flat_map(|code| &code.pieces);
    let mut addresses: Vec<u64> = pieces.map(|(_, origin)| origin.0).collect();
    addresses.sort_unstable();
    addresses.dedup();
    let rows = origins::rows(old, &addresses);
    let rows_at = |address| addresses.binary_search(&address).ok().and_then(|position| rows[position]);
    let build = |run: &&[MovedCode]| {
        let mut builder = Builder::new(old, budget, run[0].range.start.0..run[run.len() - 1].range.end.0)?;
        for code in *run {
            builder.add_lines(code, rows_at);
            sources[code.function.0 as usize].entry.into_iter().for_each(|entry| builder.add_function(code, entry));
        }
        Some(builder.new)
    };
    runs.iter().filter_map(build).collect()
}

struct Builder<'a, 'u> {
    old: UnitRef<'u, Reader<'a>>,
    budget: &'u Budget,
    new: write::Unit,
}

impl<'a, 'u> Builder<'a, 'u> {
    fn new(old: UnitRef<'u, Reader<'a>>, budget: &'u Budget, range: std::ops::Range<u64>) -> Option<Self> {
        old.line_program.as_ref()?;
        let text = |text: Option<Reader>| text.map(|text| text.to_vec()).filter(|text| !text.is_empty());
        let (name, folder) = (text(old.name), text(old.comp_dir));
        budget.spend(name.iter().chain(&folder).map(Vec::len).sum())?;
        // Version 4 writes neither of these.
        let unused = || LineString::String(b".".to_vec());
        let lines = LineProgram::new(ENCODING, Default::default(), unused(), None, unused(), None);
        let mut builder = Self { old, budget, new: write::Unit::new(ENCODING, lines) };
        let language = old.entry(old.header.root_offset()).ok()?.attr_value(gimli::DW_AT_language);
        let language = language.and_then(|value| match value {
            gimli::AttributeValue::Language(language) => Some(AttributeValue::Language(language)),
            _ => None,
        });
        let attributes = [
            (gimli::DW_AT_name, name.map(AttributeValue::String)),
            (gimli::DW_AT_comp_dir, folder.map(AttributeValue::String)),
            (gimli::DW_AT_language, language),
        ];
        builder.fill(builder.new.root(), range, attributes);
        Some(builder)
    }

    fn fill<const N: usize>(
        &mut self,
        entry: UnitEntryId,
        range: std::ops::Range<u64>,
        attributes: [(gimli::DwAt, Option<AttributeValue>); N],
    ) {
        let entry = self.new.get_mut(entry);
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(range.start)));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(range.end - range.start));
        attributes
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| entry.set(name, value));
    }

    fn file(&mut self, index: u64) -> Option<FileId> {
        // From version 5 the working folder is in the table, and gdb shows it.
        let is_listed = self.old.line_program.as_ref()?.header().version() >= 5;
        let (folder, name) =
            entries::file(self.old, index, is_listed, self.budget).filter(|(_, name)| !name.is_empty())?;
        let lines = &mut self.new.line_program;
        let folder = match folder.filter(|folder| !folder.is_empty()) {
            Some(folder) => lines.add_directory(LineString::String(folder.to_vec())),
            None => lines.default_directory(),
        };
        Some(lines.add_file(LineString::String(name.to_vec()), folder, None))
    }

    /// The rows begin no statements where that makes no difference to a backtrace, so that a breakpoint on a line is
    /// not hit twice. For the same reason, the prologue ends in the bytes that never run.
    fn add_lines(&mut self, code: &MovedCode, rows_at: impl Fn(u64) -> Option<Rows>) {
        let start = code.range.start;
        self.new.line_program.begin_sequence(Some(Address::Constant(start.0)));
        for (at, origin) in [(start, code.pieces[0].1)].into_iter().chain(code.pieces.iter().copied()) {
            let Some(Rows { last, statement }) = rows_at(origin.0) else { continue };
            let differs = |row: &LineRow| (row.file_index(), row.line()) != (last.file_index(), last.line());
            let statement = statement.filter(|row| at != start && differs(row));
            for (old, is_statement) in statement.map(|row| (row, true)).into_iter().chain([(last, false)]) {
                let Some(file) = self.file(old.file_index()) else { continue };
                let row = self.new.line_program.row();
                (row.address_offset, row.file) = (at - start, file);
                row.line = old.line().map_or(0, |line| line.get().min(u32::MAX.into()));
                row.column = if let gimli::ColumnType::Column(column) = old.column() { column.get() } else { 0 };
                (row.is_statement, row.prologue_end) = (is_statement, at == start);
                self.new.line_program.generate_row();
            }
        }
        self.new.line_program.end_sequence(code.range.end - start);
    }

    fn add_function(&mut self, code: &MovedCode, old_entry: usize) {
        let refer = |offset| AttributeValue::DebugInfoRef(DebugInfoRef::Symbol(offset));
        let function = self.new.add(self.new.root(), gimli::DW_TAG_subprogram);
        // With `DW_AT_abstract_origin`, gdb would copy the old entry's blocks and their addresses.
        self.fill(
            function,
            code.range.start.0..code.range.end.0,
            [(gimli::DW_AT_specification, Some(refer(old_entry)))],
        );

        let addresses: Vec<u64> = code.pieces.iter().map(|(_, origin)| origin.0).collect();
        let calls = origins::inlined_calls(self.old, old_entry, &addresses, self.budget).unwrap_or_default();
        let ends = code.pieces.iter().skip(1).map(|&(next, _)| next).chain([code.range.end]);
        for ((&(start, _), end), calls) in
            code.pieces.iter().zip(ends).zip(calls).filter(|((piece, end), _)| piece.0 != *end)
        {
            let mut parent = function;
            let mut begun = true;
            for InlinedCall { call: Call { callee, file, line, column, .. }, has_begun } in calls {
                // The last byte of a piece starts no instruction, so it can stand for what came before the next one.
                begun &= has_begun;
                let range = start.0 - u64::from(begun)..(end.0 - 1).max(start.0 + 1);
                let file = file.and_then(|index| self.file(index)).map(|file| AttributeValue::FileIndex(Some(file)));
                parent = self.new.add(parent, gimli::DW_TAG_inlined_subroutine);
                let attributes = [
                    (gimli::DW_AT_abstract_origin, callee.map(refer)),
                    (gimli::DW_AT_call_file, file),
                    (gimli::DW_AT_call_line, line.map(AttributeValue::Udata)),
                    (gimli::DW_AT_call_column, column.map(AttributeValue::Udata)),
                ];
                self.fill(parent, range, attributes);
            }
        }
    }
}

/// Writes what will follow the input's bytes in a section. A symbol is the offset of one of the input's entries.
#[derive(Clone)]
struct Appender {
    bytes: write::EndianVec<LittleEndian>,
    /// The old sizes of the sections that a unit refers to.
    abbreviations: usize,
    lines: usize,
}

impl Writer for Appender {
    type Endian = LittleEndian;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn write(&mut self, bytes: &[u8]) -> write::Result<()> {
        self.bytes.write(bytes)
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> write::Result<()> {
        self.bytes.write_at(offset, bytes)
    }

    fn write_offset(&mut self, offset: usize, section: SectionId, size: u8) -> write::Result<()> {
        let start = if section == SectionId::DebugLine { self.lines } else { self.abbreviations };
        self.write_udata((start + offset) as u64, size)
    }

    fn write_reference(&mut self, symbol: usize, size: u8) -> write::Result<()> {
        self.write_udata(symbol as u64, size)
    }
}
