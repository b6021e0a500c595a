//! Finds where a function's jump tables may lead. It errs towards too many targets: any data that the function
//! refers to is read as a table, in both of the forms that compilers use.

use crate::model::function::Address;
use crate::rewrite::native::bodies::Body;
use crate::rewrite::native::code::Code;
use crate::rewrite::native::instruction::Instruction;

/// Entries may point outside the function, for cases that cannot happen. After this many in a row, the table is over.
const MOST_FOREIGN_ENTRIES: usize = 256;

#[derive(Default)]
pub struct Found {
    /// Addresses in the function, other than its entry.
    pub targets: Vec<Address>,
    /// The tables of the function's labels that also hold its entry.
    pub looping: Vec<Address>,
}

pub fn targets<'a>(code: &Code, body: &Body, instructions: impl Iterator<Item = &'a Instruction>) -> Found {
    let mut starts: Vec<Address> = instructions.filter_map(|instruction| instruction.reference.address()).collect();
    starts.sort_unstable();
    starts.dedup();
    let mut found = Found::default();
    for (n, &start) in starts.iter().enumerate() {
        let slots = |size: u64| (0..).map(move |entry| start + entry * size);
        // Offsets count from their own table's start, so the next table's would only mislead.
        let before_next = slots(4).take_while(|slot| starts.get(n + 1).is_none_or(|next| slot < next));
        let offsets = before_next.map_while(|slot| code.elf.read_array(slot));
        found.add(code, body, start, offsets.map(|offset| start.offset(i32::from_le_bytes(offset).into())));
        found.add(code, body, start, slots(8).map_while(|slot| code.elf.pointer_at(slot)));
    }
    found
}

impl Found {
    fn add(&mut self, code: &Code, body: &Body, table: Address, entries: impl Iterator<Item = Address>) {
        let known = self.targets.len();
        let (mut foreign, mut holds_entry) = (0, false);
        for target in entries.take_while(|target| code.span.start <= *target && *target <= code.span.end) {
            foreign = if body.contains(target) { 0 } else { foreign + 1 };
            match foreign {
                0 if target == body.entry => holds_entry = true,
                0 => self.targets.push(target),
                MOST_FOREIGN_ENTRIES => break,
                _ => {}
            }
        }
        self.looping.extend((holds_entry && self.targets.len() > known).then_some(table));
    }
}
