//! Reads where one unit's code came from: the inlined calls in each function, and the line of each byte.

use std::cmp::Reverse;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use gimli::{Range, Result, UnitOffset, UnitRef};
use index_vec::IndexVec;
use indexmap::IndexSet;

use super::calls;
use super::entries::{self, MOST_ATTRIBUTES, UnitScan};
use super::sections::Reader;
use super::units::Budget;
use crate::model::function::{Address, FunctionId};
use crate::model::source::builder::HostCode;
use crate::model::source::{CodeCopy, CopyId, FileId, InlinedCall, InstanceId, Line, MAX_DEPTH, Span, paths};

/// What is charged to the budget for each range or span that is kept, so that it bounds memory too.
const ITEM_COST: usize = 16;

/// The artifact's functions, in the order that [`UnitScan::instances`] refers to.
pub(super) struct Hosts {
    /// Each one's id and addresses. A function with a cold part has more than these.
    pub extents: Vec<(FunctionId, Range)>,
    pub by_start: HashMap<u64, usize>,
}

/// The paths of all units' files. Their order depends on the threads, so nothing may be sorted by it.
#[derive(Default)]
pub(super) struct Files(pub Mutex<IndexSet<String>>);

impl Files {
    pub fn id(&self, folder: &str, path: &str) -> FileId {
        let path = paths::join(folder, path);
        FileId::new(self.0.lock().expect("no thread panics with it").insert_full(path).0)
    }
}

#[derive(Default)]
pub(super) struct UnitCode {
    pub hosts: Vec<HostCode>,
    /// The offsets in `.debug_info` that its [`InstanceId`]s stand for, until those of all units are joined.
    pub origins: IndexSet<usize, foldhash::fast::RandomState>,
}

/// The addresses from one row of the line table up to the next.
#[derive(Clone, Copy)]
struct Row {
    range: Range,
    line: Option<Line>,
    discriminator: u32,
    is_statement: bool,
}

/// Addresses, each with the copy that has them.
type CopyRanges = Vec<(Range, CopyId)>;

pub(super) struct CodeReader<'a, 'u> {
    unit: UnitRef<'u, Reader<'a>>,
    scan: &'u UnitScan<'a>,
    budget: &'u Budget,
    files: &'u Files,
    file_ids: HashMap<u64, Option<FileId>>,
    code: UnitCode,
}

impl<'a, 'u> CodeReader<'a, 'u> {
    pub fn new(unit: UnitRef<'u, Reader<'a>>, scan: &'u UnitScan<'a>, files: &'u Files, budget: &'u Budget) -> Self {
        Self { unit, scan, budget, files, file_ids: HashMap::default(), code: UnitCode::default() }
    }

    pub fn read(mut self, hosts: &Hosts) -> UnitCode {
        let rows = self.rows();
        let mut described = HashSet::default();
        for &(position, offset) in &self.scan.instances {
            let host = hosts.extents[position].0;
            if self.budget.spend(0).is_some()
                && let Ok((copies, ranges)) = self.copies(host, offset)
            {
                described.insert(position);
                let spans = self.spans(&innermost(ranges), &rows);
                self.code.hosts.push(HostCode { host, copies: copies.raw, spans });
            }
        }
        // Assembly has no entries for its functions, and line tables alone have none for those without inlined calls.
        for &position in rows.iter().filter_map(|row| hosts.by_start.get(&row.range.begin)) {
            if described.insert(position) {
                let (host, extent) = hosts.extents[position];
                let spans = self.spans(&[(extent, CopyId::new(0))], &rows);
                self.code.hosts.push(HostCode { host, copies: Vec::new(), spans });
            }
        }
        self.code
    }

    fn line(&mut self, file: Option<u64>, number: Option<u64>) -> Option<Line> {
        let (index, number) = (file?, u32::try_from(number?).ok().filter(|&number| number != 0)?);
        let find = || Some(self.files.id(&self.scan.folder, &entries::path(self.unit, index, self.budget)?));
        Some(Line { file: (*self.file_ids.entry(index).or_insert_with(find))?, number })
    }

    /// In order of address, without overlaps.
    fn rows(&mut self) -> Vec<Row> {
        let mut rows = Vec::new();
        let Some(mut program) = self.unit.line_program.clone().map(|program| program.rows()) else { return rows };
        let (mut open, mut is_discarded) = (None::<Row>, false);
        while let Ok(Some((_, row))) = program.next_row() {
            let address = row.address();
            // The linker puts the code that it discards at address 0.
            is_discarded = if open.is_none() { address == 0 } else { is_discarded };
            let line = self.line(Some(row.file_index()), row.line().map(u64::from).filter(|_| !is_discarded));
            // Of several rows at one address the last has the code, and an earlier one may begin its statement.
            let begun = open.is_some_and(|open| open.range.begin == address && open.is_statement && open.line == line);
            let closed = open.filter(|open| open.range.begin < address && !is_discarded);
            rows.extend(closed.map(|open| Row { range: Range { end: address, ..open.range }, ..open }));
            open = (!row.end_sequence()).then(|| Row {
                range: Range { begin: address, end: address },
                line,
                discriminator: row.discriminator() as u32,
                is_statement: row.is_stmt() || begun,
            });
        }
        rows.sort_by_key(|row| row.range.begin);
        rows.dedup_by(|next, kept| next.range.begin < kept.range.end);
        rows
    }

    /// The function whose entry is at `offset` and the calls inlined into it, with the ranges of each.
    fn copies(&mut self, host: FunctionId, offset: usize) -> Result<(IndexVec<CopyId, CodeCopy>, CopyRanges)> {
        let mut entries = self.unit.unit.entries_raw(Some(UnitOffset(offset - self.scan.offset)))?;
        let (mut copies, mut all_ranges) = (IndexVec::<CopyId, CodeCopy>::new(), Vec::new());
        let (mut ranges, mut parts, mut work) = (Vec::new(), Vec::<Range>::new(), 0);
        // The copies around the current entry, each with its depth. `None` stands for an entry that is passed over.
        let mut open: Vec<(isize, Option<CopyId>)> = Vec::new();
        while !entries.is_empty() && (copies.is_empty() || entries.next_depth() > 0) {
            let depth = entries.next_depth();
            work += 1;
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let (tag, attributes) = (abbreviation.tag(), abbreviation.attributes());
            if attributes.len() > MOST_ATTRIBUTES {
                break;
            }
            open.truncate(open.partition_point(|&(around, _)| around < depth));
            let caller = open.last().and_then(|&(_, copy)| copy).filter(|_| open.len() < MAX_DEPTH);
            if !copies.is_empty() && (tag != gimli::DW_TAG_inlined_subroutine || caller.is_none()) {
                // A nested function is a host of its own.
                open.extend((tag == gimli::DW_TAG_subprogram).then_some((depth, None)));
                entries.skip_attributes(attributes)?;
                continue;
            }
            let call = calls::read(self.unit, &mut entries, attributes, &mut ranges, self.budget)?;
            ranges.retain(|range| range.begin < range.end);
            if caller.is_none() {
                parts = ranges.iter().copied().take(entries::PART_LIMIT).collect();
            }
            // A range outside the function is of code that the linker discarded.
            let part_at = |address| parts.iter().find(|part| (part.begin..part.end).contains(&address));
            ranges.retain_mut(|range| part_at(range.begin).map(|part| range.end = range.end.min(part.end)).is_some());
            let stated = call.entry.filter(|&entry| part_at(entry).is_some() && !ranges.is_empty());
            let entry = stated.or(ranges.first().map(|range| range.begin)).map(Address);

            let origin =
                call.callee.filter(|_| caller.is_some()).map_or(offset, |callee| callee.wrapping_add(self.scan.base));
            let instance = InstanceId::new(self.code.origins.insert_full(origin).0);
            let (line, discriminator) = (self.line(call.file, call.line), call.discriminator.unwrap_or(0) as u32);
            let call = caller.map(|caller| InlinedCall { caller, line, discriminator });
            let copy = copies.push(CodeCopy { instance, host, call, entry, shared: false });
            all_ranges.extend(ranges.iter().map(|&range| (range, copy)));
            open.push((depth, Some(copy)));
            work += ITEM_COST * (1 + ranges.len());
            if ranges.len() > 16 && self.budget.spend(std::mem::take(&mut work)).is_none() {
                break;
            }
        }
        self.budget.spend(work);
        copies.shrink_to_fit();
        Ok((copies, all_ranges))
    }

    /// Divides each copy's ranges by line.
    fn spans(&self, ranges: &[(Range, CopyId)], rows: &[Row]) -> Vec<Span> {
        let mut spans = Vec::<Span>::new();
        let mut push = |span: Span| match spans.last_mut() {
            Some(last)
                if last.end() == span.address
                    && *last == (Span { address: last.address, size: last.size, ..span })
                    && last.size.checked_add(span.size).is_some() =>
            {
                last.size += span.size;
            }
            _ => spans.push(span),
        };
        let (mut rest, mut work) = (rows, 0);
        for &(Range { begin: mut next, end }, copy) in ranges {
            if rest.first().is_some_and(|row| row.range.end <= next) {
                rest = &rest[rest.partition_point(|row| row.range.end <= next)..];
            }
            let end = end.min(next.saturating_add(u32::MAX.into()));
            while next < end {
                let row = rest.first().filter(|row| row.range.begin <= next);
                let until = row.map_or(rest.first().map_or(end, |row| row.range.begin), |row| row.range.end).min(end);
                let span = Span::unlined(Address(next), (until - next) as u32, copy);
                push(row.map_or(span, |&Row { line, discriminator, is_statement, .. }| Span {
                    line,
                    discriminator,
                    is_statement,
                    ..span
                }));
                rest = &rest[usize::from(row.is_some_and(|row| row.range.end == until))..];
                (next, work) = (until, work + ITEM_COST);
            }
        }
        self.budget.spend(work);
        spans.shrink_to_fit();
        spans
    }
}

/// Gives each address to the innermost copy that has it. The result is in order, without overlaps.
fn innermost(mut ranges: CopyRanges) -> CopyRanges {
    ranges.sort_unstable_by_key(|&(range, copy)| (range.begin, Reverse(range.end), copy));
    let (mut divided, mut open, mut next) = (Vec::new(), Vec::<(Range, CopyId)>::new(), 0);
    for following in ranges.into_iter().map(Some).chain([None]) {
        let until = following.map_or(u64::MAX, |(range, _)| range.begin);
        while let Some(&(range, copy)) = open.last() {
            let end = range.end.min(until);
            if next < end {
                divided.push((Range { begin: std::mem::replace(&mut next, end), end }, copy));
            }
            if range.end > until {
                break;
            }
            open.pop();
        }
        next = until;
        open.extend(following);
    }
    divided
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_belongs_to_the_innermost_copy() {
        let of = |ranges: &[(u64, u64, usize)]| -> Vec<_> {
            ranges.iter().map(|&(begin, end, copy)| (Range { begin, end }, CopyId::new(copy))).collect()
        };
        let nested = of(&[(10, 50, 0), (90, 99, 0), (10, 30, 1), (10, 30, 2), (20, 25, 3), (40, 50, 1)]);
        let expected = of(&[(10, 20, 2), (20, 25, 3), (25, 30, 2), (30, 40, 0), (40, 50, 1), (90, 99, 0)]);
        assert_eq!(innermost(nested), expected);
    }
}
