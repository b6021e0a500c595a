//! Unwind tables: reading the input's, and writing new ones that also cover the added code.

mod b_key;
mod copy;
mod fields;
mod landing_pads;
mod read;
mod write;

use std::ops::Range;
use std::sync::Arc;

use gimli::Register;

pub use self::read::Frames;
pub use self::write::{Borrowed, NewFrames};
use crate::model::function::Address;

/// What the tables say about a range of code.
#[derive(Default)]
pub struct Description {
    /// In order of address.
    pub rows: Vec<(Range<Address>, Row)>,
    /// The places where the unwinder resumes.
    pub landing_pads: Vec<Address>,
    /// The ranges that have a landing pad.
    pub guarded: Vec<Range<Address>>,
    pub is_signal_frame: bool,
}

impl Description {
    pub fn row_at(&self, address: Address) -> Option<&Row> {
        let after = self.rows.partition_point(|(range, _)| range.start <= address);
        self.rows[..after].last().filter(|(range, _)| range.contains(&address)).map(|(_, row)| row)
    }
}

/// How to find the caller's frame from one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: Cfa,
    /// In order of register. Rows that follow one another share them where they can, which makes comparing quick.
    pub rules: Arc<[(Register, Rule)]>,
    pub arguments_size: u32,
    /// The register whose value in the caller is the return address.
    pub return_address: Register,
    /// Whether a signed return address is signed with the B key.
    pub b_key: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cfa {
    Register(Register, i32),
    Expression(Vec<u8>),
}

/// Where a register's value in the caller is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    Undefined,
    Same,
    /// Stored at this distance from the CFA.
    Stored(i32),
    /// The CFA plus this.
    Value(i32),
    InRegister(Register),
    StoredAt(Vec<u8>),
    Computed(Vec<u8>),
    /// The return address is signed. This belongs to AArch64's pseudo-register for that state.
    Signed,
}

/// What an instruction set's ABI fixes about frames.
#[derive(Clone, Copy, Debug)]
pub struct Conventions {
    pub stack_pointer: Register,
    pub return_address: Register,
    /// The bytes that a call pushes.
    pub pushed_by_call: i32,
    pub vendor: gimli::Vendor,
}

impl Conventions {
    /// The row at a function's entry.
    pub fn entry_row(&self) -> Row {
        let pushed = (self.pushed_by_call != 0).then_some((self.return_address, Rule::Stored(-self.pushed_by_call)));
        Row {
            cfa: self.entry_cfa(),
            rules: pushed.into_iter().collect(),
            arguments_size: 0,
            return_address: self.return_address,
            b_key: false,
        }
    }

    /// The same CFA once the stack pointer is lower by some bytes.
    pub fn lowered(&self, cfa: &Cfa, pushed: i32) -> Cfa {
        match *cfa {
            Cfa::Register(base, size) if base == self.stack_pointer => Cfa::Register(base, size.saturating_add(pushed)),
            ref other => other.clone(),
        }
    }

    /// The CFA wherever a function has no frame: at its entry and exits, and all through a simple leaf.
    pub fn entry_cfa(&self) -> Cfa {
        Cfa::Register(self.stack_pointer, self.pushed_by_call)
    }
}

impl Row {
    pub fn rule(&self, register: Register) -> Option<&Rule> {
        self.rules.iter().find(|(other, _)| *other == register).map(|(_, rule)| rule)
    }

    /// Whether one entry of a table can hold both rows.
    fn shares_cie(&self, other: &Self) -> bool {
        (self.return_address, self.b_key) == (other.return_address, other.b_key)
    }

    /// The same row with one rule set.
    pub fn with(self, register: Register, rule: Rule) -> Self {
        let others = self.rules.iter().filter(|(other, _)| *other != register).cloned();
        let mut rules = Vec::from_iter(others.chain([(register, rule)]));
        rules.sort_by_key(|(register, _)| *register);
        Self { rules: rules.into(), ..self }
    }
}
