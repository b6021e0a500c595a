//! Looks up where some instructions came from: their rows of the line table, and the inlined calls around them.

use gimli::{LineRow, Result, UnitOffset, UnitRef};

use super::calls::{self, Call};
use super::entries::MOST_ATTRIBUTES;
use super::sections::Reader;
use super::units::Budget;

/// Deeper inlined calls are left out.
const DEPTH_LIMIT: usize = 128;

/// The rows for one address.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// Symbolisers take the last row.
    pub last: LineRow,
    /// gdb prefers the last one that begins a statement.
    pub statement: Option<LineRow>,
}

#[derive(Clone, Copy)]
pub(super) struct InlinedCall {
    pub call: Call,
    /// Whether the byte before the instruction is in the call too. gdb hides a call that has only just begun.
    pub has_begun: bool,
}

/// The rows for each of the addresses, which are in order.
pub(super) fn rows(unit: UnitRef<Reader>, addresses: &[u64]) -> Vec<Option<Rows>> {
    let mut found = vec![None; addresses.len()];
    let Some(mut program) = unit.line_program.clone().map(|program| program.rows()) else { return found };
    let (mut open, mut next, mut missing) = (None::<Rows>, 0, addresses.len());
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
            Some(rows) => {
                while addresses.get(next).is_some_and(|&address| address < row.address()) {
                    // An earlier sequence that overlaps this one has filled in the rest.
                    let was_missing = found[next].is_none();
                    found[next].get_or_insert(rows);
                    missing -= usize::from(was_missing);
                    next = if was_missing { next + 1 } else { addresses.len() };
                }
            }
        }
        let earlier = open.filter(|rows| rows.last.address() == row.address()).and_then(|rows| rows.statement);
        open = (!row.end_sequence()).then(|| Rows { last: row, statement: row.is_stmt().then_some(row).or(earlier) });
    }
    found
}

/// For each of the addresses, the calls around it from the outermost in. `function` is an offset in `.debug_info`.
pub(super) fn inlined_calls(
    unit: UnitRef<Reader>,
    function: usize,
    addresses: &[u64],
    budget: &Budget,
) -> Result<Vec<Vec<InlinedCall>>> {
    let mut found = vec![Vec::new(); addresses.len()];
    let mut entries = unit.unit.entries_raw(Some(UnitOffset(function - unit.header.offset().0)))?;
    let (mut ranges, mut work) = (Vec::new(), 0);
    // Entries deeper than this are in a call that holds none of the addresses.
    let mut skipped_below = isize::MAX;
    while !entries.is_empty() && (work == 0 || entries.next_depth() > 0) {
        let depth = entries.next_depth();
        work += 1;
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let attributes = abbreviation.attributes();
        if attributes.len() > MOST_ATTRIBUTES {
            break;
        }
        if depth <= skipped_below {
            skipped_below = isize::MAX;
        }
        if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine || depth > skipped_below {
            entries.skip_attributes(attributes)?;
            continue;
        }
        let call = calls::read(unit, &mut entries, attributes, &mut ranges, budget)?;
        if budget.spend((1 + ranges.len()) * addresses.len() / 16).is_none() {
            break;
        }
        let holds = |address: u64| ranges.iter().any(|range| (range.begin..range.end).contains(&address));
        skipped_below = depth;
        for (around, &address) in found.iter_mut().zip(addresses) {
            if around.len() < DEPTH_LIMIT && holds(address) {
                around.push(InlinedCall { call, has_begun: holds(address.wrapping_sub(1)) });
                skipped_below = isize::MAX;
            }
        }
    }
    budget.spend(work);
    Ok(found)
}
