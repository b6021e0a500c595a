//! Reads `.eh_frame`.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, LittleEndian, RegisterRule, UnwindContext, UnwindSection,
};

use super::fields::{self, Fde, Reader};
use super::{Cfa, Conventions, Description, Row, Rule, b_key, landing_pads};
use crate::formats::elf::Elf;
use crate::model::function::Address;

/// An `.eh_frame` section, indexed by the code that it covers.
pub struct Frames<'a> {
    pub(super) address: Address,
    /// The entries, without the zero that ends them.
    pub(super) bytes: &'a [u8],
    readable: Cow<'a, [u8]>,
    vendor: gimli::Vendor,
    pub(super) bases: BaseAddresses,
    /// Each frame description's code and offset, in order of address.
    pub(super) index: Vec<(Range<Address>, usize)>,
}

impl<'a> Frames<'a> {
    pub fn of(elf: &Elf<'a>, conventions: Conventions) -> Result<Self> {
        let section = elf.section(".eh_frame").copied().unwrap_or_default();
        Self::parse(section.bytes, section.address, conventions).map_err(|error| match error.downcast_ref() {
            Some(gimli::Error::UnknownAugmentation) => anyhow!(
                "this ELF file's unwind tables use an extension that is not supported, such as tagged stacks: build \
                 without `-fsanitize=memtag`"
            ),
            _ => error.context("cannot read this ELF file's unwind tables (`.eh_frame`)"),
        })
    }

    pub fn parse(bytes: &'a [u8], address: Address, conventions: Conventions) -> Result<Self> {
        let (readable, vendor) = (b_key::hide(bytes), conventions.vendor);
        let section = open(&readable, vendor);
        let bases = BaseAddresses::default().set_eh_frame(address.0);
        let (mut index, mut end) = (Vec::new(), 0);
        let mut entries = section.entries(&bases);
        while let Some(entry) = entries.next().with_context(|| format!("at offset {end}"))? {
            end = match entry {
                CieOrFde::Cie(cie) => cie.offset() + 4 + cie.entry_len(),
                CieOrFde::Fde(partial) => {
                    let fde = partial.parse(EhFrame::cie_from_offset).with_context(|| format!("at offset {end}"))?;
                    if fde.len() != 0 {
                        index.push((Address(fde.initial_address())..Address(fde.end_address()), fde.offset()));
                    }
                    fde.offset() + 4 + fde.entry_len()
                }
            };
        }
        index.sort_by_key(|(range, _)| range.start);
        Ok(Self { address, bytes: &bytes[..end], readable, vendor, bases, index })
    }

    pub(super) fn section(&self) -> EhFrame<Reader<'_>> {
        open(&self.readable, self.vendor)
    }

    /// Whether a letter is in the augmentation of an entry's CIE.
    pub(super) fn is_marked(&self, fde: &Fde, letter: u8) -> bool {
        b_key::augmentation(self.bytes, fde.cie().offset()).contains(&letter)
    }

    /// The frame descriptions that overlap a range.
    pub(super) fn overlapping(&self, range: Range<Address>) -> impl Iterator<Item = &(Range<Address>, usize)> {
        let first = self.index.partition_point(|(covered, _)| covered.start <= range.start).saturating_sub(1);
        let candidates = self.index[first..].iter().take_while(move |(covered, _)| covered.start < range.end);
        candidates.filter(move |(covered, _)| covered.end > range.start)
    }

    /// The code that each description covers, in the order of the table.
    pub fn in_table_order(&self) -> Vec<Range<Address>> {
        let mut index = self.index.clone();
        index.sort_by_key(|(_, offset)| *offset);
        index.into_iter().map(|(code, _)| code).collect()
    }

    /// The end of the description that starts at an address.
    pub fn end_of(&self, start: Address) -> Option<Address> {
        self.overlapping(start..start + 1).find(|(covered, _)| covered.start == start).map(|(covered, _)| covered.end)
    }

    pub(super) fn fde(&self, offset: usize) -> gimli::Result<Fde<'_>> {
        self.section().fde_from_offset(&self.bases, EhFrameOffset(offset), EhFrame::cie_from_offset)
    }

    /// Describes some ranges of code, which are in order of address. Rows that start at `end` or later are left out.
    pub fn describe(&self, elf: &Elf, ranges: &[Range<Address>], end: Address) -> Result<Description> {
        let mut description = Description::default();
        let mut offsets: Vec<usize> =
            ranges.iter().flat_map(|range| self.overlapping(range.clone())).map(|(_, offset)| *offset).collect();
        offsets.dedup();
        for offset in offsets {
            let fde = self.fde(offset)?;
            description.is_signal_frame |= self.is_marked(&fde, b'S');
            description.rows.extend(self.rows(&fde, end)?);
            // Code without a table may still have the field, holding zero.
            if let Some(table) = fde.lsda().map(gimli::Pointer::pointer).filter(|_| self.has_lsda(&fde)) {
                landing_pads::read(elf, Address(table), Address(fde.initial_address()), &mut description)?;
            }
        }
        Ok(description)
    }

    pub(super) fn has_lsda(&self, fde: &Fde) -> bool {
        fields::lsda_field(fde)
            .is_some_and(|(field, _)| self.bytes.get(field).is_some_and(|field| field.iter().any(|&byte| byte != 0)))
    }

    pub(super) fn rows(&self, fde: &Fde, end: Address) -> Result<Vec<(Range<Address>, Row)>> {
        // A context takes some 25 KiB, which is more to set up than most entries are to read.
        thread_local!(static CONTEXT: RefCell<UnwindContext<usize>> = RefCell::default());
        CONTEXT.with_borrow_mut(|context| self.rows_with(fde, end, context))
    }

    fn rows_with(
        &self,
        fde: &Fde,
        end: Address,
        context: &mut UnwindContext<usize>,
    ) -> Result<Vec<(Range<Address>, Row)>> {
        let (section, b_key) = (self.section(), self.is_marked(fde, b'B'));
        let expression = |expression: &gimli::UnwindExpression<usize>| -> Result<Vec<u8>> {
            Ok(expression.get(&section)?.0.to_vec())
        };
        let return_address = fde.cie().return_address_register();

        let mut table = fde.rows(&section, &self.bases, context)?;
        let (mut rows, mut rules) = (Vec::<(_, Row)>::new(), Vec::new());
        while let Some(row) = table.next_row()?.filter(|row| row.start_address() < end.0) {
            let cfa = match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => Cfa::Register(*register, i32::try_from(*offset)?),
                CfaRule::Expression(computed) => Cfa::Expression(expression(computed)?),
            };
            rules.clear();
            for (register, rule) in row.registers() {
                let rule = match rule {
                    RegisterRule::Undefined => Rule::Undefined,
                    RegisterRule::SameValue => Rule::Same,
                    RegisterRule::Offset(offset) => Rule::Stored(i32::try_from(*offset)?),
                    RegisterRule::ValOffset(offset) => Rule::Value(i32::try_from(*offset)?),
                    RegisterRule::Register(other) => Rule::InRegister(*other),
                    RegisterRule::Expression(computed) => Rule::StoredAt(expression(computed)?),
                    RegisterRule::ValExpression(computed) => Rule::Computed(expression(computed)?),
                    RegisterRule::Constant(1) => Rule::Signed,
                    _ => continue,
                };
                rules.push((*register, rule));
            }
            rules.sort_by_key(|(register, _)| *register);
            let range = Address(row.start_address())..Address(row.end_address());
            if !range.is_empty() {
                let unchanged = rows.last().map(|(_, last)| &last.rules).filter(|last| last[..] == rules[..]);
                let rules = unchanged.cloned().unwrap_or_else(|| rules[..].into());
                rows.push((
                    range,
                    Row { cfa, rules, arguments_size: u32::try_from(row.saved_args_size())?, return_address, b_key },
                ));
            }
        }
        Ok(rows)
    }
}

fn open(bytes: &[u8], vendor: gimli::Vendor) -> EhFrame<Reader<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(vendor);
    section
}
