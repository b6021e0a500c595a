//! Relocates lists of ranges and of locations, and the table of addresses that DWARF 5 refers to by index.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use gimli::{DwLle, EndianSlice, LittleEndian, Reader as _, SectionId};

use super::bytes::{Field, Rewritten};
use crate::formats::dwarf::sections::Reader;
use crate::formats::wasm::offsets::OffsetMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListKind {
    Ranges,
    /// Each range is followed by an expression.
    Locations,
}

impl ListKind {
    /// The section for these lists before DWARF 5, and since.
    pub fn sections(self) -> [SectionId; 2] {
        match self {
            Self::Ranges => [SectionId::DebugRanges, SectionId::DebugRngLists],
            Self::Locations => [SectionId::DebugLoc, SectionId::DebugLocLists],
        }
    }
}

/// What a list takes from the unit that uses it.
#[derive(Clone, Copy)]
pub struct ListOwner {
    /// What offsets count from, until the list sets another base.
    pub base: u64,
    /// Where the unit's addresses start in `.debug_addr`.
    pub table: usize,
    pub address_size: usize,
}

/// `.debug_addr`. It holds addresses of data too, so only those that are used for code may change.
pub struct Addresses<'a> {
    old: &'a [u8],
    pub table: Vec<u8>,
    pub moved: &'a OffsetMap,
}

impl<'a> Addresses<'a> {
    pub fn new(old: &'a [u8], moved: &'a OffsetMap) -> Self {
        Self { old, table: old.to_vec(), moved }
    }

    /// Changes an address of code, and gives its old value.
    pub fn relocate(&mut self, owner: &ListOwner, index: u64) -> Result<u64> {
        let start = (index as usize).saturating_mul(owner.address_size).saturating_add(owner.table);
        let field = Field(start..start.saturating_add(owner.address_size));
        let address = field.read(self.old)?;
        field.write(&mut self.table, self.moved.get(address).unwrap_or(address))?;
        Ok(address)
    }
}

/// The new length of a range. That of dropped code stays as it is.
pub fn new_length(moved: &OffsetMap, start: u64, length: u64) -> u64 {
    let bounds = moved.get(start).zip(moved.get(start.saturating_add(length)));
    bounds.map_or(length, |(start, end)| end - start)
}

/// The new offsets of a range from the new place of its base. A base of 0 makes them addresses.
fn new_offsets(moved: &OffsetMap, base: u64, offsets: [u64; 2]) -> [u64; 2] {
    let new_base = if base == 0 { Some(0) } else { moved.get(base) };
    let [start, end] = offsets.map(|offset| Some(moved.get(base.checked_add(offset)?)? - new_base?));
    start.zip(end).map_or(offsets, Into::into)
}

/// Before DWARF 5, an entry is a pair of numbers of fixed size.
pub fn relocate_fixed(
    kind: ListKind,
    section: &[u8],
    lists: &BTreeMap<usize, ListOwner>,
    moved: &OffsetMap,
) -> Result<Vec<u8>> {
    let mut new = section.to_vec();
    let mut done = 0;
    for (&start, &ListOwner { mut base, address_size: size, .. }) in lists {
        // It is the tail of the list before it.
        if start < done {
            continue;
        }
        done = start;
        loop {
            let fields = [0, size].map(|skip| Field(done.saturating_add(skip)..done.saturating_add(skip + size)));
            let pair = [fields[0].read(section)?, fields[1].read(section)?];
            done += 2 * size;
            if pair == [0, 0] {
                break;
            }
            if pair[0] == u64::MAX >> (64 - 8 * size) {
                base = pair[1];
                fields[1].write(&mut new, moved.get(base).unwrap_or(base))?;
                continue;
            }
            for (field, offset) in fields.iter().zip(new_offsets(moved, base, pair)) {
                field.write(&mut new, offset)?;
            }
            if kind == ListKind::Locations {
                done += 2 + Field(done..done + 2).read(section)? as usize;
            }
        }
    }
    Ok(new)
}

/// Since DWARF 5, each unit of the section has a header, a table of its lists' offsets, and the lists.
pub fn relocate_varying(
    kind: ListKind,
    section: &[u8],
    lists: &BTreeMap<usize, ListOwner>,
    addresses: &mut Addresses,
) -> Result<Rewritten> {
    let whole = EndianSlice::new(section, LittleEndian);
    Rewritten::of_units(section, |mut unit, new| {
        // The version, the size of an address, and that of a segment selector.
        let header = unit.split(4)?;
        let count = unit.read_u32()?;
        new.bytes.extend(header.iter().chain(&count.to_le_bytes()));
        let (old_table, new_table) = (unit.offset_from(whole), new.bytes.len());
        new.start(old_table);
        let mut table = unit.split((count as usize).saturating_mul(4))?;
        new.bytes.extend(table.slice());

        // A list that nothing uses stays as it is.
        let unused = ListOwner { base: u64::MAX, table: usize::MAX, address_size: header[2].into() };
        while !unit.is_empty() {
            let start = unit.offset_from(whole);
            new.start(start);
            relocate_list(kind, &mut unit, lists.get(&start).copied().unwrap_or(unused), addresses, new)?;
        }
        for field in (new_table..).step_by(4).take(count as usize) {
            let list = new.new_offset(old_table + table.read_u32()? as usize)?;
            let offset = list.checked_sub(new_table as u64).context("a table is damaged")?;
            Field(field..field + 4).write(&mut new.bytes, offset)?;
        }
        Ok(())
    })
}

fn relocate_list(
    kind: ListKind,
    list: &mut Reader,
    owner: ListOwner,
    addresses: &mut Addresses,
    new: &mut Rewritten,
) -> Result<()> {
    let (moved, size, mut base) = (addresses.moved, owner.address_size, owner.base);
    let mut indexed = |list: &mut Reader, new: &mut Rewritten| {
        let index = list.read_uleb128()?;
        new.write_uleb128(index);
        if owner.table == usize::MAX { Ok(u64::MAX) } else { addresses.relocate(&owner, index) }
    };
    let direct = |list: &mut Reader, new: &mut Rewritten| {
        let address = list.read_address(size as u8)?;
        new.write_address(moved.get(address).unwrap_or(address), size);
        anyhow::Ok(address)
    };
    loop {
        let code = list.read_u8()?;
        new.bytes.push(code);
        // The two kinds number their entries alike, except that ranges have no default location.
        let entry =
            DwLle(code.saturating_add((kind == ListKind::Ranges && code >= gimli::DW_LLE_default_location.0).into()));
        match entry {
            gimli::DW_LLE_end_of_list => return Ok(()),
            gimli::DW_LLE_base_addressx => base = indexed(list, new)?,
            gimli::DW_LLE_base_address => base = direct(list, new)?,
            gimli::DW_LLE_startx_endx => _ = [indexed(list, new)?, indexed(list, new)?],
            gimli::DW_LLE_start_end => _ = [direct(list, new)?, direct(list, new)?],
            gimli::DW_LLE_startx_length | gimli::DW_LLE_start_length => {
                let start = if entry == gimli::DW_LLE_start_length { direct(list, new) } else { indexed(list, new) }?;
                new.write_uleb128(new_length(moved, start, list.read_uleb128()?));
            }
            gimli::DW_LLE_offset_pair => {
                let pair = [list.read_uleb128()?, list.read_uleb128()?];
                new_offsets(moved, base, pair).into_iter().for_each(|offset| new.write_uleb128(offset));
            }
            gimli::DW_LLE_default_location => {}
            _ => bail!("a list has an entry of the unknown kind {code}"),
        }
        if kind == ListKind::Locations && !matches!(entry, gimli::DW_LLE_base_addressx | gimli::DW_LLE_base_address) {
            let length = list.read_uleb128()?;
            new.write_uleb128(length);
            new.bytes.extend(list.split(length as usize)?.slice());
        }
    }
}
