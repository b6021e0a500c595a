//! Finds the code that must stay where it is, because a table names it by address. The kernel, a signal handler or a
//! run-time patcher reads such a table, and would not know of a copy.
//!
//! Tables of calls' return addresses need nothing here, since no return address ever moves.

mod llvm;
mod patchers;
mod rseq;
mod unknown;

use std::ops::Range;

use object::elf as abi;

use super::lookup::Lookup;
use crate::formats::elf::Section;
use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::instruction::Instruction;

/// A range of code that must not move or change.
#[derive(Clone, Debug)]
pub struct Fixed {
    /// Empty for an address that control only has to be able to arrive at.
    pub range: Range<Address>,
    pub kind: Kind,
    /// The section or symbol that names it.
    pub table: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Control may arrive at its start.
    Code,
    /// A tracer may put a call there, which returns to its end. At a function's entry, the probe can go after it.
    Sled,
    /// Something reads it, and nothing runs it.
    Bytes,
}

/// In order of start.
#[derive(Default)]
pub struct FixedCode {
    all: Vec<Fixed>,
    /// For each, the highest end so far. Ranges may overlap, so their own ends are in no order.
    reach: Vec<Address>,
}

impl FixedCode {
    fn new(mut all: Vec<Fixed>) -> Self {
        all.sort_by_key(|fixed| fixed.range.start);
        let reach = all.iter().scan(Address(0), |reach, fixed| {
            *reach = last_end(fixed).max(*reach);
            Some(*reach)
        });
        Self { reach: reach.collect(), all }
    }

    /// All that overlap a range.
    pub fn within(&self, range: Range<Address>) -> impl Iterator<Item = &Fixed> {
        let candidates = self.all[self.reach.partition_point(|&end| end <= range.start)..].iter();
        candidates
            .take_while(move |fixed| fixed.range.start < range.end)
            .filter(move |fixed| last_end(fixed) > range.start)
    }

    pub fn in_function(&self, body: &Body) -> impl Iterator<Item = &Fixed> {
        body.parts.iter().flat_map(|part| self.within(part.clone()))
    }
}

/// For searches, an empty range holds its one address.
fn last_end(fixed: &Fixed) -> Address {
    fixed.range.end.max(fixed.range.start + 1)
}

/// `taken` holds the addresses in code that instructions compute, each with its instruction's address.
pub(super) fn find(lookup: &Lookup, taken: &[(Address, Address)]) -> FixedCode {
    let mut finder = Finder { lookup, found: Vec::new() };
    for section in lookup.code.elf.sections.iter().filter(|section| section.is_loaded() && !section.is_code()) {
        match section.name {
            b"__patchable_function_entries" => finder.patchable_entries(section),
            b"__mcount_loc" | b"__fentry_loc" | b"__return_loc" => finder.profiling_calls(section),
            b"xray_instr_map" => finder.xray_sleds(section),
            b".llvm_faultmaps" => finder.fault_maps(section),
            b".llvm_stackmaps" => finder.stack_maps(section),
            _ => finder.unknown_table(section),
        }
    }
    finder.restartable_sequences(taken);
    finder.labelled_entries();
    FixedCode::new(finder.found)
}

struct Finder<'a> {
    lookup: &'a Lookup<'a>,
    found: Vec<Fixed>,
}

impl Finder<'_> {
    fn add(&mut self, range: Range<Address>, kind: Kind, table: &[u8]) {
        if self.lookup.code.span.contains(&range.start) && range.start <= range.end {
            self.found.push(Fixed { range, kind, table: table.escape_ascii().to_string() });
        }
    }

    /// For an address whose table does not say how much code it means.
    fn add_rest_of_function(&mut self, start: Address, table: &[u8]) {
        let end = self.lookup.part_around(start).map_or(start + 1, |part| part.end);
        self.add(start..end, Kind::Code, table);
    }

    fn instruction_at(&self, address: Address) -> Option<Instruction> {
        self.lookup.code.instruction_at(address)
    }

    /// The addresses in a table of pointers.
    fn pointers(&self, table: &Section) -> Vec<Address> {
        (0..table.size / 8).filter_map(|n| self.lookup.code.elf.pointer_at(table.address + 8 * n)).collect()
    }

    /// A signal handler may compare the address of a fault with a label, as HotSpot's `SafeFetch` does. The graph sees
    /// to labels inside a function. This finds those at an entry.
    fn labelled_entries(&mut self) {
        for label in self.lookup.code.elf.symbols.iter().filter(|symbol| symbol.kind == abi::STT_NOTYPE) {
            let is_mark = [&b"$"[..], b"__start_", b"__stop_"].iter().any(|mark| label.name.starts_with(mark));
            if label.section.is_some()
                && !is_mark
                && self.lookup.is_entry(label.address)
                && let Some(first) = self.instruction_at(label.address).filter(|first| first.may_trap)
            {
                self.add(first.range(), Kind::Code, label.name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_ranges_that_overlap_and_empty_ones() {
        let fixed = |start, end| Fixed { range: Address(start)..Address(end), kind: Kind::Code, table: String::new() };
        let code = FixedCode::new(vec![fixed(12, 14), fixed(10, 30), fixed(40, 40)]);
        let starts = |start, end| Vec::from_iter(code.within(Address(start)..Address(end)).map(|it| it.range.start.0));
        assert_eq!(starts(0, 10), [0; 0]);
        assert_eq!(starts(13, 20), [10, 12]);
        assert_eq!(starts(20, 40), [10]);
        assert_eq!(starts(30, 41), [40]);
    }
}
