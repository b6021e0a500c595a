//! Makes a wasm module's DWARF follow its instructions to their new offsets.
//!
//! Addresses and lengths in the entries have a fixed size, so they are changed where they stand. No entry moves, and
//! the indexes of names stay valid. Line programs and DWARF 5's lists hold numbers of varying size, so those sections
//! are written again, and the entries are pointed at the result.

mod bytes;
mod lines;
mod lists;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use gimli::{AttributeValue, Dwarf, Section, SectionId, Unit, UnitHeader};

use self::bytes::{Field, Rewritten};
use self::lists::{Addresses, ListKind, ListOwner};
use super::sections::{Reader, Sections};
use super::units::Units;
use crate::formats::wasm::offsets::OffsetMap;

/// An index of addresses, which readers do without. In wasm it cannot tell those of code from those of data.
pub const DROPPED_INDEX: &str = ".debug_aranges";

/// The new content of each of the module's DWARF sections that depends on where the code is.
pub fn relocate(module: &[u8], moved: &OffsetMap) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let sections = Sections::load_only(module, |_| true)?;
    let units = Units::of(&sections);
    let dwarf = &units.dwarf;
    let mut relocator = Relocator {
        units: &units,
        addresses: Addresses::new(dwarf.debug_addr.reader().slice(), moved),
        lists: BTreeMap::new(),
        references: Vec::new(),
    };
    let mut info = dwarf.debug_info.reader().to_vec();
    let mut types = dwarf.debug_types.reader().to_vec();
    let (mut headers, mut type_headers) = (dwarf.units(), dwarf.type_units());
    while let Some(header) = headers.next()? {
        relocator.relocate_unit(header, &mut info)?;
    }
    while let Some(header) = type_headers.next()? {
        relocator.relocate_unit(header, &mut types)?;
    }

    let Relocator { mut addresses, lists, references, .. } = relocator;
    let lines = lines::relocate(dwarf.debug_line.reader().slice(), moved).context("in `.debug_line`")?;
    let mut rewritten = BTreeMap::from([(SectionId::DebugLine, lines)]);
    let mut done = Vec::new();
    for kind in [ListKind::Ranges, ListKind::Locations] {
        let [old, new] = kind.sections();
        let [old_bytes, new_bytes] = [old, new].map(|id| list_section(dwarf, id));
        let owners = |id| lists.get(&id).cloned().unwrap_or_default();
        let fixed = lists::relocate_fixed(kind, old_bytes, &owners(old), moved);
        done.push((old.name(), fixed.with_context(|| format!("in `{}`", old.name()))?));
        let varying = lists::relocate_varying(kind, new_bytes, &owners(new), &mut addresses);
        rewritten.insert(new, varying.with_context(|| format!("in `{}`", new.name()))?);
    }

    let mut macros = dwarf.debug_macro.reader().to_vec();
    for Reference { holder, field, target, offset } in references {
        let section: &Rewritten = &rewritten[&target];
        let holder = match holder {
            SectionId::DebugInfo => &mut info,
            SectionId::DebugTypes => &mut types,
            _ => &mut macros,
        };
        field.write(holder, section.new_offset(offset).with_context(|| format!("in `{}`", target.name()))?)?;
    }
    done.extend(rewritten.into_iter().map(|(id, section)| (id.name(), section.bytes)));
    let patched = [SectionId::DebugInfo, SectionId::DebugTypes, SectionId::DebugMacro, SectionId::DebugAddr];
    done.extend(patched.map(SectionId::name).into_iter().zip([info, types, macros, addresses.table]));
    Ok(done)
}

fn list_section<'a>(dwarf: &Dwarf<Reader<'a>>, id: SectionId) -> &'a [u8] {
    let locations = || {
        let mut found = &[][..];
        // gimli has no getter for these two sections.
        let mut sections = [SectionId::DebugLoc, SectionId::DebugLocLists].into_iter();
        dwarf.locations.borrow(|reader| {
            if sections.next() == Some(id) {
                found = reader.slice();
            }
        });
        found
    };
    match id {
        SectionId::DebugRanges => dwarf.ranges.debug_ranges().reader().slice(),
        SectionId::DebugRngLists => dwarf.ranges.debug_rnglists().reader().slice(),
        _ => locations(),
    }
}

/// A field that holds an offset into a section that is written again.
struct Reference {
    holder: SectionId,
    field: Field,
    target: SectionId,
    offset: usize,
}

struct Relocator<'a> {
    units: &'a Units<'a>,
    addresses: Addresses<'a>,
    /// For each section of lists, those in use by their offsets.
    lists: BTreeMap<SectionId, BTreeMap<usize, ListOwner>>,
    references: Vec<Reference>,
}

impl<'a> Relocator<'a> {
    /// `section` is the copy of the unit's section that is being changed.
    fn relocate_unit(&mut self, header: UnitHeader<Reader<'a>>, section: &mut [u8]) -> Result<()> {
        let start = header.offset().0;
        let Some(unit) = self.units.open(header) else {
            self.units.budget.check()?;
            bail!("the unit at {start:#x} cannot be read");
        };
        ensure!(unit.dwo_id.is_none(), "part of it is in `.dwo` files");
        let owner =
            ListOwner { base: unit.low_pc, table: unit.addr_base.0, address_size: header.address_size().into() };
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if self.units.budget.spend(abbreviation.attributes().len()).is_none() {
                return self.units.budget.check();
            }
            let (mut low_pc, mut length) = (None, None);
            for &specification in abbreviation.attributes() {
                let from = start + entries.next_offset().0;
                let attribute = entries.read_attribute(specification)?;
                let field = Field(from..start + entries.next_offset().0);
                let address = match attribute.value() {
                    AttributeValue::Addr(address) => {
                        field.write(section, self.addresses.moved.get(address).unwrap_or(address))?;
                        address
                    }
                    AttributeValue::DebugAddrIndex(index) => self.addresses.relocate(&owner, index.0 as u64)?,
                    AttributeValue::Udata(size) if attribute.name() == gimli::DW_AT_high_pc => {
                        length = Some((field, size));
                        continue;
                    }
                    other => {
                        self.note_reference(&unit, owner, field, other)?;
                        continue;
                    }
                };
                low_pc = if attribute.name() == gimli::DW_AT_low_pc { Some(address) } else { low_pc };
            }
            if let (Some(low_pc), Some((field, size))) = (low_pc, length) {
                field.write(section, lists::new_length(self.addresses.moved, low_pc, size))?;
            }
        }
        Ok(())
    }

    /// Takes note of an attribute that points at a line program, a list or a table of lists.
    fn note_reference(
        &mut self,
        unit: &Unit<Reader<'a>>,
        owner: ListOwner,
        field: Field,
        value: AttributeValue<Reader<'a>>,
    ) -> Result<()> {
        let (dwarf, holder) = (&self.units.dwarf, unit.header.section());
        let (kind, offset, is_direct) = match value {
            AttributeValue::RangeListsRef(offset) => (ListKind::Ranges, offset.0, true),
            AttributeValue::LocationListsRef(offset) => (ListKind::Locations, offset.0, true),
            AttributeValue::DebugRngListsIndex(index) => (ListKind::Ranges, dwarf.ranges_offset(unit, index)?.0, false),
            AttributeValue::DebugLocListsIndex(index) => {
                (ListKind::Locations, dwarf.locations_offset(unit, index)?.0, false)
            }
            AttributeValue::DebugMacroRef(offset) => return self.note_macros(offset.0),
            _ => {
                let (target, offset) = match value {
                    AttributeValue::DebugLineRef(offset) => (SectionId::DebugLine, offset.0),
                    AttributeValue::DebugRngListsBase(base) => (SectionId::DebugRngLists, base.0),
                    AttributeValue::DebugLocListsBase(base) => (SectionId::DebugLocLists, base.0),
                    _ => return Ok(()),
                };
                self.references.push(Reference { holder, field, target, offset });
                return Ok(());
            }
        };
        let is_varying = unit.header.version() >= 5;
        let target = kind.sections()[usize::from(is_varying)];
        self.lists.entry(target).or_default().insert(offset, owner);
        if is_varying && is_direct {
            self.references.push(Reference { holder, field, target, offset });
        }
        Ok(())
    }

    /// A table of macros opens with its version, its flags and, if those say so, the offset of a line program.
    fn note_macros(&mut self, start: usize) -> Result<()> {
        const HAS_LINE_OFFSET: u8 = 2;
        let macros = self.units.dwarf.debug_macro.reader().slice();
        if macros.get(start.saturating_add(2)).is_some_and(|flags| flags & HAS_LINE_OFFSET != 0) {
            let field = Field(start + 3..start + 7);
            let offset = field.read(macros)? as usize;
            self.references.push(Reference {
                holder: SectionId::DebugMacro,
                field,
                target: SectionId::DebugLine,
                offset,
            });
        }
        Ok(())
    }
}
