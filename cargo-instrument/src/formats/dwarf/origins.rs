//! Looks up where some instructions came from: their rows of the line table, and the inlined calls around them.

use std::ops::Range;

use gimli::{LineRow, UnitOffset, UnitRef};
use index_vec::IndexVec;

use super::calls::{self, Call};
use super::entries::MOST_ATTRIBUTES;
use super::sections::Reader;
use super::units::Budget;

/// Deeper inlined calls are left out.
const DEPTH_LIMIT: usize = 128;

/// What a backtrace shows of a row of the line table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// The rows for one address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Rows {
    /// Symbolisers take the last row.
    pub last: Position,
    /// gdb prefers the last one that begins a statement.
    pub statement: Option<Position>,
}

index_vec::define_index_type! {
    pub(super) struct CallId = u32;
}

pub(super) struct InlinedCall {
    pub call: Call,
    pub parent: Option<CallId>,
    /// Its part of [`InlinedCalls::starts`].
    starts: Range<usize>,
}

/// The inlined calls around some addresses.
#[derive(Default)]
pub(super) struct InlinedCalls {
    pub calls: IndexVec<CallId, InlinedCall>,
    /// For each address.
    pub innermost: Vec<Option<CallId>>,
    /// For each call in turn, the addresses at which one of its ranges starts, in order.
    starts: Vec<u64>,
}

impl InlinedCalls {
    /// gdb hides a call that has only just begun. `address` is one of those that were asked about.
    pub fn starts_at(&self, call: CallId, address: u64) -> bool {
        self.starts[self.calls[call].starts.clone()].binary_search(&address).is_ok()
    }
}

/// Finds addresses in a sorted list. Most that are sought are the last one again, or the next.
pub(super) struct Cursor<'a> {
    addresses: &'a [u64],
    last: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(addresses: &'a [u64]) -> Self {
        Self { addresses, last: 0 }
    }

    pub fn find(&mut self, address: u64) -> Option<usize> {
        let near = (self.last..self.last + 2).find(|&index| self.addresses.get(index) == Some(&address));
        self.last = near.or_else(|| self.addresses.binary_search(&address).ok())?;
        Some(self.last)
    }
}

impl Position {
    fn of(row: &LineRow) -> Self {
        let narrow = |number: u64| number.min(u32::MAX.into()) as u32;
        let column = if let gimli::ColumnType::Column(column) = row.column() { column.get() } else { 0 };
        Self {
            file: narrow(row.file_index()),
            line: row.line().map_or(0, |line| narrow(line.get())),
            column: narrow(column),
        }
    }
}

/// The rows for each of the addresses, which are in order.
pub(super) fn rows(unit: UnitRef<Reader>, addresses: &[u64]) -> Vec<Option<Rows>> {
    let mut found = vec![None; addresses.len()];
    let Some(mut program) = unit.line_program.clone().map(|program| program.rows()) else { return found };
    let (mut open, mut next, mut missing) = (None::<(u64, Rows)>, 0, addresses.len());
    while missing != 0
        && let Ok(Some((_, &row))) = program.next_row()
    {
        match open {
            // The linker puts the code that it discards at address 0.
            None if row.address() == 0 => {
                while program.next_row().is_ok_and(|row| row.is_some_and(|(_, row)| !row.end_sequence())) {}
                continue;
            }
            None => next = addresses.partition_point(|&address| address < row.address()),
            Some((_, rows)) => {
                while addresses.get(next).is_some_and(|&address| address < row.address()) {
                    // An earlier sequence that overlaps this one has filled in the rest.
                    let was_missing = found[next].is_none();
                    found[next].get_or_insert(rows);
                    missing -= usize::from(was_missing);
                    next = if was_missing { next + 1 } else { addresses.len() };
                }
            }
        }
        let earlier = open.filter(|&(address, _)| address == row.address()).and_then(|(_, rows)| rows.statement);
        let last = Position::of(&row);
        let rows = Rows { last, statement: row.is_stmt().then_some(last).or(earlier) };
        open = (!row.end_sequence()).then_some((row.address(), rows));
    }
    found
}

/// The addresses are in order. `function` is an offset in `.debug_info`.
pub(super) fn inlined_calls(
    unit: UnitRef<Reader>,
    function: usize,
    addresses: &[u64],
    budget: &Budget,
) -> gimli::Result<InlinedCalls> {
    let mut found = InlinedCalls { innermost: vec![None; addresses.len()], ..InlinedCalls::default() };
    let mut entries = unit.unit.entries_raw(Some(UnitOffset(function - unit.header.offset().0)))?;
    let (mut ranges, mut work) = (Vec::new(), 0);
    // The calls around the current entry, each with its depth. One that holds none of the addresses has no id.
    let mut open: Vec<(isize, Option<CallId>)> = Vec::new();
    while !entries.is_empty() && (work == 0 || entries.next_depth() > 0) {
        let depth = entries.next_depth();
        work += 1;
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let attributes = abbreviation.attributes();
        if attributes.len() > MOST_ATTRIBUTES {
            break;
        }
        open.truncate(open.partition_point(|&(outer, _)| outer < depth));
        let is_wanted = open.len() < DEPTH_LIMIT && open.last().is_none_or(|(_, id)| id.is_some());
        if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine || !is_wanted {
            entries.skip_attributes(attributes)?;
            continue;
        }
        let call = calls::read(unit, &mut entries, attributes, &mut ranges, budget)?;
        let (id, parent) = (found.calls.next_idx(), open.last().and_then(|&(_, id)| id));
        let (first_start, mut visited, mut holds_any) = (found.starts.len(), 0, false);
        for range in &ranges {
            let first = addresses.partition_point(|&address| address < range.begin);
            let within = addresses[first..].iter().take_while(|&&address| address < range.end);
            for (&address, innermost) in within.zip(&mut found.innermost[first..]) {
                visited += 1;
                if *innermost == parent {
                    (*innermost, holds_any) = (Some(id), true);
                    found.starts.extend((address == range.begin).then_some(address));
                }
            }
        }
        let starts = first_start..found.starts.len();
        found.starts[starts.clone()].sort_unstable();
        open.push((depth, holds_any.then(|| found.calls.push(InlinedCall { call, parent, starts }))));
        if budget.spend(ranges.len() + visited / 16).is_none() {
            break;
        }
    }
    budget.spend(work);
    Ok(found)
}
