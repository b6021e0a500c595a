//! Writes units that give moved instructions the function, the inlined calls and the line that they had, so that a
//! crash in one shows the same backtrace. The units go after the input's, and refer to its entries for the names.

use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use gimli::write::{self, Address, FileId, LineProgram, LineString};
use gimli::{LittleEndian, Section, SectionId, UnitRef};
use indexmap::IndexSet;
use rayon::prelude::*;

use super::appended::{self, ENCODING, Entries, Kind, Open, Value};
use super::calls::Call;
use super::origins::{self, CallId, Cursor, Position, Rows};
use super::sections::{Reader, Sections};
use super::units::{Budget, Units};
use super::{FunctionOrigin, entries};
use crate::model::moved::{Extension, MovedCode};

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
    abbreviations.added.push(appended::abbreviations()?);
    let mut lines_end = lines.original.len();
    for unit in built {
        entries.added.push(unit.entries.finish(abbreviations.original.len(), lines_end)?);
        lines_end += unit.lines.len();
        lines.added.push(unit.lines);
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
    let build = |run: &&[MovedCode]| {
        let mut cursor = Cursor::new(&addresses);
        Some(Builder::new(old, budget)?.build(run, sources, &mut |address| rows[cursor.find(address)?]))
    };
    runs.par_iter().filter_map(build).collect()
}

/// The addresses in the input that some routines stand for, in order.
fn origins_of<'a>(routines: impl IntoIterator<Item = &'a MovedCode>) -> Vec<u64> {
    let mut addresses = Vec::new();
    for code in routines {
        addresses.extend(code.pieces.chunk_by(|one, next| one.1 == next.1).map(|same| same[0].1.0));
    }
    addresses.sort();
    addresses.dedup();
    addresses
}

struct Written {
    entries: Entries,
    lines: Vec<u8>,
}

struct Builder<'a, 'u> {
    old: UnitRef<'u, Reader<'a>>,
    budget: &'u Budget,
    entries: Entries,
    lines: LineProgram,
    /// The new id of each of the old unit's files that has been asked for.
    files: HashMap<u64, Option<FileId>>,
    /// In the order of the new table, which numbers them from 1.
    listed: IndexSet<FileId, foldhash::fast::RandomState>,
}

impl<'a, 'u> Builder<'a, 'u> {
    fn new(old: UnitRef<'u, Reader<'a>>, budget: &'u Budget) -> Option<Self> {
        old.line_program.as_ref()?;
        budget.spend(old.name.iter().chain(&old.comp_dir).map(|text| text.len()).sum())?;
        // Version 4 writes neither of these.
        let unused = || LineString::String(b".".to_vec());
        let lines = LineProgram::new(ENCODING, Default::default(), unused(), None, unused(), None);
        Some(Self {
            old,
            budget,
            entries: Entries::new().ok()?,
            lines,
            files: HashMap::default(),
            listed: IndexSet::default(),
        })
    }

    fn build(
        mut self,
        run: &[MovedCode],
        sources: &[FunctionOrigin],
        rows_at: &mut impl FnMut(u64) -> Option<Rows>,
    ) -> write::Result<Written> {
        let old = self.old;
        let text =
            |text: Option<Reader<'a>>| text.map(|text| text.slice()).filter(|text| !text.is_empty()).map(Value::Text);
        let root = old.entry(old.header.root_offset()).ok();
        let language = root.and_then(|root| match root.attr_value(gimli::DW_AT_language)? {
            gimli::AttributeValue::Language(language) => Some(Value::Number(language.0.into())),
            _ => None,
        });
        let unit =
            self.entries.open(Kind::Unit, [Some(Value::Offset(0)), text(old.name), text(old.comp_dir), language])?;
        for code in run {
            self.add_lines(code, rows_at);
            sources[code.function.0 as usize].entry.into_iter().try_for_each(|entry| self.add_function(code, entry))?;
        }
        self.entries.close(unit, run[0].range.start.0..run[run.len() - 1].range.end.0)?;
        let mut lines = write::DebugLine(write::EndianVec::new(LittleEndian));
        self.lines.write(&mut lines, ENCODING, &mut Default::default(), &mut Default::default())?;
        Ok(Written { entries: self.entries, lines: lines.0.into_vec() })
    }

    fn file(&mut self, index: u64) -> Option<FileId> {
        if let Some(&known) = self.files.get(&index) {
            return known;
        }
        let file = self.add_file(index);
        self.files.insert(index, file);
        self.listed.extend(file);
        file
    }

    fn add_file(&mut self, index: u64) -> Option<FileId> {
        // From version 5 the working folder is in the table, and gdb shows it.
        let is_listed = self.old.line_program.as_ref()?.header().version() >= 5;
        let (folder, name) =
            entries::file(self.old, index, is_listed, self.budget).filter(|(_, name)| !name.is_empty())?;
        let lines = &mut self.lines;
        let folder = match folder.filter(|folder| !folder.is_empty()) {
            Some(folder) => lines.add_directory(LineString::String(folder.to_vec())),
            None => lines.default_directory(),
        };
        Some(lines.add_file(LineString::String(name.to_vec()), folder, None))
    }

    /// The rows begin no statements where that makes no difference to a backtrace, so that a breakpoint on a line is
    /// not hit twice. For the same reason, the prologue ends in the bytes that never run.
    fn add_lines(&mut self, code: &MovedCode, rows_at: &mut impl FnMut(u64) -> Option<Rows>) {
        let start = code.range.start;
        self.lines.begin_sequence(Some(Address::Constant(start.0)));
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
                let row = self.lines.row();
                (row.address_offset, row.file) = (at - start, file);
                (row.line, row.column) = (old.line.into(), old.column.into());
                (row.is_statement, row.prologue_end) = (is_statement, at == start);
                self.lines.generate_row();
            }
        }
        self.lines.end_sequence(code.range.end - start);
    }

    fn add_function(&mut self, code: &MovedCode, old_entry: usize) -> write::Result<()> {
        let function = self.entries.open(Kind::Function, [Some(Value::Offset(old_entry))])?;
        self.add_calls(code, old_entry)?;
        self.entries.close(function, code.range.start.0..code.range.end.0)
    }

    fn add_calls(&mut self, code: &MovedCode, old_entry: usize) -> write::Result<()> {
        let addresses = origins_of([code]);
        let Ok(inlined) = origins::inlined_calls(self.old, old_entry, &addresses, self.budget) else { return Ok(()) };
        let following =
            code.pieces.iter().skip(1).map(|&(next, origin)| (next, Some(origin))).chain([(code.range.end, None)]);
        // The calls that the last piece was in, from the outermost in. Each gets one entry for a run of pieces.
        let mut open: Vec<OpenCall> = Vec::new();
        let (mut chain, mut byte_before_is_free, mut cursor) = (Vec::new(), true, Cursor::new(&addresses));
        for (&(start, origin), (end, next)) in
            code.pieces.iter().zip(following).filter(|(piece, next)| piece.0 != next.0)
        {
            let starts_here = |&id: &CallId| inlined.starts_at(id, origin.0);
            let mut innermost = cursor.find(origin.0).and_then(|index| inlined.innermost[index]);
            // A probe comes before the calls that start with its instruction.
            while let Some(id) = innermost.filter(|id| next == Some(origin) && starts_here(id)) {
                innermost = inlined.calls[id].parent;
            }
            if innermost != open.last().map(|call| call.id) {
                chain.clear();
                chain.extend(std::iter::successors(innermost, |&id| inlined.calls[id].parent));
                chain.reverse();
                self.close_calls(&mut open, &chain)?;
                let mut has_begun = byte_before_is_free;
                for &id in &chain[open.len()..] {
                    has_begun &= !starts_here(&id);
                    let entry = self.open_call(inlined.calls[id].call)?;
                    open.push(OpenCall { id, entry, range: start.0 - u64::from(has_begun)..start.0 });
                }
            }
            // The last byte of a piece starts no instruction, so it can stand for what came before the next one.
            open.last_mut().into_iter().for_each(|call| call.range.end = (end.0 - 1).max(start.0 + 1));
            byte_before_is_free = end - start > 1;
        }
        self.close_calls(&mut open, &[])
    }

    fn open_call(&mut self, Call { callee, file, line, column, .. }: Call) -> write::Result<Open> {
        let file = file.and_then(|index| self.file(index)).and_then(|file| self.listed.get_index_of(&file));
        let [file, line, column] =
            [file.map(|index| index as u64 + 1), line, column].map(|number| number.map(Value::Number));
        self.entries.open(Kind::InlinedCall, [callee.map(Value::Offset), file, line, column])
    }

    /// Closes the open calls that `chain` does not begin with.
    fn close_calls(&mut self, open: &mut Vec<OpenCall>, chain: &[CallId]) -> write::Result<()> {
        let kept = open.iter().zip(chain).take_while(|(call, id)| call.id == **id).count();
        while open.len() > kept
            && let Some(OpenCall { entry, range, .. }) = open.pop()
        {
            open.last_mut().into_iter().for_each(|outer| outer.range.end = range.end);
            self.entries.close(entry, range)?;
        }
        Ok(())
    }
}

struct OpenCall {
    id: CallId,
    entry: Open,
    range: Range<u64>,
}
