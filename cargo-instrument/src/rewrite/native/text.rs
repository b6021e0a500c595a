//! The added code as it grows, with its symbols, its unwind rows and where it came from.

use std::collections::BTreeMap;

use super::bodies::Body;
use super::elf::NewSymbol;
use super::instruction::Instruction;
use super::unwind::{Borrowed, Conventions, NewFrames, Row};
use crate::model::function::Address;
use crate::model::moved::MovedCode;

pub struct Text {
    pub start: Address,
    pub bytes: Vec<u8>,
    pub symbols: Vec<NewSymbol>,
    pub frames: NewFrames,
    pub borrowed: Vec<Borrowed>,
    /// The routines with an instruction that a crash or a signal is likely to stop at.
    pub moved: Vec<MovedCode>,
    /// Some addresses of the input, each with the address that its instruction now runs at.
    pub followed: BTreeMap<Address, Address>,
    /// The pieces of the routine that is being written, and whether one may trap.
    pieces: Vec<(Address, Address)>,
    may_trap: bool,
}

impl Text {
    pub fn new(start: Address, conventions: Conventions) -> Self {
        Self {
            start,
            bytes: Vec::new(),
            symbols: Vec::new(),
            frames: NewFrames::new(conventions),
            borrowed: Vec::new(),
            moved: Vec::new(),
            followed: BTreeMap::new(),
            pieces: Vec::new(),
            may_trap: false,
        }
    }

    /// The address of the next byte.
    pub fn here(&self) -> Address {
        self.start + self.bytes.len() as u64
    }

    pub fn align(&mut self, alignment: u64) -> Address {
        self.bytes.resize((self.here().align_up(alignment) - self.start) as usize, 0);
        self.here()
    }

    /// Adds a C string, and returns its address.
    pub fn add_string(&mut self, text: &str) -> Address {
        let address = self.here();
        self.bytes.extend(text.bytes().chain([0]));
        address
    }

    /// The bytes that were emitted at an address, and all that follow.
    pub fn at_mut(&mut self, address: Address) -> &mut [u8] {
        &mut self.bytes[(address - self.start) as usize..]
    }

    /// From here on, `row` holds with the stack pointer lowered by `pushed` more bytes.
    pub fn describe(&mut self, row: Option<&Row>, pushed: i32) {
        self.frames.describe(self.here(), row, pushed);
    }

    /// From here on, the code stands for an instruction of the input.
    pub fn stand_for(&mut self, instruction: &Instruction) {
        let here = self.here();
        self.followed.entry(instruction.address).and_modify(|now| *now = here);
        if self.pieces.last() != Some(&(here, instruction.address)) {
            self.pieces.push((here, instruction.address));
        }
        self.may_trap |= instruction.may_trap;
    }

    /// Ends a routine of code moved out of a function. It takes the function's name, so that profilers and debuggers
    /// charge it to the function.
    pub fn end_detour(&mut self, body: &Body, start: Address) {
        self.end_routine(&body.names[0], start);
        if std::mem::take(&mut self.may_trap) {
            self.moved.push(MovedCode { function: body.id, range: start..self.here(), pieces: self.pieces.clone() });
        }
        self.pieces.clear();
    }

    /// Ends a routine that began at `start`.
    pub fn end_routine(&mut self, name: &[u8], start: Address) {
        self.frames.close(self.here());
        self.symbols.push(NewSymbol { name: name.to_vec(), address: start, size: self.here() - start });
    }
}
