//! Reads the functions of one DWARF unit, and skips all else without decoding it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{AttributeSpecification, AttributeValue, EntriesRaw, Result, Section, UnitHeader, UnitRef};

use super::sections::Reader;
use super::units::{Budget, Units};
use crate::model::names;

/// Entries can share one list of ranges, so reading every list to its end could take quadratic time.
const PART_LIMIT: usize = 16;
/// Attributes may take no bytes, so a short entry could be slow to read. Real ones have under 30.
pub(super) const MOST_ATTRIBUTES: usize = 256;

/// Offsets are into `.debug_info`, and a function is known by its index in the artifact.
#[derive(Default)]
pub(super) struct UnitScan<'a> {
    pub offset: usize,
    pub subprograms: Vec<Subprogram<'a>>,
    /// The offset of each subprogram, kept apart to make searches quick.
    pub offsets: Vec<usize>,
    pub files: Vec<Arc<str>>,
    /// The index of a function, and the offset of the entry for its code.
    pub instances: Vec<(usize, usize)>,
    /// The offsets of the entries of functions that were inlined.
    pub inlined: Vec<usize>,
    /// The index, file and first line of each function, for a unit that has line tables only.
    pub first_lines: Vec<(usize, Option<Arc<str>>, u32)>,
}

#[derive(Default)]
pub(super) struct Subprogram<'a> {
    /// The entry that this one is an instance or the definition of.
    pub origin: Option<NonZeroUsize>,
    pub symbol: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
    /// An index into [`UnitScan::files`].
    pub file: Option<u32>,
    pub line: Option<u32>,
}

/// The start of a string. Most are never read, so its end is not looked for until it is.
#[derive(Clone, Copy)]
pub(super) struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// Empty once the budget is spent.
    pub fn bytes(self, budget: &Budget) -> &'a [u8] {
        let length = budget.spend(0).map_or(0, |()| memchr::memchr(0, self.0).unwrap_or(self.0.len()));
        budget.spend(length);
        &self.0[..length]
    }

    pub fn decode(self, budget: &Budget) -> String {
        names::from_bytes(self.bytes(budget)).into_owned()
    }

    /// The same for texts that start at one byte of the file.
    pub fn address(self) -> usize {
        self.0.as_ptr().addr()
    }

    fn of(unit: UnitRef<Reader<'a>>, value: AttributeValue<Reader<'a>>) -> Option<Self> {
        let (section, offset) = match value {
            AttributeValue::String(text) => (text, 0),
            AttributeValue::DebugStrRef(offset) => (*unit.dwarf.debug_str.reader(), offset.0),
            AttributeValue::DebugStrOffsetsIndex(index) => {
                (*unit.dwarf.debug_str.reader(), unit.string_offset(index).ok()?.0)
            }
            AttributeValue::DebugLineStrRef(offset) => (*unit.dwarf.debug_line_str.reader(), offset.0),
            _ => return None,
        };
        section.slice().get(offset..).map(Self)
    }
}

/// A file of a unit's line table: its folder and its name. Folder 0 is the compiler's working folder.
pub(super) fn file<'a>(
    unit: UnitRef<Reader<'a>>,
    index: u64,
    with_folder_0: bool,
    budget: &Budget,
) -> Option<(Option<&'a [u8]>, &'a [u8])> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let name = Text::of(unit, file.path_name())?.bytes(budget);
    let folder =
        file.directory(header).filter(|_| (with_folder_0 || file.directory_index() != 0) && !name.starts_with(b"/"));
    Some((folder.and_then(|folder| Some(Text::of(unit, folder)?.bytes(budget))), name))
}

/// The offset in `.debug_info` that an attribute refers to.
pub(super) fn reference(unit: UnitRef<Reader>, value: AttributeValue<Reader>) -> Option<usize> {
    match value {
        AttributeValue::UnitRef(offset) => unit.header.offset().0.checked_add(offset.0),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0),
        _ => None,
    }
}

/// An attribute's ranges, from at most `limit` entries of its list.
pub(super) fn ranges<'a>(
    unit: UnitRef<Reader<'a>>,
    value: AttributeValue<Reader<'a>>,
    limit: usize,
    budget: &Budget,
) -> Vec<gimli::Range> {
    let Ok(Some(mut list)) = unit.attr_ranges(value) else { return Vec::new() };
    let next = || list.next_raw().ok().flatten().and_then(|raw| list.convert_raw(raw).ok());
    let mut read = 0;
    let ranges = std::iter::from_fn(next).take(limit).inspect(|_| read += 1).flatten().collect();
    budget.spend(read);
    ranges
}

impl<'a> UnitScan<'a> {
    pub fn of(units: &Units<'a>, header: UnitHeader<Reader<'a>>, positions: &HashMap<u64, usize>) -> Self {
        let scan = Self { offset: header.offset().0, ..Self::default() };
        let Some(unit) = units.open(header) else { return scan };
        let unit = unit.unit_ref(&units.dwarf);
        let mut scanner = Scanner { unit, budget: &units.budget, positions, files: HashMap::default(), scan };
        if scanner.read_entries().is_ok() && scanner.scan.subprograms.iter().all(|entry| entry.line.is_none()) {
            scanner.read_first_lines();
        }
        scanner.scan.inlined.sort_unstable();
        scanner.scan.inlined.dedup();
        scanner.scan.inlined.shrink_to_fit();
        scanner.scan.subprograms.shrink_to_fit();
        scanner.scan
    }
}

struct Scanner<'a, 'u> {
    unit: UnitRef<'u, Reader<'a>>,
    budget: &'u Budget,
    positions: &'u HashMap<u64, usize>,
    /// The index of each of the line table's files that has come up.
    files: HashMap<u64, Option<u32>>,
    scan: UnitScan<'a>,
}

impl<'a> Scanner<'a, '_> {
    fn read_entries(&mut self) -> Result<()> {
        let mut entries = self.unit.unit.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = self.scan.offset + entries.next_offset().0;
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let attributes = abbreviation.attributes();
            match abbreviation.tag() {
                _ if attributes.len() > MOST_ATTRIBUTES => break,
                gimli::DW_TAG_subprogram => self.read_subprogram(offset, &mut entries, attributes)?,
                gimli::DW_TAG_inlined_subroutine => {
                    let position = attributes.iter().position(|it| it.name() == gimli::DW_AT_abstract_origin);
                    let (before, rest) = attributes.split_at(position.unwrap_or(attributes.len()));
                    entries.skip_attributes(before)?;
                    if let Some((&origin, after)) = rest.split_first() {
                        let origin = reference(self.unit, entries.read_attribute(origin)?.raw_value());
                        self.scan.inlined.extend(origin);
                        entries.skip_attributes(after)?;
                    }
                }
                _ => entries.skip_attributes(attributes)?,
            }
        }
        Ok(())
    }

    fn read_subprogram(
        &mut self,
        offset: usize,
        entries: &mut EntriesRaw<Reader<'a>>,
        attributes: &[AttributeSpecification],
    ) -> Result<()> {
        let unit = self.unit;
        let text = |value| Text::of(unit, value);
        let mut entry = Subprogram::default();
        for &specification in attributes {
            let attribute = entries.read_attribute(specification)?;
            match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => entry.symbol = text(attribute.value()),
                gimli::DW_AT_name => entry.name = text(attribute.value()),
                gimli::DW_AT_decl_file => entry.file = attribute.udata_value().and_then(|index| self.file(index)),
                gimli::DW_AT_decl_line => entry.line = attribute.udata_value().and_then(|line| line.try_into().ok()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    entry.origin = reference(self.unit, attribute.raw_value()).and_then(NonZeroUsize::new);
                }
                gimli::DW_AT_low_pc => {
                    if let Some(address) = unit.attr_address(attribute.value())? {
                        self.has_code_at(address, offset);
                    }
                }
                // A function with a cold part has ranges in place of an address.
                gimli::DW_AT_ranges => {
                    for range in ranges(unit, attribute.value(), PART_LIMIT, self.budget) {
                        self.has_code_at(range.begin, offset);
                    }
                }
                _ => {}
            }
        }
        self.scan.subprograms.push(entry);
        self.scan.offsets.push(offset);
        Ok(())
    }

    fn read_first_lines(&mut self) {
        let Some(program) = self.unit.line_program.clone() else { return };
        let mut rows = program.rows();
        while let Ok(Some((_, row))) = rows.next_row() {
            let line = row.line().and_then(|line| line.get().try_into().ok()).filter(|_| !row.end_sequence());
            if let (Some(&position), Some(line)) = (self.positions.get(&row.address()), line) {
                let file = self.file(row.file_index()).map(|file| self.scan.files[file as usize].clone());
                self.scan.first_lines.push((position, file, line));
            }
        }
    }

    fn has_code_at(&mut self, address: u64, offset: usize) {
        self.scan.instances.extend(self.positions.get(&address).map(|&position| (position, offset)));
    }

    fn file(&mut self, index: u64) -> Option<u32> {
        let add = || {
            let (folder, name) = file(self.unit, index, false, self.budget)?;
            let path = folder.map_or_else(|| name.to_vec(), |folder| [folder, b"/", name].concat());
            self.scan.files.push(names::from_bytes(&path).into());
            u32::try_from(self.scan.files.len() - 1).ok()
        };
        *self.files.entry(index).or_insert_with(add)
    }
}
