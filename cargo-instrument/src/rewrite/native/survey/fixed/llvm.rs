//! LLVM's fault maps and stack maps, for the runtimes of managed languages. Each gives offsets from a function's
//! address. The linker puts those of all object files end to end. A damaged one is read as far as it goes.

use gimli::{EndianSlice, LittleEndian, Reader as _};

use super::{Finder, Kind};
use crate::formats::elf::Section;
use crate::model::function::Address;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

impl Finder<'_> {
    /// Implicit null checks: loads that may fault, and where each goes on if it does.
    pub(super) fn fault_maps(&mut self, table: &Section) {
        let mut input = Reader::new(table.bytes, LittleEndian);
        while self.fault_map(table, &mut input).is_ok() {}
    }

    fn fault_map(&mut self, table: &Section, input: &mut Reader) -> gimli::Result<()> {
        let _version = input.read_u32()?;
        for _ in 0..input.read_u32()? {
            let function = self.function_address(table, input)?;
            let (faults, _reserved) = (input.read_u32()?, input.read_u32()?);
            for _ in 0..faults {
                let _kind = input.read_u32()?;
                let (load, handler) = (function + input.read_u32()?.into(), function + input.read_u32()?.into());
                self.add(load..load + 1, Kind::Code, table.name);
                self.add(handler..handler, Kind::Code, table.name);
            }
        }
        Ok(())
    }

    /// A runtime may overwrite the code at a record, and the map does not say how much of it.
    pub(super) fn stack_maps(&mut self, table: &Section) {
        let mut input = Reader::new(table.bytes, LittleEndian);
        while self.stack_map(table, &mut input).is_ok() {}
    }

    /// Reads version 3, which LLVM has written since its release 5.
    fn stack_map(&mut self, table: &Section, input: &mut Reader) -> gimli::Result<()> {
        let _version = input.read_u32()?;
        let (function_count, constants, _records) = (input.read_u32()?, input.read_u32()?, input.read_u32()?);
        let mut functions = Vec::new();
        for _ in 0..function_count {
            let (address, _stack_size) = (self.function_address(table, input)?, input.read_u64()?);
            functions.push((address, input.read_u64()?));
        }
        input.skip(8 * constants as usize)?;
        for (function, records) in functions {
            for _ in 0..records {
                let _id = input.read_u64()?;
                self.add_rest_of_function(function + input.read_u32()?.into(), table.name);
                // The locations of values, then the live registers. Each list is padded to 8 bytes.
                for entry_size in [12, 4] {
                    let (_reserved, entries) = (input.read_u16()?, input.read_u16()?);
                    input.skip(entry_size * usize::from(entries))?;
                    input.skip((table.bytes.len() - input.len()).wrapping_neg() % 8)?;
                }
            }
        }
        Ok(())
    }

    fn function_address(&self, table: &Section, input: &mut Reader) -> gimli::Result<Address> {
        let slot = table.address + (table.bytes.len() - input.len()) as u64;
        let stored = Address(input.read_u64()?);
        Ok(self.lookup.code.elf.definition_at(slot).unwrap_or(stored))
    }
}
