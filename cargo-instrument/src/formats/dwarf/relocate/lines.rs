//! Relocates line programs. Every instruction is kept, and one more advances the address wherever code was inserted.

use anyhow::{Context, Result, ensure};
use gimli::{DwLne, DwLns, Reader as _};

use super::bytes::Rewritten;
use crate::formats::dwarf::sections::Reader;
use crate::formats::wasm::offsets::OffsetMap;

/// The opcode that introduces an extended one.
const EXTENDED: DwLns = DwLns(0);

pub fn relocate(section: &[u8], moved: &OffsetMap) -> Result<Rewritten> {
    Rewritten::of_units(section, |unit, new| {
        let mut program = unit;
        let opcodes = Opcodes::read_header(&mut program)?;
        new.bytes.extend(&unit[..unit.len() - program.len()]);
        relocate_program(program, &opcodes, moved, new)
    })
}

/// What a program's header says of its opcodes.
struct Opcodes<'a> {
    line_range: u8,
    first_special: u8,
    /// The number of operands of each standard opcode, from 1.
    operands: Reader<'a>,
}

impl<'a> Opcodes<'a> {
    fn read_header(unit: &mut Reader<'a>) -> Result<Self> {
        let version = unit.read_u16()?;
        // The sizes of an address and of a segment selector.
        unit.skip(if version >= 5 { 2 } else { 0 })?;
        let length = unit.read_u32()?;
        let mut header = unit.split(length as usize)?;
        ensure!(header.read_u8()? == 1, "its addresses do not count bytes");
        // The operations in an instruction, the default of `is_stmt`, and the least advance of the line.
        header.skip(if version >= 4 { 3 } else { 2 })?;
        let (line_range, first_special) = (header.read_u8()?, header.read_u8()?);
        ensure!(line_range > 0 && first_special > 0, "a header is damaged");
        Ok(Self { line_range, first_special, operands: header.split(usize::from(first_special) - 1)? })
    }

    fn special_advance(&self, opcode: u8) -> u64 {
        ((opcode - self.first_special) / self.line_range).into()
    }

    fn read(&self, program: &mut Reader) -> Result<Effect> {
        Ok(match DwLns(program.read_u8()?) {
            DwLns(special) if special >= self.first_special => Effect::Row(self.special_advance(special)),
            EXTENDED => {
                let length = program.read_uleb128()?;
                let mut operation = program.split(length as usize)?;
                match DwLne(operation.read_u8()?) {
                    gimli::DW_LNE_end_sequence => Effect::End,
                    gimli::DW_LNE_set_address => {
                        let size = operation.len();
                        Effect::Set { address: operation.read_address(size.try_into()?)?, size }
                    }
                    _ => Effect::Advance(0),
                }
            }
            gimli::DW_LNS_copy => Effect::Row(0),
            gimli::DW_LNS_advance_pc => Effect::Advance(program.read_uleb128()?),
            gimli::DW_LNS_const_add_pc => Effect::Advance(self.special_advance(u8::MAX)),
            gimli::DW_LNS_fixed_advance_pc => Effect::Advance(program.read_u16()?.into()),
            DwLns(other) => {
                (0..self.operands[usize::from(other) - 1]).try_for_each(|_| program.skip_leb128())?;
                Effect::Advance(0)
            }
        })
    }
}

/// What an instruction does to the address.
#[derive(Clone, Copy)]
enum Effect {
    Set {
        address: u64,
        size: usize,
    },
    Advance(u64),
    /// Advances it, and adds a row.
    Row(u64),
    /// Adds the last row of a sequence.
    End,
}

fn relocate_program(mut program: Reader, opcodes: &Opcodes, moved: &OffsetMap, new: &mut Rewritten) -> Result<()> {
    // The address in the old program and in the new. A sequence for code that the linker dropped has none.
    let mut addresses: Option<(u64, u64)> = None;
    while !program.is_empty() {
        let rest = program.slice();
        let effect = opcodes.read(&mut program)?;
        let instruction = &rest[..rest.len() - program.len()];
        if let Effect::Set { address, size } = effect {
            addresses = moved.get(address).map(|to| (address, to));
            new.bytes.extend(&instruction[..instruction.len() - size]);
            new.write_address(moved.get(address).unwrap_or(address), size);
            continue;
        }
        if let Some((from, to)) = &mut addresses {
            if let Effect::Advance(step) | Effect::Row(step) = effect {
                (*from, *to) = (from.wrapping_add(step), to.wrapping_add(step));
            }
            if let (Effect::Row(_) | Effect::End, Some(wanted)) = (effect, moved.get(*from))
                && wanted != *to
            {
                new.bytes.push(gimli::DW_LNS_advance_pc.0);
                new.write_uleb128(wanted.checked_sub(*to).context("a sequence runs backwards")?);
                *to = wanted;
            }
        }
        new.bytes.extend(instruction);
        if let Effect::End = effect {
            addresses = None;
        }
    }
    Ok(())
}
