//! Reads the functions of one DWARF unit, and skips all else without decoding it.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{AttributeSpecification, AttributeValue, Dwarf, EntriesRaw, Result, Section, UnitHeader, UnitRef};

use super::sections::Reader;

/// Entries can share one list of ranges, so reading every list to its end could take quadratic time.
const PART_LIMIT: usize = 16;

/// Offsets are into `.debug_info`, and places are into the artifact's functions.
#[derive(Default)]
pub(super) struct UnitScan<'a> {
    pub offset: usize,
    pub subprograms: Vec<Subprogram<'a>>,
    /// The place of a function, and the offset of the entry for its code.
    pub instances: Vec<(usize, usize)>,
    /// The offsets of the entries of functions that were inlined.
    pub inlined: Vec<usize>,
    /// The place, file and first line of each function, for a unit that has line tables only.
    pub first_lines: Vec<(usize, Option<Arc<str>>, u32)>,
}

#[derive(Default)]
pub(super) struct Subprogram<'a> {
    pub offset: usize,
    /// The entry that this one is an instance or the definition of.
    pub origin: Option<usize>,
    pub symbol: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

/// The start of a string. Most are never read, so its end is not looked for until it is.
#[derive(Clone, Copy)]
pub(super) struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    pub fn bytes(self) -> &'a [u8] {
        &self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]
    }

    pub fn decode(self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}

impl<'a> UnitScan<'a> {
    pub fn of(dwarf: &Dwarf<Reader<'a>>, header: UnitHeader<Reader<'a>>, places: &HashMap<u64, usize>) -> Self {
        let scan = Self { offset: header.offset().0, ..Self::default() };
        let Ok(unit) = dwarf.unit(header) else { return scan };
        let mut scanner = Scanner { unit: unit.unit_ref(dwarf), places, files: HashMap::new(), scan };
        if scanner.read_entries().is_ok() && scanner.scan.subprograms.iter().all(|entry| entry.line.is_none()) {
            scanner.read_first_lines();
        }
        scanner.scan.inlined.sort_unstable();
        scanner.scan.inlined.dedup();
        scanner.scan
    }
}

struct Scanner<'a, 'u> {
    unit: UnitRef<'u, Reader<'a>>,
    places: &'u HashMap<u64, usize>,
    files: HashMap<u64, Option<Arc<str>>>,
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
                gimli::DW_TAG_subprogram => self.read_subprogram(offset, &mut entries, attributes)?,
                gimli::DW_TAG_inlined_subroutine => {
                    let place = attributes.iter().position(|it| it.name() == gimli::DW_AT_abstract_origin);
                    let (before, rest) = attributes.split_at(place.unwrap_or(attributes.len()));
                    entries.skip_attributes(before)?;
                    if let Some((&origin, after)) = rest.split_first() {
                        let origin = self.reference(entries.read_attribute(origin)?.raw_value());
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
        let text = |value| match value {
            AttributeValue::DebugStrRef(offset) => unit.dwarf.debug_str.reader().slice().get(offset.0..).map(Text),
            value => unit.attr_string(value).ok().map(|text| Text(text.slice())),
        };
        let mut entry = Subprogram { offset, ..Subprogram::default() };
        for &specification in attributes {
            let attribute = entries.read_attribute(specification)?;
            match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => entry.symbol = text(attribute.value()),
                gimli::DW_AT_name => entry.name = text(attribute.value()),
                gimli::DW_AT_decl_file => entry.file = attribute.udata_value().and_then(|index| self.file(index)),
                gimli::DW_AT_decl_line => entry.line = attribute.udata_value().and_then(|line| line.try_into().ok()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    entry.origin = self.reference(attribute.raw_value());
                }
                gimli::DW_AT_low_pc => {
                    if let Some(address) = unit.attr_address(attribute.value())? {
                        self.has_code_at(address, offset);
                    }
                }
                // A function with a cold part has ranges in place of an address.
                gimli::DW_AT_ranges => {
                    if let Some(mut ranges) = unit.attr_ranges(attribute.value())? {
                        for range in std::iter::from_fn(|| ranges.next().ok().flatten()).take(PART_LIMIT) {
                            self.has_code_at(range.begin, offset);
                        }
                    }
                }
                _ => {}
            }
        }
        self.scan.subprograms.push(entry);
        Ok(())
    }

    fn read_first_lines(&mut self) {
        let Some(program) = self.unit.line_program.clone() else { return };
        let mut rows = program.rows();
        while let Ok(Some((_, row))) = rows.next_row() {
            let line = row.line().and_then(|line| line.get().try_into().ok()).filter(|_| !row.end_sequence());
            if let (Some(&place), Some(line)) = (self.places.get(&row.address()), line) {
                let file = self.file(row.file_index());
                self.scan.first_lines.push((place, file, line));
            }
        }
    }

    fn has_code_at(&mut self, address: u64, offset: usize) {
        self.scan.instances.extend(self.places.get(&address).map(|&place| (place, offset)));
    }

    fn reference(&self, value: AttributeValue<Reader>) -> Option<usize> {
        match value {
            AttributeValue::UnitRef(offset) => self.scan.offset.checked_add(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        }
    }

    fn file(&mut self, index: u64) -> Option<Arc<str>> {
        let unit = self.unit;
        let path = || {
            let header = unit.line_program.as_ref()?.header();
            let file = header.file(index)?;
            let name = unit.attr_string(file.path_name()).ok()?.to_string_lossy();
            // Folder 0 is the compiler's working folder.
            let folder = file.directory(header).filter(|_| file.directory_index() != 0 && !name.starts_with('/'));
            Some(match folder.and_then(|folder| unit.attr_string(folder).ok()) {
                Some(folder) => format!("{}/{name}", folder.to_string_lossy()).into(),
                None => name.into(),
            })
        };
        self.files.entry(index).or_insert_with(path).clone()
    }
}
