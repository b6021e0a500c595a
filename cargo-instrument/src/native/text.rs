//! The added code as it grows, with its symbols and unwind rows.

use super::elf::NewSymbol;
use super::unwind::{Borrowed, Conventions, NewFrames, Row};
use crate::function::Address;

pub struct Text {
    pub start: Address,
    pub bytes: Vec<u8>,
    pub symbols: Vec<NewSymbol>,
    pub frames: NewFrames,
    pub borrowed: Vec<Borrowed>,
}

impl Text {
    pub fn new(start: Address, conventions: Conventions) -> Self {
        Self {
            start,
            bytes: Vec::new(),
            symbols: Vec::new(),
            frames: NewFrames::new(conventions),
            borrowed: Vec::new(),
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

    /// Ends a routine that began at `start`. Code moved out of a function takes the function's name, so that
    /// profilers and debuggers charge it to the function.
    pub fn end_routine(&mut self, name: &[u8], start: Address) {
        self.frames.close(self.here());
        self.symbols.push(NewSymbol { name: name.to_vec(), address: start, size: self.here() - start });
    }
}
