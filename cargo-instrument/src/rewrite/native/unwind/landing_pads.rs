//! Reads the call-site table of a function's language-specific data area, which C, C++ and Rust lay out alike.

use anyhow::{Context, Result, bail};
use gimli::{DwEhPe, Reader as _};

use super::Description;
use super::fields::Reader;
use crate::formats::elf::Elf;
use crate::model::function::Address;

pub(super) fn read(elf: &Elf, table: Address, function: Address, description: &mut Description) -> Result<()> {
    let section = elf.section_at(table).context("its exception table is not in the file")?;
    let mut input = Reader::new(&section.bytes[(table - section.address) as usize..], gimli::LittleEndian);
    let base = match DwEhPe(input.read_u8()?) {
        gimli::DW_EH_PE_omit => function,
        encoding if encoding.application() == gimli::DW_EH_PE_pcrel => table + 1 + value(&mut input, encoding)?,
        encoding => {
            let stored = value(&mut input, encoding)?;
            elf.pointer_at(table + 1).filter(|_| stored == 0).unwrap_or(Address(stored))
        }
    };
    if DwEhPe(input.read_u8()?) != gimli::DW_EH_PE_omit {
        let _types = input.read_uleb128()?;
    }
    let encoding = DwEhPe(input.read_u8()?);
    let length = input.read_uleb128()?;
    let mut sites = input.split(usize::try_from(length)?)?;
    while !sites.is_empty() {
        let start = function + value(&mut sites, encoding)?;
        let (length, pad) = (value(&mut sites, encoding)?, value(&mut sites, encoding)?);
        let _action = sites.read_uleb128()?;
        if pad != 0 {
            description.landing_pads.push(base + pad);
            description.guarded.push(start..start + length);
        }
    }
    Ok(())
}

fn value(input: &mut Reader, encoding: DwEhPe) -> Result<u64> {
    Ok(match encoding.format() {
        gimli::DW_EH_PE_uleb128 => input.read_uleb128()?,
        gimli::DW_EH_PE_udata4 => input.read_u32()?.into(),
        gimli::DW_EH_PE_sdata4 => i64::from(input.read_i32()?) as u64,
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => input.read_u64()?,
        _ => bail!("its exception table uses the unknown encoding {:#x}", encoding.0),
    })
}
