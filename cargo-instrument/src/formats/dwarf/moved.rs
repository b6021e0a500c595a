//! Writes units that give moved instructions the function, the inlined calls and the line that they had, so that a
//! crash in one shows the same backtrace. The units go after the input's, and refer to its entries for the names.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use gimli::write::{self, Address, AttributeValue, DebugInfoRef, FileId, LineProgram, LineString, UnitEntryId, Writer};
use gimli::{Section, SectionId, UnitRef};
use rayon::prelude::*;

use super::appended::Written;
use super::calls::Call;
use super::origins::{self, CallId, InlinedCalls, Position, Rows};
use super::sections::{Reader, Sections};
use super::units::{Budget, Units};
use super::{FunctionOrigin, entries};
use crate::model::moved::{Extension, MovedCode};

/// Units of different versions may share a file, and every reader knows this one.
const ENCODING: gimli::Encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };

/// A unit describes at most this many routines, so that units can be built in parallel and then freed.
const ROUTINES_IN_A_UNIT: usize = 64;

pub(super) fn describe<'a>(
    sections: &'a Sections,
    sources: &[FunctionOrigin],
    moved: &[MovedCode],
) -> Result<Vec<Extension<'a>>> {
    let units = Units::of(sections);
    let unit_of = |code: &MovedCode| sources[code.function.0 as usize].unit;
    // A new unit covers one range, so it takes routines that follow one another.
    let runs = moved.chunk_by(|one, next| unit_of(one) == unit_of(next));
    let mut runs: Vec<&[MovedCode]> = runs.flat_map(|run| run.chunks(ROUTINES_IN_A_UNIT)).collect();
    runs.sort_by_key(|run| unit_of(&run[0]));
    let built = runs.par_chunk_by(|one, next| unit_of(&one[0]) == unit_of(&next[0])).flat_map_iter(|runs| {
        let unit = unit_of(&runs[0][0]).and_then(|unit| units.open(units.headers[unit]));
        unit.map_or(Vec::new(), |unit| build_units(unit.unit_ref(&units.dwarf), runs, sources, &units.budget))
    });
    let built: Vec<Written> = built.collect::<write::Result<_>>()?;
    units.budget.check()?;
    if built.is_empty() {
        return Ok(Vec::new());
    }
    ensure!(!sections.has_old_compression, "its `.zdebug` sections cannot grow; link with `-gz=zlib`");

    let dwarf = &units.dwarf;
    let extend = |id: SectionId, original| Extension { section: id.name(), original, added: Vec::new() };
    let mut abbreviations = extend(SectionId::DebugAbbrev, dwarf.debug_abbrev.reader().slice());
    let mut entries = extend(SectionId::DebugInfo, dwarf.debug_info.reader().slice());
    let mut lines = extend(SectionId::DebugLine, dwarf.debug_line.reader().slice());
    for Written { abbreviations: own_abbreviations, entries: mut own_entries, lines: own_lines } in built {
        for (at, section) in std::mem::take(&mut own_entries.offsets) {
            let before = if section == SectionId::DebugLine { &lines } else { &abbreviations };
            own_entries.write_udata_at(at, (before.original.len() + before.added.len()) as u64, 4)?;
        }
        for (all, own) in
            [(&mut abbreviations, own_abbreviations), (&mut entries, own_entries), (&mut lines, own_lines)]
        {
            all.added.extend(own.bytes.slice());
        }
    }
    Ok(vec![abbreviations, entries, lines])
}

/// A unit for each run of routines, all of which came from `old`.
fn build_units(
    old: UnitRef<Reader>,
    runs: &[&[MovedCode]],
    sources: &[FunctionOrigin],
    budget: &Budget,
) -> Vec<write::Result<Written>> {
    let addresses = origins_of(runs.iter().copied().flatten());
    let rows = origins::rows(old, &addresses);
    let rows_at = |address| addresses.binary_search(&address).ok().and_then(|position| rows[position]);
    let build = |run: &&[MovedCode]| {
        let mut builder = Builder::new(old, budget, run[0].range.start.0..run[run.len() - 1].range.end.0)?;
        for code in *run {
            builder.add_lines(code, rows_at);
            sources[code.function.0 as usize].entry.into_iter().for_each(|entry| builder.add_function(code, entry));
        }
        Some(Written::of(builder.new))
    };
    runs.par_iter().filter_map(build).collect()
}

/// The addresses in the input that some routines stand for, in order.
fn origins_of<'a>(routines: impl IntoIterator<Item = &'a MovedCode>) -> Vec<u64> {
    let mut addresses: Vec<u64> =
        routines.into_iter().flat_map(|code| &code.pieces).map(|(_, origin)| origin.0).collect();
    addresses.sort();
    addresses.dedup();
    addresses
}

struct Builder<'a, 'u> {
    old: UnitRef<'u, Reader<'a>>,
    budget: &'u Budget,
    new: write::Unit,
    /// The new number of each of the old unit's files that has been asked for.
    files: HashMap<u64, Option<FileId>>,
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
        let mut builder = Self { old, budget, new: write::Unit::new(ENCODING, lines), files: HashMap::default() };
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
        if let Some(&known) = self.files.get(&index) {
            return known;
        }
        let file = self.add_file(index);
        self.files.insert(index, file);
        file
    }

    fn add_file(&mut self, index: u64) -> Option<FileId> {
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
        let mut previous = None;
        for (at, origin) in [(start, code.pieces[0].1)].into_iter().chain(code.pieces.iter().copied()) {
            let Some(rows @ Rows { last, statement }) = rows_at(origin.0) else { continue };
            if std::mem::replace(&mut previous, (at != start).then_some(rows)) == Some(rows) {
                continue;
            }
            let differs = |position: &Position| (position.file, position.line) != (last.file, last.line);
            let statement = statement.filter(|position| at != start && differs(position));
            for (old, is_statement) in statement.map(|position| (position, true)).into_iter().chain([(last, false)]) {
                let Some(file) = self.file(old.file.into()) else { continue };
                let row = self.new.line_program.row();
                (row.address_offset, row.file) = (at - start, file);
                (row.line, row.column) = (old.line.into(), old.column.into());
                (row.is_statement, row.prologue_end) = (is_statement, at == start);
                self.new.line_program.generate_row();
            }
        }
        self.new.line_program.end_sequence(code.range.end - start);
    }

    fn add_function(&mut self, code: &MovedCode, old_entry: usize) {
        let function = self.new.add(self.new.root(), gimli::DW_TAG_subprogram);
        // With `DW_AT_abstract_origin`, gdb would copy the old entry's blocks and their addresses.
        self.fill(
            function,
            code.range.start.0..code.range.end.0,
            [(gimli::DW_AT_specification, Some(refer(old_entry)))],
        );

        let addresses = origins_of([code]);
        let Ok(inlined) = origins::inlined_calls(self.old, old_entry, &addresses, self.budget) else { return };
        let following =
            code.pieces.iter().skip(1).map(|&(next, origin)| (next, Some(origin))).chain([(code.range.end, None)]);
        // The calls that the last piece was in, from the outermost in. Each gets one entry for a run of pieces.
        let mut open: Vec<OpenCall> = Vec::new();
        let mut chain = Vec::new();
        for (&(start, origin), (end, next)) in
            code.pieces.iter().zip(following).filter(|(piece, next)| piece.0 != next.0)
        {
            let starts_here = |&id: &CallId| inlined.calls[id].starts.binary_search(&origin.0).is_ok();
            let mut innermost = addresses.binary_search(&origin.0).ok().and_then(|index| inlined.innermost[index]);
            // A probe comes before the calls that start with its instruction.
            while let Some(id) = innermost.filter(|id| next == Some(origin) && starts_here(id)) {
                innermost = inlined.calls[id].parent;
            }
            if innermost != open.last().map(|call| call.id) {
                chain.clear();
                chain.extend(std::iter::successors(innermost, |&id| inlined.calls[id].parent));
                chain.reverse();
                self.close_calls(&mut open, &chain);
                let mut has_begun = true;
                for &id in &chain[open.len()..] {
                    has_begun &= !starts_here(&id);
                    let entry = self.add_call(open.last().map_or(function, |call| call.entry), &inlined, id);
                    open.push(OpenCall { id, entry, range: start.0 - u64::from(has_begun)..start.0 });
                }
            }
            // The last byte of a piece starts no instruction, so it can stand for what came before the next one.
            open.last_mut().into_iter().for_each(|call| call.range.end = (end.0 - 1).max(start.0 + 1));
        }
        self.close_calls(&mut open, &[]);
    }

    fn add_call(&mut self, parent: UnitEntryId, inlined: &InlinedCalls, id: CallId) -> UnitEntryId {
        let Call { callee, file, line, column, .. } = inlined.calls[id].call;
        let file = file.and_then(|index| self.file(index)).map(|file| AttributeValue::FileIndex(Some(file)));
        let entry = self.new.add(parent, gimli::DW_TAG_inlined_subroutine);
        let attributes = [
            (gimli::DW_AT_abstract_origin, callee.map(refer)),
            (gimli::DW_AT_call_file, file),
            (gimli::DW_AT_call_line, line.map(AttributeValue::Udata)),
            (gimli::DW_AT_call_column, column.map(AttributeValue::Udata)),
        ];
        self.fill(entry, 0..0, attributes);
        entry
    }

    /// Gives their addresses to the open calls that `chain` does not begin with.
    fn close_calls(&mut self, open: &mut Vec<OpenCall>, chain: &[CallId]) {
        let kept = open.iter().zip(chain).take_while(|(call, id)| call.id == **id).count();
        while open.len() > kept
            && let Some(OpenCall { entry, range, .. }) = open.pop()
        {
            open.last_mut().into_iter().for_each(|outer| outer.range.end = range.end);
            self.fill(entry, range, []);
        }
    }
}

struct OpenCall {
    id: CallId,
    entry: UnitEntryId,
    range: std::ops::Range<u64>,
}

/// Refers to one of the input's entries.
fn refer(offset: usize) -> AttributeValue {
    AttributeValue::DebugInfoRef(DebugInfoRef::Symbol(offset))
}
