//! Reads the entry of a function's code or of an inlined call: whose code it is, and at which addresses.

use gimli::{AttributeSpecification, AttributeValue, EntriesRaw, Range, Result, UnitRef};

use super::entries;
use super::sections::Reader;
use super::units::Budget;

/// Optimised code splits an inlined call into hundreds of ranges at most.
const RANGE_LIMIT: usize = 1 << 14;

#[derive(Clone, Copy, Default)]
pub(super) struct Call {
    /// The offset of the callee's entry in `.debug_info`.
    pub callee: Option<usize>,
    pub file: Option<u64>,
    pub line: Option<u64>,
    pub column: Option<u64>,
    pub discriminator: Option<u64>,
    /// The address of its first instruction, where the compiler states it.
    pub entry: Option<u64>,
}

/// Reads the attributes of the current entry, and replaces the content of `ranges` with its addresses.
pub(super) fn read<'a>(
    unit: UnitRef<Reader<'a>>,
    entries: &mut EntriesRaw<Reader<'a>>,
    attributes: &[AttributeSpecification],
    ranges: &mut Vec<Range>,
    budget: &Budget,
) -> Result<Call> {
    let (mut call, mut start) = (Call::default(), None);
    ranges.clear();
    for &specification in attributes {
        let attribute = entries.read_attribute_inline(specification)?;
        match attribute.name() {
            gimli::DW_AT_abstract_origin => call.callee = entries::reference(unit, attribute.raw_value()),
            gimli::DW_AT_call_file => call.file = attribute.udata_value(),
            gimli::DW_AT_call_line => call.line = attribute.udata_value(),
            gimli::DW_AT_call_column => call.column = attribute.udata_value(),
            gimli::DW_AT_GNU_discriminator => call.discriminator = attribute.udata_value(),
            gimli::DW_AT_entry_pc => call.entry = unit.attr_address(attribute.value())?,
            gimli::DW_AT_low_pc => start = unit.attr_address(attribute.value())?,
            gimli::DW_AT_high_pc => {
                let end = match attribute.value() {
                    AttributeValue::Udata(size) => start.map(|begin: u64| begin.saturating_add(size)),
                    value => unit.attr_address(value)?,
                };
                ranges.extend(start.zip(end).map(|(begin, end)| Range { begin, end }));
            }
            gimli::DW_AT_ranges => entries::add_ranges(unit, attribute.value(), RANGE_LIMIT, budget, ranges),
            _ => {}
        }
    }
    Ok(call)
}
