//! Tables that a program makes for itself, with `.pushsection` in inline assembly: static keys, fix-ups for faults,
//! and the like. Their layouts differ, so every word is tried as a pointer and as a distance from itself.

use foldhash::HashMap;
use object::elf as abi;

use super::{Finder, Kind};
use crate::formats::elf::Section;
use crate::model::function::Address;
use crate::rewrite::native::instruction::{Flow, Instruction};

/// Parts of the names of the sections that hold ordinary data or unwind tables, or that only describe the code.
const NOT_TABLES: [&str; 12] = [
    ".data",
    ".rodata",
    ".ldata",
    ".lrodata",
    ".tdata",
    ".got",
    "eh_frame",
    "except_table",
    "sframe",
    "sancov",
    "sanmd",
    "__rseq",
];

/// Tables in the style of the Linux kernel, in which an address means one instruction.
const SINGLE_INSTRUCTIONS: [&str; 5] = ["ex_table", "jump_table", "static_keys", "bug_table", "kcfi_traps"];

/// A table names code at least once in so many bytes. Other data does so only by chance.
const LARGEST_ENTRY: u64 = 128;

impl Finder<'_> {
    pub(super) fn unknown_table(&mut self, table: &Section) {
        let is_named =
            |names: &[&str]| names.iter().any(|name| memchr::memmem::find(table.name, name.as_bytes()).is_some());
        if table.kind != abi::SHT_PROGBITS || is_named(&NOT_TABLES) {
            return;
        }
        let named = self.instructions_named(table);
        if (named.len() as u64) * LARGEST_ENTRY < table.size {
            return;
        }
        // A list of functions, such as one of tests or initialisers, names only entries.
        let names_inside = named.iter().any(|instruction| !self.lookup.is_entry(instruction.address));
        let is_single = is_named(&SINGLE_INSTRUCTIONS);
        for instruction in named {
            let is_nop = instruction.flow == Flow::Filler;
            let is_jump = matches!(instruction.flow, Flow::Jump(_));
            let may_be_site = is_nop || (names_inside && (instruction.may_trap || is_jump));
            let start = instruction.address;
            match (is_single, self.lookup.is_entry(start)) {
                (true, _) if may_be_site => self.add(instruction.range(), Kind::Code, table.name),
                (true, _) => self.add(start..start, Kind::Code, table.name),
                (false, true) if !may_be_site => {}
                (false, _) => self.add_rest_of_function(start, table.name),
            }
        }
    }

    /// The instructions of functions that start at an address which a word of the section may give.
    fn instructions_named(&self, table: &Section) -> Vec<Instruction> {
        let code = self.lookup.code;
        let mut addresses = self.pointers(table);
        // A distance of 8 bytes starts with the same 4 bytes as a short one.
        for (word, n) in table.bytes.as_chunks().0.iter().zip(0..) {
            addresses.push((table.address + 4 * n).offset(i32::from_le_bytes(*word).into()));
        }
        let mut decoded: HashMap<Address, Vec<Instruction>> = HashMap::default();
        let instruction_at = |address| {
            let part = self.lookup.part_around(address)?;
            let all = decoded.entry(part.start).or_insert_with(|| code.instructions(part));
            Some(all[all.binary_search_by_key(&address, |instruction| instruction.address).ok()?])
        };
        addresses.into_iter().filter(|address| code.span.contains(address)).filter_map(instruction_at).collect()
    }
}
