//! Encodes the entries of a unit that is to follow the input's. Under `lines` there are hundreds of thousands, all of
//! three kinds, and gimli's general writer would take a fifth of the whole rewrite to build and encode them.

use std::ops::Range;

use gimli::write::{EndianVec, Result, Writer};
use gimli::{DwAt, DwForm, DwTag, LittleEndian};

/// Units of different versions may share a file, and every reader knows this one.
pub(super) const ENCODING: gimli::Encoding =
    gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Unit,
    Function,
    InlinedCall,
}

/// For each kind, its tag and the attributes that may follow its addresses.
const KINDS: [(DwTag, &[(DwAt, DwForm)]); 3] = [
    (
        gimli::DW_TAG_compile_unit,
        &[
            (gimli::DW_AT_stmt_list, gimli::DW_FORM_sec_offset),
            (gimli::DW_AT_name, gimli::DW_FORM_string),
            (gimli::DW_AT_comp_dir, gimli::DW_FORM_string),
            (gimli::DW_AT_language, gimli::DW_FORM_udata),
        ],
    ),
    // With `DW_AT_abstract_origin`, gdb would copy the old entry's blocks and their addresses.
    (gimli::DW_TAG_subprogram, &[(gimli::DW_AT_specification, gimli::DW_FORM_ref_addr)]),
    (
        gimli::DW_TAG_inlined_subroutine,
        &[
            (gimli::DW_AT_abstract_origin, gimli::DW_FORM_ref_addr),
            (gimli::DW_AT_call_file, gimli::DW_FORM_udata),
            (gimli::DW_AT_call_line, gimli::DW_FORM_udata),
            (gimli::DW_AT_call_column, gimli::DW_FORM_udata),
        ],
    ),
];

/// An abbreviation's code, less one, has a bit for each attribute that is present, then this bit, and then the kind.
const HAS_CHILDREN: u8 = 1 << 4;
const KIND_SHIFT: u8 = 5;

/// Where a unit has the offsets of its abbreviations and of its line table.
const ABBREVIATIONS_FIELD: usize = 6;
const LINES_FIELD: usize = 24;

pub(super) enum Value<'a> {
    /// Into a section of the output.
    Offset(usize),
    Number(u64),
    Text(&'a [u8]),
}

pub(super) struct Entries(EndianVec<LittleEndian>);

/// An entry to which children can still be added.
pub(super) struct Open {
    at: usize,
    end: usize,
}

/// The one table that all added units use.
pub(super) fn abbreviations() -> Result<Vec<u8>> {
    let mut table = EndianVec::new(LittleEndian);
    for variant in 0..(KINDS.len() as u8) << KIND_SHIFT {
        let (tag, optional) = KINDS[usize::from(variant >> KIND_SHIFT)];
        table.write_u8(variant + 1)?;
        table.write_uleb128(tag.0.into())?;
        table.write_u8((variant & HAS_CHILDREN != 0).into())?;
        let addresses = [(gimli::DW_AT_low_pc, gimli::DW_FORM_addr), (gimli::DW_AT_high_pc, gimli::DW_FORM_data4)];
        let present =
            optional.iter().zip(0..).filter(|(_, bit)| variant >> bit & 1 != 0).map(|(attribute, _)| attribute);
        for (name, form) in addresses.iter().chain(present) {
            table.write_uleb128(name.0.into())?;
            table.write_uleb128(form.0.into())?;
        }
        table.write(&[0, 0])?;
    }
    table.write_u8(0)?;
    Ok(table.into_vec())
}

impl Entries {
    /// The first entry must be a unit's, with an offset for its line table.
    pub fn new() -> Result<Self> {
        let mut header = EndianVec::new(LittleEndian);
        header.write_u32(0)?;
        header.write_u16(ENCODING.version)?;
        header.write_u32(0)?;
        header.write_u8(ENCODING.address_size)?;
        Ok(Self(header))
    }

    /// Adds a child to the innermost open entry. The values are in the order of its kind's attributes.
    pub fn open<const N: usize>(&mut self, kind: Kind, values: [Option<Value>; N]) -> Result<Open> {
        let present = values.iter().zip(0..).fold(0, |bits, (value, bit)| bits | u8::from(value.is_some()) << bit);
        let at = self.0.len();
        self.0.write_u8(((kind as u8) << KIND_SHIFT | present) + 1)?;
        self.0.write(&[0; 12])?;
        for value in values.into_iter().flatten() {
            match value {
                Value::Offset(offset) => self.0.write_udata(offset as u64, 4)?,
                Value::Number(number) => self.0.write_uleb128(number)?,
                Value::Text(text) => self.0.write(text).and_then(|()| self.0.write_u8(0))?,
            }
        }
        Ok(Open { at, end: self.0.len() })
    }

    pub fn close(&mut self, Open { at, end }: Open, addresses: Range<u64>) -> Result<()> {
        if self.0.len() != end {
            self.0.write_u8_at(at, self.0.slice()[at] + HAS_CHILDREN)?;
            self.0.write_u8(0)?;
        }
        self.0.write_u64_at(at + 1, addresses.start)?;
        self.0.write_udata_at(at + 9, addresses.end - addresses.start, 4)
    }

    /// The unit's bytes, given where its abbreviations and its line table will be in their sections.
    pub fn finish(mut self, abbreviations: usize, lines: usize) -> Result<Vec<u8>> {
        for (field, value) in [(0, self.0.len() - 4), (ABBREVIATIONS_FIELD, abbreviations), (LINES_FIELD, lines)] {
            self.0.write_udata_at(field, value as u64, 4)?;
        }
        Ok(self.0.into_vec())
    }
}
