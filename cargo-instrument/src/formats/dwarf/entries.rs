//! Reads the functions of one DWARF unit, and skips all else without decoding it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{AttributeSpecification, AttributeValue, EntriesRaw, Result, Section, UnitRef};

use super::sections::Reader;
use super::units::{AnyUnit, Budget, Units};
use crate::model::names;

/// Entries can share one list of ranges, so reading every list to its end could take quadratic time.
pub(super) const PART_LIMIT: usize = 16;
/// Attributes may take no bytes, so a short entry could be slow to read. Real ones have under 30.
pub(super) const MOST_ATTRIBUTES: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct ScopeId(u32);

/// Offsets are into `.debug_info`, and a function is known by its index in the artifact.
#[derive(Default)]
pub(super) struct UnitScan<'a> {
    pub offset: usize,
    /// That of [`AnyUnit`]. All the offsets here include it.
    pub base: usize,
    /// The compiler's working folder.
    pub folder: String,
    /// The namespaces, types and functions that hold functions: each one's parent and name. Recorded on request.
    scopes: Vec<(Option<ScopeId>, Option<Text<'a>>)>,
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
    pub scope: Option<ScopeId>,
    /// Whether it defines a function in the source, and has no addresses.
    pub is_abstract: bool,
    /// Whether it had code, and the linker dropped that or folded it into another function.
    pub is_discarded: bool,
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
            AttributeValue::DebugStrRefSup(offset) => (*unit.dwarf.sup()?.debug_str.reader(), offset.0),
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

/// The path of a file of the line table, which may be relative to the compiler's working folder.
pub(super) fn path(unit: UnitRef<Reader>, index: u64, budget: &Budget) -> Option<String> {
    let (folder, name) = file(unit, index, false, budget)?;
    let path = folder.map_or_else(|| name.to_vec(), |folder| [folder, b"/", name].concat());
    Some(names::from_bytes(&path).into_owned())
}

/// The offset in the unit's `.debug_info` that an attribute refers to. The supplement's follows the main file's.
pub(super) fn reference(unit: UnitRef<Reader>, value: AttributeValue<Reader>) -> Option<usize> {
    match value {
        AttributeValue::UnitRef(offset) => unit.header.offset().0.checked_add(offset.0),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0),
        AttributeValue::DebugInfoRefSup(offset) => {
            unit.dwarf.sup().and(unit.dwarf.debug_info.reader().len().checked_add(offset.0))
        }
        _ => None,
    }
}

/// Adds an attribute's ranges to `found`, from at most `limit` entries of its list.
pub(super) fn add_ranges<'a>(
    unit: UnitRef<Reader<'a>>,
    value: AttributeValue<Reader<'a>>,
    limit: usize,
    budget: &Budget,
    found: &mut Vec<gimli::Range>,
) {
    let Ok(Some(mut list)) = unit.attr_ranges(value) else { return };
    let next = || list.next_raw().ok().flatten().and_then(|raw| list.convert_raw(raw).ok());
    let mut read = 0;
    found.extend(std::iter::from_fn(next).take(limit).inspect(|_| read += 1).flatten());
    budget.spend(read);
}

impl<'a> UnitScan<'a> {
    pub fn of(units: &Units<'a>, any: &AnyUnit<'a>, positions: &HashMap<u64, usize>, with_scopes: bool) -> Self {
        let empty = || Self { offset: any.base + any.header.offset().0, base: any.base, ..Self::default() };
        units.read(any, |unit| empty().fill(units, unit, positions, with_scopes)).unwrap_or_else(empty)
    }

    fn fill(
        self,
        units: &Units<'a>,
        unit: UnitRef<Reader<'a>>,
        positions: &HashMap<u64, usize>,
        with_scopes: bool,
    ) -> Self {
        let mut scan = self;
        scan.folder = unit.comp_dir.map(|folder| names::from_bytes(&folder).into_owned()).unwrap_or_default();
        let mut scanner = Scanner {
            unit,
            open_scopes: with_scopes.then(Vec::new),
            budget: &units.budget,
            positions,
            files: HashMap::default(),
            scan,
        };
        if scanner.read_entries().is_ok() && scanner.scan.subprograms.iter().all(|entry| entry.line.is_none()) {
            scanner.read_first_lines();
        }
        scanner.scan.inlined.sort_unstable();
        scanner.scan.inlined.dedup();
        scanner.scan.inlined.shrink_to_fit();
        scanner.scan.subprograms.shrink_to_fit();
        scanner.scan
    }

    /// The names of a scope and those around it, from the outermost in, each followed by `::`.
    pub fn scope_path(&self, scope: ScopeId, budget: &Budget) -> String {
        const DEPTH_LIMIT: usize = 64;
        let chain = std::iter::successors(Some(self.scopes[scope.0 as usize]), |&(parent, _)| {
            Some(self.scopes[parent?.0 as usize])
        });
        let names: Vec<_> = chain.take(DEPTH_LIMIT).filter_map(|(_, name)| Some(name?.decode(budget))).collect();
        names.iter().rev().flat_map(|name| [name, "::"]).collect()
    }
}

struct Scanner<'a, 'u> {
    unit: UnitRef<'u, Reader<'a>>,
    budget: &'u Budget,
    positions: &'u HashMap<u64, usize>,
    /// The index of each of the line table's files that has come up.
    files: HashMap<u64, Option<u32>>,
    /// The scopes around the current entry, each with its depth. `None` if scopes are not wanted.
    open_scopes: Option<Vec<(isize, ScopeId)>>,
    scan: UnitScan<'a>,
}

impl<'a> Scanner<'a, '_> {
    fn read_entries(&mut self) -> Result<()> {
        let mut entries = self.unit.unit.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = self.scan.offset + entries.next_offset().0;
            let depth = entries.next_depth();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let attributes = abbreviation.attributes();
            match abbreviation.tag() {
                _ if attributes.len() > MOST_ATTRIBUTES => break,
                gimli::DW_TAG_subprogram => {
                    let mut entry = self.read_subprogram(offset, &mut entries, attributes)?;
                    entry.scope = self.scope_at(depth);
                    if abbreviation.has_children() {
                        self.open_scope(depth, entry.name);
                    }
                    self.scan.subprograms.push(entry);
                    self.scan.offsets.push(offset);
                }
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_module
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                    if self.open_scopes.is_some() && abbreviation.has_children() =>
                {
                    let mut name = None;
                    for &specification in attributes {
                        let attribute = entries.read_attribute(specification)?;
                        if attribute.name() == gimli::DW_AT_name {
                            name = Text::of(self.unit, attribute.value());
                        }
                    }
                    self.open_scope(depth, name);
                }
                gimli::DW_TAG_inlined_subroutine => {
                    let position = attributes.iter().position(|it| it.name() == gimli::DW_AT_abstract_origin);
                    let (before, rest) = attributes.split_at(position.unwrap_or(attributes.len()));
                    entries.skip_attributes(before)?;
                    if let Some((&origin, after)) = rest.split_first() {
                        let origin = reference(self.unit, entries.read_attribute(origin)?.raw_value());
                        self.scan.inlined.extend(origin.map(|origin| origin.wrapping_add(self.scan.base)));
                        entries.skip_attributes(after)?;
                    }
                }
                _ => entries.skip_attributes(attributes)?,
            }
        }
        Ok(())
    }

    /// The innermost scope around an entry at this depth.
    fn scope_at(&mut self, depth: isize) -> Option<ScopeId> {
        let open = self.open_scopes.as_mut()?;
        open.truncate(open.partition_point(|&(around, _)| around < depth));
        open.last().map(|&(_, scope)| scope)
    }

    fn open_scope(&mut self, depth: isize, name: Option<Text<'a>>) {
        let parent = self.scope_at(depth);
        if let Some(open) = &mut self.open_scopes {
            open.push((depth, ScopeId(self.scan.scopes.len() as u32)));
            self.scan.scopes.push((parent, name));
        }
    }

    fn read_subprogram(
        &mut self,
        offset: usize,
        entries: &mut EntriesRaw<Reader<'a>>,
        attributes: &[AttributeSpecification],
    ) -> Result<Subprogram<'a>> {
        let unit = self.unit;
        let text = |value| Text::of(unit, value);
        let concrete = [gimli::DW_AT_low_pc, gimli::DW_AT_ranges, gimli::DW_AT_declaration, gimli::DW_AT_artificial];
        let is_abstract = !attributes.iter().any(|attribute| concrete.contains(&attribute.name()));
        let mut entry = Subprogram { is_abstract, ..Subprogram::default() };
        for &specification in attributes {
            let attribute = entries.read_attribute_inline(specification)?;
            match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => entry.symbol = text(attribute.value()),
                gimli::DW_AT_name => entry.name = text(attribute.value()),
                gimli::DW_AT_decl_file => entry.file = attribute.udata_value().and_then(|index| self.file(index)),
                gimli::DW_AT_decl_line => entry.line = attribute.udata_value().and_then(|line| line.try_into().ok()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    let origin = reference(self.unit, attribute.raw_value());
                    entry.origin = origin.and_then(|origin| NonZeroUsize::new(origin.wrapping_add(self.scan.base)));
                }
                gimli::DW_AT_low_pc => {
                    if let Some(address) = unit.attr_address(attribute.value())? {
                        entry.is_discarded = address == 0;
                        self.has_code_at(address, offset);
                    }
                }
                // A function with a cold part has ranges in place of an address.
                gimli::DW_AT_ranges => {
                    let mut parts = Vec::new();
                    add_ranges(unit, attribute.value(), PART_LIMIT, self.budget, &mut parts);
                    parts.iter().for_each(|part| self.has_code_at(part.begin, offset));
                }
                _ => {}
            }
        }
        Ok(entry)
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
            self.scan.files.push(path(self.unit, index, self.budget)?.into());
            u32::try_from(self.scan.files.len() - 1).ok()
        };
        *self.files.entry(index).or_insert_with(add)
    }
}
